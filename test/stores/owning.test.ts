import { deleteRuns, followRun, listRuns, memoryStore, readRun, stopRun } from 'stopwise';
import { expect, test } from 'vitest';
import { all } from '../fleet/support.js';
import { gate, never, setup, sleep } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { withCode } from './support.js';

test('those who wait for a run get it in order of arrival, as soon as it is free', async () => {
  skipWaits();
  const { agent, sent } = setup(() => sleep(1000).then(() => 'Yes.'), { store: memoryStore() });
  const start = Date.now();
  const say = (text, waitMs) => agent.run(text, { id: 'run', waitMs });
  const waits = [0, 60_000, 500, 0, Infinity, 60_000];
  const endings = await Promise.allSettled(waits.map((waitMs, index) => say(`${index}`, waitMs)));
  expect(endings.map(({ reason }) => reason?.code ?? 'ran').join(' ')).toBe('ran ran run_busy run_busy ran ran');
  expect(sent().messages.flatMap(({ role, content }) => (role === 'user' ? content[0].text : []))).toEqual([...'0145']);
  expect(Date.now() - start).toBeLessThan(4020);
});

test("a wait outlasts another process's ownership, ends at its signal, and does not delay a stop", async () => {
  skipWaits();
  const store = memoryStore();
  const asked = gate();
  const { agent } = setup([() => asked.open() ?? never(), 'Done.'], { store });
  const elsewhere = agent.with({ store: { ...store } }).run('A', { id: 'run' });
  await asked;
  const leave = new AbortController();
  const left = agent.run('B', { id: 'run', waitMs: Infinity, signal: leave.signal });
  const next = agent.run('C', { id: 'run', waitMs: Infinity });
  await sleep(5000);
  leave.abort();
  const start = Date.now();
  await stopRun(store, 'run');
  expect(Date.now() - start).toBe(0);
  expect((await Promise.all([elsewhere, left, next])).map(({ status }) => status)).toEqual([
    'aborted',
    'aborted',
    'completed',
  ]);
});

test('an open that hangs does not hold up the next in line', async () => {
  skipWaits();
  const inner = memoryStore();
  let opens = 0;
  const { agent } = setup(['Done.'], { store: { ...inner, open: (id) => (opens++ ? inner.open(id) : never()) } });
  const stuck = agent.run('A', { id: 'run' }).catch(({ code }) => code);
  const { status } = await agent.run('B', { id: 'run', waitMs: 5000 });
  expect([status, await stuck]).toEqual(['completed', 'store_failed']);
});

test('nothing waits for ever for a store that does not answer', async () => {
  skipWaits();
  const list = () => ({ [Symbol.asyncIterator]: () => ({ next: never }) });
  const store = { open: never, read: never, delete: never, list };
  const uses = [
    setup([], { store }).run(),
    readRun(store, 'run'),
    stopRun(store, 'run'),
    all(followRun(store, 'run')),
    all(listRuns(store)),
    deleteRuns(store, { status: 'failed' }),
  ];
  for (const { reason } of await Promise.allSettled(uses)) expect(reason).toMatchObject(withCode('store_failed'));
});

test('a run that opens too late for its deadline is let go again', async () => {
  skipWaits();
  const inner = memoryStore();
  const store = { ...inner, open: (id) => sleep(20_000).then(() => inner.open(id)) };
  const { run } = setup([], { store, limits: { timeMs: 300 } });
  await expect(run('Go.', { id: 'run' })).rejects.toMatchObject(withCode('store_failed'));
  await sleep(20_000);
  await (await inner.open('run')).close();
});
