// What listRuns, followRun, stopRun and sharedBudget must do on every store.
import { followRun, listRuns, readRun, sharedBudget, stopRun } from 'stopwise';
import { call } from 'stopwise/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { gate, never, setup, spy } from '../support/agents.js';
import { all, mortal, plainStore } from './support.js';

/** A write that waits to be let through. */
function slowWrite() {
  const [started, finish] = [gate(), gate()];
  return { started, finish, pay: spy('pay', { run: () => started.open() ?? finish.then(() => 'Paid.') }) };
}

/** `pair` makes a store, and another on the same runs. */
export function fleetCases(pair) {
  test('listRuns agrees with readRun, latest first, whichever release stored the runs', async () => {
    const [store, other] = await pair();
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const start = Date.now();
    const { pay, started, finish } = slowWrite();
    const tools = [pay, spy('refund', { approval: true })];
    const script = ['Hi.', call('refund'), 'Hi.', call('refund'), call('pay'), 'Paid.'];
    const { agent } = setup(script, { store, tools });
    const old = agent.with({ store: plainStore(store) });
    const team = { name: 'a\0', size: 7 };
    const steps = [
      () => agent.run('Go.', { id: 'grown', metadata: { team, tags: ['x', 'y'] } }),
      () => agent.run('Go.', { id: 'waits', metadata: { team: { name: 'b' } } }),
      () => old.run('Go.', { id: 'old' }),
      () => old.run('More.', { id: 'grown' }),
    ];
    for (const step of steps) await step().then(() => vi.setSystemTime(Date.now() + 1000));
    const running = agent.run('Go.', { id: 'busy' });
    await started;

    const listed = await all(listRuns(other));
    const read = await Promise.all(['busy', 'grown', 'old', 'waits'].map((id) => readRun(store, id)));
    expect(listed).toMatchObject(
      read.map(({ id, status, updatedAt, metadata, usage }) => ({
        id,
        status,
        updatedAt,
        usage,
        ...(metadata && { metadata }),
      })),
    );
    expect(await all(listRuns(plainStore(other)))).toEqual(listed);
    for (const [options, ids] of [
      [{ status: 'waiting' }, ['grown', 'waits']],
      [{ status: ['running', 'completed'] }, ['busy', 'old']],
      [{ status: 'interrupted' }, []],
      [{ status: [] }, []],
      [{ metadata: { team: { name: 'a\0' } } }, ['grown']],
      [{ metadata: { team: { size: '7' } } }, []],
      [{ metadata: { tags: ['x', 'y'] } }, ['grown']],
      [{ metadata: { tags: ['x'] } }, []],
      [{ metadata: {}, limit: 3 }, ['busy', 'grown', 'old']],
      [{ updatedBefore: new Date(start + 3000) }, ['old', 'waits']],
      [{ status: 'waiting', limit: 1 }, ['grown']],
      [{ limit: 0 }, []],
    ])
      expect([options, (await all(listRuns(other, options))).map(({ id }) => id)]).toEqual([options, ids]);
    finish.open();
    await running;
  });

  test('listRuns is not stopped by a run that cannot be read', async () => {
    const [store] = await pair();
    await setup(['Hi.'], { store }).run('Go.', { id: 'good' });
    const writer = await store.open('bad');
    await writer.append(['not JSON']).finally(() => writer.close());
    expect(await all(listRuns(store))).toMatchObject([{ id: 'good' }]);
  });

  test('followRun gives what is stored, then what is new, and ends once the run is free', async () => {
    const [store, other] = await pair();
    const { pay, finish } = slowWrite();
    const { agent } = setup([call('pay'), 'Done.'], { store, tools: [pay] });
    agent.start('Go.', { id: 'run' });
    const events = [];
    for await (const event of followRun(other, 'run')) {
      events.push(event);
      if (event.type === 'tool_start') finish.open();
    }
    expect(events).toEqual((await readRun(store, 'run')).events);
    expect(events.at(-1)).toMatchObject({ type: 'end', status: 'completed' });
    await store.delete('run');
  });

  test('stopRun lets the write under way finish, and starts no other', async () => {
    const [store, other] = await pair();
    const { pay, started, finish } = slowWrite();
    const ship = spy('ship');
    const { agent } = setup([[call('pay'), call('ship')], 'Done.'], { store, tools: [pay, ship] });
    const run = agent.start('Go.', { id: 'run' });
    await started;
    expect(await stopRun(other, 'run')).toBe(true);
    expect(await readRun(other, 'run')).toMatchObject({ status: 'running', stopped: true });
    finish.open();
    expect([(await run.outcome).status, ship.calls.length]).toEqual(['aborted', 0]);
    const { events, ...stopped } = await readRun(other, 'run');
    expect(stopped).toMatchObject({ status: 'aborted', stopped: true, pending: [] });
    expect(events.filter(({ type }) => type === 'stop')).toHaveLength(1);

    expect((await agent.resume('run')).status).toBe('completed');
    expect([pay.calls.length, ship.calls.length, (await readRun(other, 'run')).stopped]).toEqual([1, 1, undefined]);
  });

  test('a write does not start if stopRun resolved while the reply that asks for it was on its way', async () => {
    const [store, other] = await pair();
    const pay = spy('pay');
    const { run } = setup([() => stopRun(other, 'run').then(() => call('pay'))], { store, tools: [pay] });
    expect([(await run('Go.', { id: 'run' })).status, pay.calls.length]).toEqual(['aborted', 0]);
    expect((await readRun(other, 'run')).pending).toEqual([]);
  });

  test('stopRun reaches a run that waits for a reply, and leaves the next task alone', async () => {
    const [store, other] = await pair();
    const asked = gate();
    const { agent } = setup([() => asked.open() ?? never(), 'Done.'], { store });
    const run = agent.start('Go.', { id: 'run' });
    await asked;
    await stopRun(other, 'run');
    expect((await run.outcome).status).toBe('aborted');
    expect((await agent.run('Something else.', { id: 'run' })).status).toBe('completed');
    const { entries } = await store.read('run');
    expect([await stopRun(other, 'run'), (await store.read('run')).entries]).toEqual([false, entries]);
  });

  test.each(['before', 'after'])('a stop holds when the owner dies %s it', async (when) => {
    const [store, other] = await pair();
    const owner = mortal(store);
    const asked = gate();
    const { agent } = setup([() => asked.open() ?? never(), 'Done.'], { store });
    const run = agent.with({ store: owner.store }).start('Go.', { id: 'run' });
    await asked;
    if (when === 'before') await owner.die();
    expect(await stopRun(other, 'run')).toBe(true);
    await owner.die();
    expect(await readRun(other, 'run')).toMatchObject({ status: 'aborted', stopped: true });
    expect(await all(listRuns(other, { status: 'interrupted' }))).toEqual([]);
    expect(await all(listRuns(other, { status: 'aborted' }))).toMatchObject([{ id: 'run' }]);
    expect((await agent.resume('run')).status).toBe('completed');
    run.abort();
    await expect(run.outcome).rejects.toMatchObject({ code: 'run_lost' });
  });

  test('runs on two stores use up one budget, and never pass it', async () => {
    const stores = await pair();
    const { agent, mock } = setup(() => ['word '.repeat(300), call('look', { n: Math.random() })], {
      tools: [spy('look', { effect: 'read' })],
    });
    const budgets = stores.map((store) => sharedBudget(store, 'team', { usd: 0.1 }));
    const outcomes = await Promise.all(
      [...budgets, ...budgets, ...budgets].map((budget) => agent.run('Go.', { budget })),
    );
    expect(outcomes.map(({ limit }) => limit)).toEqual(Array(6).fill('usd'));
    expect(mock.bill.usd).toBeLessThanOrEqual(0.1);
    expect(mock.bill.usd).toBeGreaterThan(0.09);
    expect(await budgets[0].spent()).toBeCloseTo(mock.bill.usd, 9);
  });
}
