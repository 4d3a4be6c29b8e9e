import { encrypted, followRun, listRuns, memoryStore, readRun, sharedBudget } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { call } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { PADDING } from '../fleet/checkpoints.js';
import { all, plainStore } from '../fleet/support.js';
import { setup, spy } from '../support/agents.js';
import { plantSecrets, SECRET } from './encryption.js';
import { KEYS, snapshot, tempDir, withCode, write } from './support.js';

const [OLD, NEW] = KEYS;
const under = (store, ...keys) => encrypted(store, { keys });
const idsOf = async (store, filter) => (await all(listRuns(store, filter))).map(({ id }) => id);

function chat() {
  const { agent, sent } = setup(() => 'Yes.', { name: 'desk' });
  const say = (store, text, more) => agent.with({ store }).run(text, { id: 'run', ...more });
  return { say, said: () => sent().messages.map(({ content }) => content[0].text) };
}

test('no file holds a word of a run, its checkpoint, its listing or its budget', async () => {
  const [clear, sealed] = [tempDir(), tempDir()];
  await plantSecrets(fileStore(clear));
  await plantSecrets(under(fileStore(sealed), NEW));
  const holding = (dir) =>
    snapshot(dir).flatMap(([path, text]) => (text.includes(SECRET) ? path.split('/').at(-1) : []));
  expect(holding(clear)).toEqual(expect.arrayContaining(['1.log', 'checkpoint', 'listing']));
  expect(holding(sealed)).toEqual([]);
  expect(snapshot(sealed).some(([path]) => path.endsWith('checkpoint'))).toBe(true);
});

describe('a journal is damaged if an entry is', () => {
  const flip = (line) => line.slice(0, -20) + (line.at(-20) === 'A' ? 'B' : 'A') + line.slice(-19);
  async function linesOf(id) {
    const inner = memoryStore();
    await write(inner, id, ['clear 1', 'clear 2']);
    await write(under(inner, NEW), id, ['a', 'b', 'c']);
    return (await inner.read(id)).entries;
  }

  test.each([
    ['altered', (lines) => lines.with(3, flip(lines[3]))],
    ['swapped with another', (lines) => lines.with(3, lines[4]).with(4, lines[3])],
    ['given another place', (lines) => lines.toSpliced(3, 2, lines[4].replace('.4.', '.3.'))],
    ['removed', (lines) => lines.toSpliced(3, 1)],
    ['repeated', (lines) => [...lines, lines[4]]],
    ['from another run', async (lines) => lines.with(3, (await linesOf('other'))[3])],
    ['added in the clear', (lines) => [...lines, 'forged']],
    ['replaced by one in the clear', (lines) => lines.with(2, 'a')],
    ['changed in the clear prefix', (lines) => lines.with(0, 'forged')],
    ['removed with the clear prefix', (lines) => lines.slice(2)],
  ])('%s', async (_, harm) => {
    const inner = memoryStore();
    await write(inner, 'run', await harm(await linesOf('run')));
    const store = under(inner, NEW);
    for (const use of [() => store.read('run'), () => store.open('run'), () => store.read('run', { after: '' })])
      await expect(use()).rejects.toMatchObject(withCode('journal_damaged'));
    expect((await inner.read('run')).held).toBe(false);
  });

  test('from an earlier run that had the same id', async () => {
    const [earlier, later, forged] = [memoryStore(), memoryStore(), memoryStore()];
    for (const inner of [earlier, later]) await write(under(inner, NEW), 'run', ['a', 'b']);
    await write(forged, 'run', [(await later.read('run')).entries[0], (await earlier.read('run')).entries[1]]);
    await expect(under(forged, NEW).read('run')).rejects.toMatchObject(withCode('journal_damaged'));
  });
});

