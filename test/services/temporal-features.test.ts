import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@temporalio/client';
import {
  content,
  createAgent,
  encrypted,
  followRun,
  handoff,
  later,
  listRuns,
  readRun,
  sharedBudget,
  stopRun,
} from 'stopwise';
import { temporalClient } from 'stopwise/temporal';
import { call, mockClaude } from 'stopwise/testing';
import { chatResponse, uiMessages } from 'stopwise/ui';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { KEYS, withCode } from '../stores/support.js';
import { MODEL, never, spy } from '../support/agents.js';
import { CARD, finishOpenRun, OPEN_WRITES, openAgent, openModel } from '../support/open-run.js';
import { gate } from '../support/waiting.js';
import { Chat, plain } from '../ui/support.js';
import { PATIENTLY, results, said } from './cluster.js';
import { useWorkers } from './workers.js';

const { cluster, setUp } = useWorkers();

const asking = (options = {}) => spy('ask', { effect: 'read', run: () => later({ choices: 2 }), ...options });
const ask = (id: string) => call('ask', {}, { id });
const helperOf = (script, options = {}) => {
  const mock = mockClaude(script);
  return { mock, agent: createAgent({ client: mock.client(), model: MODEL, ...options }) };
};

async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** All the payloads in the history of a workflow's latest execution. */
async function payloadsOf(workflow): Promise<string> {
  const found = [];
  JSON.stringify(await workflow.fetchHistory(), (key, value) => {
    if (key === 'data' && value) found.push(Buffer.from(value, 'base64').toString());
    return value;
  });
  return found.join();
}

test('a run with every feature works on PostgreSQL alone, and costs what the mock billed', async () => {
  const [mock, written] = [mockClaude(openModel), []];
  const agent = openAgent({ client: mock.client(), store: cluster.store, effect: (name) => written.push(name) });
  expect(await finishOpenRun(agent, 'open', () => written)).toMatchObject({ final: { name: 'submit' } });
  expect([written.sort(), mock.rejected]).toEqual([OPEN_WRITES, []]);
  const { events } = await readRun(cluster.store, 'open');
  expect(events.reduce((sum, { usage }) => sum + (usage?.usd ?? 0), 0)).toBeCloseTo(mock.bill.usd, 6);
});

