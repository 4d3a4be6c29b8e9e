import { content, createAgent, memoryStore, tool } from 'stopwise';
import { call, mockClaude, reply, text } from 'stopwise/testing';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { json, MODEL, setup, spy, unmarked } from '../support/agents.js';

const client = mockClaude([]).client();

describe('misuse', () => {
  test.each([
    [{ client: undefined }, /client must be an official/],
    [{ model: '' }, /model must be/],
    [{ maxTurns: 3 }, /no option "maxTurns"/],
    [{ limits: { turn: 3 } }, /no option "turn"/],
    [{ limits: { usd: Number.NaN } }, /limits.usd must be/],
    [{ limits: { turns: -1 } }, /limits.turns must be/],
    [{ context: { distillAt: 75 } }, /distillAt must be a share/],
    [{ cache: true }, /cache must be one of/],
    [{ params: { thread: { type: 'create' } } }, /cannot set thread/],
    [{ params: { max_tokens: 0 } }, /max_tokens must be/],
    [{ failover: [{ client }] }, /failover\[0].model must be/],
    [{ tools: [spy('a'), spy('a')] }, /Two tools are named "a"/],
    [{ tools: [{ name: 'a', input_schema: { type: 'object' } }] }, /nothing to run/],
    [{ tools: [undefined] }, /not a tool/],
    [{ output: v.string() }, /yields no JSON Schema/],
    [{ model: 'my-deployment', limits: { usd: 1 } }, /price of my-deployment.*modelInfo/],
    [{ limits: { usd: 1 }, failover: [{ model: 'claude-opus-9' }] }, /price of claude-opus-9/],
  ])('of createAgent throws there: %#', (options, pattern) => {
    expect(() => createAgent({ client, model: MODEL, ...options })).toThrow(pattern);
  });

  test.each([
    [{ name: 'get.weather' }, /name must be 1 to 64/],
    [{ needsApproval: true }, /no option "needsApproval"/],
    [{ effect: 'readonly' }, /effect must be one of/],
    [{ timeoutMs: 0 }, /timeoutMs must be/],
    [{ run: undefined }, /run must be a function/],
    [{ async *run() {} }, /not a generator/],
    [{ input: z.string() }, /must describe an object/],
    [{ input: { id: z.string() } }, /plain object of schemas/],
    [{ input: v.object({}) }, /Pass one as jsonSchema/],
    [{ input: z.object({ 'a b': z.string() }) }, /the property "a b"/],
    [{ input: z.object({ tags: z.record(z.string(), z.number()) }), strict: true }, /cannot be strict/],
  ])('of tool throws there: %#', (options, pattern) => {
    expect(() => tool({ name: 't', description: 'd', input: z.object({}), run() {}, ...options })).toThrow(pattern);
  });

  test('of run rejects, and neither sends nor stores anything', async () => {
    const store = memoryStore();
    const { agent, mock } = setup([], { store });
    const cycle = {};
    cycle.self = cycle;
    for (const [input, options] of [
      [' '],
      [[]],
      [7],
      ['Hi', { metadata: cycle }],
      ['Hi', { limits: { usd: -1 } }],
      ['Hi', { id: '' }],
    ]) {
      await expect(agent.run(input, options)).rejects.toMatchObject({ name: 'StopwiseError', code: 'invalid_option' });
    }
    await expect(agent.resume('nothing')).rejects.toMatchObject({ code: 'run_not_found' });
    expect([mock.requests, await store.list()[Symbol.asyncIterator]().next()]).toEqual([
      [],
      { done: true, value: undefined },
    ]);
  });

  test('an approval with nobody to give it rejects before any request', async () => {
    await expect(setup([], { tools: [spy('a', { approval: true })] }).run()).rejects.toThrow(
      /store to wait in, or approve/,
    );
  });
});

test('sends nothing that was not asked for, and always streams', async () => {
  const { run, mock } = setup(['Hi.'], { cache: false });
  await run('Hello.');
  expect(mock.requests[0].body).toEqual({
    model: MODEL,
    max_tokens: 32_000,
    stream: true,
    messages: [{ role: 'user', content: [text('Hello.')] }],
  });
  expect([mock.requests[0].betas, mock.counts]).toEqual([[], []]);
});

test('a long history is sent with the same parameters and headers as a short one', async () => {
  const params = { betas: ['some-beta-2026-01-01'], workspace_id: 'wrkspc_1', metadata: { user_id: 'u' } };
  const script = [...Array.from({ length: 20 }, (_, n) => call('a', { n, text: '"日本語"\n' })), 'Done.'];
  const { run, mock } = setup(script, { tools: [spy('a')], params });
  const { messages } = await run();
  const [first, last] = [mock.requests[0], mock.requests.at(-1)].map(({ body, headers }) => [
    { ...body, messages: [] },
    headers,
  ]);
  expect(last).toEqual(first);
  expect(unmarked(mock.requests.at(-1).body.messages)).toEqual(messages.slice(0, -1));
});

test('system and tools are frozen when the agent is made', async () => {
  const [system, tools] = [
    [text('Be brief.')],
    [spy('b'), spy('a', { run: () => system.push(text('Changed.')) + tools.reverse().length })],
  ];
  const { run, sent } = setup([call('a'), 'Done.'], { system, tools });
  await run();
  expect(unmarked([sent(1).system, sent(1).tools])).toEqual(unmarked([sent(0).system, sent(0).tools]));
});

test('with() makes another agent, and leaves the first as it was', async () => {
  const { agent, sent } = setup(['One.', 'Two.'], { system: 'First.', cache: false });
  await agent.with({ system: 'Second.' }).run('Hi');
  await agent.run('Hi');
  expect([sent(0).system, sent(1).system]).toEqual(['Second.', 'First.']);
});

