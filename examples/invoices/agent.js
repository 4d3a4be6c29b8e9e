// An agent that books one invoice. index.js runs it over many, and so can the command line:
//
//   npx stopwise bulk tasks.jsonl --agent examples/invoices/agent.js --batch --max-usd 50 > results.jsonl
//
// With no ANTHROPIC_API_KEY, a script stands in for the model.
import { appendFileSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import Anthropic from '@anthropic-ai/sdk';
import { createAgent, tool } from 'stopwise';
import { z } from 'zod';

export const FOLDER = '.stopwise/invoices';
const LEDGER = `${FOLDER}/ledger.jsonl`;

const book = tool({
  name: 'book',
  description: 'Enter an invoice in the ledger.',
  input: z.object({ number: z.string(), vendor: z.string(), cents: z.number().int() }),
  key: ({ number }) => number,
  run(invoice, { runId }) {
    mkdirSync(FOLDER, { recursive: true });
    appendFileSync(LEDGER, `${JSON.stringify({ runId, ...invoice })}\n`);
    return 'Booked.';
  },
  // After a crash in mid-call, the ledger says whether the invoice was entered.
  recover({ number }) {
    const isBooked = existsSync(LEDGER) && readFileSync(LEDGER, 'utf8').includes(`"number":${JSON.stringify(number)}`);
    return isBooked ? { type: 'result', value: 'Booked.' } : { type: 'not_run' };
  },
});

export default createAgent({
  name: 'bookkeeper',
  client: process.env.ANTHROPIC_API_KEY ? new Anthropic() : (await import('./script.js')).client,
  model: 'claude-sonnet-5-6',
  system: 'You keep the books. Book the invoice that you are given, then report its number and total.',
  tools: [book],
  output: z.object({ number: z.string(), cents: z.number().int() }),
  limits: { turns: 5 },
});
