// What tend, deleteRuns and the listing's details must do on every store.
import { deleteRuns, later, listRuns, readRun, stopRun, tend } from 'stopwise';
import { call, httpError } from 'stopwise/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { all, mortal } from '../fleet/support.js';
import { gate, never, results, setup, spy } from '../support/agents.js';

export const DAY = 86_400_000;

/** Gives a function that moves the date on. Timers stay real. */
export function calendar() {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  return (ms) => vi.setSystemTime(Date.now() + ms);
}

/**
 * An agent named `desk` that calls the tool which its latest input names, and then says "Done.". It answers "hang" never
 * while `stalls` is set, and fails on "fail".
 */
export function desk(store, options = {}) {
  const state = { stalls: false, reached: gate() };
  const stall = () => state.reached.open() ?? never();
  const tools = {
    pay: spy('pay', { run: (_, { deps }) => (state.stalls ? stall() : `Paid by ${deps}.`) }),
    sync: spy('sync', { effect: 'idempotent', run: () => (state.stalls ? stall() : 'Synced.') }),
    refund: spy('refund', { approval: true }),
    lapse: spy('lapse', { approval: true, expiresMs: DAY }),
    ship: spy('ship', { run: () => later(), expiresMs: DAY }),
  };
  function model({ body }) {
    const last = body.messages.findLast(({ role }) => role === 'user').content.at(-1);
    if (last.text === 'fail') return httpError(403);
    if (last.text === 'hang') return state.stalls ? stall() : call('pay');
    return last.text in tools ? call(last.text) : 'Done.';
  }
  const made = setup(model, { name: 'desk', store, tools: Object.values(tools), ...options });

  /** Starts a task, or resumes one, and resolves to its handle once it is stuck in a reply or a write. */
  async function stuck(id, input, { on = store, ...more } = {}) {
    Object.assign(state, { stalls: true, reached: gate() });
    const agent = made.agent.with({ store: on });
    const run = input ? agent.start(input, { id, ...more }) : agent.start({ resume: id });
    await state.reached;
    state.stalls = false;
    return run;
  }

  async function crash(id, input, more) {
    const process = mortal(store);
    const run = await stuck(id, input, { ...more, on: process.store });
    await process.die();
    run.abort();
    await run.outcome.catch(() => undefined);
  }

  async function pass(more) {
    const outcomes = [];
    const onError = (error) => expect.soft(error).toBeUndefined();
    await tend({ store, agents: [made.agent], once: true, onOutcome: (each) => outcomes.push(each), onError, ...more });
    return outcomes;
  }
  return { ...made, ...tools, stuck, crash, pass };
}

export const idsIn = async (store, filter) => (await all(listRuns(store, filter))).map(({ id }) => id).sort();
const statuses = (outcomes) => Object.fromEntries(outcomes.map(({ runId, status }) => [runId, status]));

