import { followRun, listRuns, memoryStore, readRun, stopRun } from 'stopwise';
import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { gate, setup, sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { all, plainStore } from './support.js';

test('a store with only the required methods can be followed, and says that it cannot stop a running task', async () => {
  skipWaits();
  const store = plainStore();
  const finish = gate();
  const { agent } = setup([call('look')], { store, tools: [spy('look', { effect: 'read', run: () => finish })] });
  const run = agent.start('Go.', { id: 'run' });
  const followed = all(followRun(store, 'run'));
  await expect(stopRun(store, 'run')).rejects.toThrow(/does not support stopping a running task/);
  run.abort();
  expect(await followed).toEqual((await readRun(store, 'run')).events);
  expect(await stopRun(store, 'run')).toBe(true);
  expect(await readRun(store, 'run')).toMatchObject({ status: 'aborted', stopped: true });
});

test('a later task can be stopped and followed from the moment that it is started', async () => {
  skipWaits();
  const inner = memoryStore();
  const store = { ...inner, open: (...args) => sleep(20).then(() => inner.open(...args)) };
  const pay = spy('pay');
  const { agent } = setup(['Hello.', call('pay'), 'Paid.'], { store, tools: [pay] });
  await agent.run('Hi.', { id: 'run' });

  const run = agent.start('Pay.', { id: 'run' });
  const followed = all(followRun(inner, 'run'));
  expect(await stopRun(inner, 'run')).toBe(true);
  expect([(await run.outcome).status, pay.calls]).toEqual(['aborted', []]);
  expect(await readRun(store, 'run')).toMatchObject({ stopped: true, events: await followed });
});

test('followRun ends quietly at its signal, and the run goes on', async () => {
  skipWaits();
  const store = memoryStore();
  const answer = gate();
  const run = setup([() => answer], { store }).agent.start('Go.', { id: 'run' });
  const leave = new AbortController();
  setTimeout(() => leave.abort(), 1000);
  expect((await all(followRun(store, 'run', { signal: leave.signal }))).at(-1).type).toBe('turn_start');
  answer.open('Done.');
  expect((await run.outcome).status).toBe('completed');
});

test('followRun goes on through an edit that comes straight after the task', async () => {
  skipWaits();
  const store = memoryStore();
  const [first, second] = [gate(), gate()];
  const { agent } = setup([() => first, () => second], { store });
  void agent
    .run('A', { id: 'run', inputId: 'a' })
    .then(() => agent.run('B', { id: 'run', inputId: 'b', replaces: 'a' }));
  const events = [];
  for await (const event of followRun(store, 'run')) {
    events.push(event);
    if (event.type === 'turn_start') (events.some(({ type }) => type === 'rewind') ? second : first).open('Done.');
  }
  expect(events).toEqual((await readRun(store, 'run')).events);
  expect(events.filter(({ type }) => type === 'end')).toHaveLength(2);
});

test('stopRun stops a run that has only just been started, and leaves one that waits', async () => {
  const store = memoryStore();
  const { agent, mock } = setup([call('pay')], { store, tools: [spy('pay', { approval: true })] });
  const run = agent.start('Go.', { id: 'run' });
  expect(await stopRun(store, 'run')).toBe(true);
  expect([(await run.outcome).status, mock.requests.length]).toEqual(['aborted', 0]);
  await agent.resume('run');
  expect([await stopRun(store, 'run'), (await readRun(store, 'run')).status]).toEqual([false, 'waiting']);
});

test('a run that is not there, and options that are wrong, are refused', async () => {
  skipWaits();
  const store = memoryStore();
  await expect(stopRun(store, 'none')).rejects.toMatchObject({ code: 'run_not_found' });
  await expect(all(followRun(store, 'none'))).rejects.toMatchObject({ code: 'run_not_found' });
  await expect(stopRun('none')).rejects.toThrow(/takes a store first/);
  const wrong = [{ status: 'done' }, { limit: -1 }, { updatedBefore: '2027' }, { metadata: { customer: undefined } }];
  for (const options of wrong)
    await expect(all(listRuns(store, options))).rejects.toMatchObject({ code: 'invalid_option' });
});
