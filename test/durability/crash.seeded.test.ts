import { memoryStore, readRun } from 'stopwise';
import { mockClaude } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { dying } from '../support/dying-store.js';
import { CARD, finishOpenRun, OPEN_WRITES, openAgent, openModel } from '../support/open-run.js';
import { finishRichRun, richAgent, richModel, WINDOW, WRITES } from '../support/rich-run.js';
import { sampleOf } from '../support/sample.js';

const RUNS = {
  'a straight run': {
    model: richModel,
    agent: richAgent,
    finish: finishRichRun,
    writes: WRITES,
    has: ['distilled', 'waiting', 'decision', 'summary'],
    ends: { output: 'All done.' },
  },
  'a run that uses every feature': {
    model: openModel,
    agent: openAgent,
    finish: finishOpenRun,
    writes: OPEN_WRITES,
    has: ['deferred', 'handoff', 'final', 'reminder', 'rewind', 'decision'],
    ends: { final: { name: 'submit', value: 'submitted' } },
  },
};

async function crashAt(run, survive, acknowledge) {
  const [store, ledger, seen] = [memoryStore(), [], []];
  const mock = mockClaude(run.model, { window: WINDOW, record: false });
  const agentOn = (on) =>
    run.agent({
      client: mock.client(),
      store: on,
      effect: (name) => ledger.push(name),
      seen: (id) => void seen.push(id),
    });
  const first = await run
    .finish(agentOn(dying(store, survive, acknowledge)), 'r', () => ledger)
    .catch((error) => error);
  const before = (await store.read('r'))?.entries ?? [];
  const finished = before
    .map((entry) => JSON.parse(entry))
    .flatMap(({ type, call }) => (type === 'result' || type === 'defer' ? [call] : []));
  seen.length = 0;
  const outcome = await run.finish(agentOn(store), 'r', () => ledger);
  return { first, outcome, store, ledger, mock, before, repeated: seen.filter((id) => finished.includes(id)) };
}

const inputOf = (usage) => (usage ? usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens : 0);

describe.each(Object.keys(RUNS))('%s', async (name) => {
  const run = RUNS[name];
  const whole = await crashAt(run, Infinity, true);

  test('has all that a crash could harm', async () => {
    const { events } = await readRun(whole.store, 'r');
    expect([whole.first, whole.ledger]).toMatchObject([run.ends, run.writes]);
    expect(events.map(({ type }) => type)).toEqual(expect.arrayContaining(run.has));
    expect(events.some(({ parentCallId }) => parentCallId)).toBe(true);
  });

  // With the acknowledgement the process goes on to its next append, so this is the crash just before that one.
  test.each([
    ['before', true],
    ['after', false],
  ])(
    'is resumed after a crash %s any entry, with every write done once',
    async (_, acknowledge) => {
      for (const survive of sampleOf([...whole.before.keys()])) {
        const { first, outcome, store, ledger, mock, before, repeated } = await crashAt(run, survive, acknowledge);
        const at = `with ${survive} entries kept`;
        expect([first.code, before.length], at).toEqual(['store_failed', survive]);
        expect(outcome, at).toMatchObject(run.ends);
        expect([ledger.toSorted(), repeated, mock.rejected], at).toEqual([run.writes.toSorted(), [], []]);
        const { entries } = await store.read('r');
        expect(entries.slice(0, survive), at).toEqual(before);
        expect(entries.join(), at).not.toContain(CARD);
        const { events } = await readRun(store, 'r');
        const charged = events.reduce((sum, { usage }) => sum + inputOf(usage), 0);
        expect(charged, at).toBeGreaterThanOrEqual(inputOf(mock.bill));
      }
    },
    180_000,
  );
});
