import { memoryStore } from 'stopwise';
import { broken, call, cutCall, httpError, reply, text, thinking } from 'stopwise/testing';
import { uiMessages } from 'stopwise/ui';
import { describe, expect, test } from 'vitest';
import { gate, setup, spy } from '../support/agents.js';
import { chatWith, plain, standing, until, VERSIONS } from './support.js';

const fail = () => Promise.reject(new Error('db-7 is down'));
const tools = () => [
  spy('find', { effect: 'read', run: () => ({ price: 7 }) }),
  spy('pay', { approval: true }),
  spy('mail'),
  spy('crash', { run: fail }),
  setup([call('ship'), 'Inner.'], { tools: [spy('ship', { approval: true })] }).agent.asTool({
    name: 'helper',
    description: 'Helps.',
  }),
];
const cites = (...citations) => ({ ...text('So it says.'), citations });
const PAGE = { type: 'web_search_result_location', url: 'https://example.com/a', title: 'A', cited_text: 'a' };

/** Each is a script, and what the user does after their first message. */
const CHATS = {
  'thinking and calls': [
    [
      [thinking('Hm.'), text('Looking.'), call('find'), call('mail')],
      [thinking('So.'), 'Seven.'],
    ],
  ],
  'several messages': [['One.', 'Two.'], (chat) => chat.sendMessage({ text: 'More.' })],
  'an edit': [['One.', 'Two.'], (chat) => chat.sendMessage({ text: 'Other.', messageId: chat.messages[0].id })],
  'a call that fails, and one that is cut': [[call('crash'), cutCall('mail', '{"a":"b'), 'Sorry.']],
  'an approval that waits': [[[call('pay'), call('mail')]]],
  'an approval': [[[call('pay'), call('mail')], 'Paid.'], (chat) => chat.decide('pay', true)],
  'a denial': [[call('pay'), 'Not paid.'], (chat) => chat.decide('pay', false)],
  "a sub-agent's approval": [[call('helper', { task: 'Ship.' }), 'Done.'], (chat) => chat.decide('ship', true)],
  'a retry before any word': [[httpError(529), 'Hello.']],
  'a truncated answer': [[reply('Half', { stop: 'max_tokens' })]],
  'a failure': [[call('find'), httpError(403)]],
  "a server tool's call between two texts": [
    [
      [
        text('Searching.'),
        { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: 'a' } },
        { type: 'web_search_tool_result', tool_use_id: 'srvtoolu_1', content: [] },
        text('Nothing.'),
      ],
    ],
  ],
  sources: [[cites({ ...PAGE, encrypted_index: 'x' })]],
};

describe.each(VERSIONS)('with ai %i', (version) => {
  describe.each([false, true])('and buffer: %s, a reload shows what the page had built', (buffer) => {
    test.each(Object.keys(CHATS))('%s', async (name) => {
      const [script, then] = CHATS[name];
      const { chat, stored } = chatWith(script, { version, tools: tools(), ui: { buffer } });
      await chat.sendMessage({ text: 'Go.' });
      await then?.(chat);
      const lasting = ({ parts, ...rest }) => ({
        ...rest,
        parts: parts.filter(({ type }) => type !== 'data-progress'),
      });
      expect(await stored()).toStrictEqual(plain(chat.messages).map(lasting));
    });
  });

  test('a reload leaves out the steps that were discarded', async () => {
    const { chat, stored } = chatWith([broken('A long first try. '.repeat(9), 'drop'), 'Second.'], { version });
    await chat.sendMessage({ text: 'Go.' });
    expect((await stored())[1].parts).toEqual(standing(chat.lastMessage));
  });

  test('a reload has the words of a reply that broke off for good', async () => {
    const script = [broken('A long first try. '.repeat(9), 'drop')];
    const { chat, stored } = chatWith(script, { version, retry: { attempts: 1 } });
    await chat.sendMessage({ text: 'Go.' });
    expect([chat.shown[1], await stored()]).toEqual([expect.stringMatching(/^A long/), plain(chat.messages)]);
  });

  test('a reloaded page can approve, and goes on in the same message', async () => {
    const { chat, reload, stored } = chatWith([call('pay'), 'Paid.'], { version, tools: tools() });
    await chat.sendMessage({ text: 'Pay.' });
    const page = await reload();
    await page.resumeStream();
    await page.decide('pay', true);
    expect([page.shown, page.messages]).toEqual([['|', 'pay: output-available', '|', 'Paid.'], await stored()]);
  });

  test('a call that a new message declined asks for nothing after a reload', async () => {
    const { chat, reload } = chatWith([call('pay'), 'Very well.'], { version, tools: tools() });
    await chat.sendMessage({ text: 'Pay.' });
    await chat.sendMessage({ text: 'Never mind.' });
    expect((await reload()).part('tool-pay').state).toBe('output-error');
  });

  test('a second tab joins the answer, and runs nothing itself', async () => {
    const done = gate();
    const pay = spy('pay', { run: () => done });
    const { chat, reload, mock } = chatWith([[text('Paying.'), call('pay')], 'Paid.'], { version, tools: [pay] });
    const sending = chat.sendMessage({ text: 'Pay.' });
    await until(() => expect(pay.calls).toHaveLength(1));
    const tab = await reload();
    expect(tab.shown).toEqual(['|', 'Paying.', 'pay: input-available']);
    const joining = tab.resumeStream();
    await until(() => expect(tab.status).toBe('streaming'));
    done.open('Receipt 5');
    await Promise.all([sending, joining]);
    expect([plain(tab.messages), pay.calls.length, mock.requests.length]).toEqual([plain(chat.messages), 1, 2]);
  });

  test('a page that reloads during a write waits for it, and carries the task on', async () => {
    const done = gate();
    const pay = spy('pay', { run: () => done });
    const { chat, reload, status } = chatWith([call('pay'), 'Paid.'], { version, tools: [pay] });
    void chat.sendMessage({ text: 'Pay.' });
    await until(() => expect([pay.calls.length, chat.status]).toEqual([1, 'streaming']));
    await chat.stop();
    const page = await reload();
    const joining = page.resumeStream();
    await until(() => expect(page.status).toBe('streaming'));
    done.open('Receipt 5');
    await joining;
    expect([page.shown, page.messages.length]).toEqual([['|', 'pay: output-available', '|', 'Paid.'], 2]);
    expect([pay.calls.length, await status()]).toEqual([1, 'completed']);
  });

  test('a tab that has joined hears of a failure in general words, and can leave without stopping the run', async () => {
    const done = gate();
    const pay = spy('pay', { run: () => done });
    const { chat, open } = chatWith([call('pay'), httpError(403, { message: 'db-7' })], { version, tools: [pay] });
    const sending = chat.sendMessage({ text: 'Pay.' });
    await until(() => expect(pay.calls).toHaveLength(1));
    const [stays, leaves] = [open(), open()];
    const joining = [stays.resumeStream(), leaves.resumeStream()];
    await until(() => expect([stays.status, leaves.status]).toEqual(['streaming', 'streaming']));
    await leaves.stop();
    done.open();
    await Promise.all([sending, ...joining]);
    expect([chat.error.message, stays.error.message]).toEqual(Array(2).fill('Something went wrong. Please try again.'));
  });
});

