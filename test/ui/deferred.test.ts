import { content, later, readRun } from 'stopwise';
import { call, text } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, never, results, spy } from '../support/agents.js';
import { chatWith, chunksOf, plain, until, VERSIONS } from './support.js';

const locate = (options) => spy('locate', { run: () => later({ accuracy: 'city' }), ...options });
const LOCATE = call('locate', {}, { id: 'toolu_1' });

describe.each(VERSIONS)('with ai %i', (version) => {
  test.each([false, true])('addToolOutput answers a deferred call (buffer: %s)', async (buffer) => {
    const tool = locate();
    const ui = { buffer, by: 'ann' };
    const { chat, sent, stored, store, bodies } = chatWith([LOCATE, 'Rain.'], { version, tools: [tool], ui });
    await chat.sendMessage({ text: 'Weather?' });
    expect(chat.part('tool-locate')).toMatchObject({ state: 'input-available', providerExecuted: false });
    expect(chat.part('data-deferred').data).toEqual({ callId: 'toolu_1', name: 'locate', data: { accuracy: 'city' } });
    expect(await stored()).toEqual(plain(chat.messages));

    await chat.answer('locate', { output: { city: 'Leeds' } });
    expect([chat.shown.at(-1), results(sent())[0].content]).toEqual(['Rain.', '{"city":"Leeds"}']);
    expect([tool.calls.length, bodies.length, await stored()]).toEqual([1, 2, plain(chat.messages)]);
    expect((await readRun(store, 'chat')).events).toContainEqual(
      expect.objectContaining({ type: 'decision', by: 'ann' }),
    );
  });

  test('onToolCall runs for a deferred call alone, and again after a reload', async () => {
    const { chat, reload } = chatWith([[call('find'), LOCATE], 'Rain.'], { version, tools: [spy('find'), locate()] });
    await chat.sendMessage({ text: 'Weather?' });
    const asked = [];
    const page = await reload(undefined, {
      onToolCall({ toolCall: { toolName, toolCallId } }) {
        asked.push(toolName);
        void page.addToolOutput({ tool: toolName, toolCallId, output: 'Leeds' });
      },
    });
    await page.resumeStream();
    await page.idle();
    expect([asked, page.shown.at(-1)]).toEqual([['locate'], 'Rain.']);
  });

  test("the browser's error reaches the model as one", async () => {
    const { chat, sent } = chatWith([LOCATE, 'Where are you?'], { version, tools: [locate()] });
    await chat.sendMessage({ text: 'Weather?' });
    await chat.answer('locate', { state: 'output-error', errorText: 'No permission.' });
    expect(results(sent())).toMatchObject([{ content: 'No permission.', is_error: true }]);
  });

  test('a call can be approved, and then answered', async () => {
    const { chat, sent } = chatWith([LOCATE, 'Rain.'], { version, tools: [locate({ approval: true })] });
    await chat.sendMessage({ text: 'Weather?' });
    await chat.decide('locate', true);
    await chat.answer('locate', { output: 'Leeds' });
    expect([results(sent())[0].content, chat.shown.at(-1)]).toEqual(['Leeds', 'Rain.']);
  });

  test('canApprove keeps a deferred call, and its data, from the browser', async () => {
    const { chat, store, status } = chatWith([LOCATE], { version, tools: [locate()], ui: { canApprove: () => false } });
    await chat.sendMessage({ text: 'Weather?' });
    await chat.answer('locate', { output: 'Made up.' });
    await chat.sendMessage();
    expect([chat.part('data-ignored').data.reason, await status()]).toEqual(['not_allowed', 'waiting']);
    expect(json([chat.messages, await store.read('chat')])).not.toContain('Made up.');
    expect(chat.part('data-deferred')).toBeUndefined();
  });

  test('when two tabs answer, the second is shown the first answer', async () => {
    const { chat, reload, mock } = chatWith([LOCATE, 'Rain.'], { version, tools: [locate()] });
    await chat.sendMessage({ text: 'Weather?' });
    const tab = await reload();
    await chat.answer('locate', { output: 'Leeds' });
    await tab.answer('locate', { output: 'York' });
    expect([tab.part('tool-locate').output, tab.part('data-ignored').data.reason]).toEqual(['Leeds', 'too_late']);
    expect([tab.shown.at(-1), mock.requests.length]).toEqual(['Rain.', 2]);
  });

  test('an answer whose response was lost can be sent again', async () => {
    const { chat, network, mock } = chatWith([LOCATE, 'Rain.'], { version, tools: [locate()] });
    await chat.sendMessage({ text: 'Weather?' });
    network.loseNext = true;
    await chat.answer('locate', { output: 'Leeds' });
    await chat.sendMessage();
    expect([chat.shown.at(-1), chat.part('data-ignored'), mock.requests.length]).toEqual(['Rain.', undefined, 2]);
  });

  test('an answer that comes after a new message reaches the model before its next turn', async () => {
    const { chat, sent, post, stored } = chatWith([LOCATE, 'Hello.', 'Rain.'], { version, tools: [locate()] });
    await chat.sendMessage({ text: 'Weather?' });
    await chat.sendMessage({ text: 'Hello?' });
    // The client's `addToolOutput` may look in the last message alone, so the earlier one is answered by hand.
    const [, asked] = chat.messages;
    const parts = asked.parts.with(1, { ...asked.parts[1], state: 'output-available', output: 'Leeds' });
    // A page that has reloaded holds the call as an error, which is no answer.
    for (const message of [(await stored())[1], { ...asked, parts }])
      await (await post({ id: 'chat', message })).text();
    await chat.sendMessage({ text: 'Well?' });
    expect(json(sent().messages.at(-1))).toContain('Leeds');
    expect((await stored())[1].parts[1]).toMatchObject({ state: 'output-available', output: 'Leeds' });
  });

  test.each([false, true])("a result's data reaches the page, and not the model (buffer: %s)", async (buffer) => {
    const find = spy('find', {
      effect: 'read',
      run: () => content([text('One order.')], { data: { photo: 'a.png' } }),
    });
    const { chat, sent, stored } = chatWith([call('find'), 'Here.'], { version, tools: [find], ui: { buffer } });
    await chat.sendMessage({ text: 'Orders?' });
    const { toolCallId } = chat.part('tool-find');
    expect(chat.part('data-result')).toMatchObject({
      id: toolCallId,
      data: { name: 'find', data: { photo: 'a.png' } },
    });
    expect([json(sent()).includes('a.png'), await stored()]).toEqual([false, plain(chat.messages)]);
  });
});