describe('hooks', () => {
  test('beforeRequest changes params for one turn, and cannot touch the history', async () => {
    const beforeRequest = ({ turn, messages }) => {
      messages[0].content[0].text = 'Tampered.';
      return turn === 2 ? { max_tokens: 500 } : undefined;
    };
    const script = [call('a', { n: 1 }), call('a', { n: 2 }), 'Done.'];
    const { run, mock, sent } = setup(script, {
      tools: [spy('a')],
      params: { max_tokens: 900, metadata: { user_id: 'u' } },
      hooks: { beforeRequest },
    });
    await run('Task.');
    expect(mock.requests.map(({ body }) => [body.max_tokens, body.messages.length, body.metadata.user_id])).toEqual([
      [900, 1, 'u'],
      [500, 3, 'u'],
      [900, 5, 'u'],
    ]);
    expect(json(sent())).not.toContain('Tampered');
  });

  test('beforeRequest cannot return messages', async () => {
    await expect(setup([], { hooks: { beforeRequest: () => ({ messages: [] }) } }).run()).rejects.toThrow(
      /cannot set messages/,
    );
  });

  test('beforeFinish keeps the task going with its text', async () => {
    const { run, sent } = setup(['Draft.', 'Final.'], {
      hooks: { beforeFinish: ({ text }) => (text === 'Draft.' ? 'Check it.' : undefined) },
    });
    expect(await run()).toMatchObject({ status: 'completed', output: 'Final.', usage: { turns: 2 } });
    expect(sent().messages.at(-1).content[0].text).toBe('Check it.');
  });
});

describe('structured output', () => {
  const output = z.object({ total: z.number().min(0), when: z.string().transform((s) => new Date(s)) });
  const good = '{"total":3,"when":"2026-01-01"}';

  test('is requested natively, with no forced tool, and parsed', async () => {
    const { run, sent } = setup([good], {
      output,
      params: { thinking: { type: 'adaptive' }, output_config: { effort: 'low' } },
    });
    expect(await run()).toMatchObject({
      status: 'completed',
      output: { total: 3, when: new Date('2026-01-01') },
      text: good,
    });
    expect(sent().output_config).toMatchObject({ effort: 'low', format: { type: 'json_schema' } });
    expect(sent().tool_choice).toBeUndefined();
  });

  test('that is invalid is fed back twice, and never accepted', async () => {
    const bad = '{"total":-1,"when":"2026-01-01"}';
    const first = setup([`\`\`\`json${'\n'.repeat(50_000)}{`, bad, good], { output });
    expect((await first.run()).status).toBe('completed');
    expect(json(first.sent().messages.at(-1))).toMatch(/total: Too small/);
    expect(await setup([bad, bad, bad], { output }).run()).toMatchObject({
      status: 'failed',
      error: { code: 'invalid_output' },
      usage: { turns: 3 },
    });
  });

  test('that was cut is truncated', async () => {
    expect((await setup([reply('{"total":3', { stop: 'max_tokens' })], { output }).run()).status).toBe('truncated');
  });

  test('that the API cannot compile is asked for in words, and still validated', async () => {
    const { run, sent, notices } = setup(['{"a":"x"}', '```json\n{"a":1}\n```'], {
      output: z.record(z.string(), z.number()),
    });
    expect(await run()).toMatchObject({ status: 'completed', output: { a: 1 } });
    expect([sent().output_config, notices()]).toEqual([undefined, ['unsupported', 'nudged']]);
    expect(json(sent().messages[0])).toContain('additionalProperties');
  });
});

describe('events', () => {
  const script = () => [
    [{ type: 'thinking', thinking: 'Hm.' }, text('Looking.'), call('a', { n: 1 }, { id: 'c' })],
    'Done.',
  ];

  test('come in order, flat, each with the run id, and end in the outcome', async () => {
    const handle = setup(script(), { tools: [spy('a', { run: () => content([text('ok')]) })] }).agent.start('Go.');
    const events = [];
    for await (const event of await (async () => handle)()) events.push(event);
    expect(events.map(({ type }) => type).join(' ')).toBe(
      'turn_start thinking text tool_input tool_call turn_end tool_result turn_start text turn_end end',
    );
    expect(events.every(({ runId }) => runId === handle.id)).toBe(true);
    expect(events.at(-1).outcome).toBe(await handle.outcome);
  });

  test('leaving the loop stops watching, and not the run', async () => {
    const handle = setup(script(), { tools: [spy('a')] }).agent.start('Go.');
    for await (const _ of handle) break;
    expect((await handle.outcome).status).toBe('completed');
  });

  test('are not kept for a reader who comes late', async () => {
    const handle = setup([reply('Done.', { delayMs: 10 })]).agent.start('Go.');
    await handle.outcome;
    const types = [];
    for await (const { type } of handle) types.push(type);
    expect(types).toEqual(['end']);
  });

  test('a listener can neither break the run nor change its history', async () => {
    const { agent, sent } = setup(script(), { tools: [spy('a')] });
    const codes = [];
    const onEvent = (event) => {
      if (event.type === 'tool_call') event.input.n = 2;
      if (event.type === 'turn_end') event.content.length = 0;
      if (event.type === 'notice') codes.push(event.code);
      throw new Error('listener');
    };
    expect((await agent.run('Go.', { onEvent })).status).toBe('completed');
    expect([sent().messages[1].content[2].input, codes]).toEqual([{ n: 1 }, ['listener_failed']]);
  });

  test('the iterator throws what the outcome rejects with', async () => {
    const handle = setup([]).agent.start({ resume: 'nothing' });
    await expect(handle[Symbol.asyncIterator]().next()).rejects.toMatchObject({ code: 'run_not_found' });
  });
});
