import { getEventListeners } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { Worker } from '@temporalio/worker';
import { content, readRun, type Store, tool } from 'stopwise';
import { temporalClient, temporalWorker } from 'stopwise/temporal';
import { call, httpError, mockClaude, reply } from 'stopwise/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { withCode } from '../stores/support.js';
import { gate } from '../support/waiting.js';
import { PATIENTLY, results, said } from './cluster.js';
import { CROWDED, LONG_POLLS } from './temporal-server.js';
import { useWorkers } from './workers.js';

const { cluster, setUp } = useWorkers();

/** The history of each execution in the workflow's latest chain, oldest first. */
async function histories(workflow) {
  const all = [await workflow.fetchHistory()];
  for (;;) {
    const earlier = all[0].events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
    if (!earlier) return all;
    all.unshift(await cluster.client.workflow.getHandle(workflow.workflowId, earlier).fetchHistory());
  }
}

describe('a task', () => {
  test('gives the typed outcome that it would give in process, with deps and events on the worker', async () => {
    const seen: string[] = [];
    const who = tool({ name: 'who', description: 'Who.', input: z.object({}), run: (_, { deps }) => deps });
    const { id, runs, agent, mock } = await setUp([call('who'), '{"day":"2026-01-02"}'], {
      tools: [who],
      output: z.object({ day: z.string().transform((day) => new Date(day)) }),
      worker: { deps: async (runId) => `deps of ${runId}`, onEvent: ({ type }) => seen.push(type) },
    });
    await runs.start('When?', { id, metadata: { user: 7 } });
    const outcome = await runs.outcome(id);
    expect(outcome).toMatchObject({
      status: 'completed',
      output: { day: new Date('2026-01-02') },
      usage: { turns: 2 },
    });
    expect(outcome).toEqual(await agent.with({ store: cluster.store }).resume(id));
    expect(results(mock.requests[1])[0].content).toBe(`deps of ${id}`);
    expect(seen).toEqual(expect.arrayContaining(['tool_call', 'text', 'end']));
    expect((await readRun(cluster.store, id)).metadata).toEqual({ user: 7 });
    expect(await runs.status(id)).toEqual({ status: 'completed', pending: [], deferred: [] });
  });

  test('starts once for an id and inputId, before, during and after its run', async () => {
    const { id, runs, mock, work, started, finish } = await setUp([call('slow'), 'One.', 'Two.'], { idle: true });
    const first = () => runs.start('First.', { id, inputId: 'a' });
    await Promise.all([first(), first()]);
    expect(await runs.status(id)).toEqual({ status: 'running', pending: [], deferred: [] });
    await work();
    await started;
    await first();
    await runs.start('Second.', { id, inputId: 'b' });
    finish();
    expect(await runs.outcome(id, { inputId: 'a' })).toMatchObject({ output: 'One.' });
    expect(await runs.outcome(id, { inputId: 'b' })).toMatchObject({ output: 'Two.' });
    await first();
    expect(await runs.outcome(id, { inputId: 'a' })).toMatchObject({ output: 'One.' });
    expect(await runs.outcome(id)).toMatchObject({ output: 'Two.' });
    expect(mock.requests).toHaveLength(3);
  });

  test('has its outcome while the next is still running', async () => {
    const { id, runs, work, started } = await setUp(['One.', call('slow')], { idle: true });
    const { inputId } = await runs.start('First.', { id });
    await runs.start('Second.', { id });
    const outcome = runs.outcome(id, { inputId });
    await work();
    await started;
    expect(await outcome).toMatchObject({ status: 'completed', output: 'One.' });
  });

  test('that reached a limit or failed is not retried, and carries on when resumed', async () => {
    const { id, runs, mock } = await setUp([call('pay'), httpError(403), 'Done.']);
    await runs.start('Pay.', { id, limits: { turns: 1 } });
    expect(await runs.outcome(id)).toMatchObject({ status: 'limit', limit: 'turns', usage: { turns: 1 } });
    await runs.resume(id, { limits: { turns: Infinity } });
    expect(await runs.outcome(id)).toMatchObject({ status: 'failed', error: withCode('permission') });
    expect(mock.requests).toHaveLength(2);
    await runs.resume(id);
    expect(await runs.outcome(id)).toMatchObject({ status: 'completed', output: 'Done.' });
  });

  test('whose hook throws rejects its outcome, and can be resumed', async () => {
    let broken = true;
    const beforeFinish = () => (broken ? Promise.reject(new Error('No audit log')) : undefined);
    const { id, runs } = await setUp(['Done.'], { hooks: { beforeFinish } });
    await runs.start('Go.', { id });
    await expect(runs.outcome(id)).rejects.toThrow(/A hook threw: .*No audit log/);
    expect((await runs.status(id)).status).toBe('failed');
    broken = false;
    await runs.resume(id);
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
  });

  test('rides out a store that fails', async () => {
    let appends = 0;
    const store: Store = {
      ...cluster.store,
      async open(id) {
        const writer = await cluster.store.open(id);
        return {
          ...writer,
          append: (added) => (++appends <= 2 ? Promise.reject(new Error('Down')) : writer.append(added)),
        };
      },
    };
    const { id, runs, paid } = await setUp([call('pay'), 'Done.'], { worker: { store } });
    await runs.start('Pay.', { id });
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    expect(paid).toEqual([1]);
  });

  test('is not revived by an attempt that wakes up after another has ended it', async () => {
    const [stuck, wake, left] = [gate(), gate(), gate()];
    let attempts = 0;
    const store: Store = {
      ...cluster.store,
      async open(id) {
        if (++attempts > 1) return cluster.store.open(id);
        stuck.open();
        const writer = await wake.then(() => cluster.store.open(id));
        return { ...writer, close: () => writer.close().then(left.open) };
      },
    };
    // Past its first heartbeat the next is held back, so like a frozen worker it does not hear that it was replaced.
    const worker = { store, maxHeartbeatThrottleInterval: '1 minute' };
    const { id, runs, mock, workflow } = await setUp([httpError(403), 'Revived.'], { worker });
    await runs.start('Go.', { id });
    await stuck;
    await sleep(1500);
    await cluster.client.activity.fail({ workflowId: workflow.workflowId, activityId: '1' }, new Error('Timed out'));
    expect(await runs.outcome(id)).toMatchObject({ status: 'failed' });
    wake.open();
    await left;
    expect([(await runs.status(id)).status, mock.requests.length]).toEqual(['failed', 1]);
  });

  test('can be waited for with a signal, which leaves it running', async () => {
    const { id, runs, started, finish } = await setUp([call('slow'), 'Done.']);
    await runs.start('Go.', { id });
    await started;
    await expect(runs.outcome(id, { signal: AbortSignal.timeout(300) })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
    finish();
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
  });

  test('is waited for no longer than the signal allows, even on a store that hangs', async () => {
    const { id, shared } = await setUp([], { idle: true });
    const stop = new AbortController();
    const store = { ...cluster.store, read: () => new Promise<never>(() => stop.abort(new Error('Enough'))) };
    const runs = temporalClient({ ...shared, store, client: cluster.client });
    await expect(runs.outcome(id, { signal: stop.signal })).rejects.toThrow('Enough');
  });

  test('leaves no listener on the signal that it was waited for with', async () => {
    const { id, runs } = await setUp(['Done.']);
    const { signal } = new AbortController();
    await runs.start('Go.', { id });
    await runs.outcome(id, { signal });
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });

  test('may have any id', async () => {
    const { runs } = await setUp((request) => said(request).join());
    const ids = ['../x', 'a\0b', '\ud800', '\ud801', '日本語', 'x'.repeat(1500)];
    for (const [index, id] of ids.entries()) await runs.start(`Task ${index}`, { id });
    for (const [index, id] of ids.entries()) expect(await runs.outcome(id)).toMatchObject({ output: `Task ${index}` });
  });
});

describe('a waiting run', () => {
  test('holds no workflow, and runs an approved call once however often it is approved', async () => {
    const { id, runs, paid, workflow } = await setUp([call('refund', { cents: 900 }), 'Done.']);
    await runs.start('Refund.', { id });
    const { status, pending } = await runs.outcome(id);
    expect({ status, pending, deferred: [] }).toEqual(await runs.status(id));
    expect(pending).toMatchObject([{ name: 'refund', input: { cents: 900 }, reason: 'approval' }]);
    expect((await workflow.describe()).status.name).toBe('COMPLETED');
    const approve = () => runs.decide(id, { [pending[0].callId]: { type: 'approve', input: { cents: 500 } } });
    await Promise.all([approve(), approve(), approve()]);
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    await approve();
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    expect(paid).toEqual([500]);
  });

  test('takes a supplied result as it would in process', async () => {
    const { id, runs, mock } = await setUp([
      [call('refund', {}, { id: 'a' }), call('refund', {}, { id: 'b' })],
      'Done.',
    ]);
    await runs.start('Refund.', { id });
    await runs.outcome(id);
    await runs.decide(id, {
      a: { type: 'result', value: new Map([['cents', 5n]]) },
      b: { type: 'result', value: content([{ type: 'text', text: 'By hand.' }]) },
    });
    await runs.outcome(id);
    expect(results(mock.requests[1])).toMatchObject([
      { content: '{"cents":"5"}' },
      { content: [{ text: 'By hand.' }] },
    ]);
  });

  test('is not wedged by a decision on a call that it never had', async () => {
    const { id, runs, paid, workflow, worker, work } = await setUp([call('refund', {}, { id: 'real' }), 'Done.']);
    await runs.start('Refund.', { id });
    await runs.outcome(id);
    await expect(runs.decide(id, { fake: { type: 'approve' } })).rejects.toMatchObject(withCode('invalid_option'));

    const { taskQueue } = await workflow.describe();
    const bypassClient = () =>
      cluster.client.workflow.signalWithStart('stopwiseRun', {
        ...{ workflowId: workflow.workflowId, taskQueue, args: [id], signal: 'stopwise' },
        signalArgs: [{ type: 'decide', decisions: { fake: { type: 'approve' } } }],
      });
    await bypassClient();
    await expect(runs.outcome(id)).rejects.toMatchObject(withCode('invalid_option'));
    await worker.stop();
    await bypassClient();
    await runs.decide(id, { real: { type: 'approve' } });
    await work();
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    expect(paid).toEqual([1]);
  });
});

describe('steering', () => {
  test('is in the journal while a tool is still running, once for an id', async () => {
    const { id, runs, mock, started, finish, events } = await setUp([call('slow'), 'Done.']);
    await runs.start('Go.', { id });
    await started;
    await Promise.all([runs.steer(id, 'In euros.', 's'), runs.steer(id, 'In euros.', 's')]);
    await expect.poll(() => events('input'), PATIENTLY).toHaveLength(2);
    finish();
    await runs.outcome(id);
    await runs.steer(id, 'In euros.', 's');
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    expect(mock.requests.map(said)).toEqual([['Go.'], ['Go.', 'In euros.']]);
  });

  test('arrives even when Temporal allows no more long polls', async () => {
    const client = new Client({ connection: cluster.client.connection, namespace: CROWDED });
    const idle = await client.workflow.start('idle', { workflowId: crypto.randomUUID(), taskQueue: 'nobody' });
    const connection = await Connection.connect({ address: cluster.address, interceptors: [] });
    const unretried = new Client({ connection, namespace: CROWDED });
    let [holding, refused] = [true, 0];
    const polls = Array.from({ length: LONG_POLLS + 5 }, async () => {
      while (holding) await unretried.workflow.result(idle.workflowId).catch(() => sleep(200, refused++));
    });
    onTestFinished(async () => {
      holding = false;
      await idle.terminate();
      await Promise.all(polls).then(() => connection.close());
    });
    await expect.poll(() => refused, PATIENTLY).toBeGreaterThan(0);

    const { id, runs, mock, started, finish, events } = await setUp([call('slow'), 'Done.'], { namespace: CROWDED });
    await runs.start('Go.', { id });
    await started;
    await runs.steer(id, 'In euros.');
    await expect.poll(() => events('input'), PATIENTLY).toHaveLength(2);
    finish();
    await expect.poll(async () => (await runs.status(id)).status, PATIENTLY).toBe('completed');
    expect(said(mock.requests[1])).toEqual(['Go.', 'In euros.']);
  });

  test('that comes before any worker is in the first request', async () => {
    const { id, runs, mock, work } = await setUp(['Done.'], { idle: true });
    await runs.start('Go.', { id });
    await runs.steer(id, 'In euros.');
    await work();
    await runs.outcome(id);
    expect(mock.requests.map(said)).toEqual([['Go.', 'In euros.']]);
  });

  test('leaves a waiting call waiting', async () => {
    const { id, runs, mock, paid } = await setUp([call('refund', {}, { id: 'r' }), 'Done.']);
    await runs.start('Refund.', { id });
    await runs.outcome(id);
    await runs.steer(id, 'Apologise too.');
    expect(await runs.outcome(id)).toMatchObject({ status: 'waiting', pending: [{ callId: 'r' }] });
    await runs.decide(id, { r: { type: 'approve' } });
    await runs.outcome(id);
    expect([paid, said(mock.requests[1])]).toEqual([[1], ['Refund.', 'Apologise too.']]);
  });

  test('that comes too late is the next input, once', async () => {
    const { id, runs, mock } = await setUp(['One.', 'Two.']);
    await runs.start('Go.', { id });
    await runs.outcome(id);
    for (const _ of [1, 2]) {
      await runs.steer(id, 'In euros.', 's');
      expect(await runs.outcome(id)).toMatchObject({ output: 'Two.' });
    }
    expect(mock.requests.map(said)).toEqual([['Go.'], ['Go.', 'In euros.']]);
  });

  test('reaches the model exactly once and in order, as it races tasks that end', async () => {
    const { id, runs, mock } = await setUp(() => reply('Noted.', { delayMs: 30 }));
    await runs.start('Go.', { id });
    const notes = Array.from({ length: 40 }, (_, index) => `Note ${index}.`);
    for (const [index, note] of notes.entries()) {
      await runs.steer(id, note);
      await sleep((index * 37) % 200);
    }
    expect(await runs.outcome(id)).toMatchObject({ status: 'completed' });
    expect(said(mock.requests.at(-1))).toEqual(['Go.', ...notes]);
  });
});

describe('cancel', () => {
  test.each(['the client', 'Temporal'])('from %s stops a running tool, whose outcome is then unknown', async (from) => {
    const { id, runs, started, workflow } = await setUp([call('slow')]);
    await runs.start('Go.', { id });
    await started;
    await (from === 'the client' ? runs.cancel(id) : workflow.cancel());
    expect(await runs.outcome(id)).toMatchObject({ status: 'aborted' });
    await runs.resume(id);
    expect(await runs.outcome(id)).toMatchObject({ status: 'waiting', pending: [{ reason: 'unknown_outcome' }] });
  });

  test('before any worker sends no request, and keeps every input', async () => {
    const { id, runs, mock, work, events } = await setUp([], { idle: true });
    await runs.start('First.', { id });
    await runs.start('Second.', { id });
    await runs.steer(id, 'Third.');
    await runs.cancel(id);
    await work();
    expect(await runs.outcome(id)).toMatchObject({ status: 'aborted' });
    expect([mock.requests.length, (await events('input')).length]).toEqual([0, 3]);
  });

  test('is not undone by a late approval or repeated steering', async () => {
    const { id, runs, paid, mock } = await setUp([call('refund', {}, { id: 'r' }), 'Done.']);
    await runs.start('Refund.', { id });
    await runs.outcome(id);
    await runs.steer(id, 'Quickly.', 's');
    await runs.outcome(id);
    await runs.cancel(id);
    await runs.decide(id, { r: { type: 'approve' } });
    await runs.steer(id, 'Quickly.', 's');
    expect(await runs.outcome(id)).toMatchObject({ status: 'aborted' });
    expect([paid, mock.requests.length]).toEqual([[], 1]);
    await runs.resume(id);
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    expect(paid).toEqual([1]);
  });

  test.each([
    ['throw', () => Promise.reject(new Error('No such tenant'))],
    ['hang', () => new Promise(() => {})],
  ])('ends a task whose deps %s', async (_, make) => {
    const asked = gate();
    const deps = () => Promise.resolve(asked.open()).then(make);
    const { id, runs, mock } = await setUp([], { worker: { deps } });
    await runs.start('Go.', { id });
    await asked;
    await runs.cancel(id);
    expect(await runs.outcome(id)).toMatchObject({ status: 'aborted' });
    expect(mock.requests).toEqual([]);
  });

  test('changes nothing once the task has finished', async () => {
    const { id, runs } = await setUp(['Done.']);
    await runs.start('Go.', { id });
    const outcome = await runs.outcome(id);
    await runs.cancel(id);
    expect(await runs.outcome(id)).toEqual(outcome);
  });

  test('by terminating the workflow leaves the run to be resumed', async () => {
    const asked = gate();
    const { id, runs, workflow } = await setUp([() => new Promise(() => asked.open()), 'Done.']);
    await runs.start('Go.', { id });
    await asked;
    await workflow.terminate();
    await expect.poll(async () => (await runs.status(id)).status, PATIENTLY).toBe('interrupted');
    await expect(runs.outcome(id)).rejects.toMatchObject(withCode('run_lost'));
    await runs.resume(id);
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
  });
});

describe('a worker that shuts down', () => {
  test.each([
    ['its own', false],
    ["a sub-agent's", true],
  ])('finishes %s write, and hands the run on without ending it', async (_, nested) => {
    const inner = await setUp([call('slow'), 'Done.'], { idle: true });
    const tools = [inner.agent.asTool({ name: 'helper', description: 'Helps.' })];
    const { id, runs, work, events } = nested
      ? await setUp([call('helper', { task: 'Go.' }), 'Done.'], { idle: true, tools })
      : inner;
    const worker = await work();
    await runs.start('Go.', { id });
    await inner.started;
    const stopped = worker.stop();
    await sleep(1000);
    inner.finish();
    await stopped;
    expect((await readRun(cluster.store, id)).status).toBe('interrupted');
    expect([(await runs.status(id)).status, inner.mock.requests.length]).toEqual(['running', 1]);
    await work();
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    expect((await events('end')).map(({ status }) => status)).not.toContain('aborted');
  });

  test("starts none of a round's other writes, and leaves no outcome unknown", async () => {
    const { id, runs, paid, started, finish, worker, work } = await setUp([[call('slow'), call('pay')], 'Done.']);
    await runs.start('Go.', { id });
    await started;
    const stopped = worker.stop();
    await sleep(1000);
    finish();
    await stopped;
    expect(paid).toEqual([]);
    await work();
    expect([(await runs.outcome(id)).text, paid]).toEqual(['Done.', [1]]);
  });

  test('does not wait for a reply, and loses no steering', async () => {
    const asked = gate();
    const { id, runs, mock, worker, work } = await setUp([() => new Promise(() => asked.open()), 'Done.']);
    await runs.start('Go.', { id });
    await asked;
    await Promise.all([runs.steer(id, 'In euros.'), worker.stop()]);
    await work();
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    expect(said(mock.requests[1])).toEqual(['Go.', 'In euros.']);
  });

  test('does not wait for deps', async () => {
    const asked = gate();
    const { id, runs, work } = await setUp(['Done.'], { idle: true });
    const worker = await work({ deps: () => new Promise(() => asked.open()) });
    await runs.start('Go.', { id });
    await asked;
    await worker.stop();
    await work();
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
  });

  test('keeps a task that late steering began ahead of the next input', async () => {
    const asked = gate();
    const script = ['One.', () => new Promise(() => asked.open()), 'Two.', 'Three.'];
    const { id, runs, worker, work, events } = await setUp(script);
    await runs.start('First.', { id });
    await runs.outcome(id);
    await runs.steer(id, 'Second.');
    await asked;
    await runs.start('Third.', { id });
    await worker.stop();
    await work();
    expect(await runs.outcome(id)).toMatchObject({ output: 'Three.' });
    expect((await events('end')).map(({ status }) => status)).toEqual(Array(3).fill('completed'));
  });

  test('gives up on a write after drainMs, and it is not repeated', async () => {
    const { id, runs, started, worker, work, events } = await setUp([call('slow')], { worker: { drainMs: 100 } });
    await runs.start('Go.', { id });
    await started;
    await worker.stop();
    await work();
    expect(await runs.outcome(id)).toMatchObject({ status: 'waiting', pending: [{ reason: 'unknown_outcome' }] });
    expect(await events('tool_start')).toHaveLength(1);
  });
});

describe('workflow history', () => {
  test('stays tiny over 250 turns, a large pending input and a large output', async () => {
    const large = 'lorem ipsum '.repeat(8000);
    let turn = 0;
    const script = () => {
      if (++turn < 249) return call('pay');
      return turn === 249 ? call('refund', { note: large }, { id: 'r' }) : large;
    };
    const client = mockClaude(script, { record: false }).client();
    const { id, runs, workflow } = await setUp([], { client, limits: { turns: 250 } });
    await runs.start('Go.', { id });
    expect(await runs.outcome(id)).toMatchObject({ pending: [{ input: { note: large } }] });
    const first = await workflow.describe();
    await runs.decide(id, { r: { type: 'approve' } });
    expect(await runs.outcome(id)).toMatchObject({ output: large, usage: { turns: 250 } });
    for (const { historySize } of [first, await workflow.describe()]) {
      expect(historySize).toBeGreaterThan(0);
      expect(historySize).toBeLessThan(10_000);
    }
  });

  test('continues as new in the midst of a task, without interrupting a write, and replays', async () => {
    const { id, runs, mock, started, finish, workflow, events } = await setUp([call('slow'), 'Done.']);
    await runs.start('Go.', { id });
    await started;
    const notes = Array.from({ length: 20 }, (_, index) => `Note ${index}.`);
    for (const [index, note] of notes.entries()) {
      await runs.steer(id, note);
      await expect.poll(() => events('input'), PATIENTLY).toHaveLength(index + 2);
    }
    finish();
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    expect(mock.requests.map(said)).toEqual([['Go.'], ['Go.', ...notes]]);
    const all = await histories(workflow);
    expect(all).toHaveLength(2);
    for (const history of all)
      await Worker.runReplayHistory({ workflowBundle: { codePath: cluster.codePath } }, history);
  });

  test('that the first release wrote is replayed', async () => {
    // A cancel, a failure, a move that continued as new, and a workflow that was still open with requests queued.
    const lines = readFileSync(new URL('../fixtures/workflows/first-release.jsonl', import.meta.url), 'utf8');
    const recorded = lines
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const replayed = Worker.runReplayHistories({ workflowBundle: { codePath: cluster.codePath } }, recorded);
    const errors = [];
    for await (const { error } of replayed) errors.push(error);
    expect(errors).toEqual(Array(6).fill(undefined));
  });

  test('carries a backlog that is larger than a payload', async () => {
    const { id, runs, work, events } = await setUp(() => 'Done.', { idle: true });
    await runs.start('Task 0.', { id });
    const metadata = 'x'.repeat(900_000);
    for (const index of [1, 2, 3, 4]) await runs.start(`Task ${index}.`, { id, metadata });
    await work();
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    expect(await events('end')).toHaveLength(5);
  });
});

describe('misuse', () => {
  test('is refused by the client, before Temporal hears of it', async () => {
    const { id, runs, workflow } = await setUp([], { idle: true });
    const refusals = [
      [() => runs.start(' ', { id }), /input is empty/],
      [() => runs.start('Go.', { id, limits: { turns: -1 } }), /turns/],
      [() => runs.start('Go.', { id, signal: new AbortController().signal }), /signal cannot travel/],
      [() => runs.start('x'.repeat(1_000_001), { id }), /1000000 at most/],
      [() => runs.steer(id, ' '), /blank/],
      [() => runs.start({ resume: id }), /input must be text/],
      [() => runs.steer(id, 'Hello?', { steerId: 's' }), /steerId must be/],
      [() => runs.steer(id, 'Hello?', null), /steerId must be/],
      [() => runs.resume(id, { decisions: { a: { type: 'approve' } } }), /Use decide/],
      [() => runs.resume(id, { turns: 5 }), /no option "turns"/],
      [() => runs.outcome(id, 'message-1'), /must be given an object/],
      [() => runs.outcome(id, { inputId: 1 }), /inputId must be/],
      [() => runs.decide(id, { a: { type: 'yes' } }), /decision on a/],
      [() => runs.outcome(''), /id must be/],
      [() => runs.start('Go.', { id, budget: { key: 'a', usd: 1 } }), /what sharedBudget/],
      [() => runs.decide(id, {}, { limits: {} }), /no option "limits"/],
      [() => runs.start('Go.', { id, inputId: 'a', replaces: 'a' }), /replace itself/],
    ] as const;
    for (const [attempt, message] of refusals) {
      await expect(attempt()).rejects.toMatchObject({
        code: 'invalid_option',
        message: expect.stringMatching(message),
      });
    }
    for (const method of ['outcome', 'status', 'resume', 'cancel', 'pause']) {
      await expect(runs[method](id)).rejects.toMatchObject(withCode('run_not_found'));
    }
    await expect(runs.steer(id, 'Hello?')).rejects.toMatchObject(withCode('run_not_found'));
    await expect(workflow.describe()).rejects.toThrow(/not found/);
  });

  test('that only the worker can see rejects the outcome', async () => {
    const { id, runs } = await setUp(['Done.']);
    await runs.start('Go.', { id });
    await runs.outcome(id);
    await expect(runs.outcome(id, { inputId: 'never' })).rejects.toMatchObject(withCode('run_not_found'));
    const { inputId } = await runs.start('Again.', { id, history: [{ role: 'user', content: 'Hi.' }] });
    await expect(runs.outcome(id, { inputId })).rejects.toThrow(/history opens a new conversation/);
  });

  test('names the option that is missing', async () => {
    const { agent } = await setUp([], { idle: true });
    const { client, store } = cluster;
    expect(() => temporalClient({ agent, client, taskQueue: 'q' })).toThrow(/needs a store/);
    expect(() => temporalClient({ agent, store, taskQueue: 'q' })).toThrow(/needs a client/);
    expect(() => temporalClient({ agent, store, client, taskQueue: 'q', deps: {} })).toThrow(/must be a function/);
    await expect(temporalWorker({ agent, store, taskQueue: 'q', budget: {} })).rejects.toThrow(/must be a function/);
    await expect(temporalWorker({ agent, store })).rejects.toThrow(/taskQueue/);
    await expect(temporalWorker({ agent, store, taskQueue: 'q', deps: {} })).rejects.toThrow(/must be a function/);
    await expect(temporalWorker({ agent, store, taskQueue: 'q', onEvent: {} })).rejects.toThrow(/must be a function/);
  });
});