describe('a deferred call', () => {
  test('waits with no workflow and no worker, and takes its result as it would in process', async () => {
    const tool = asking();
    const { id, runs, mock, worker, work, workflow, events } = await setUp([['a', 'b', 'c'].map(ask), 'Done.'], {
      more: [tool],
    });
    await runs.start('Go.', { id });
    const deferred = ['a', 'b', 'c'].map((callId) => ({ callId, name: 'ask', input: {}, data: { choices: 2 } }));
    expect(await runs.outcome(id)).toMatchObject({ status: 'waiting', pending: [], deferred });
    await worker.stop();
    expect(await runs.status(id)).toMatchObject({ status: 'waiting', pending: [], deferred });
    expect([(await workflow.describe()).status.name, (await cluster.store.read(id)).held]).toEqual([
      'COMPLETED',
      false,
    ]);

    await runs.decide(id, {
      a: { type: 'result', value: 'No such choice.', isError: true, by: 'ana' },
      b: { type: 'result', value: content('Blue.', { data: { hex: '00f' }, pin: 'colour' }), by: 'ben' },
      c: { type: 'result', value: new Date(0) },
    });
    await work();
    const outcome = await runs.outcome(id);
    expect([outcome.text, outcome.ignored, tool.calls.length]).toEqual(['Done.', undefined, 3]);
    expect(outcome.usage.usd).toBeCloseTo(mock.bill.usd, 6);
    expect(results(mock.requests[1]).map(({ content, is_error }) => [content, is_error])).toEqual([
      ['No such choice.', true],
      ['Blue.', undefined],
      ['"1970-01-01T00:00:00.000Z"', undefined],
    ]);
    expect((await events('decision')).map(({ by }) => by)).toEqual(['ana', 'ben', undefined]);
    expect((await events('tool_result'))[1].data).toEqual({ hex: '00f' });
    expect((await cluster.store.read(id)).entries.join()).toContain('colour');
  });

  test('to a final tool completes the task with the value that it is given', async () => {
    const { id, runs, mock } = await setUp([ask('a')], { more: [asking({ final: true })] });
    await runs.start('Go.', { id });
    await runs.outcome(id);
    await runs.decide(id, { a: { type: 'result', value: { picked: 2 } } });
    expect(await runs.outcome(id)).toMatchObject({ status: 'completed', final: { callId: 'a', value: { picked: 2 } } });
    expect(mock.requests).toHaveLength(1);
  });

  test('takes a late result during a later task, or after that has completed', async () => {
    const script = [[ask('a'), ask('b')], call('slow'), 'Two.', 'Three.'];
    const { id, runs, mock, started, finish, events } = await setUp(script, { more: [asking()] });
    await runs.start('One.', { id, inputId: 'first' });
    await runs.outcome(id);
    await runs.start('Two.', { id });
    await started;
    await runs.decide(id, { a: { type: 'result', value: 'Apples.' } });
    finish();
    await runs.outcome(id);
    await runs.decide(id, { b: { type: 'result', value: 'Bananas.' } });
    expect(await runs.outcome(id)).toMatchObject({ output: 'Two.' });
    expect([(await events('late_result')).length, mock.requests.length]).toEqual([2, 3]);
    expect(await runs.outcome(id, { inputId: 'first' })).toMatchObject({ status: 'aborted' });
    await runs.start('Three.', { id });
    await runs.outcome(id);
    expect(said(mock.requests[3]).join()).toMatch(/Apples.*Bananas.*Three/s);
  });

  test('in a typed sub-agent is answered, and its session goes on', async () => {
    const helper = helperOf([ask('a'), 'Good.', 'Better.'], { tools: [asking()] });
    const review = helper.agent.asTool({
      ...{ name: 'review', description: 'Reviews.', input: { type: 'object' } },
      ...{ prompt: ({ draft }) => `Review draft ${draft}.`, session: () => 'reviewer' },
    });
    const script = [call('review', { draft: 1 }), call('review', { draft: 2 }), 'Done.'];
    const { id, runs, mock } = await setUp(script, { more: [review] });
    await runs.start('Go.', { id });
    expect(await runs.outcome(id)).toMatchObject({ deferred: [{ callId: 'a' }] });
    await runs.decide(id, { a: { type: 'result', value: 'Yes.' } });
    expect((await runs.outcome(id)).usage.usd).toBeCloseTo(mock.bill.usd + helper.mock.bill.usd, 6);
    expect(said(helper.mock.requests[2])).toEqual(['Review draft 1.', 'Review draft 2.']);
  });
});

describe('a decision', () => {
  test('that crosses another, or is of the wrong type, is reported in the outcome', async () => {
    const script = [[call('refund', {}, { id: 'r' }), ask('a')], 'Done.'];
    const { id, runs, paid, worker, work } = await setUp(script, { more: [asking()] });
    await runs.start('Go.', { id });
    await runs.outcome(id);
    await worker.stop();
    await runs.decide(id, { r: { type: 'approve' } });
    await runs.decide(id, { r: { type: 'deny' }, a: { type: 'approve' } });
    await runs.decide(id, { a: { type: 'result', value: 'Yes.' } });
    await work();
    expect((await runs.outcome(id)).ignored).toEqual([
      { callId: 'r', reason: 'too_late' },
      { callId: 'a', reason: 'not_waiting' },
    ]);
    await runs.decide(id, { a: { type: 'result', value: 'No.' } });
    expect([(await runs.outcome(id)).ignored, paid]).toEqual([[{ callId: 'a', reason: 'too_late' }], [1]]);
  });

  test('that counted is not reported as late when its task moves to another worker', async () => {
    const asked = gate();
    const script = [call('refund', {}, { id: 'r' }), () => new Promise(() => asked.open()), 'Done.'];
    const { id, runs, worker, work } = await setUp(script);
    await runs.start('Go.', { id });
    await runs.outcome(id);
    await runs.decide(id, { r: { type: 'approve', by: 'ana' } });
    await asked;
    await worker.stop();
    await work();
    const { text, ignored } = await runs.outcome(id);
    expect([text, ignored]).toEqual(['Done.', undefined]);
  });

  test('that a cancel overtakes is still recorded, through its guard', async () => {
    const hooks = { afterTool: ({ result, deps }) => ({ replace: `${result} ${deps}` }) };
    const options = { more: [asking()], hooks, worker: { deps: () => 'Seen.' } };
    const { id, shared, mock, worker, work, events } = await setUp([[ask('a'), ask('b')]], options);
    const runs = temporalClient({ ...shared, client: cluster.client, ...options.worker });
    await runs.start('Go.', { id });
    await runs.outcome(id);
    await worker.stop();
    await runs.decide(id, { a: { type: 'result', value: 'A.' }, b: { type: 'result', value: 'B.' } });
    await runs.cancel(id);
    await work();
    expect([(await runs.outcome(id)).status, mock.requests.length]).toEqual(['aborted', 1]);
    expect((await events('tool_result')).map(({ content }) => content)).toEqual(['A. Seen.', 'B. Seen.']);
    expect(await collect(listRuns(cluster.store, { status: 'aborted' }))).toContainEqual(
      expect.objectContaining({ id, why: 'abort' }),
    );
  });
});

