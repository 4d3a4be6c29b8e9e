import { readRun } from 'stopwise';
import { call, reply, text, thinking } from 'stopwise/testing';
import { uiResponse } from 'stopwise/ui';
import { describe, expect, test } from 'vitest';
import { gate, json, setup, spy } from '../support/agents.js';
import { chatWith, plain, standing, until, VERSIONS } from './support.js';

const SECRET = 'The code is 44Z1.';
const VERDICTS = {
  rejected: [({ text }) => (text.includes('44Z1') ? 'Leave the code out.' : undefined), 'I cannot say.'],
  replaced: [() => ({ replace: 'The code is hidden.' }), 'The code is hidden.'],
};

describe.each(VERSIONS)('with ai %i', (version) => {
  describe.each(Object.keys(VERDICTS))('an answer that beforeFinish %s', (verdict) => {
    const [beforeFinish, shown] = VERDICTS[verdict];
    const script = () => [call('find'), [thinking(SECRET), text(SECRET)], 'I cannot say.'];

    test('reaches no page: live, joined, sent again or reloaded', async () => {
      const done = gate();
      const find = spy('find', { run: () => done });
      const options = { version, tools: [find], hooks: { beforeFinish } };
      const { chat, reload, post, bodies, stored } = chatWith(script(), options);
      const sending = chat.sendMessage({ text: 'Code?' });
      await until(() => expect(find.calls).toHaveLength(1));
      const tab = await reload();
      const joining = tab.resumeStream();
      await until(() => expect(tab.status).toBe('streaming'));
      done.open();
      await Promise.all([sending, joining]);
      expect(chat.shown).toEqual(['|', 'find: output-available', '|', shown]);
      expect([plain(tab.messages), await stored()]).toEqual([plain(chat.messages), plain(chat.messages)]);
      expect(await (await post(bodies[0])).text()).not.toContain('44Z1');
    });

    test('is marked as discarded with buffer: false, and gone after a reload', async () => {
      const options = { version, tools: [spy('find')], hooks: { beforeFinish }, ui: { buffer: false } };
      const { chat, stored } = chatWith(script(), options);
      await chat.sendMessage({ text: 'Code?' });
      expect(chat.shown.slice(2)).toEqual(['|', 'reasoning', SECRET, 'data-retry', '|', shown]);
      expect((await stored())[1].parts).toEqual(plain(standing(chat.lastMessage)));
    });
  });

  test('an input that beforeInput rejects shows the reason, and leaves the chat as it was', async () => {
    const beforeInput = ({ input }) => (json(input).includes('44Z1') ? { reject: 'No codes, please.' } : undefined);
    const history = [
      { role: 'user', content: 'Earlier.' },
      { role: 'assistant', content: 'Yes.' },
    ];
    const { chat, stored, sent, store } = chatWith(['Hello.'], { version, hooks: { beforeInput }, ui: { history } });
    for (const words of [SECRET, 'Hi.', SECRET]) await chat.sendMessage({ text: words });
    expect([chat.shown, chat.part('data-outcome').data]).toEqual([
      ['|', 'No codes, please.', 'data-outcome'],
      { status: 'refused' },
    ]);
    expect([await stored(), sent().messages.length]).toEqual([plain(chat.messages.slice(2, 4)), 3]);
    expect(json(await store.read('chat'))).not.toContain(SECRET);
  });

  test('an input that beforeInput replaces is reloaded as replaced, and is still the same message', async () => {
    const hooks = { beforeInput: () => ({ replace: 'The code is hidden.' }) };
    const { chat, reload, mock, post, bodies } = chatWith(['Noted.'], { version, hooks });
    await chat.sendMessage({ text: SECRET });
    const page = await reload();
    expect(page.messages[0]).toEqual({ id: chat.messages[0].id, role: 'user', parts: [text('The code is hidden.')] });
    for (const message of [bodies[0].messages[0], page.messages[0]])
      expect(await (await post({ trigger: 'submit-message', message })).text()).toContain('Noted.');
    expect(mock.requests).toHaveLength(1);
  });
});

