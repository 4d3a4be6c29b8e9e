import { call, text, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { assistant, marked, refusal, result, setUp, tokens, tool, user } from './support.js';

const BOUND = 'Invalid `signature` in `thinking` block. The block is bound to a different conversation.';
const base = { system: 'Be brief.', tools: [tool('look')] };

/** Three rounds, each with thinking. The assistant speaks at 1, 3 and 5. */
async function conversation(model = 'claude-opus-5-6') {
  const { ask } = setUp(() => [thinking('Hm'), call('look')]);
  const messages = [user('Hi')];
  for (let round = 0; round < 3; round++) {
    const { content } = await ask({ ...base, model, messages });
    messages.push(assistant(content), user([result(content[1].id)]));
  }
  return { ...base, model, messages };
}

const strip = (request, ...turns) => turns.map((turn) => request.messages[turn].content.shift());

const allowed = {
  'nothing has changed': () => {},
  'all thinking is removed': (request) => strip(request, 1, 3, 5),
  'thinking is removed from the start': (request) => strip(request, 1),
  'thinking is removed from the end': (request) => strip(request, 5),
  'a cache marker is added': (request) => Object.assign(request, { system: [marked(base.system)] }),
  'tool_choice changes': (request) => Object.assign(request, { tool_choice: { type: 'none' } }),
  'the model changes, and the system prompt with it': (request) =>
    Object.assign(request, { model: 'claude-sonnet-5-6', system: 'Be long.' }),
};

const forbidden = {
  'the system prompt changes': (request) => Object.assign(request, { system: 'Be long.' }),
  'a tool is added': (request) => Object.assign(request, { tools: [...base.tools, tool('other')] }),
  'an old result is trimmed': (request) => Object.assign(request.messages[2].content[0], { content: 'o' }),
  'an old round is dropped': (request) => request.messages.splice(1, 2),
  'thinking is removed from the middle': (request) => strip(request, 3),
};

describe('thinking, sent to a mock that did not sign it,', () => {
  test.each(Object.entries(allowed))('is valid when %s', async (_, change) => {
    const request = await conversation();
    change(request);
    expect((await setUp().ask(request)).content).toEqual([text('OK')]);
  });

  test.each(Object.entries(forbidden))('is invalid when %s', async (_, change) => {
    const request = await conversation();
    change(request);
    await expect(setUp().ask(request)).rejects.toSatisfy(refusal(BOUND));
  });

  test.each(Object.entries(forbidden))('is valid on a model that does not bind it when %s', async (_, change) => {
    const request = await conversation('claude-opus-5');
    change(request);
    expect((await setUp().ask(request)).content).toEqual([text('OK')]);
  });

  test.each([
    [5, { thinking: 'Hmm' }, 'blocks in the latest assistant message cannot be modified'],
    [1, { thinking: 'Hmm' }, 'messages.1.content.0: Invalid `signature` in `thinking` block'],
    [3, { signature: 'mock/a/b/c/d/e' }, 'messages.3.content.0: Invalid `signature` in `thinking` block'],
  ])('is invalid in message %i with %j', async (turn, edit, fragment) => {
    const request = await conversation();
    Object.assign(request.messages[turn].content[0], edit);
    await expect(setUp().ask(request)).rejects.toSatisfy(refusal(fragment));
  });

  test('is dropped, not rejected, on request', async () => {
    const { input_transformations } = await setUp().ask({
      ...(await conversation()),
      system: 'Be long.',
      betas: ['thinking-binding-controls-2026-08-01'],
      thinking: { type: 'adaptive', block_binding: { prefix_mismatch_behavior: 'drop_block' } },
    });
    expect(input_transformations.map(({ path }) => path)).toEqual([1, 3, 5].map((at) => `messages.${at}.content.0`));
  });
});

test.each([1, 5])('thinking made after a removal at %i is valid, until that is restored', async (turn) => {
  const request = await conversation();
  const [removed] = strip(request, turn);
  const { ask } = setUp(() => [thinking(''), 'Done']);
  request.messages.push(assistant((await ask(request)).content), user('Go on'));
  expect((await ask(request)).stop_reason).toBe('end_turn');
  request.messages[turn].content.unshift(removed);
  await expect(ask(request)).rejects.toSatisfy(refusal(BOUND));
});

test('thinking that a script gives literally is taken back', async () => {
  const content = [{ type: 'redacted_thinking', data: 'abc' }, { ...thinking('Hm'), signature: 'def' }, text('Hello')];
  const { ask } = setUp(['Done', content]);
  expect((await ask({ messages: [user('Hi'), assistant(content), user('Go on')] })).content).toEqual([text('Done')]);
});

test.each([
  ['claude-sonnet-5-5', 500],
  ['claude-opus-5-5', 500],
  ['claude-fable-5-2', 0],
])("Sonnet 5.5's thinking costs %s %i tokens, and is still valid back on Sonnet", async (model, cost) => {
  const { ask } = setUp(() => [thinking(tokens(500)), tokens(1)]);
  const messages = [user(tokens(1))];
  const say = async (model) => {
    const { content, usage } = await ask({ model, messages });
    messages.push(assistant(content), user(tokens(1)));
    return usage.input_tokens;
  };
  await say('claude-sonnet-5-5');
  expect(await say(model)).toBe(3 + cost);
  expect(await say('claude-sonnet-5-5')).toBeGreaterThan(500);
});

test('a deferred tool binds thinking only once something has referred to it', async () => {
  const { ask } = setUp(() => [thinking('Hm'), call('look')]);
  const tools = (description) => [tool('look'), tool('rare', { description, defer_loading: true })];
  const messages = [user('Hi')];
  const round = async (description, content) => {
    const reply = await ask({ tools: tools(description), messages });
    messages.push(assistant(reply.content), user([result(reply.content[1].id, { content })]));
  };
  await round('One', 'ok');
  await round('Two', [{ type: 'tool_reference', tool_name: 'rare' }]);
  await round('Two', 'ok');
  await expect(round('Three', 'ok')).rejects.toSatisfy(refusal(BOUND));
});

test('after a compaction, thinking is bound to what follows the block, and to nothing before it', async () => {
  const summary = { type: 'compaction', content: 'So far.' };
  const { ask } = setUp(({ body }) => [...(body.messages.length === 1 ? [summary] : []), thinking('Hm'), 'OK']);
  const messages = [user('Hi')];
  for (const next of ['Go on', 'And on']) messages.push(assistant((await ask({ messages })).content), user(next));
  await ask({ messages: messages.with(0, user('Changed')) });
  await expect(ask({ messages: messages.with(2, user('Changed')) })).rejects.toSatisfy(refusal(BOUND));
});
