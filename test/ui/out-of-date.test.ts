import { stopRun } from 'stopwise';
import { call, text } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { json, spy } from '../support/agents.js';
import { chatWith, plain } from './support.js';

const edit = (page, index, options) =>
  page.sendMessage({ text: 'Edited.', messageId: page.messages[index].id }, options);
const IMPORTED = { id: 'old', role: 'user', parts: [text('From last year.')] };
const send = (page) => page.sendMessage({ text: 'More.' });
const seenBy = (page) => ({ body: { seen: page.messages.map(({ id }) => id) } });

/** Two tabs on a chat of two exchanges. */
async function twoTabs() {
  let answers = 0;
  const test = chatWith(() => `Answer ${++answers}.`);
  for (const text of ['First.', 'Second.']) await test.chat.sendMessage({ text });
  return { ...test, tab: await test.reload() };
}

test.each([
  ['sends past a message', send, send],
  ['sends past an edit of its last message', (chat) => edit(chat, 2), send],
  ['sends past an edit of an earlier message', (chat) => edit(chat, 0), send],
  ['sends past a regenerated answer', (chat) => chat.regenerate(), send],
  ['regenerates its last answer after another message', send, (tab) => tab.regenerate()],
  [
    'regenerates an answer that is gone',
    (chat) => edit(chat, 2),
    (tab) => tab.regenerate({ messageId: tab.lastMessage.id }),
  ],
  ['edits a message that is gone', (chat) => edit(chat, 0), (tab) => edit(tab, 2)],
  [
    'edits a message above the stored ones',
    () => {},
    (tab) => edit(Object.assign(tab, { messages: [IMPORTED, ...tab.messages] }), 0),
  ],
  ['edits, and says what it has seen', send, (tab) => edit(tab, 0, seenBy(tab))],
  ['cuts its list and sends', () => {}, (tab) => send(Object.assign(tab, { messages: tab.messages.slice(0, 2) }))],
])('a page that %s is told to reload, and changes nothing', async (_, elsewhere, act) => {
  const { chat, tab, store, reload } = await twoTabs();
  await elsewhere(chat);
  const before = await store.read('chat');
  await act(tab);
  expect([tab.error?.message, await store.read('chat')]).toEqual([expect.stringContaining('Reload'), before]);
  const page = await reload();
  await send(page);
  expect(page.status).toBe('ready');
});

test('a page that has seen everything may edit, and one that loaded only the latest messages may send', async () => {
  const { tab, reload, stored } = await twoTabs();
  await edit(tab, 0, seenBy(tab));
  await send(tab);
  const page = await reload({ last: 1 });
  await send(page);
  expect((await stored()).slice(-3)).toEqual(plain(page.messages));
});

test('a message that never arrived is named in the next reply', async () => {
  const { chat, sent } = await twoTabs();
  chat.messages = [...chat.messages, { id: 'lost', role: 'user', parts: [text('Sent offline.')] }];
  await send(chat);
  expect([chat.part('data-unsent').data, json(sent()).includes('offline')]).toEqual([{ messageIds: ['lost'] }, false]);
});

test('a page that shows none of the chat is answered, and told that there is more', async () => {
  const { open } = await twoTabs();
  const told = [];
  const page = open({ onData: ({ type }) => told.push(type) });
  await send(page);
  expect([page.shown, told]).toEqual([['|', 'Answer 3.'], ['data-unseen']]);
});

test('a decision that comes too late does not undo a Stop', async () => {
  const tools = [spy('pay', { approval: true, run: () => stopRun(store, 'chat') })];
  const { chat, reload, store, mock } = chatWith([call('pay')], { tools });
  await chat.sendMessage({ text: 'Pay.' });
  const tab = await reload();
  await chat.decide('pay', true);
  await tab.decide('pay', false);
  expect([tab.part('data-outcome').data.stopped, mock.requests.length]).toEqual([true, 1]);
});

test('a new message with the id of an earlier one is refused', async () => {
  const { chat, post, mock } = await twoTabs();
  const message = { ...chat.messages[0], parts: [text('Other words.')] };
  const response = await post({ trigger: 'submit-message', message });
  expect([response.status, await response.text(), mock.requests.length]).toEqual([
    409,
    expect.stringContaining('this id'),
    2,
  ]);
});