test('tools unlock, a reminder is given, and an edit rewinds the history', async () => {
  const more = [spy('write', { enabled: ({ deps }) => deps.unlocked })];
  const deps = { unlocked: false };
  const options = { more, hooks: { remind: ({ turn }) => `Turn ${turn}.` }, worker: { deps: () => deps } };
  const { id, runs, mock, events } = await setUp([call('write'), 'One.', call('write'), 'Two.'], options);
  await runs.start('Frist.', { id, inputId: 'a' });
  await runs.outcome(id);
  expect(more[0].calls).toEqual([]);
  deps.unlocked = true;
  await runs.start('First.', { id, inputId: 'b', replaces: 'a' });
  expect(await runs.outcome(id)).toMatchObject({ output: 'Two.' });
  expect([more[0].calls.length, (await events('reminder')).length]).toEqual([1, 4]);
  expect(JSON.stringify(mock.requests.at(-1).body.messages)).not.toContain('Frist');
  await runs.start('Again.', { id, replaces: 'never' });
  await expect(runs.outcome(id)).rejects.toMatchObject(withCode('invalid_option'));
});

describe('beforeInput', () => {
  const mask = ({ input }) =>
    input.includes('forbidden') ? { reject: 'Not that.' } : { replace: `<${input.replace(CARD, '[card]')}>` };

  test('sees each input and steer once, before Temporal or the store has it', async () => {
    const { id, runs, mock, started, finish, workflow, events } = await setUp([call('slow'), 'Done.'], {
      hooks: { beforeInput: mask },
    });
    await runs.start(`Charge ${CARD}.`, { id });
    await started;
    await runs.steer(id, `Do the forbidden with ${CARD}.`);
    await runs.steer(id, `It is ${CARD}.`);
    await expect.poll(() => events('input'), PATIENTLY).toHaveLength(2);
    finish();
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    expect(said(mock.requests[1])).toEqual(['<Charge [card].>', '<It is [card].>']);
    expect(await events('input_rejected')).toMatchObject([{ reason: 'Not that.' }]);
    const history = await payloadsOf(workflow);
    expect(history).toContain('Charge [card].');
    expect(history + (await cluster.store.read(id)).entries).not.toMatch(new RegExp(`${CARD}|forbidden`));
  });

  test('that rejects gives refused, and stores no run for a first input', async () => {
    const seen = [];
    const options = { hooks: { beforeInput: mask }, worker: { onEvent: ({ type }) => seen.push(type) } };
    const { id, runs } = await setUp(['One.', 'Two.'], options);
    const refused = { status: 'refused', text: 'Not that.', usage: { turns: 0 } };
    const first = await runs.start('The forbidden.', { id });
    expect(await runs.outcome(id)).toMatchObject({ ...refused, messages: [] });
    expect(await runs.outcome(id, { inputId: first.inputId })).toMatchObject(refused);
    expect([await cluster.store.read(id), seen]).toEqual([undefined, ['input_rejected', 'end']]);

    await runs.start('One.', { id });
    const { inputId } = await runs.start('The forbidden.', { id });
    expect(await runs.outcome(id)).toMatchObject({ ...refused, messages: [{ role: 'user' }, { role: 'assistant' }] });
    await runs.start('Two.', { id });
    expect(await runs.outcome(id)).toMatchObject({ output: 'Two.' });
    expect(await runs.outcome(id, { inputId })).toMatchObject(refused);
  });

  test('that throws rejects the request, and nothing is sent', async () => {
    const hooks = { beforeInput: () => Promise.reject(new Error('No moderation')) };
    const { id, runs, workflow } = await setUp([], { idle: true, hooks });
    await expect(runs.start('Go.', { id })).rejects.toThrow('No moderation');
    await expect(workflow.describe()).rejects.toThrow(/not found/);
  });

  test("that reads deps gets the client's, and a client with none sends nothing", async () => {
    const hooks = { beforeInput: ({ input, deps }) => ({ replace: `${input} ${deps}` }) };
    const { id, runs, shared, mock, workflow } = await setUp(['Done.'], { hooks, worker: { deps: () => 'worker' } });
    await expect(runs.start('One.', { id })).rejects.toThrow(/Give temporalClient the deps/);
    await expect(workflow.describe()).rejects.toThrow(/not found/);
    await temporalClient({ ...shared, client: cluster.client, deps: () => 'client' }).start('One.', { id });
    await runs.outcome(id);
    expect(said(mock.requests[0])).toEqual(['One. client']);
  });

  test('is that of the agent in charge, even one that took over while the input was queued', async () => {
    const tagged = (tag) => ({ beforeInput: ({ input }) => ({ replace: `${input} ${tag}` }) });
    const billing = helperOf(['One.', 'Two.', 'Three.'], { hooks: tagged('billing') });
    const more = [handoff({ name: 'to_billing', description: 'Hands over.', to: billing.agent })];
    const { id, runs, work } = await setUp([call('to_billing')], { idle: true, more, hooks: tagged('triage') });
    await runs.start('One.', { id });
    await runs.start('Two.', { id });
    await work();
    await runs.outcome(id);
    await runs.start('Three.', { id });
    expect(await runs.outcome(id)).toMatchObject({ output: 'Three.' });
    const inputs = said(billing.mock.requests[2]).filter((text) => /^(One|Two|Three)\./.test(text));
    expect(inputs).toEqual(['One. triage billing', 'Two. triage billing triage', 'Three. billing triage']);
  });
});

