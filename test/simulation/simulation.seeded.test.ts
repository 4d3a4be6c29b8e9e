// Every feature at once, under a random model and random people. docs/internals/simulation.md says how to use it.
import { InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expectSameFromCheckpoint, expectStoredCheckpointToHold } from '../fleet/checkpoints.js';
import { sleep } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { inFull, trials } from '../support/sample.js';
import { MINUTE } from './agents.js';
import { ID, play } from './play.js';
import { scenarios } from './scenario.js';

const { SEED = 20_270_101, RUNS = trials(240) } = process.env;

/** What the scenarios must reach, so that no check passes for want of anything to check. */
const COMMON = ['handoff', 'deferred', 'decision', 'rewind', 'distilled', 'final', 'reminder', 'waiting', 'checkpoint'];
const RARE = [
  ...['refresh', 'late_result', 'input_rejected', 'answer_replaced', 'result_withheld', 'history_repaired'],
  ...['limit', 'aborted', 'refused', 'truncated', 'unreadable_input', 'too_late', 'kept', 'tended', 'batch'],
];

test('no mix of features, decisions, deployments and crashes breaks a promise', { timeout: 0 }, async () => {
  skipWaits();
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  const spans = () =>
    exporter.getFinishedSpans().map(({ name, attributes, events, status }) => [name, attributes, events, status]);
  const reached = new Set();

  async function holds(scenario) {
    exporter.reset();
    const afterMove = async ({ store, outcome }) => {
      // A refresh could come between the two readings of an encrypted store.
      if (outcome && !scenario.encrypted && (await expectStoredCheckpointToHold(store, ID))) reached.add('checkpoint');
    };
    const { faults, seen, store } = await play(scenario, { spans, afterMove });
    expect(faults).toEqual([]);
    for (const kind of seen) reached.add(kind);
    const { entries } = (await store.read(ID)) ?? {};
    if (entries) await expectSameFromCheckpoint(ID, entries, 1 + (scenario.cut % entries.length));
    // Refreshes of the cache run out before the next scenario begins.
    await sleep(70 * MINUTE);
  }

  await fc.assert(fc.asyncProperty(scenarios, holds), { seed: Number(SEED), numRuns: Number(RUNS) });
  expect([...reached]).toEqual(expect.arrayContaining([...COMMON, ...(inFull ? RARE : [])]));
  expect(spans().length).toBeGreaterThan(0);
});
