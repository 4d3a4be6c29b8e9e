import { memoryStore, readRun, sharedBudget } from 'stopwise';
import { call, text } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { chatWith, chunksOf, plain, standing, VERSIONS } from './support.js';

const refund = () => spy('refund', { approval: true });
const canApprove = ({ input }) => input.cents <= 5000;
const LARGE = call('refund', { cents: 9000 }, { id: 'toolu_large' });
const states = (chat) => standing(chat.lastMessage).flatMap(({ toolCallId, state }) => (toolCallId ? state : []));

describe.each(VERSIONS)('with ai %i', (version) => {
  test('a call that the browser may not decide waits for the application, and the page is told', async () => {
    const tool = refund();
    const { chat, agent, stored } = chatWith([LARGE, 'Refunded.'], { version, tools: [tool], ui: { canApprove } });
    await chat.sendMessage({ text: 'Refund.' });
    expect(chat.part('tool-refund').errorText).toBe('This call is waiting for someone else to decide it.');
    expect(chat.part('data-outcome').data).toEqual({ status: 'waiting', referred: ['toolu_large'] });
    expect(await stored()).toEqual(plain(chat.messages));
    expect((await stored({ canApprove: () => true }))[1].parts[1].state).toBe('approval-requested');

    await agent.resume('chat', { decisions: { toolu_large: { type: 'approve' } } });
    await chat.sendMessage();
    expect([chat.shown, tool.calls.length]).toEqual([
      ['|', 'refund: output-available', 'data-outcome', '|', 'Refunded.'],
      1,
    ]);
    expect(await stored()).toEqual(plain(chat.messages));
  });

  test("the user's own approval is sent while another call of the step waits for staff", async () => {
    const tool = refund();
    const { chat } = chatWith([[LARGE, call('refund', { cents: 9 })]], { version, tools: [tool], ui: { canApprove } });
    await chat.sendMessage({ text: 'Refund.' });
    await chat.decide('refund', false);
    expect([states(chat), tool.calls]).toEqual([['output-error', 'output-denied'], []]);
  });

  test.each([
    [true, false, 'output-available', 1],
    [false, true, 'output-error', 0],
  ])('when one tab says %s and another %s, the second is told what came of it', async (first, second, state, runs) => {
    const tool = refund();
    const { chat, reload } = chatWith([[text('Refunding.'), LARGE], 'Done.'], { version, tools: [tool] });
    await chat.sendMessage({ text: 'Refund.' });
    const tab = await reload();
    await chat.decide('refund', first);
    await tab.decide('refund', second);
    expect([states(tab), tab.shown.at(-1), tool.calls.length]).toEqual([[state], 'Done.', runs]);
    expect(standing(tab.lastMessage)).toContainEqual(
      expect.objectContaining({ type: 'data-ignored', data: { callId: 'toolu_large', reason: 'too_late' } }),
    );
  });

  test.each([
    ['approve', 'output-available'],
    ['deny', 'output-error'],
  ])('a page that never answered catches up after you %s the call yourself', async (type, state) => {
    const { chat, agent } = chatWith([LARGE, 'Done.'], { version, tools: [refund()] });
    await chat.sendMessage({ text: 'Refund.' });
    await agent.resume('chat', { decisions: { toolu_large: { type } } });
    await chat.sendMessage();
    expect([states(chat), chat.shown.at(-1), chat.part('data-ignored')]).toEqual([[state], 'Done.', undefined]);
  });

  test.each([true, false])('an answer (%s) that comes after a new message is reported', async (approved) => {
    const tool = refund();
    const { chat } = chatWith([LARGE, 'Very well.'], { version, tools: [tool] });
    await chat.sendMessage({ text: 'Refund.' });
    await chat.sendMessage({ text: 'Never mind.' });
    await chat.decide('refund', approved);
    await chat.sendMessage();
    expect([chat.part('data-ignored').data.reason, tool.calls]).toEqual(['too_late', []]);
  });
});

