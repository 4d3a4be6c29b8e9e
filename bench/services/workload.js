// The same task for every measurement: each turn says 200 characters and calls a write tool that returns 1,000.
import { randomBytes } from 'node:crypto';
import { loadavg } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { createAgent, tool } from 'stopwise';
import { call, mockClaude } from 'stopwise/testing';

export const TURNS = 10;

// Random, so that nothing on the way can compress it much.
const noise = (length) => randomBytes(length).toString('base64').slice(0, length);

/** The input that asks the model for so many turns, each after a wait. */
export const task = (turns = TURNS, replyMs = 0) => JSON.stringify({ turns, replyMs });

export function model() {
  async function answer({ body: { messages } }) {
    const { turns, replyMs } = JSON.parse(messages[0].content[0].text);
    // From the last call, since a long run's older rounds become a summary.
    const turn = (messages.at(-2)?.content.at(-1).input.turn ?? 0) + 1;
    if (replyMs) await sleep(replyMs, undefined, { ref: false });
    return turn < turns ? [noise(200), call('save', { turn })] : noise(200);
  }
  return mockClaude(answer, { record: false });
}

export function agentOn(client, options) {
  const save = tool({ name: 'save', description: 'Save.', input: { type: 'object' }, run: () => noise(1000) });
  return createAgent({ client, model: 'claude-sonnet-5-6', tools: [save], limits: { turns: 1000 }, ...options });
}

export function completed(outcome, turns = TURNS) {
  if (outcome.status === 'completed' && outcome.usage.turns === turns) return outcome;
  throw new Error(`A run ended ${outcome.status} after ${outcome.usage.turns} turns.`, { cause: outcome.error });
}

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export function table(title, head, rows) {
  const line = (cells) => `| ${cells.join(' | ')} |`;
  console.log(
    [
      `\n${title} (load ${loadavg()[0].toFixed(1)})\n`,
      line(head),
      `|${'---|'.repeat(head.length)}`,
      ...rows.map(line),
    ].join('\n'),
  );
}
