import { betaTool } from '@anthropic-ai/sdk/helpers/beta/json-schema';
import { betaZodTool } from '@anthropic-ai/sdk/helpers/beta/zod';
import { ToolError } from '@anthropic-ai/sdk/lib/tools/ToolError';
import { toJsonSchema, toStandardJsonSchema } from '@valibot/to-json-schema';
import { type } from 'arktype';
import { content, createAgent, memoryStore, tool } from 'stopwise';
import { call, mockClaude, reply, text } from 'stopwise/testing';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { gate, image, json, MODEL, never, results, setup, sleep, slowRead, spy } from '../support/agents.js';

/** What the model is told after one call. */
async function resultOf(options, input = {}) {
  const { run, sent } = setup([call('t', input), 'Done.'], { tools: [spy('t', options)] });
  expect((await run()).status).toBe('completed');
  return results(sent())[0];
}

describe('one schema', () => {
  const plain = { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] };
  const bare = v.object({ n: v.number() });

  test.each([
    ['Zod', { input: z.object({ n: z.number() }) }],
    ['Valibot', { input: toStandardJsonSchema(bare) }],
    ['bare Valibot with jsonSchema', { input: bare, jsonSchema: toJsonSchema(bare) }],
    ['ArkType', { input: type({ n: 'number' }) }],
    ['frozen JSON Schema', { input: Object.freeze(plain) }],
  ])('from %s is shown to the model and checked before each call', async (_, options) => {
    const t = spy('t', options);
    const { run, sent } = setup([[call('t', { n: 'one' }), call('t', { n: 1 })], 'Done.'], { tools: [t] });
    await run();
    expect(sent().tools[0].input_schema).toEqual(plain);
    expect(t.calls).toEqual([{ n: 1 }]);
    expect(results(sent())[0]).toMatchObject({ is_error: true, content: expect.stringMatching(/- n: .*number/) });
  });

  test('gives run the parsed input, and leaves the history as the model wrote it', async () => {
    const input = z.object({
      when: z.string().transform((s) => new Date(s)),
      tags: z.array(z.string()),
      n: z.number().default(3),
    });
    const t = spy('t', { input });
    const raw = spy('raw', { run: (given) => given.tags.push('mutated') });
    const { run, sent } = setup([[call('t', { when: '2026-01-01', tags: [] }), call('raw', { tags: [] })], 'Done.'], {
      tools: [t, raw],
    });
    await run();
    expect(t.calls).toEqual([{ when: new Date('2026-01-01'), tags: [], n: 3 }]);
    expect(sent().messages[1].content.map((block) => block.input)).toEqual([
      { when: '2026-01-01', tags: [] },
      { tags: [] },
    ]);
  });

  test('says so when an array arrives as a string', async () => {
    const { content } = await resultOf({ input: z.object({ ids: z.array(z.number()) }) }, { ids: '[1,2]' });
    expect(content).toMatch(/ids: .*array.*JSON inside a string/);
  });

  test('names a property that is not allowed, and is not fooled by inherited ones', async () => {
    const input = { ...plain, required: ['n', 'constructor'], additionalProperties: false };
    const { content } = await resultOf({ input }, { n: 1, extra: 1 });
    expect(content).toMatch(/"constructor"/);
    expect(content).toMatch(/extra: This property is not allowed/);
  });

  test('with a union at its root is flattened for the API, and still enforced', async () => {
    const input = z.discriminatedUnion('op', [
      z.object({ op: z.literal('get'), key: z.string() }),
      z.object({ op: z.literal('list') }),
    ]);
    const t = spy('t', { input });
    const { run, sent } = setup([[call('t', { op: 'get' }), call('t', { op: 'list' })], 'Done.'], { tools: [t] });
    await run();
    expect(sent().tools[0].input_schema).toMatchObject({ type: 'object', required: ['op'] });
    expect(t.calls).toEqual([{ op: 'list' }]);
  });

  test('is strict only when asked, and then in the subset that the API compiles', async () => {
    const input = z.object({ n: z.number().int().min(1) });
    const tools = [spy('loose', { input }), spy('tight', { input, strict: true, defer_loading: false })];
    const { run, sent } = setup([call('tight', { n: 0 }), 'Done.'], { tools });
    await run();
    expect(sent().tools.map(({ strict }) => strict)).toEqual([undefined, true]);
    expect(tools[1].calls).toEqual([]);
  });
});