test.each([
  ['the hook throws', [SECRET], () => JSON.parse('{')],
  ['it was cut short', [reply(SECRET, { stop: 'max_tokens' })], () => 'Leave the code out.'],
  ['it began in a paused turn', [reply(SECRET, { stop: 'pause_turn' }), ' Bye.'], () => ({ replace: 'Hidden.' })],
])('an answer that beforeFinish has not passed is kept back when %s', async (_, script, beforeFinish) => {
  const { chat, stored } = chatWith(script, { hooks: { beforeFinish } });
  await chat.sendMessage({ text: 'Code?' });
  expect(chat.messages).toHaveLength(2);
  expect(json([chat.messages, await stored()])).not.toContain('44Z1');
});

test('with buffer and no beforeFinish, an answer that was cut short is shown', async () => {
  const { chat } = chatWith([reply('Half', { stop: 'max_tokens' })], { ui: { buffer: true } });
  await chat.sendMessage({ text: 'Go.' });
  expect(chat.shown).toEqual(['|', 'Half', 'data-outcome']);
});

test('an answer that was cut short is shown once beforeFinish has passed it', async () => {
  const { chat, stored } = chatWith([reply('Half', { stop: 'max_tokens' })], { hooks: { beforeFinish() {} } });
  await chat.sendMessage({ text: 'Go.' });
  expect([chat.shown, await stored()]).toEqual([['|', 'Half', 'data-outcome'], plain(chat.messages)]);
});

test.each([
  ['no beforeFinish', {}],
  ['a beforeFinish', { beforeFinish() {} }],
])('with buffer and %s, the part of an answer before a pause_turn is kept', async (_, hooks) => {
  const script = [reply('The first half,', { stop: 'pause_turn' }), ' and the second.'];
  const { chat, stored } = chatWith(script, { hooks, ui: { buffer: true } });
  await chat.sendMessage({ text: 'Go.' });
  expect(chat.shown).toEqual(['|', 'The first half,', '|', ' and the second.']);
  expect(await stored()).toEqual(plain(chat.messages));
});

test('uiResponse keeps back what beforeFinish replaces', async () => {
  const { agent } = setup([SECRET], { hooks: { beforeFinish: () => ({ replace: 'Hidden.' }) } });
  const sent = await uiResponse(agent.start('Code?')).text();
  expect([sent.includes('44Z1'), sent.includes('Hidden.')]).toEqual([false, true]);
});

describe('a message from which beforeInput takes a PIN', () => {
  const hooks = { beforeInput: ({ input }) => ({ replace: JSON.parse(json(input).replace(/\d{4}/g, '[pin]')) }) };

  test('is stored under an id that says nothing of the PIN', async () => {
    async function inputIdFor(pin) {
      const { post, store } = chatWith(['Noted.'], { hooks });
      await (await post({ message: { id: 'm', role: 'user', parts: [text(`My PIN is ${pin}.`)] } })).text();
      return (await readRun(store, 'chat')).events.find(({ type }) => type === 'input').inputId;
    }
    expect(await inputIdFor(4417)).toBe(await inputIdFor(1234));
  });

  test('can be edited, and the edit is answered once however often it is delivered', async () => {
    const { chat, post, bodies, mock, sent } = chatWith(['One.', 'Two.'], { hooks });
    await chat.sendMessage({ text: 'PIN 4417: cancel order 7.' });
    await chat.sendMessage({ text: 'PIN 4417: cancel order 8.', messageId: chat.messages[0].id });
    expect(await (await post(bodies[1])).text()).toContain('Two.');
    expect([mock.requests.length, sent().messages[0].content[0].text]).toEqual([2, 'PIN [pin]: cancel order 8.']);
  });
});