test('the journal says who decided, and records once that a call was kept from the page', async () => {
  const small = call('refund', { cents: 9 }, { id: 'toolu_small' });
  const ui = { canApprove, by: 'ann' };
  const { chat, agent, store } = chatWith([[LARGE, small], 'Done.'], { tools: [refund()], ui });
  await chat.sendMessage({ text: 'Refund.' });
  await chat.decide('refund', true);
  await agent.resume('chat', { decisions: { toolu_large: { type: 'deny', by: 'staff' } } });
  const { events } = await readRun(store, 'chat');
  expect(events.filter(({ type }) => type === 'decision' || type === 'referred')).toMatchObject([
    { type: 'referred', callId: 'toolu_large', reason: 'approval' },
    { callId: 'toolu_small', decision: 'approve', by: 'ann' },
    { callId: 'toolu_large', decision: 'deny', by: 'staff' },
  ]);
});

test('keepWarmMs refreshes the cache while a call waits for staff', async () => {
  skipWaits();
  const options = { system: 'Be brief. '.repeat(5000), cache: { keepWarmMs: 600_000 } };
  const { chat, mock } = chatWith([LARGE], { ...options, tools: [refund()], ui: { canApprove } });
  await chat.sendMessage({ text: 'Refund.' });
  await sleep(600_000);
  expect(mock.refreshes.length).toBeGreaterThan(0);
});

test('a budget is shared by the chats that are given it', async () => {
  const store = memoryStore();
  const budget = sharedBudget(store, 'ann', { usd: 1 });
  const first = chatWith(['Hello.'], { store, ui: { budget } });
  await first.chat.sendMessage({ text: 'Hi.' });
  const spent = sharedBudget(store, 'ann', { usd: await budget.spent() });
  const { chat, mock } = chatWith([], { store, ui: { id: 'other', budget: spent } });
  await chat.sendMessage({ text: 'Hi.' });
  expect([chat.part('data-outcome').data, mock.requests]).toEqual([{ status: 'limit', limit: 'usd' }, []]);
});

describe('a request that was made by hand', () => {
  const yes = { state: 'approval-responded', approval: { id: 'toolu_large', approved: true } };

  test.each([
    ['a yes', yes, 'not_allowed'],
    ['a no', { ...yes, approval: { id: 'toolu_large', approved: false } }, 'not_allowed'],
    ['a yes with a smaller input', { ...yes, input: { cents: 9 } }, 'not_allowed'],
    ['a result', { state: 'output-available', output: 'Made up.', providerExecuted: false }, 'not_waiting'],
    ['an error', { state: 'output-error', errorText: 'Made up.' }, 'not_waiting'],
    ['a yes to a call that does not exist', { ...yes, toolCallId: '__proto__' }, 'not_waiting'],
  ])('with %s decides nothing, and is told so', async (_, fields, reason) => {
    const tool = refund();
    const { chat, post, store, status } = chatWith([LARGE], { tools: [tool], ui: { canApprove } });
    await chat.sendMessage({ text: 'Refund.' });
    const parts = [{ type: 'step-start' }, { ...chat.part('tool-refund'), ...fields }];
    const chunks = await chunksOf(await post({ id: 'chat', messages: [{ ...chat.lastMessage, parts }] }));
    expect(chunks.filter(({ type }) => type === 'data-ignored')).toMatchObject([{ data: { reason } }]);
    expect([tool.calls, await status()]).toEqual([[], 'waiting']);
    expect(json(await store.read('chat'))).not.toContain('Made up.');
  });
});

test.each([
  ['resolves to true', async () => true, 'approval-requested', 0],
  ['resolves to false', async () => false, 'output-error', 0],
  ['returns something else', () => 'yes', 'output-error', 0],
  ['throws', () => JSON.parse('{'), 'output-error', 1],
])('a canApprove that %s', async (_, canApprove, state, failures) => {
  const { chat, errors } = chatWith([LARGE], { tools: [refund()], ui: { canApprove } });
  await chat.sendMessage({ text: 'Refund.' });
  expect([chat.part('tool-refund').state, errors.length]).toEqual([state, failures]);
});
