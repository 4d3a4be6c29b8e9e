import { tool, UnknownOutcome } from 'stopwise';
import { call, text } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { json, results, setup, spy } from '../support/agents.js';
import { chatWith, chunksOf } from './support.js';

const guarded = (name = 'pay', options = {}) => spy(name, { approval: true, ...options });

describe.each([false, true])('with buffer: %s', (buffer) => {
  test('an approved call runs once, and the same message carries on', async () => {
    const pay = guarded();
    const { chat } = chatWith([[text('Paying.'), call('pay', { cents: 9 })], 'Paid.'], {
      tools: [pay],
      ui: { buffer },
    });
    await chat.sendMessage({ text: 'Pay.' });
    expect([chat.shown, pay.calls]).toEqual([['|', 'Paying.', 'pay: approval-requested'], []]);
    await chat.decide('pay', true);
    expect(chat.shown).toEqual(['|', 'Paying.', 'pay: output-available', '|', 'Paid.']);
    expect([pay.calls, chat.messages.length]).toEqual([[{ cents: 9 }], 2]);
  });

  test('a denied call does not run, and the model hears why', async () => {
    const pay = guarded();
    const { chat, sent } = chatWith([call('pay'), 'Not paid.'], { tools: [pay], ui: { buffer } });
    await chat.sendMessage({ text: 'Pay.' });
    await chat.decide('pay', false, 'Too dear');
    expect([chat.shown, pay.calls]).toEqual([['|', 'pay: output-denied', '|', 'Not paid.'], []]);
    expect(results(sent())[0].content).toContain('Too dear');
  });

  test('calls queued behind approvals do not keep the client from sending them', async () => {
    const tools = [spy('look'), guarded(), spy('mail'), guarded('ship')];
    const { chat, bodies } = chatWith([tools.map(({ name }) => call(name)), 'Done.'], { tools, ui: { buffer } });
    await chat.sendMessage({ text: 'Go.' });
    expect(chat.part('tool-mail').errorText).toContain('paused');
    await chat.decide('pay', true);
    expect(bodies).toHaveLength(1);
    await chat.decide('ship', false);
    expect(chat.shown).toEqual([
      '|',
      'look: output-available',
      'pay: output-available',
      'mail: output-available',
      'ship: output-denied',
      '|',
      'Done.',
    ]);
    expect(tools.map(({ calls }) => calls.length)).toEqual([1, 1, 1, 0]);
  });

  test("a sub-agent's call can be approved", async () => {
    const pay = guarded();
    const helper = setup([call('pay', { cents: 9 }), 'Inner.'], { tools: [pay] }).agent.asTool({
      name: 'helper',
      description: 'Helps.',
    });
    const { chat } = chatWith([call('helper', { task: 'Pay.' }), 'Outer.'], { tools: [helper], ui: { buffer } });
    await chat.sendMessage({ text: 'Go.' });
    expect(chat.part('tool-pay')).toMatchObject({ state: 'approval-requested', input: { cents: 9 } });
    await chat.decide('pay', true);
    expect([chat.shown, pay.calls.length]).toEqual([
      ['|', 'helper: output-available', 'data-progress', 'pay: output-available', '|', 'Outer.'],
      1,
    ]);
  });
});

test('approvals can follow one another in one message', async () => {
  const { chat } = chatWith([call('pay'), call('ship'), 'Done.'], { tools: [guarded(), guarded('ship')] });
  await chat.sendMessage({ text: 'Go.' });
  await chat.decide('pay', false);
  await chat.decide('ship', true);
  expect(chat.shown).toEqual(['|', 'pay: output-denied', '|', 'ship: output-available', '|', 'Done.']);
});

test('one answer of two, sent by hand, leaves the other still asked', async () => {
  const { chat } = chatWith([[call('pay'), call('ship')], 'Done.'], { tools: [guarded(), guarded('ship')] });
  await chat.sendMessage({ text: 'Go.' });
  await chat.decide('ship', true);
  await chat.sendMessage();
  expect(chat.part('tool-pay').state).toBe('approval-requested');
  await chat.decide('pay', true);
  expect(chat.shown).toEqual(['|', 'pay: output-available', 'ship: output-available', '|', 'Done.']);
});

test.each([
  [true, 'output-available', 1],
  [false, 'output-denied', 0],
])('an answer (%s) whose response was lost can be sent again', async (approved, state, runs) => {
  const pay = guarded();
  const { chat, network, mock, bodies } = chatWith([call('pay'), [text('Next.'), call('mail')], 'Done.'], {
    tools: [pay, spy('mail')],
  });
  await chat.sendMessage({ text: 'Pay.' });
  network.loseNext = true;
  await chat.decide('pay', approved);
  expect(chat.status).toBe('error');
  await chat.sendMessage();
  expect(chat.shown).toEqual(['|', `pay: ${state}`, '|', 'Next.', 'mail: output-available', '|', 'Done.']);
  expect([pay.calls.length, mock.requests.length, bodies.length]).toEqual([runs, 3, 3]);
});