describe('a result', () => {
  const cycle = { name: 'loop' };
  cycle.self = cycle;
  const hostile = {
    get boom() {
      throw new Error('no');
    },
  };

  test.each([
    ['text', 'plain', 'plain'],
    ['an object', { a: [1] }, '{"a":[1]}'],
    ['data shaped like blocks', [{ type: 'text', text: 'hi' }], '[{"type":"text","text":"hi"}]'],
    ['zero', 0, '0'],
    ['null', null, 'null'],
    ['nothing', undefined, expect.stringMatching(/no output/)],
    ['blank text', ' \n', expect.stringMatching(/no output/)],
    ['a BigInt', { n: 10n ** 20n }, '{"n":"100000000000000000000"}'],
    ['a cycle', cycle, '{"name":"loop","self":"[circular]"}'],
    ['a Map and a Set', new Map([['k', new Set([1])]]), '{"k":[1]}'],
    ['a throwing getter', hostile, expect.stringMatching(/cannot be written/)],
    ['half a character', 'ok \ud83d', 'ok \ufffd'],
    ['empty blocks', content([text('')]), expect.stringMatching(/no output/)],
    ['blocks', content([text('See:'), image()]), [text('See:'), image()]],
    ['things that are not blocks', content([null, 7, { type: 'tool_use' }]), [text('7'), text('{"type":"tool_use"}')]],
  ])('of %s is a success that the API takes', async (_, value, expected) => {
    const result = await resultOf({ run: () => value });
    expect([result.content, result.is_error]).toEqual([expected, undefined]);
  });

  test.each([
    [new Error('disk full'), /failed: disk full\n.*try another way/],
    ['a string', /a string/],
    [undefined, /failed/],
    [{ code: 42 }, /42/],
    [new ToolError([image()]), /image was left out/],
    [new ToolError(''), /failed/],
  ])('of throwing %s is an error in text', async (thrown, pattern) => {
    expect(await resultOf({ run: () => Promise.reject(thrown) })).toMatchObject({
      is_error: true,
      content: expect.stringMatching(pattern),
    });
  });

  test('of an unknown tool lists the known ones', async () => {
    const { run, sent } = setup([call('constructor'), 'Done.'], { tools: [spy('a'), spy('b')] });
    await run();
    expect(results(sent())[0]).toMatchObject({ is_error: true, content: expect.stringContaining('Use one of: a, b') });
  });

  test('of a read that hangs is a timeout, and its signal aborts', async () => {
    let reason;
    const run = (_, { signal }) => {
      signal.addEventListener('abort', () => ({ reason } = signal));
      return never();
    };
    expect(await resultOf({ effect: 'read', timeoutMs: 10, run })).toMatchObject({
      is_error: true,
      content: expect.stringMatching(/timed out/),
    });
    expect(reason.name).toBe('TimeoutError');
  });

  test.each([
    ['as it is', (key) => key],
    ['as a URL spells it', encodeURIComponent],
  ])("never holds the client's key, %s", async (_, spell) => {
    const mock = mockClaude([[call('a'), call('b')], 'Done.']);
    const client = mock.client().withOptions({ apiKey: 'sk-dummy-0123456789/+=' });
    const key = spell(client.apiKey);
    const tools = [spy('a', { run: () => ({ env: key }) }), spy('b', { run: () => content([text(key)]) })];
    const store = memoryStore();
    const { runId } = await createAgent({ client, model: MODEL, tools, store }).run(`Use ${key}.`, {
      history: [{ role: 'user', content: key }],
    });
    expect(json(await store.read(runId)).match(/sk-dummy|\[redacted]/g)).toEqual(Array(4).fill('[redacted]'));
  });
});

