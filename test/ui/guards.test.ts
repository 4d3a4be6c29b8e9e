import { call, reply, text, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { gate, json, spy } from '../support/agents.js';
import { chatWith, plain, standing, until, VERSIONS } from './support.js';

const SECRET = 'The code is 4471.';
const VERDICTS = {
  rejected: [({ text }) => (text.includes('4471') ? 'Leave the code out.' : undefined), 'I cannot say.'],
  replaced: [() => ({ replace: 'The code is hidden.' }), 'The code is hidden.'],
};

describe.each(VERSIONS)('with ai %i', (version) => {
  describe.each(Object.keys(VERDICTS))('an answer that beforeFinish %s', (verdict) => {
    const [beforeFinish, shown] = VERDICTS[verdict];
    const script = () => [call('find'), [thinking(SECRET), text(SECRET)], 'I cannot say.'];

    test('reaches no page with buffer: live, joined, sent again or reloaded', async () => {
      const done = gate();
      const find = spy('find', { run: () => done });
      const options = { version, tools: [find], hooks: { beforeFinish }, ui: { buffer: true } };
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
      expect(await (await post(bodies[0])).text()).not.toContain('4471');
    });

    test('is marked as discarded without buffer, and gone after a reload', async () => {
      const { chat, stored } = chatWith(script(), { version, tools: [spy('find')], hooks: { beforeFinish } });
      await chat.sendMessage({ text: 'Code?' });
      expect(chat.shown.slice(2)).toEqual(['|', 'reasoning', SECRET, 'data-retry', '|', shown]);
      expect((await stored())[1].parts).toEqual(plain(standing(chat.lastMessage)));
    });
  });

  test('an input that beforeInput rejects shows the reason, and leaves the chat as it was', async () => {
    const beforeInput = ({ input }) => (json(input).includes('4471') ? { reject: 'No codes, please.' } : undefined);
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
    const { chat, reload, mock } = chatWith(['Noted.'], { version, hooks });
    await chat.sendMessage({ text: SECRET });
    const page = await reload();
    expect(page.messages[0]).toEqual({ id: chat.messages[0].id, role: 'user', parts: [text('The code is hidden.')] });
    await chat.regenerate();
    await page.regenerate();
    expect([chat.shown, page.shown, mock.requests.length]).toEqual([['|', 'Noted.'], ['|', 'Noted.'], 1]);
  });
});

test.each([
  ['the hook throws', [SECRET], () => JSON.parse('{')],
  ['it was cut short', [reply(SECRET, { stop: 'max_tokens' })], () => undefined],
  ['it began in a paused turn', [reply(SECRET, { stop: 'pause_turn' }), ' Bye.'], () => ({ replace: 'Hidden.' })],
])('with buffer, an answer that beforeFinish has not passed is kept back when %s', async (_, script, beforeFinish) => {
  const { chat, stored } = chatWith(script, { hooks: { beforeFinish }, ui: { buffer: true } });
  await chat.sendMessage({ text: 'Code?' });
  expect(chat.messages).toHaveLength(2);
  expect(json([chat.messages, await stored()])).not.toContain('4471');
});

test('with buffer and no beforeFinish, an answer that was cut short is shown', async () => {
  const { chat } = chatWith([reply('Half', { stop: 'max_tokens' })], { ui: { buffer: true } });
  await chat.sendMessage({ text: 'Go.' });
  expect(chat.shown).toEqual(['|', 'Half', 'data-outcome']);
});