test("a history, an input's data and every kind of decision pass the guards once, before Temporal has them", async () => {
  const mask = (text) => (text.includes(CARD) ? { replace: text.replace(CARD, '[card]') } : undefined);
  const seen = [];
  const hooks = {
    beforeInput: ({ input }) => mask(input),
    afterTool: ({ result, kind }) => seen.push(kind) && mask(result),
  };
  const script = [[ask('a'), ask('b'), call('refund', {}, { id: 'r' })], 'Done.'];
  const { id, runs, mock, workflow } = await setUp(script, { more: [asking()], hooks });
  const history = [
    { role: 'user', content: `It is ${CARD}.` },
    { role: 'assistant', content: 'Thanks.' },
  ];
  let stored = '';
  async function send(request) {
    await request;
    const outcome = await runs.outcome(id);
    stored += await payloadsOf(workflow);
    return outcome;
  }
  await send(runs.start('Go.', { id, history, data: { card: CARD } }));
  const edit = await send(runs.decide(id, { r: { type: 'approve', input: { note: CARD } } }));
  expect(edit.ignored).toEqual([{ callId: 'r', reason: 'blocked' }]);
  const result = { type: 'result', value: `Card ${CARD}.` };
  const response = { type: 'result', value: new Response(result.value) };
  await send(runs.decide(id, { a: result, b: response, r: { type: 'deny', reason: `Not ${CARD}.` } }));
  expect((await send(runs.decide(id, { a: result }))).ignored).toEqual([{ callId: 'a', reason: 'too_late' }]);
  expect(results(mock.requests[1]).map(({ content }) => content)).toEqual([
    ...Array(2).fill('Card [card].'),
    expect.stringContaining('Not [card].'),
  ]);
  expect(seen.filter((kind) => kind === 'decision')).toHaveLength(3);
  expect(stored).toContain('It is [card].');
  expect(stored + (await cluster.store.read(id)).entries).not.toContain(CARD);
});

test('with an encrypted store, neither Temporal nor the store holds a word of a request', async () => {
  const store = encrypted(cluster.store, { keys: KEYS });
  const hooks = { beforeInput: ({ input }) => (input.includes('forbidden') ? { reject: `Not ${CARD}.` } : undefined) };
  const made = await setUp([ask('a'), call('slow'), 'Done.'], { more: [asking()], hooks, store });
  const { id, runs, mock, started, finish, workflow, events } = made;
  let stored = '';
  async function outcome() {
    const found = await runs.outcome(id);
    stored += await payloadsOf(workflow);
    return found;
  }
  await runs.start('The forbidden.', { id });
  expect(await outcome()).toMatchObject({ status: 'refused', text: `Not ${CARD}.` });
  await runs.start(CARD, { id, metadata: { card: CARD } });
  await outcome();
  await runs.decide(id, { a: { type: 'result', value: CARD } });
  await started;
  await runs.steer(id, `Again ${CARD}.`);
  await expect.poll(() => events('input'), PATIENTLY).toHaveLength(2);
  finish();
  expect(await outcome()).toMatchObject({ output: 'Done.' });
  expect([said(mock.requests[2]), results(mock.requests[1])[0].content]).toEqual([[CARD, `Again ${CARD}.`], CARD]);
  expect(stored).toContain('stopwise:sealed:');
  expect(stored + (await cluster.store.read(id)).entries).not.toContain(CARD);
});