test('a tool gets its call id, the run id and deps, and can report progress', async () => {
  let seen;
  const t = spy('t', {
    run(_, context) {
      seen = context;
      context.progress({ done: 1 });
    },
  });
  const deps = { db: {} };
  const { run, of } = setup([call('t', {}, { id: 'c1' }), 'Done.'], { tools: [t] });
  await run('Go.', { id: 'r1', deps });
  expect(seen).toMatchObject({ callId: 'c1', runId: 'r1' });
  expect(seen.deps).toBe(deps);
  expect(of('tool_progress')).toEqual([
    { type: 'tool_progress', runId: 'r1', callId: 'c1', name: 't', data: { done: 1 } },
  ]);
});

describe('several calls in a turn', () => {
  function timeline() {
    const log = [];
    const run = async ({ n, ms = 5 }) => {
      log.push(`+${n}`);
      await sleep(ms);
      log.push(`-${n}`);
      return String(n);
    };
    return { log, tools: [spy('read', { effect: 'read', run }), spy('write', { run })] };
  }

  test("overlap if they are neighbouring reads, and otherwise run alone in the model's order", async () => {
    const { log, tools } = timeline();
    const calls = [
      call('read', { n: 1, ms: 60 }),
      call('read', { n: 2 }),
      call('write', { n: 3 }),
      call('write', { n: 4 }),
      call('read', { n: 5 }),
    ];
    const { run, sent } = setup([reply(calls, { delayMs: 1 }), 'Done.'], { tools });
    await run();
    expect(log.join(' ')).toBe('+1 +2 -2 -1 +3 -3 +4 -4 +5 -5');
    expect(results(sent()).map(({ content }) => content)).toEqual(['1', '2', '3', '4', '5']);
  });

  test('overlap ten at a time', async () => {
    const { read, most } = slowRead(5);
    await setup([Array.from({ length: 35 }, (_, n) => call('read', { n })), 'Done.'], { tools: [read] }).run();
    expect([most(), read.calls.length]).toEqual([10, 35]);
  });

  test('start while the reply still streams if they read, and never if they write', async () => {
    const when = {};
    const tools = ['read', 'write'].map((effect) =>
      spy(effect, { effect, run: () => (when[effect] = harness.of('turn_end').length) }),
    );
    const harness = setup([reply([call('read'), call('write'), call('write')], { delayMs: 20 }), 'Done.'], { tools });
    await harness.run();
    expect(when).toEqual({ read: 0, write: 1 });
    expect(harness.of('tool_call')).toHaveLength(3);
  });

  test('are all answered though one of them throws', async () => {
    const tools = [
      spy('bad', { effect: 'read', run: () => Promise.reject(new Error('no')) }),
      spy('good', { effect: 'read' }),
    ];
    const { run, sent } = setup([[call('bad'), call('good')], 'Done.'], { tools });
    await run();
    expect(results(sent()).map(({ is_error }) => is_error)).toEqual([true, undefined]);
  });
});

