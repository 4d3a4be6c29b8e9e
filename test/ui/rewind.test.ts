import { call, text } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { blocks, json, spy } from '../support/agents.js';
import { chatWith, plain, VERSIONS } from './support.js';

const said = ({ messages }) => messages.flatMap(blocks).map((block) => block.text);

/** A model that numbers its answers. */
function rewinding(options) {
  let answers = 0;
  const test = chatWith(() => `Answer ${++answers}.`, { ...options, ui: { rewind: true } });
  const edit = (index, text, page = test.chat) => page.sendMessage({ text, messageId: page.messages[index].id });
  return { ...test, edit };
}

describe.each(VERSIONS)('with ai %i and rewind', (version) => {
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
      ui: { rewind: true },
    });
    await chat.sendMessage({ text: 'Pay.' });
    await chat.regenerate();
    expect([chat.shown, pay.calls.length]).toEqual([['|', 'pay: output-available', '|', 'Paid already.'], 1]);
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
  const { chat, reload } = chatWith([call('pay'), 'Very well.'], { tools: [pay], ui: { rewind: true } });
  await chat.sendMessage({ text: 'Pay.' });
  const tab = await reload();
  await chat.sendMessage({ text: 'Do not pay.', messageId: chat.messages[0].id });
  await tab.decide('pay', true);
  expect([pay.calls, tab.part('data-ignored').data.callId]).toEqual([[], tab.part('tool-pay').toolCallId]);
});