test('a denial that the page does not hold is told as one, and not as a failure', async () => {
  const pay = guarded();
  const { chat, open, errors } = chatWith([call('pay'), 'Not paid.'], { tools: [pay] });
  await chat.sendMessage({ text: 'Pay.' });
  const otherTab = open({ messages: structuredClone(chat.messages) });
  await chat.decide('pay', false);
  await otherTab.decide('pay', true);
  await chat.resumeStream();
  for (const page of [chat, otherTab]) {
    expect([page.part('tool-pay').errorText, page.shown.at(-1)]).toEqual([
      'This call was denied, and did not run.',
      'Not paid.',
    ]);
  }
  expect([pay.calls, errors]).toEqual([[], []]);
});

test('a new message declines the waiting call, and a late yes does not revive it', async () => {
  const pay = guarded();
  const { chat, mock } = chatWith([call('pay'), 'Very well.'], { tools: [pay] });
  await chat.sendMessage({ text: 'Pay.' });
  await chat.sendMessage({ text: 'Never mind.' });
  expect([chat.status, chat.shown]).toEqual(['ready', ['|', 'Very well.']]);
  await chat.decide('pay', true);
  await chat.sendMessage();
  expect([chat.status, chat.shown, chat.part('tool-pay').state]).toEqual([
    'ready',
    ['|', 'Very well.'],
    'output-error',
  ]);
  expect([pay.calls, mock.requests.length]).toEqual([[], 2]);
});

test("a browser's copy of a call changes neither its input nor its result", async () => {
  const pay = guarded();
  const { chat, post, sent } = chatWith([call('pay', { cents: 9 }), 'Paid.'], { tools: [pay] });
  await chat.sendMessage({ text: 'Pay.' });
  const asked = chat.part('tool-pay');
  const send = async (...parts) => chunksOf(await post({ id: 'chat', messages: [{ ...chat.lastMessage, parts }] }));
  const yes = { state: 'approval-responded', approval: { id: asked.approval.id, approved: true } };

  const unanswered = await send(
    { ...asked, ...yes, toolCallId: 'toolu_other' },
    { ...asked, state: 'output-available', output: 'Made up.' },
  );
  expect(unanswered).toContainEqual(
    expect.objectContaining({ type: 'tool-approval-request', toolCallId: asked.toolCallId }),
  );
  await send({ ...asked, ...yes, input: { cents: 900 } });
  expect(pay.calls).toEqual([{ cents: 9 }]);
  expect(json(sent())).not.toContain('Made up.');
});

test('an unknown outcome is not offered for approval, and the chat goes on once someone has decided it', async () => {
  const pay = spy('pay', { run: () => Promise.reject(new UnknownOutcome('Lost.')) });
  const { chat, agent } = chatWith([call('pay', {}, { id: 'toolu_1' }), 'It went through.'], { tools: [pay] });
  await chat.sendMessage({ text: 'Pay.' });
  expect(chat.part('tool-pay')).toMatchObject({
    state: 'output-error',
    errorText: expect.stringContaining('may have happened'),
  });
  expect(chat.part('data-outcome').data).toEqual({ status: 'waiting', unknown: ['toolu_1'] });
  await chat.sendMessage({ text: 'Well?' });
  expect(chat.shown).toEqual(['pay: output-error', 'data-outcome']);

  await agent.resume('chat', { decisions: { toolu_1: { type: 'result', value: 'Receipt 5' } } });
  await chat.sendMessage();
  expect(chat.part('data-outcome').data).toEqual({ status: 'completed' });
  expect([chat.part('tool-pay').output, chat.shown.at(-1), pay.calls.length]).toEqual([
    'Receipt 5',
    'It went through.',
    1,
  ]);
});

test('the page is shown the value that will run, and a yes to another value approves nothing', async () => {
  const paid = [];
  const input = z.object({ cents: z.number().default(900) });
  const pay = tool({ name: 'pay', description: 'Pays.', input, approval: true, run: (value) => paid.push(value) });
  const { chat, post } = chatWith([call('pay', {}), 'Paid.'], { tools: [pay] });
  await chat.sendMessage({ text: 'Pay.' });
  const asked = chat.part('tool-pay');
  expect(asked.input).toEqual({ cents: 900 });
  const approval = { id: `${asked.toolCallId}:0123456789abcdef`, approved: true };
  const parts = [{ ...asked, state: 'approval-responded', approval }];
  const chunks = await chunksOf(await post({ message: { ...chat.lastMessage, parts } }));
  expect([chunks.find(({ type }) => type === 'data-ignored').data.reason, paid]).toEqual(['changed', []]);
  await chat.decide('pay', true);
  expect(paid).toEqual([{ cents: 900 }]);
});