describe.each([
  ['memory', memoryStore],
  ['files', () => fileStore(tempDir())],
  ['a store with only the required methods', plainStore],
])('on %s', (_, create) => {
  test('a run goes from the clear through two keys, and is found under each', async () => {
    const inner = create();
    const { say, said } = chat();
    const [first, both] = [under(inner, OLD), under(inner, NEW, OLD)];
    await say(inner, 'A', { metadata: { customer: 'ada', PADDING } });
    await say(inner, 'A', { id: 'clear', metadata: { customer: 'ada' } });
    await say(first, 'A', { id: 'old', metadata: { customer: 'ada' } });
    await say(first, 'A', { id: 'other', metadata: { customer: 'bob' } });
    await say(first, 'B');
    await say(both, 'C');
    expect(said()).toEqual(['A', 'Yes.', 'B', 'Yes.', 'C']);
    expect((await idsOf(both, { metadata: { customer: 'ada' }, agent: 'desk' })).sort()).toEqual([
      'clear',
      'old',
      'run',
    ]);
    expect(await all(followRun(both, 'run'))).toEqual((await readRun(both, 'run')).events);
    expect((await readRun(inner, 'clear')).text).toBe('Yes.');
  });

  test('a missing key is named as that, and changes nothing', async () => {
    const inner = create();
    const { say } = chat();
    await say(under(inner, OLD), 'A', { metadata: { customer: 'ada', PADDING } });
    const { entries } = await inner.read('run');
    for (const store of [inner, under(inner, NEW)]) {
      const uses = [
        () => readRun(store, 'run'),
        () => say(store, 'B'),
        () => idsOf(store, { metadata: { customer: 'ada' } }),
      ];
      for (const use of uses) await expect(use()).rejects.toMatchObject(withCode('key_needed'));
    }
    expect(await inner.read('run')).toEqual({ entries, held: false });
  });
});

test('with no key, a listing gives what stays readable, and says what is missing', async () => {
  const inner = memoryStore();
  const { usage } = await chat().say(under(inner, OLD), 'A', { metadata: { customer: 'ada' } });
  const error = { code: 'key_needed', message: expect.stringContaining('STOPWISE_KEYS') };
  expect(await all(listRuns(inner))).toEqual([
    { id: 'run', status: 'completed', updatedAt: expect.any(Number), usage, total: usage, waiting: 0, error },
  ]);
});

test('a checkpoint is used once sealed, and one in the clear is never trusted', async () => {
  const inner = memoryStore();
  const store = under(inner, NEW);
  await chat().say(store, 'A', { metadata: PADDING });
  expect(await store.read('run', { fromCheckpoint: true })).toMatchObject({
    entries: [],
    checkpoint: expect.any(String),
  });
  const writer = await inner.open('run', { fromCheckpoint: true });
  await writer.saveCheckpoint((await store.read('run', { fromCheckpoint: true })).checkpoint);
  await writer.close();
  expect(await store.read('run', { fromCheckpoint: true })).toEqual(await store.read('run'));
});

test.each([
  ['the clear', (inner) => inner],
  ['a key', (inner) => under(inner, OLD)],
])('a budget that began under %s stays one ledger while keys come and go', async (_, first) => {
  const inner = memoryStore();
  const { agent, mock } = setup(({ body }) => (body.messages.length > 1 ? 'Done.' : call('look')), {
    tools: [spy('look')],
  });
  for (const store of [first(inner), under(inner, OLD, NEW), under(inner, NEW, OLD), under(inner, NEW), first(inner)]) {
    const budget = sharedBudget(store, 'ada', { usd: 5 });
    await agent.run('Go.', { budget });
    expect(await budget.spent()).toBeCloseTo(mock.bill.usd, 9);
  }
  await sharedBudget(under(inner, NEW), 'ada', { usd: 5 }).delete();
  expect(await sharedBudget(first(inner), 'ada', { usd: 5 }).spent()).toBe(0);
});

test('a key may be saved in any usual form, and one that is wrong is refused without being quoted', async () => {
  const bytes = Buffer.alloc(32, 0xfb);
  const inner = memoryStore();
  await write(under(inner, bytes.toString('base64')), 'run', ['a']);
  for (const key of [`${bytes.toString('base64')}\r\n`, bytes.toString('base64url')])
    expect((await under(inner, key).read('run')).entries).toEqual(['a']);
  const wrong = [{ keys: [] }, { keys: OLD }, OLD, { key: OLD }, { keys: [undefined] }, { keys: [OLD, OLD.slice(4)] }];
  for (const options of [...wrong, { keys: [bytes.toString('hex')] }]) {
    expect(() => encrypted(inner, options)).toThrow(expect.objectContaining(withCode('invalid_option')));
    expect(() => encrypted(inner, options)).not.toThrow(/AQEB|fbfb/);
  }
});