describe('a call that waits', () => {
  test('is kept past a later message, and runs once it is approved', async () => {
    const { id, runs, paid } = await setUp([call('refund', {}, { id: 'r' }), 'Not yet.', 'Paid.']);
    await runs.start('Refund.', { id });
    const { inputId } = await runs.start('Any news?', { id, waiting: 'keep' });
    expect(await runs.outcome(id)).toMatchObject({ output: 'Not yet.' });
    expect((await runs.status(id)).pending).toMatchObject([{ callId: 'r' }]);
    await runs.decide(id, { r: { type: 'approve' } });
    await runs.outcome(id, { inputId });
    expect([paid, (await runs.status(id)).pending]).toEqual([[1], []]);
  });

  test('expires with no request and no open workflow, and a later decision is too late', async () => {
    const lapse = spy('lapse', { approval: true, expiresMs: 1000 });
    const { id, runs, workflow } = await setUp([call('lapse', {}, { id: 'l' }), 'It lapsed.'], { more: [lapse] });
    await runs.start('Go.', { id });
    expect(await runs.outcome(id)).toMatchObject({ status: 'waiting' });
    expect((await workflow.describe()).status.name).toBe('COMPLETED');
    await expect.poll(() => runs.status(id), PATIENTLY).toMatchObject({ status: 'completed' });
    await runs.decide(id, { l: { type: 'approve' } });
    expect(await runs.outcome(id)).toMatchObject({ text: 'It lapsed.', ignored: [{ reason: 'too_late' }] });
    expect(lapse.calls).toEqual([]);
  });
});

test('other content under the same inputId is a conflict, whether its task is queued or finished', async () => {
  const { id, runs, mock, work } = await setUp(['One.'], { idle: true });
  for (const input of ['One.', 'One.', 'Two.']) await runs.start(input, { id, inputId: 'a' });
  await work();
  await expect(runs.outcome(id)).rejects.toMatchObject(withCode('input_conflict'));
  await expect(runs.start('Two.', { id, inputId: 'a' })).rejects.toMatchObject(withCode('input_conflict'));
  expect(mock.requests).toHaveLength(1);
});

test('a payload codec keeps a result out of the history, and steers and late decisions pass through it', async () => {
  const flip = async (payloads) =>
    payloads.map((payload) => ({ ...payload, data: payload.data?.map((byte) => byte ^ 0x5a) }));
  const dataConverter = { payloadCodecs: [{ encode: flip, decode: flip }] };
  const script = [ask('a'), call('slow'), 'Done.'];
  const made = await setUp(script, { more: [asking()], worker: { dataConverter } });
  const { id, shared, mock, started, finish, workflow, events } = made;
  const client = new Client({ connection: cluster.client.connection, dataConverter });
  const runs = temporalClient({ ...shared, client });
  const answer = () => runs.decide(id, { a: { type: 'result', value: CARD } });
  await runs.start('Go.', { id });
  await runs.outcome(id);
  await answer();
  await started;
  await runs.steer(id, 'In euros.');
  await expect.poll(() => events('input'), PATIENTLY).toHaveLength(2);
  finish();
  await runs.outcome(id);
  expect(results(mock.requests[1])[0].content).toBe(CARD);
  expect(await payloadsOf(workflow)).not.toContain(CARD);
  await answer();
  expect((await runs.outcome(id)).ignored).toEqual([{ callId: 'a', reason: 'too_late' }]);
});

test("beforeFinish's replacement is the outcome's output", async () => {
  const { id, runs } = await setUp(['Rude.'], { hooks: { beforeFinish: () => ({ replace: 'Polite.' }) } });
  await runs.start('Go.', { id });
  expect(await runs.outcome(id)).toMatchObject({ output: 'Polite.', text: 'Polite.' });
});

