import { memoryStore, sharedBudget } from 'stopwise';
import { call, text } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { blocks, json, spy } from '../support/agents.js';
import { chatWith, plain, VERSIONS } from './support.js';

const said = ({ messages }) => messages.flatMap(blocks).map((block) => block.text);

const fail = () => Promise.reject(new Error('No post today.'));

/** A model that numbers its answers. */
function rewinding(options) {
  let answers = 0;
  const test = chatWith(() => `Answer ${++answers}.`, options);
  const edit = (index, text, page = test.chat) => page.sendMessage({ text, messageId: page.messages[index].id });
  return { ...test, edit };
}

describe.each(VERSIONS)('with ai %i', (version) => {
  test('an edit from A to B and back to A is answered afresh each time', async () => {
    const { chat, edit, sent, stored } = rewinding({ version });
    await chat.sendMessage({ text: 'Hello.' });
    await chat.sendMessage({ text: 'A' });
    for (const [i, words] of ['B', 'A', 'B', 'A'].entries()) {
      await edit(2, words);
      expect([said(sent()), chat.shown]).toEqual([
        ['Hello.', 'Answer 1.', words],
        ['|', `Answer ${i + 3}.`],
      ]);
      expect(await stored()).toEqual(plain(chat.messages));
    }
  });

  test('regenerate gets a new answer, for an earlier message too, and after a reload', async () => {
    const { chat, sent, reload, stored } = rewinding({ version });
    await chat.sendMessage({ text: 'First.' });
    await chat.sendMessage({ text: 'Second.' });
    await chat.regenerate();
    expect([said(sent()), chat.shown.at(-1)]).toEqual([['First.', 'Answer 1.', 'Second.'], 'Answer 3.']);
    const page = await reload();
    await page.regenerate({ messageId: page.messages[1].id });
    expect([said(sent()), page.shown.at(-1), await stored()]).toEqual([['First.'], 'Answer 4.', plain(page.messages)]);
  });

  test('an edit that changes no word still drops what came after', async () => {
    const { chat, edit, sent } = rewinding({ version });
    await chat.sendMessage({ text: 'First.' });
    await chat.sendMessage({ text: 'Second.' });
    await edit(0, 'First.');
    expect([said(sent()), chat.shown.at(-1)]).toEqual([['First.'], 'Answer 3.']);
  });

  test('an edit of a message that was rejected drops what came after', async () => {
    const hooks = { beforeInput: ({ input }) => (json(input).includes('Rude') ? { reject: 'Be kind.' } : undefined) };
    const { chat, edit, sent, stored } = rewinding({ version, hooks });
    for (const text of ['First.', 'Rude.', 'Third.']) await chat.sendMessage({ text });
    await edit(2, 'Kind.');
    expect([said(sent()), await stored()]).toEqual([['First.', 'Answer 1.', 'Kind.'], plain(chat.messages)]);
  });

  test('a regenerated answer does not pay again', async () => {
    const pay = spy('pay', { key: () => 'order-1' });
    const { chat } = chatWith([call('pay'), 'Paid.', call('pay'), 'Paid already.'], {
      version,
      tools: [pay],
    });
    await chat.sendMessage({ text: 'Pay.' });
    await chat.regenerate();
    expect([chat.shown.slice(1), pay.calls.length]).toEqual([['|', 'pay: output-available', '|', 'Paid already.'], 1]);
  });

  test('the writes of a message that was edited away stay on the page, through a second edit too', async () => {
    const tools = [
      spy('pay', { run: () => ({ receipt: 5 }) }),
      spy('look', { effect: 'read' }),
      spy('mail', { run: fail }),
    ];
    const script = [
      [call('look'), call('pay', { cents: 9 }, { id: 'toolu_1' }), call('mail')],
      'Paid.',
      'One.',
      'Two.',
    ];
    const { chat, stored } = chatWith(['Hello.', ...script], { version, tools });
    for (const text of ['Hi.', 'Pay.']) await chat.sendMessage({ text });
    for (const text of ['Other.', 'Another.']) {
      await chat.sendMessage({ text, messageId: chat.messages[2].id });
      expect(chat.lastMessage.parts.filter(({ type }) => type === 'data-earlier-write')).toMatchObject([
        { data: { callId: 'toolu_1', name: 'pay', input: { cents: 9 }, output: { receipt: 5 } } },
      ]);
      expect([await stored(), await stored({ last: 1 })]).toEqual(plain([chat.messages, chat.messages.slice(-1)]));
    }
  });
});

test('a request that is delivered twice rewinds nothing, however late it comes', async () => {
  const { chat, edit, post, bodies, mock, stored } = rewinding();
  await chat.sendMessage({ text: 'A' });
  await edit(0, 'B');
  for (const [i, body] of bodies.entries()) expect(await (await post(body)).text()).toContain(`Answer ${i + 1}.`);
  expect([mock.requests.length, await stored()]).toEqual([2, plain(chat.messages)]);
});

test('a transport that sends the message alone can edit from A to B and back', async () => {
  const { post, mock } = rewinding();
  for (const words of ['A', 'B', 'A', 'A'])
    await (await post({ id: 'chat', message: { id: 'm1', role: 'user', parts: [text(words)] } })).text();
  expect(mock.requests.map(({ body }) => said(body))).toEqual([['A'], ['B'], ['A']]);
});

test('an approval from before an edit approves nothing', async () => {
  const pay = spy('pay', { approval: true });
  const { chat, reload } = chatWith([call('pay'), 'Very well.'], { tools: [pay] });
  await chat.sendMessage({ text: 'Pay.' });
  const tab = await reload();
  await chat.sendMessage({ text: 'Do not pay.', messageId: chat.messages[0].id });
  await tab.decide('pay', true);
  expect([pay.calls, tab.part('data-ignored').data.callId]).toEqual([[], tab.part('tool-pay').toolCallId]);
});

test.each([
  ['an edit', (page) => page.sendMessage({ text: 'Other.', messageId: page.messages[0].id })],
  ['a regenerate', (page) => page.regenerate()],
])('%s at a spent budget says so, and leaves the old answer in the chat', async (_, act) => {
  const store = memoryStore();
  const first = chatWith(['Hello.'], { store });
  await first.chat.sendMessage({ text: 'Hi.' });
  const { reload, stored } = chatWith([], { store, ui: { budget: sharedBudget(store, 'ann', { usd: 1e-7 }) } });
  const page = await reload();
  await act(page);
  expect([page.part('data-outcome').data, await stored()]).toEqual([
    { status: 'limit', limit: 'usd' },
    plain(first.chat.messages),
  ]);
});
