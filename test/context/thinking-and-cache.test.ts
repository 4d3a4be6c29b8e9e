// Changes that need cost neither the thinking nor the cache.
import { memoryStore, readRun, tool } from 'stopwise';
import { call, httpError, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, setup, spy } from '../support/agents.js';
import { behindGateway, rejecting, rejection } from '../support/gateway.js';

const system = 'Be careful. '.repeat(800);
const thought = (...rest) => [thinking('Hm.'), ...rest];
const thoughts = (body) => json(body).match(/"type":"thinking"/g)?.length ?? 0;
const described = (name, description, more) =>
  tool({ name, description, input: { type: 'object' }, run: () => 'ok', ...more });

describe('another model', () => {
  const retry = { attempts: 1 };

  test.each(['claude-opus-5-6', 'claude-sonnet-4-6'])(
    'such as %s gets the prompt in force and all the thinking, which the first then reads again',
    async (model) => {
      const script = [thought(call('a')), thought(call('b')), httpError(529), thought('Done.'), thought('Again.')];
      const tools = [spy('a'), spy('b', { enabled: ({ turn, messages }) => turn > 1 || messages.length > 1 })];
      const hooks = { remind: ({ turn }) => `To do ${turn}.` };
      const options = { system, tools, hooks, retry, failover: [{ model }], store: memoryStore() };
      const { run, sent, notices } = setup(script, options);
      await run('Go.', { id: 'r' });
      const { usage } = await run('Again.', { id: 'r' });
      expect([sent(3).model, thoughts(sent(3)), thoughts(sent()), notices()]).toEqual([model, 2, 3, ['failover']]);
      expect(json(sent(3).messages.at(-1))).toContain('To do 3.');
      expect(sent(3).tools.map(({ name }) => name)).toEqual(['a', 'b']);
      expect(usage.cacheReadTokens).toBeGreaterThan(usage.cacheWriteTokens);
    },
  );

  test('that binds its thinking gets a reminder in a form that stays', async () => {
    const { run, sent } = setup([httpError(529), thought(call('a')), 'Done.'], {
      model: 'claude-sonnet-4-6',
      failover: [{ model: 'claude-sonnet-5-6' }],
      tools: [spy('a')],
      hooks: { remind: ({ turn }) => `To do ${turn}.` },
      retry,
    });
    await run();
    expect([json(sent(1)).match(/To do \d/g), thoughts(sent())]).toEqual([['To do 1'], 1]);
  });

  test('that is sent fewer messages has the right block repaired', async () => {
    const script = [call('a', { n: 1 }), call('a', { n: 2 }), call('a', { n: 3 }), httpError(529), 'Done.'];
    const tools = [spy('a', { effect: 'read', run: ({ n }) => `Result ${n}.` })];
    const isSecond = rejecting(
      ({ content }) => content === 'Result 2.',
      (at) => `${at}: No.`,
    );
    const rule = (body) => body.model.includes('4-6') && isSecond(body);
    const failover = [{ model: 'claude-sonnet-4-6' }];
    const { chat, sent } = behindGateway(script, { tools, rule, retry, failover, hooks: { remind: () => 'Hurry.' } });
    await chat();
    expect(json(sent()).match(/Result \d/g)).toEqual(['Result 1', 'Result 3']);
  });
});