describe('pause', () => {
  test('lets a write finish, starts no other, and leaves no unknown outcome', async () => {
    const { id, runs, paid, started, finish, events } = await setUp([[call('slow'), call('pay')], 'Done.']);
    await runs.start('Go.', { id });
    await started;
    await runs.pause(id);
    // Nothing shows that a pause has arrived until the write has ended.
    await sleep(2500);
    finish();
    expect(await runs.outcome(id)).toMatchObject({ status: 'aborted' });
    expect([paid, await events('tool_result')]).toMatchObject([[], [{ name: 'slow', isError: false }]]);
    await runs.resume(id);
    expect([(await runs.outcome(id)).text, paid]).toEqual(['Done.', [1]]);
  });

  test('stops a task that no worker has yet, and leaves a waiting one waiting', async () => {
    const { id, runs, mock, work } = await setUp([call('refund')], { idle: true });
    await runs.start('Go.', { id });
    await runs.pause(id);
    await work();
    expect([(await runs.outcome(id)).status, mock.requests]).toEqual(['aborted', []]);
    await runs.resume(id);
    await runs.outcome(id);
    await runs.pause(id);
    expect(await runs.outcome(id)).toMatchObject({ status: 'waiting' });
  });
});

describe('stopRun', () => {
  const stopped = { status: 'aborted', stopped: true, pending: [] };

  test.each([
    ['on its own', false],
    ['while the worker shuts down', true],
  ])('%s lets a write finish, and the workflow does not carry the task on', async (_, leaves) => {
    const ends = [];
    const onEvent = (event) => event.type === 'end' && ends.push(event.status);
    const { id, runs, mock, started, finish, worker, work } = await setUp([call('slow'), 'Done.'], {
      worker: { onEvent },
    });
    await runs.start('Go.', { id });
    await started;
    const leaving = leaves && worker.stop();
    expect(await stopRun(cluster.store, id)).toBe(true);
    await expect.poll(async () => (await readRun(cluster.store, id)).events.at(-1).type, PATIENTLY).toBe('stop');
    finish();
    if (leaves) await leaving.then(() => work());
    expect(await runs.outcome(id)).toMatchObject({ status: 'aborted' });
    expect(await readRun(cluster.store, id)).toMatchObject(stopped);
    expect([mock.requests.length, ends]).toEqual([1, ['aborted']]);
    await runs.resume(id);
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
  });

  test('between two workers holds, whether an input or a resume had begun the task', async () => {
    const { id, runs, mock, work } = await setUp([never, never, 'Done.'], { idle: true });
    let worker = await work();
    for (const [index, send] of [() => runs.start('Go.', { id }), () => runs.resume(id)].entries()) {
      await send();
      await expect.poll(() => mock.requests.length, PATIENTLY).toBe(index + 1);
      await worker.stop();
      await stopRun(cluster.store, id);
      worker = await work();
      expect(await runs.outcome(id)).toMatchObject({ status: 'aborted' });
      expect([await readRun(cluster.store, id), mock.requests.length]).toMatchObject([stopped, index + 1]);
    }
    await runs.start('Something else.', { id });
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
  });

  test('is not undone by a result that comes after it, and a resume behind that result lifts it', async () => {
    const script = [[ask('a'), ask('b')], never, 'Done.'];
    const { id, runs, mock, worker, work, events } = await setUp(script, { more: [asking()] });
    await runs.start('One.', { id });
    await runs.start('Two.', { id });
    await expect.poll(() => mock.requests.length, PATIENTLY).toBe(2);
    await stopRun(cluster.store, id);
    await runs.decide(id, { a: { type: 'result', value: 'A.' } });
    await runs.outcome(id);
    expect([await readRun(cluster.store, id), mock.requests.length]).toMatchObject([stopped, 2]);
    await worker.stop();
    await runs.decide(id, { b: { type: 'result', value: 'B.' } });
    await runs.resume(id);
    await work();
    expect([(await runs.outcome(id)).text, (await events('late_result')).length]).toEqual(['Done.', 2]);
  });
});