test('a page that loads while the chat waits writes nothing to the store', async () => {
  const { chat, open, store } = chatWith([call('pay')], { tools: tools() });
  await chat.sendMessage({ text: 'Pay.' });
  const before = await store.read('chat');
  await open().resumeStream();
  expect(await store.read('chat')).toEqual(before);
});

test('each page or document that a reply cites is one source, and only a web address is a link', async () => {
  const inDocument = { cited_text: 'a', document_index: 0, document_title: 'Terms' };
  const found = { type: 'search_result_location', cited_text: 'a', search_result_index: 0, title: null };
  const { chat } = chatWith([
    cites(
      PAGE,
      PAGE,
      { type: 'page_location', ...inDocument, start_page_number: 1, end_page_number: 2 },
      { ...found, source: 'https://example.com/b' },
      { ...found, source: 'javascript:alert(1)' },
    ),
  ]);
  await chat.sendMessage({ text: 'Go.' });
  expect(plain(chat.lastMessage.parts.slice(2))).toEqual([
    { type: 'source-url', sourceId: PAGE.url, url: PAGE.url, title: 'A' },
    { type: 'source-document', sourceId: 'document-0', mediaType: 'application/pdf', title: 'Terms' },
    { type: 'source-url', sourceId: 'https://example.com/b', url: 'https://example.com/b' },
    { type: 'source-document', sourceId: 'javascript:alert(1)', mediaType: 'text/plain', title: 'javascript:alert(1)' },
  ]);
});

test('a run that no page started is a chat too, and one that does not exist is empty', async () => {
  const store = memoryStore();
  const { run } = setup(['One.', 'Two.'], { store });
  expect(await uiMessages(store, 'a')).toEqual([]);
  await run('First.', { id: 'a' });
  await run('Second.', { id: 'a' });
  const messages = await uiMessages(store, 'a');
  expect(messages.map(({ parts }) => parts.at(-1).text)).toEqual(['First.', 'One.', 'Second.', 'Two.']);
  expect(new Set(messages.map(({ id }) => id)).size).toBe(4);
  await expect(uiMessages('a', store)).rejects.toThrow('store must be a store');
});

describe('last and before', () => {
  /** A chat of 30 exchanges, of which the 27th was edited when it was the latest. It counts the entries that are read. */
  async function longChat() {
    const [store, read] = [memoryStore(), { entries: 0 }];
    const { run } = setup(() => 'Noted.', { store });
    for (let i = 1; i <= 30; i++) {
      if (i === 27) await run('Mistyped.', { id: 'a', inputId: 'typo' });
      await run(`Message ${i}.`, { id: 'a', inputId: `m${i}`, replaces: i === 27 ? 'typo' : undefined });
    }
    const count = (stored) => Object.assign(read, { entries: read.entries + stored.entries.length }) && stored;
    return { store: { ...store, read: (...given) => store.read(...given).then(count) }, read };
  }

  test('give the same messages page by page as all at once, and the latest page reads only its own', async () => {
    const { store, read } = await longChat();
    const all = await uiMessages(store, 'a');
    const whole = read.entries;
    let shown = await uiMessages(store, 'a', { last: 3 });
    expect([all.length, shown]).toEqual([60, all.slice(-3)]);
    expect(read.entries - whole).toBeLessThan(whole / 2);
    for (let page = shown; page.length > 0; shown = [...page, ...shown])
      page = await uiMessages(store, 'a', { last: 7, before: shown[0].id });
    expect([shown, await uiMessages(store, 'a', { before: 'm3' })]).toEqual([all, all.slice(0, 4)]);
    await expect(uiMessages(store, 'a', { before: 'typo' })).rejects.toThrow('An edit may have removed it');
    await expect(uiMessages(store, 'a', { last: 0 })).rejects.toThrow('last must be a whole number, 1 or more');
  });
});