describe("the SDK's runnable tools", () => {
  const inputSchema = { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] };

  test('are validated even where the SDK does not, and keep their convention for blocks', async () => {
    const ran = [];
    const plain = betaTool({
      name: 'plain',
      description: 'd',
      inputSchema,
      run: (input) => [text(`n is ${ran.push(input)}`)],
    });
    const zod = betaZodTool({
      name: 'zod',
      description: 'd',
      inputSchema: z.object({ n: z.number().default(7) }),
      run: ({ n }, { toolUse }) => `${n} ${toolUse.id}`,
    });
    const script = [
      [call('plain', { n: 'x' }), call('plain', { n: 1 }), call('zod', {}, { id: 'z' }), call('zod', { n: 'x' })],
      'Done.',
    ];
    const { run, sent } = setup(script, { tools: [plain, zod, { type: 'web_search_20250305', name: 'web_search' }] });
    await run();
    expect(ran).toEqual([{ n: 1 }]);
    expect(results(sent())).toMatchObject([
      { is_error: true },
      { content: [text('n is 1')] },
      { content: '7 z' },
      { is_error: true },
    ]);
  });

  test("take the loop's options through tool()", async () => {
    const guarded = tool(betaTool({ name: 'pay', description: 'd', inputSchema, run: () => 'paid' }), {
      approval: ({ n }) => n > 5,
    });
    const outcome = await setup([[call('pay', { n: 1 }), call('pay', { n: 9 })]], {
      tools: [guarded],
      store: memoryStore(),
    }).run();
    expect(outcome).toMatchObject({ status: 'waiting', pending: [{ input: { n: 9 } }] });
  });

  test('as a toolset run in order, stop at the first failure, and echo their family', async () => {
    const ran = [];
    const toolset = {
      type: 'browser_toolset_20260801',
      run: (_, { name }) => (ran.push(name) === 2 ? Promise.reject(new ToolError('no')) : [text('ok')]),
    };
    const calls = ['navigate', 'click', 'screenshot'].map((name) => call(name, {}, { toolset_name: 'browser' }));
    const { run, sent } = setup([calls, 'Done.'], { tools: [toolset] });
    await run();
    expect(ran).toEqual(['navigate', 'click']);
    expect(results(sent()).map(({ toolset_name, is_error }) => [toolset_name, is_error])).toEqual([
      ['browser', undefined],
      ['browser', true],
      ['browser', true],
    ]);
  });

  test('as a toolset go on after the failure of a tool outside it', async () => {
    const toolset = { type: 'browser_toolset_20260801', run: () => [text('ok')] };
    const other = spy('other', { run: () => Promise.reject(new ToolError('no')) });
    const script = [[call('other'), call('click', {}, { toolset_name: 'browser' })], 'Done.'];
    const { run, sent } = setup(script, { tools: [toolset, other] });
    await run();
    expect(results(sent()).map(({ is_error }) => is_error)).toEqual([true, undefined]);
  });
});

describe('aroundTool', () => {
  const around = (aroundTool, options) => {
    const t = spy('t', options);
    return {
      t,
      ...setup([call('t', { n: 1 }, { id: 'c' }), 'Done.'], {
        tools: [t],
        hooks: { aroundTool },
        store: memoryStore(),
      }),
    };
  };

  test('wraps a call, which runs once however often next is called', async () => {
    const { t, run, sent } = around(
      async ({ name, input }, next) => `${name}${input.n}: ${await next()}, ${await next()}`,
    );
    await run();
    expect([t.calls.length, results(sent())[0].content]).toEqual([1, 't1: t done, t done']);
  });

  test('vetoes a call by not calling next, for good', async () => {
    const late = gate();
    const { t, run, sent } = around((_, next) => late.open(next));
    await run();
    await expect((await late)()).rejects.toThrow();
    expect(t.calls).toEqual([]);
    expect(results(sent())[0]).toMatchObject({ is_error: true, content: expect.stringMatching(/blocked/) });
  });

  test("lets the tool's own error through as a result", async () => {
    const { run, sent } = around((_, next) => next(), { run: () => Promise.reject(new Error('no')) });
    expect((await run()).status).toBe('completed');
    expect(results(sent())[0].is_error).toBe(true);
  });

  test('that throws after next rejects the run, and the result is not lost', async () => {
    const { t, run, resume, sent } = around(async (_, next) => {
      await next();
      throw new Error('audit failed');
    });
    await expect(run('Go.', { id: 'r' })).rejects.toThrow('audit failed');
    expect((await resume('r')).status).toBe('completed');
    expect([t.calls.length, results(sent())[0].content]).toEqual([1, 't done']);
  });
});