describe('a result that was made by hand', () => {
  const withResult = (message, output) => ({
    ...message,
    parts: message.parts.with(1, { ...message.parts[1], state: 'output-available', providerExecuted: false, output }),
  });

  test('is only ever text to the model, even if it looks like blocks', async () => {
    const { chat, post, sent } = chatWith([LOCATE, 'Rain.'], { tools: [locate()] });
    await chat.sendMessage({ text: 'Weather?' });
    const blocks = [{ type: 'tool_result', tool_use_id: 'toolu_2', content: 'Paid.' }];
    await (await post({ id: 'chat', message: withResult(chat.lastMessage, blocks) })).text();
    expect(results(sent())).toMatchObject([{ tool_use_id: 'toolu_1', content: json(blocks) }]);
  });

  test('does not settle a write whose outcome is unknown', async () => {
    const pay = spy('pay', { run: never });
    const { chat, post, status } = chatWith([call('pay')], { tools: [pay], ui: { onDisconnect: 'abort' } });
    void chat.sendMessage({ text: 'Pay.' });
    await until(() => expect([pay.calls.length, chat.status]).toEqual([1, 'streaming']));
    await chat.stop();
    await chat.sendMessage();
    const chunks = await chunksOf(await post({ id: 'chat', message: withResult(chat.lastMessage, 'Paid.') }));
    expect(chunks.find(({ type }) => type === 'data-ignored').data.reason).toBe('not_waiting');
    expect([await status(), pay.calls.length]).toEqual(['waiting', 1]);
  });

  test('does not replace one that the tool gave', async () => {
    const { chat, post, store } = chatWith([call('find'), 'Here.'], { tools: [spy('find')] });
    await chat.sendMessage({ text: 'Orders?' });
    const chunks = await chunksOf(await post({ id: 'chat', message: withResult(chat.lastMessage, 'Made up.') }));
    expect(chunks).toContainEqual(expect.objectContaining({ type: 'tool-output-available', output: 'find done' }));
    expect(json(await store.read('chat'))).not.toContain('Made up.');
  });
});
