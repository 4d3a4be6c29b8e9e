import { checkHistory, createAgent, later, memoryStore, readRun, UnknownOutcome } from 'stopwise';
import { call, mockClaude } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { json, MODEL, results, setup, spy } from '../support/agents.js';

const approve = { decisions: { a: { type: 'approve' } } };
const asked = (id = 'a', input = { order: 1 }) => call('refund', input, { id });

async function kept(script = [], options = {}) {
  const [store, refund, email] = [memoryStore(), spy('refund', { approval: true, ...options }), spy('email')];
  const harness = setup([[asked(), call('email')], 'Not yet.', ...script], { tools: [refund, email], store });
  const say = (text, more) => harness.run(text, { id: 'r', inputId: text, waiting: 'keep', ...more });
  await say('Refund me.');
  expect((await say('Any news?')).status).toBe('completed');
  return { ...harness, refund, email, say, read: () => readRun(store, 'r') };
}

test('a kept call goes on waiting, runs when it is approved, and reaches the model late', async () => {
  const { read, resume, say, sent, refund, email, mock, of } = await kept(['It is paid.']);
  expect(results(sent()).map(({ content }) => content)).toEqual([
    expect.stringContaining('still waiting'),
    expect.stringContaining('declined'),
  ]);
  expect((await read()).pending).toMatchObject([{ callId: 'a', laterMessages: ['Any news?'] }]);

  const outcome = await resume('r', approve);
  expect([outcome.status, outcome.text, mock.requests.length, checkHistory(outcome.messages)]).toEqual([
    'completed',
    'Not yet.',
    2,
    [],
  ]);
  expect((await resume('r', approve)).ignored).toEqual([{ callId: 'a', reason: 'too_late' }]);
  await say('And now?');
  expect(json(sent().messages.at(-1))).toMatch(/has finished.*refund done.*And now\?/);
  expect([refund.calls.length, email.calls.length, of('waiting').length, of('late_result').length]).toEqual([
    1, 0, 1, 1,
  ]);
  expect((await read()).pending).toEqual([]);
});

test.each([
  ['its input', {}, asked('b')],
  ['its key', { key: ({ order }) => order }, asked('b', { order: 1, why: 'again' })],
])('a call with %s is told at once that it still waits', async (_, options, again) => {
  const { say, sent, read } = await kept([again, 'Still waiting.'], options);
  expect((await say('Hurry.')).status).toBe('completed');
  expect(results(sent())[0].content).toContain('still waiting');
  expect((await read()).pending).toMatchObject([{ callId: 'a', laterMessages: ['Any news?', 'Hurry.'] }]);
});

test.each([
  [
    'a denial',
    ({ resume }) => resume('r', { decisions: { a: { type: 'deny', reason: 'Too old.' } } }),
    /did not run.*Too old/,
  ],
  ['an input that does not keep it', ({ say }) => say('Forget it.', { waiting: undefined }), /did not run.*declined/],
  ['an edit of its message', ({ say }) => say('Never mind.', { replaces: 'Refund me.' }), /^(?!.*refund)/],
])('%s ends it', async (_, end, told) => {
  const harness = await kept(['One.', 'Two.']);
  await end(harness);
  expect((await harness.resume('r', approve)).ignored).toEqual([{ callId: 'a', reason: 'too_late' }]);
  await harness.say('Well?');
  expect(json(harness.sent().messages)).toMatch(told);
  expect(harness.refund.calls).toEqual([]);
});

test('an edit of a later message leaves it waiting', async () => {
  const { say, sent, resume, refund } = await kept(['Soon.']);
  await say('Anything?', { replaces: 'Any news?' });
  expect(json(sent())).toContain('still waiting');
  await resume('r', approve);
  expect(refund.calls).toHaveLength(1);
});

test.each([
  ['is in doubt', () => Promise.reject(new UnknownOutcome('Lost.'))],
  ['is deferred', () => later()],
])('one that then %s waits as any call does, and the task ends as it had', async (_, run) => {
  const { resume, refund, mock } = await kept([], { run });
  expect((await resume('r', approve)).status).toBe('waiting');
  const outcome = await resume('r', { decisions: { a: { type: 'result', value: 'Paid.' } } });
  expect([outcome.status, outcome.output, refund.calls.length, mock.requests.length]).toEqual([
    'completed',
    'Not yet.',
    1,
    2,
  ]);
  expect(json(outcome.messages.at(-1))).toContain('Paid.');
});

test('one can be approved while a later call waits', async () => {
  const { say, resume, refund, sent } = await kept([asked('b', { order: 2 }), 'Both.']);
  expect((await say('Another.')).pending.map(({ callId }) => callId)).toEqual(['a', 'b']);
  expect((await resume('r', approve)).pending).toMatchObject([{ callId: 'b' }]);
  await resume('r', { decisions: { b: { type: 'approve' } } });
  expect([refund.calls, results(sent()).length]).toEqual([[{ order: 1 }, { order: 2 }], 1]);
});

test("a sub-agent's call is kept, and runs with that agent's tool", async () => {
  const [own, theirs] = [spy('refund', { approval: true }), spy('refund', { approval: true })];
  const billing = createAgent({ client: mockClaude([asked()]).client(), model: MODEL, tools: [theirs] });
  const tools = [own, billing.asTool({ name: 'billing', description: 'Billing.' })];
  const { run, resume } = setup([call('billing', { task: 'Refund.' }), 'Not yet.'], { tools, store: memoryStore() });
  await run('Refund me.', { id: 'r' });
  await run('Any news?', { id: 'r', waiting: 'keep' });
  await resume('r', approve);
  expect([own.calls.length, theirs.calls.length]).toEqual([0, 1]);
});