test('followRun follows a worker, and follow goes from before the first worker to after the last', async () => {
  const { id, runs, started, finish, work } = await setUp([call('slow'), 'Done.'], { idle: true });
  await expect(collect(runs.follow(id))).rejects.toMatchObject(withCode('run_not_found'));
  await runs.start('Go.', { id });
  expect(await collect(runs.follow(id, { signal: AbortSignal.timeout(50) }))).toEqual([]);
  const throughout = collect(runs.follow(id));
  const first = await work();
  await started;
  const onFirst = collect(followRun(cluster.store, id));
  const leaving = first.stop();
  await sleep(1000);
  finish();
  await leaving;
  expect(await onFirst).toEqual((await readRun(cluster.store, id)).events);
  await work();
  expect(await throughout).toEqual((await readRun(cluster.store, id)).events);
  expect((await throughout).at(-1)).toMatchObject({ type: 'end', status: 'completed' });
});

test("listRuns finds a worker's runs without reading a journal", async () => {
  const { id, runs, started, finish } = await setUp([call('slow'), call('refund')]);
  const metadata = { customer: id };
  const unread = { ...cluster.store, read: () => Promise.reject(new Error('It read a journal.')) };
  const find = (status) => collect(listRuns(unread, { status, metadata }));
  await runs.start('Go.', { id, metadata });
  await started;
  expect(await find('running')).toMatchObject([{ id }]);
  finish();
  const { usage } = await runs.outcome(id);
  expect(await find('waiting')).toMatchObject([{ id, usage }]);
});

test('a long chat is reopened from its checkpoint, and recall still finds what was cut before that', async () => {
  const dump = spy('dump', {
    effect: 'read',
    run: () => `${'lorem '.repeat(30_000)}needle-7 ${'ipsum '.repeat(30_000)}`,
  });
  const script = [call('dump'), 'One.', call('recall', { query: 'needle' }), 'Two.'];
  const { id, runs, mock } = await setUp(script, { more: [dump], context: { recall: true, maxResultChars: 2000 } });
  await runs.start('One.', { id });
  await runs.outcome(id);
  expect((await cluster.store.read(id, { fromCheckpoint: true })).checkpoint).toBeDefined();
  await runs.start('Two.', { id });
  expect(await runs.outcome(id)).toMatchObject({ output: 'Two.' });
  expect(results(mock.requests[3]).map((result) => JSON.stringify(result).includes('needle-7'))).toEqual([false, true]);
});

describe('a shared budget', () => {
  const budgetOf = (key: string, usd = 5) => sharedBudget(cluster.store, key, { usd });

  test("is the request's, or else the worker's for that run, or else the agent's", async () => {
    const budget = (_, metadata) => metadata && budgetOf(metadata.customer);
    const options = { budget: budgetOf('everyone'), worker: { budget } };
    const { runs } = await setUp(() => 'Done.', options);
    for (const [key, options] of [
      ['everyone', {}],
      ['ana', { metadata: { customer: 'ana' } }],
      ['trial', { metadata: { customer: 'ana' }, budget: budgetOf('trial', Infinity) }],
    ]) {
      const { usage } = await runs.outcome((await runs.start('Go.', options)).id);
      expect(await budgetOf(key).spent()).toBeCloseTo(usage.usd, 6);
    }
  });

  test('ends a task at its ceiling, and goes with a resume and a decision', async () => {
    const { id, runs, mock } = await setUp([call('refund', {}, { id: 'r' }), 'Done.']);
    await runs.start('Go.', { id, budget: budgetOf(id, 0) });
    expect([await runs.outcome(id), mock.requests]).toMatchObject([{ status: 'limit', limit: 'usd' }, []]);
    await runs.resume(id, { budget: budgetOf(id) });
    await runs.outcome(id);
    await runs.decide(id, { r: { type: 'approve' } }, { budget: budgetOf(id) });
    expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
    expect(await budgetOf(id).spent()).toBeCloseTo(mock.bill.usd, 6);
  });
});

test('keepWarmMs refreshes the cache with no workflow open, and holds up neither a shutdown nor a new task', async () => {
  const timers = vi.spyOn(globalThis, 'setTimeout');
  onTestFinished(() => void [timers.mockRestore(), vi.useRealTimers()]);
  const options = { cache: { keepWarmMs: 1_800_000 }, system: 'Be brief. '.repeat(2000) };
  const { id, runs, mock, worker, work, workflow, events } = await setUp(['One.', 'Two.'], options);
  await runs.start('One.', { id });
  await runs.outcome(id);
  expect((await workflow.describe()).status.name).toBe('COMPLETED');

  // The servers need real timers, so only the date moves, and the refresh's timer is fired by hand.
  const [wake] = timers.mock.calls.findLast(([, ms]) => ms > 120_000 && ms <= 240_000);
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 240_000, shouldAdvanceTime: true });
  wake();
  await expect.poll(() => events('refresh'), PATIENTLY).toHaveLength(1);
  await worker.stop();
  await work();
  await runs.start('Two.', { id });
  expect([(await runs.outcome(id)).text, mock.refreshes.length]).toEqual(['Two.', 1]);
});

