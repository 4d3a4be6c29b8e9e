// Agents whose every effect is a line in a ledger that all processes share.
import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createAgent, tool } from 'stopwise';
import { z } from 'zod';
import { openAgent } from '../support/open-run.js';

/** @returns {{ runId: string, callId: string, invoice: number, pid: number }[]} */
export function readLedger(ledger) {
  const lines = existsSync(ledger) ? readFileSync(ledger, 'utf8').split('\n').slice(0, -1) : [];
  return lines.map((line) => JSON.parse(line));
}

function paymentsAgent(client, ledger) {
  const payment = {
    description: 'Pay an invoice.',
    // The waits are the windows in which a worker can die before its effect, and after it.
    input: z.object({ invoice: z.number(), beforeMs: z.number().default(0), afterMs: z.number().default(0) }),
    async run({ invoice, beforeMs, afterMs }, { runId, callId }) {
      await sleep(beforeMs);
      appendFileSync(ledger, `${JSON.stringify({ runId, callId, invoice, pid: process.pid })}\n`);
      await sleep(afterMs);
      return 'paid';
    },
  };
  // It never says not_run: a frozen worker's payment can still land.
  const recover = (_, { callId }) =>
    readLedger(ledger).some((line) => line.callId === callId) ? { type: 'result', value: 'paid' } : undefined;
  const tools = [
    tool({ name: 'pay', ...payment }),
    tool({ name: 'pay_traceably', ...payment, recover }),
    tool({ name: 'pay_with_approval', ...payment, approval: true }),
  ];
  return createAgent({ name: 'payments', client, model: 'claude-sonnet-5-6', tools });
}

/** Its process dies after the write named `dieAfter` has had its effect, and before that is recorded. */
function ledgeredOpenAgent(client, ledger, dieAfter) {
  function effect(name) {
    appendFileSync(ledger, `${JSON.stringify({ name })}\n`);
    if (name === dieAfter) process.kill(process.pid, 'SIGKILL');
  }
  return openAgent({ client, effect });
}

export const AGENTS = { payments: paymentsAgent, open: ledgeredOpenAgent };
