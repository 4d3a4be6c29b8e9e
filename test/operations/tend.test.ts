import { createAgent, listRuns, memoryStore, readRun, runAll, tend } from 'stopwise';
import { call } from 'stopwise/testing';
import { expect, test, vi } from 'vitest';
import type { Handle } from '../../src/run/launch.js';
import { all } from '../fleet/support.js';
import { withCode } from '../stores/support.js';
import { gate, MODEL, never, setup, sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { calendar, DAY, desk, idsIn, operationsCases } from './cases.js';

operationsCases(memoryStore);

test('a task that loses its process three times with no progress fails, and a person can still resume it', async () => {
  const store = memoryStore();
  const { agent, mock, crash, pass } = desk(store);
  for (const [id, deaths] of [
    ['twice', 2],
    ['thrice', 3],
  ] as const)
    for (let death = 0; death < deaths; death++) await crash(id, death === 0 ? 'hang' : undefined);
  const asked = mock.requests.length;
  expect((await pass()).sort((a, b) => a.runId.localeCompare(b.runId))).toMatchObject([
    { runId: 'thrice', status: 'failed', error: withCode('keeps_crashing') },
    { runId: 'twice', status: 'completed' },
  ]);
  expect([mock.requests.length - asked, await pass()]).toEqual([2, []]);
  expect(await idsIn(store, { error: 'keeps_crashing' })).toEqual(['thrice']);
  expect((await agent.resume('thrice')).status).toBe('completed');
});

test('a slow task holds up no other, and the signal pauses it once its write has finished', async () => {
  skipWaits();
  const store = memoryStore();
  const [started, finish] = [gate(), gate()];
  const { crash } = desk(store);
  const pay = spy('pay', { run: (_, { runId }) => (runId === 'slow' ? (started.open() ?? finish) : 'Paid.') });
  const { agent } = setup(({ body }) => (body.messages.length > 1 ? 'Done.' : call('pay')), {
    name: 'desk',
    tools: [pay],
  });
  await crash('slow', 'hang');
  const [stop, quick] = [new AbortController(), gate()];
  const tending = tend({ store, agents: [agent], signal: stop.signal, onOutcome: quick.open });
  await started;
  await crash('quick', 'hang');
  expect(await quick).toMatchObject({ runId: 'quick', status: 'completed' });

  stop.abort();
  finish.open('Paid.');
  await tending;
  expect(await all(listRuns(store, { status: 'aborted' }))).toMatchObject([{ id: 'slow', why: 'pause', waiting: 0 }]);
  expect(await tend({ store, agents: [agent], once: true })).toEqual({ resumed: 1, deleted: 0 });
  expect([(await readRun(store, 'slow')).status, pay.calls.length]).toEqual(['completed', 2]);
});

test('a failing store and failing deps are reported, tried ever less often, and keep no other run waiting', async () => {
  skipWaits();
  const inner = memoryStore();
  const { agent, crash } = desk(inner);
  for (const id of ['bad', 'good']) await crash(id, 'hang');
  let outages = 2;
  const store = { ...inner, find: (...args) => (outages-- > 0 ? expect.unreachable('down') : inner.find(...args)) };
  const [errors, stop] = [[], new AbortController()];
  const deps = (id) => (id === 'bad' ? Promise.reject(new Error('no database')) : 'db');
  const onError = (error, id) => errors.push(id ?? error.code);
  const tending = tend({ store, agents: [agent], deps, onError, signal: stop.signal });
  await sleep(60_000);
  stop.abort();
  expect(await tending).toEqual({ resumed: 1, deleted: 0 });
  expect(errors).toEqual([...Array(2).fill('store_failed'), ...Array(6).fill('bad')]);
  expect(await idsIn(store, { status: 'interrupted' })).toEqual(['bad']);
});

test('with no onError a failure reaches the console, and a single pass rejects if it cannot search', async () => {
  const store = memoryStore();
  const { agent, crash } = desk(store);
  await crash('run', 'hang');
  const warned = vi.spyOn(console, 'warn').mockImplementation(() => {});
  await tend({ store, agents: [agent], once: true, onOutcome: () => Promise.reject(new Error('no mail')) });
  expect(warned.mock.calls).toEqual([[expect.stringMatching(/run "run".*no mail/)]]);
  warned.mockRestore();
  const broken = { ...store, find: () => expect.unreachable('down') };
  await expect(tend({ store: broken, agents: [agent], once: true })).rejects.toMatchObject(withCode('store_failed'));
});

test('keepMs keeps a run that gets a message after it was listed', async () => {
  const skip = calendar();
  const inner = memoryStore();
  const { agent, pass } = desk(inner);
  await agent.run('Hi.', { id: 'run' });
  skip(2 * DAY);
  const open = (id, options) => agent.run('More.', { id }).then(() => inner.open(id, options));
  await pass({ store: { ...inner, open }, keepMs: DAY });
  expect((await readRun(inner, 'run')).task).toBe('More.');
});

test('a run that had deps is not resumed without them, and nor is a closed tab or an item of a job', async () => {
  const store = memoryStore();
  const { mock, crash, stuck, pass } = desk(store);
  await crash('needs deps', 'hang', { deps: 'db' });
  const tab = await stuck('tab', 'hang');
  (tab as Handle).disconnect();
  await tab.outcome;
  const [leave, asked] = [new AbortController(), gate()];
  const worker = setup([() => asked.open() ?? never()], { name: 'desk', store }).agent;
  const job = all(runAll(worker, [{ id: 'item', input: 'Go.' }], { signal: leave.signal }));
  await asked;
  leave.abort();
  await job;
  const [errors, requests] = [[], mock.requests.length];
  expect(await pass({ onError: (error, id) => errors.push([id, error.code]) })).toEqual([]);
  expect([errors, mock.requests.length]).toEqual([[['needs deps', 'invalid_option']], requests]);
  expect(await idsIn(store, { agent: 'desk', status: 'aborted' })).toEqual(['item', 'tab']);
});

test('no more runs than concurrency are at work at once', async () => {
  skipWaits();
  const store = memoryStore();
  const { crash, pass } = desk(store);
  for (const id of 'abcde') await crash(id, 'hang');
  let [working, most] = [0, 0];
  function deps() {
    most = Math.max(most, ++working);
    return sleep(10);
  }
  await pass({ concurrency: 2, deps, onOutcome: () => working-- });
  expect([most, await idsIn(store, { status: 'completed' })]).toEqual([2, [...'abcde']]);
});

test('agents with no name or the same name, and options that are wrong, are refused', async () => {
  const store = memoryStore();
  const { agent, mock } = desk(store);
  const nameless = createAgent({ client: mock.client(), model: MODEL });
  const wrong = [{ agents: [nameless] }, { agents: [agent, agent.with({})] }, { agents: [] }, { agents: agent }];
  for (const options of [...wrong, { keepMs: '30d' }, { keepMs: -1 }, { deps: {} }, { store: undefined }])
    await expect(tend({ store, agents: [agent], once: true, ...options })).rejects.toMatchObject(
      withCode('invalid_option'),
    );
});