export function operationsCases(create) {
  test("a listing has the run's agent, whole bill, failure, waiting calls and later metadata", async () => {
    const store = await create();
    const skip = calendar();
    const { agent, mock, crash, stuck } = desk(store);
    await agent.run('pay', { id: 'chat', metadata: { plan: 'free' } });
    await agent.run('refund', { id: 'chat' });
    const since = Date.now();
    skip(1000);
    await agent.run('Any news?', { id: 'chat', waiting: 'keep', metadata: { customer: 'ada' } });
    const billed = mock.bill.usd;
    await agent.with({ name: 'other' }).run('fail', { id: 'failed' });
    await crash('in doubt', 'pay');
    await crash('repeatable', 'sync');
    const running = await stuck('running', 'pay');

    const [chat] = await all(listRuns(store, { metadata: { customer: 'ada' } }));
    const metadata = { plan: 'free', customer: 'ada' };
    expect(chat).toMatchObject({ agent: 'desk', status: 'completed', waiting: 1, waitingSince: since, metadata });
    expect([chat.usage.turns, chat.total.turns, chat.total.usd]).toEqual([1, 4, expect.closeTo(billed, 9)]);
    expect(await all(listRuns(store, { error: true }))).toMatchObject([
      { id: 'failed', error: { code: 'permission' } },
    ]);
    for (const [filter, ids] of [
      [{ waiting: true }, ['chat', 'in doubt']],
      [{ waiting: false }, ['failed', 'repeatable', 'running']],
      [{ agent: 'other' }, ['failed']],
      [{ agent: ['desk', 'none'], status: 'running' }, ['running']],
      [{ error: 'overloaded' }, []],
      [{ updatedAfter: since + 1000 }, []],
    ])
      expect([filter, await idsIn(store, filter)]).toEqual([filter, ids]);
    running.abort();
    await running.outcome;
  });

  test('tend resumes what crashed or was paused, with its deps, and leaves every other run as it is', async () => {
    const store = await create();
    const { agent, pay, crash, stuck, pass } = desk(store);
    const end = async (id, how) => stuck(id, 'hang').then(async (run) => (await how(run)) ?? run.outcome);
    await crash('crashed', 'hang', { metadata: { customer: 'ada' } });
    await crash('in doubt', 'pay');
    await end('paused', (run) => run.pause());
    await end('aborted', (run) => run.abort());
    await end('stopped', (run) => stopRun(store, run.id).then(() => run.outcome));
    await end('paused, then stopped', (run) => run.pause());
    await crash('crashed, then stopped', 'hang');
    for (const id of ['paused, then stopped', 'crashed, then stopped']) await stopRun(store, id);
    await agent.run('fail', { id: 'failed' });
    await agent.run('refund', { id: 'waits' });
    await desk(store, { name: 'other' }).crash("another's", 'hang');
    await desk(store, { name: undefined }).crash('nameless', 'hang');
    const others = (await idsIn(store)).filter((id) => !['crashed', 'in doubt', 'paused'].includes(id));
    const journals = () => Promise.all(others.map((id) => store.read(id)));
    const before = await journals();

    const deps = (id, metadata) => `${id} for ${metadata?.customer}`;
    const outcomes = (await Promise.all([pass({ deps }), pass({ deps })])).flat();
    expect(outcomes).toHaveLength(3);
    expect(statuses(outcomes)).toEqual({ crashed: 'completed', paused: 'completed', 'in doubt': 'waiting' });
    expect(JSON.stringify((await readRun(store, 'crashed')).messages)).toContain('Paid by crashed for ada.');
    expect((await readRun(store, 'in doubt')).pending).toMatchObject([{ reason: 'unknown_outcome' }]);
    expect([pay.calls.length, await pass(), await journals()]).toEqual([3, [], before]);
  });

  test('tend ends a wait when it expires, and goes on only with a task that was waiting', async () => {
    const store = await create();
    const skip = calendar();
    const { agent, lapse, mock, sent, pass } = desk(store);
    for (const id of ['approval', 'kept', 'failed']) await agent.run('lapse', { id });
    await agent.run('Any news?', { id: 'kept', waiting: 'keep' });
    await agent.run('fail', { id: 'failed', waiting: 'keep' });
    skip(DAY - 1);
    expect(await pass()).toEqual([]);
    skip(1);
    const asked = mock.requests.length;
    expect(statuses(await pass())).toEqual({ approval: 'completed' });
    expect([results(sent())[0].is_error, mock.requests.length - asked, lapse.calls]).toEqual([true, 1, []]);
    expect([await idsIn(store, { waiting: true }), await idsIn(store, { status: 'failed' })]).toEqual([[], ['failed']]);
  });

  test('keepMs deletes idle runs, and spares those with a call that waits, is overdue or is in doubt', async () => {
    const store = await create();
    const skip = calendar();
    const { agent, stuck, pass } = desk(store);
    const inputs = { done: 'Hi.', failed: 'fail', waits: 'refund', kept: 'refund', overdue: 'ship', recent: 'Hi.' };
    for (const [id, input] of Object.entries(inputs)) await agent.run(input, { id });
    for (const id of ['kept', 'overdue']) await agent.run('Any news?', { id, waiting: 'keep' });
    await agent.with({ name: 'other' }).run('Hi.', { id: "another's" });
    const run = await stuck('in doubt', 'pay');
    run.abort();
    await run.outcome;
    skip(30 * DAY);
    await pass();
    skip(30 * DAY);
    await agent.run('More.', { id: 'recent' });
    expect(await idsIn(store)).toHaveLength(8);
    await pass({ keepMs: DAY });
    expect(await idsIn(store)).toEqual(["another's", 'in doubt', 'kept', 'overdue', 'recent', 'waits']);
  });

  test('deleteRuns deletes runs of any status, and names those that are busy', async () => {
    const store = await create();
    const { agent, crash, stuck } = desk(store);
    const metadata = { customer: 'ada' };
    for (const input of ['Hi.', 'refund', 'fail']) await agent.run(input, { id: input, metadata });
    await agent.run('Hi.', { id: 'bob', metadata: { customer: 'bob' } });
    await crash('crashed', 'pay', { metadata });
    const run = await stuck('busy', 'hang', { metadata });
    const { deleted, busy } = await deleteRuns(store, { metadata });
    expect([deleted.sort(), busy]).toEqual([['Hi.', 'crashed', 'fail', 'refund'], ['busy']]);
    run.abort();
    await run.outcome;
    expect(await deleteRuns(store, { status: 'aborted' })).toEqual({ deleted: ['busy'], busy: [] });
    expect(await all(store.list())).toEqual(['bob']);
  });
}
