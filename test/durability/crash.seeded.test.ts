import { memoryStore, readRun } from 'stopwise';
import { mockClaude } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { finishRichRun, richAgent, richModel, WINDOW, WRITES } from '../support/rich-run.js';
import { sampleOf } from '../support/sample.js';

/** Keeps the first `survive` entries and then fails for good, as a process that died there would. */
function dying(store, survive, acknowledge) {
  let left = survive;
  const open = async (id) => {
    const writer = await store.open(id);
    const append = async (entries) => {
      const kept = entries.slice(0, Math.max(0, left));
      left -= entries.length;
      await writer.append(kept);
      if (left < (acknowledge ? 0 : 1)) throw new Error('crash');
    };
    return { ...writer, append };
  };
  return { ...store, open };
}

async function crashAt(survive, acknowledge) {
  const [store, ledger, seen] = [memoryStore(), [], []];
  const mock = mockClaude(richModel, { window: WINDOW, record: false });
  const agentOn = (on) =>
    richAgent({
      client: mock.client(),
      store: on,
      effect: (name) => ledger.push(name),
      seen: (id) => void seen.push(id),
    });
  const first = await finishRichRun(agentOn(dying(store, survive, acknowledge)), 'r', () => ledger).catch(
    (error) => error,
  );
  const before = (await store.read('r'))?.entries ?? [];
  const finished = before
    .map((entry) => JSON.parse(entry))
    .flatMap(({ type, call }) => (type === 'result' ? [call] : []));
  seen.length = 0;
  const outcome = await finishRichRun(agentOn(store), 'r', () => ledger);
  return { first, outcome, store, ledger, mock, before, repeated: seen.filter((id) => finished.includes(id)) };
}

const whole = await crashAt(Infinity, true);

test('the rich run has all that a crash could harm', async () => {
  const { events } = await readRun(whole.store, 'r');
  expect([whole.first.output, whole.ledger]).toEqual(['All done.', WRITES]);
  expect(events.map(({ type }) => type)).toEqual(
    expect.arrayContaining(['distilled', 'waiting', 'decision', 'summary']),
  );
  expect(events.some(({ parentCallId }) => parentCallId)).toBe(true);
});

// With the acknowledgement the process goes on to its next append, so this is the crash just before that one.
test.each([
  ['before', true],
  ['after', false],
])(
  'a crash %s any entry is resumed with every write done once',
  async (_, acknowledge) => {
    for (const survive of sampleOf([...whole.before.keys()])) {
      const { first, outcome, store, ledger, mock, before, repeated } = await crashAt(survive, acknowledge);
      const at = `with ${survive} entries kept`;
      expect([first.code, before.length], at).toEqual(['store_failed', survive]);
      expect([outcome.output, ledger.toSorted(), repeated, mock.rejected], at).toEqual([
        'All done.',
        WRITES.toSorted(),
        [],
        [],
      ]);
      expect((await store.read('r')).entries.slice(0, survive), at).toEqual(before);
      expect(
        outcome.usage.inputTokens + outcome.usage.cacheReadTokens + outcome.usage.cacheWriteTokens,
        at,
      ).toBeGreaterThanOrEqual(mock.bill.inputTokens + mock.bill.cacheReadTokens + mock.bill.cacheWriteTokens);
    }
  },
  180_000,
);