describe('a chat on workers', () => {
  /** Makes pages that talk to `chatResponse` with the Temporal client. */
  function pagesOf({ id, runs }, options = {}) {
    const fetch = (_, { body }) =>
      chatResponse(runs, body ? JSON.parse(body) : { trigger: 'resume-stream' }, {
        store: cluster.store,
        id,
        canApprove: () => true,
        ...options,
      });
    return async () => new Chat({ fetch, messages: await uiMessages(cluster.store, id) });
  }

  test('takes a message, an approval, a result and an edit, and reloads as the page built it', async () => {
    const script = [call('refund'), call('ask'), 'Done.', 'Hello.', 'Goodbye.'];
    const hooks = {
      beforeInput: ({ input }) => (JSON.stringify(input).includes('forbidden') ? { reject: 'No.' } : undefined),
    };
    const made = await setUp(script, { more: [asking()], hooks });
    const load = pagesOf(made, { by: 'ana', budget: sharedBudget(cluster.store, made.id, { usd: 5 }) });
    const refused = await load();
    await refused.sendMessage({ text: 'The forbidden.' });
    expect(refused.shown).toEqual(['|', 'No.', 'data-outcome']);

    const page = await load();
    await page.sendMessage({ text: 'Refund.' });
    await page.decide('refund', true);
    await page.answer('ask', { output: 'Blue.' });
    expect(page.shown).toEqual(expect.arrayContaining(['refund: output-available', 'ask: output-available', 'Done.']));
    await page.sendMessage({ text: 'Hi.' });
    await page.sendMessage({ text: 'Bye.', messageId: page.messages[2].id });
    expect([page.shown, made.paid]).toEqual([['|', 'Goodbye.'], [1]]);
    expect(said(made.mock.requests.at(-1))).toEqual(['Refund.', 'Bye.']);
    expect((await made.events('decision')).map(({ by }) => by)).toEqual(['ana', 'ana']);
    expect(plain((await load()).messages)).toEqual(plain(page.messages));
    expect(await sharedBudget(cluster.store, made.id, { usd: 5 }).spent()).toBeCloseTo(made.mock.bill.usd, 6);
  });

  test('is followed by two tabs from one worker to the next, and stays stopped after Stop', async () => {
    const made = await setUp([call('slow'), never, never]);
    const { id, mock, worker, work } = made;
    const load = pagesOf(made);
    const first = await load();
    const sent = first.sendMessage({ text: 'Go.' });
    made.finish();
    await expect.poll(() => mock.requests.length, PATIENTLY).toBe(2);
    await worker.stop();
    const second = await load();
    const joined = second.resumeStream();
    await sleep(1000);
    expect(mock.requests).toHaveLength(2);
    await work();
    await expect.poll(() => mock.requests.length, PATIENTLY).toBe(3);
    await stopRun(cluster.store, id);
    await Promise.all([sent, joined]);
    expect([first.shown, second.shown]).toEqual(Array(2).fill(['|', 'slow: output-available', 'data-outcome']));
    await (await load()).resumeStream();
    expect([(await made.runs.status(id)).status, mock.requests.length]).toEqual(['aborted', 3]);
  });

  test('leaves a call to staff, and refuses options that cannot reach a worker', async () => {
    const made = await setUp([call('refund', {}, { id: 'r' }), 'Done.']);
    const load = pagesOf(made, { canApprove: () => false });
    const page = await load();
    await page.sendMessage({ text: 'Refund.' });
    expect(page.part('data-outcome').data).toEqual({ status: 'waiting', referred: ['r'] });
    await made.runs.decide(made.id, { r: { type: 'approve', by: 'staff' } });
    await made.runs.outcome(made.id);
    expect((await load()).shown).toEqual(expect.arrayContaining(['refund: output-available', 'Done.']));
    for (const option of [{ deps: {} }, { onDisconnect: 'abort' }])
      await expect(chatResponse(made.runs, {}, { store: cluster.store, id: made.id, ...option })).rejects.toMatchObject(
        withCode('invalid_option'),
      );
  });
});