describe('a deployment', () => {
  async function redeployed(before, after, options = {}) {
    const t = setup(() => thought('Fine.'), { system, store: memoryStore(), ...options });
    await t.agent.with({ tools: before }).run('Read this. '.repeat(2000), { id: 'r' });
    const { usage } = await t.agent.with({ tools: after }).run('Again.', { id: 'r' });
    return { ...t, kept: [thoughts(t.sent()) === 1, usage.cacheReadTokens > 5000] };
  }
  const [old, edited] = [[described('a', 'Old words.')], [described('a', 'New words.')]];

  test.each([
    ['anthropic', true],
    ['aws', true],
    ['foundry', true],
    ['vertex', false],
  ])('that rewords a tool on %s defines it inline: %s', async (platform, inline) => {
    const { sent, kept } = await redeployed(old, edited, { platform });
    expect(kept).toEqual([inline, inline]);
    expect(json(inline ? sent().messages.at(-1) : sent().tools)).toContain('New words.');
  });

  test('that rewords it and then goes back defines it again', async () => {
    const { agent, sent } = await redeployed(old, edited);
    await agent.with({ tools: old }).run('Once more.', { id: 'r' });
    expect([thoughts(sent()), json(sent().messages.at(-1)).includes('Old words.')]).toEqual([2, true]);
  });

  test('that gives an agent its first tool keeps the thinking', async () => {
    const { sent, kept } = await redeployed([], old);
    expect([kept[0], json(sent().messages.at(-1)).includes('Old words.')]).toEqual([true, true]);
  });

  test.each([
    ['rewords', edited],
    ['adds', [...old, described('b', 'New words.')]],
  ])('that %s a deferred tool which nothing has loaded changes only its declaration', async (_, after) => {
    const { sent, kept } = await redeployed(old, after, { context: { toolSearch: true }, platform: 'vertex' });
    expect([kept, json(sent().tools).includes('New words.'), sent().messages.length]).toEqual([[true, true], true, 3]);
  });
});

describe('strict tools that the API cannot compile', () => {
  const tools = [spy('a', { strict: true, input: { type: 'object', properties: {}, additionalProperties: false } })];
  const output = { type: 'object', properties: {}, additionalProperties: false };
  const TOO_LARGE =
    'The compiled grammar is too large. Simplify your tool schemas or reduce the number of strict tools.';

  test('lose the flag once for the conversation, and the output schema stays', async () => {
    const rule = (body) => body.tools.some(({ strict }) => strict) && rejection(TOO_LARGE);
    const { chat, gateway, sent, notices } = behindGateway(() => thought('{}'), { rule, tools, output });
    for (let n = 0; n < 3; n++) expect((await chat()).status).toBe('completed');
    expect([gateway.answered, thoughts(sent()), notices()]).toEqual([1, 2, ['unsupported']]);
    expect(sent().output_config.format).toBeDefined();
  });

  test('keep it if the output schema was at fault', async () => {
    const rule = (body) => body.output_config?.format && rejection(TOO_LARGE);
    const { chat, sent } = behindGateway(['{}'], { rule, tools, output });
    expect([(await chat()).status, sent().tools[0].strict]).toEqual(['completed', true]);
  });
});

describe('recall, by default,', () => {
  const log = () => spy('log', { run: () => `${'ok\n'.repeat(2000)}row-7-failed\n${'ok\n'.repeat(2000)}` });
  const script = () => [thought(call('short')), thought(call('log')), call('recall', { query: 'failed' }), 'Done.'];
  const options = () => ({ system, tools: [spy('short'), log()], context: { maxResultChars: 1000 } });

  test.each([
    ['with a store', memoryStore()],
    ['with none', undefined],
  ])('is offered once a result has been cut, %s', async (_, store) => {
    const { run, sent, of, notices } = setup(script(), { ...options(), store });
    await run();
    expect([0, 1, 2].map((n) => json(sent(n)).includes('"recall"'))).toEqual([false, false, true]);
    expect([thoughts(sent()), notices(), json(sent()).includes('row-7-failed')]).toEqual([2, ['result_cut'], true]);
    expect(of('turn_end').every(({ usage }, n) => n === 0 || usage.cacheReadTokens > 0)).toBe(true);
  });

  test('is offered among the tools to a model that takes no system messages', async () => {
    const { run, sent } = setup(script(), { ...options(), model: 'claude-sonnet-4-6' });
    await run();
    expect([sent().tools.at(-1).name, json(sent()).includes('row-7-failed')]).toEqual(['recall', true]);
  });

  test('gives way to a tool of that name, and the run still keeps what was cut', async () => {
    const [store, recall] = [memoryStore(), spy('recall')];
    await setup(script(), { ...options(), tools: [spy('short'), log(), recall], store }).run('Go.', { id: 'r' });
    expect([recall.calls.length, json(await store.read('r')).includes('row-7-failed')]).toEqual([1, true]);
    expect((await readRun(store, 'r')).setups).toHaveLength(1);
  });
});
