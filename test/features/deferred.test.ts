import { checkHistory, content, later, memoryStore, readRun } from 'stopwise';
import { call } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { json, results, setup, spy } from '../support/agents.js';

const ask = (id, order = 1) => call('ask', { order }, { id });
const result = (value, more) => ({ type: 'result', value, ...more });

function asking(script, options = {}, more = {}) {
  const tool = spy('ask', { run: () => later({ form: 'address' }), key: ({ order }) => order, ...options });
  const store = memoryStore();
  const harness = setup(script, { tools: [tool], store, ...more });
  const say = (input = 'Go.') => harness.run(input, { id: 'r' });
  return { ...harness, tool, store, say, decide: (decisions) => harness.resume('r', { decisions }) };
}

describe('later', () => {
  test.each(['write', 'idempotent', 'read'])('makes a %s wait for its result, and never run again', async (effect) => {
    const { say, decide, tool, sent, store, of } = asking([ask('a'), 'Done.'], { effect });
    const deferred = [{ callId: 'a', name: 'ask', input: { order: 1 }, data: { form: 'address' } }];
    const outcome = await say();
    expect(outcome).toMatchObject({ status: 'waiting', pending: [], deferred });
    expect([checkHistory(outcome.messages), of('deferred')]).toMatchObject([[], deferred]);
    expect(await readRun(store, 'r')).toMatchObject({ status: 'waiting', deferred });
    for (const type of ['approve', 'deny'])
      expect(await decide({ a: { type } })).toMatchObject({
        deferred,
        ignored: [{ callId: 'a', reason: 'not_waiting' }],
      });
    expect((await decide({ a: result({ street: 'High St' }, { by: 'webhook' }) })).status).toBe('completed');
    expect([tool.calls.length, results(sent())[0].content]).toEqual([1, '{"street":"High St"}']);
    expect(of('decision')).toMatchObject([{ callId: 'a', decision: 'result', by: 'webhook' }]);
    expect((await decide({ a: result('again') })).ignored).toEqual([{ callId: 'a', reason: 'too_late' }]);
  });

  test('answered with isError is a failure, which frees its key', async () => {
    const { say, decide, tool, sent } = asking([ask('a'), ask('b')]);
    await say();
    expect((await decide({ a: result('Declined.', { isError: true }) })).deferred).toMatchObject([{ callId: 'b' }]);
    expect([tool.calls.length, results(sent())[0]]).toMatchObject([2, { is_error: true, content: 'Declined.' }]);
  });

  test('lets parallel neighbours run, and holds back the calls behind it', async () => {
    const [read, write] = [spy('read', { effect: 'read' }), spy('write')];
    const tool = spy('ask', { run: () => later(), parallel: true });
    const { say, decide } = asking(
      [[ask('a'), ask('b'), call('read'), call('write')], 'Done.'],
      {},
      { tools: [tool, read, write] },
    );
    expect([(await say()).deferred.length, read.calls.length, write.calls.length]).toEqual([2, 1, 0]);
    expect((await decide({ b: result('B') })).deferred).toMatchObject([{ callId: 'a' }]);
    expect([(await decide({ a: result('A') })).status, write.calls.length]).toEqual(['completed', 1]);
  });

  test('keeps its first result when a second comes while its round still waits', async () => {
    const { say, decide, sent } = asking([[ask('a'), ask('b', 2)], 'Done.'], { parallel: true });
    await say();
    await decide({ a: result('First.') });
    expect((await decide({ a: result('Second.') })).ignored).toEqual([{ callId: 'a', reason: 'too_late' }]);
    await decide({ b: result('B') });
    expect(results(sent())[0].content).toBe('First.');
  });

  test('is refused without a store', async () => {
    await expect(asking([ask('a')], {}, { store: undefined }).say()).rejects.toThrow(/later\(\).*store/);
  });

  test('survives a hook that rewords results, and can come from a hook', async () => {
    const aroundTool = async ({ input }, next) => (input.order === 1 ? json(await next()) : later('hook'));
    const { say, tool } = asking([[ask('a'), ask('b', 2)]], { parallel: true }, { hooks: { aroundTool } });
    expect([(await say()).deferred.map(({ data }) => data), tool.calls.length]).toEqual([
      [{ form: 'address' }, 'hook'],
      1,
    ]);
  });

  test('in a sub-agent makes the parent wait, and is answered through the parent', async () => {
    const child = asking([ask('a'), 'Got it.']);
    const tools = [child.agent.asTool({ name: 'helper', description: 'Helps.' })];
    const { say, decide } = asking([call('helper', { task: 'Ask.' }), 'Done.'], {}, { tools });
    expect((await say()).deferred).toMatchObject([{ callId: 'a' }]);
    expect([(await decide({ a: result('A') })).status, results(child.sent())[0].content]).toEqual(['completed', 'A']);
  });
});

describe('a new input while a call is deferred', () => {
  test('answers it with no result yet, keeps its key, and passes a late result on before the next turn', async () => {
    const { say, decide, tool, sent, store, mock, of } = asking([ask('a'), ask('b'), 'Waiting.', ask('c'), 'Done.']);
    await say();
    expect((await say('Any news?')).output).toBe('Waiting.');
    expect(json(sent(1).messages.at(-1))).toMatch(/no result yet.*Any news\?/);
    expect(results(sent(2))[0].content).toMatch(/no result yet/);
    expect((await readRun(store, 'r')).overdue).toEqual([
      { since: expect.any(Number), callId: 'a', name: 'ask', input: { order: 1 } },
    ]);

    const late = await decide({ a: result(content('Sent to High St.', { data: 7 })) });
    expect([late.output, late.ignored, mock.requests.length]).toEqual(['Waiting.', undefined, 3]);
    expect(of('late_result')).toMatchObject([{ callId: 'a', content: 'Sent to High St.', isError: false, data: 7 }]);
    expect((await decide({ a: result('Twice.') })).ignored).toHaveLength(1);
    await say('And now?');
    expect(json(sent(3).messages.at(-1))).toMatch(/ask \(a\).*Sent to High St\..*And now\?/);
    expect([tool.calls.length, results(sent())[0].content]).toEqual([
      1,
      expect.stringMatching(/already did.*\nSent to/),
    ]);
  });

  test.each([
    ['finished', result('Sent.', { by: 'courier' })],
    ['failed', result('Lost.', { isError: true, by: 'courier' })],
  ])('tells the model that it has %s, and records who said so', async (word, decision) => {
    const { say, decide, sent, store } = asking([ask('a'), 'Waiting.', 'Noted.']);
    await say();
    await say('Any news?');
    await decide({ a: decision });
    await say('And now?');
    expect(json(sent().messages.at(-1))).toContain(`has ${word}.`);
    expect((await readRun(store, 'r')).events.filter(({ type }) => type === 'decision')).toMatchObject([
      { callId: 'a', by: 'courier' },
    ]);
  });

  test('lists a late success among the effects that outlast an edit', async () => {
    const { say, run, decide, sent } = asking([ask('a'), 'Waiting.', 'Noted.']);
    await say();
    await run('Any news?', { id: 'r', inputId: 'second' });
    await decide({ a: result('Sent to High St.') });
    await run('Is it there?', { id: 'r', replaces: 'second' });
    expect(json(sent().messages.at(-1))).toMatch(/effects stand.*ask .*-> Sent to High St\./);
  });

  test.each([[result('No.', { isError: true })], [{ type: 'not_run' }]])('frees its key after %j', async (decision) => {
    const { say, decide, tool } = asking([ask('a'), 'Waiting.', ask('b')]);
    await say();
    await say('Any news?');
    await decide({ a: decision });
    expect([(await say('Try again.')).status, tool.calls.length]).toEqual(['waiting', 2]);
  });
});

describe('a final tool', () => {
  const submit = (options) =>
    spy('submit', {
      final: true,
      input: z.object({ n: z.number().default(1) }),
      run: ({ n }) => ({ total: n * 2 }),
      ...options,
    });

  test('completes the task at the end of its round, with no further request', async () => {
    const [other, store] = [spy('other'), memoryStore()];
    const script = [['Here.', call('submit', {}, { id: 's' }), call('other')], 'Next.'];
    const { run, resume, mock, of } = setup(script, { tools: [submit(), other], store });
    const outcome = await run('Go.', { id: 'r' });
    const final = { callId: 's', name: 'submit', input: { n: 1 }, value: { total: 2 } };
    expect(outcome).toMatchObject({ status: 'completed', output: 'Here.', final, usage: mock.bill });
    expect([mock.requests.length, other.calls.length, checkHistory(outcome.messages)]).toEqual([1, 1, []]);
    expect([await resume('r'), (await readRun(store, 'r')).final, of('final').length]).toEqual([
      outcome,
      { ...final, input: {} },
      1,
    ]);
    expect(await run('More.', { id: 'r' })).not.toHaveProperty('final');
  });

  test.each([
    ['throws', { run: () => JSON.parse('{') }, {}],
    ['is denied', { approval: true }, { approve: () => false }],
    ['is vetoed', {}, { hooks: { aroundTool: () => 'Not yet.' } }],
    ['gets invalid input', { input: z.object({ must: z.string() }) }, {}],
  ])('that %s leaves the task going', async (_, options, more) => {
    const outcome = await setup([call('submit'), 'Done.'], { tools: [submit(options)], ...more }).run();
    expect([outcome.output, outcome.final]).toEqual(['Done.', undefined]);
  });

  test('completes on the last turn that the limit allows, and when a decision answers it', async () => {
    const { run, resume } = setup([call('submit', {}, { id: 's' })], {
      tools: [submit({ run: () => later() })],
      store: memoryStore(),
      limits: { turns: 1 },
    });
    await run('Go.', { id: 'r' });
    expect(await resume('r', { decisions: { s: result([1]) } })).toMatchObject({
      status: 'completed',
      final: { value: [1] },
    });
  });

  test("gives a sub-agent's result", async () => {
    const child = setup([call('submit', { n: 4 })], { tools: [submit()] }).agent;
    const { run, sent } = setup([call('helper', { task: 'Go.' }), 'Done.'], {
      tools: [child.asTool({ name: 'helper', description: 'Helps.' })],
    });
    expect([(await run()).final, results(sent())[0].content]).toEqual([undefined, '{"total":8}']);
  });

  test('does not end a task that has been steered meanwhile', async () => {
    const tools = [submit({ run: () => handle.steer('Also this.') })];
    const handle = setup([call('submit'), 'That too.'], { tools }).agent.start('Go.');
    expect((await handle.outcome).output).toBe('That too.');
  });

  test('cannot go with an output schema', () => {
    expect(() => setup([], { tools: [submit()], output: z.object({}) })).toThrow(/submit cannot go with an output/);
  });
});

describe('a forced tool_choice', () => {
  const choices = async (tool_choice, script, tools) => {
    const { run, mock } = setup(script, { model: 'claude-haiku-4-5', tools, params: { tool_choice } });
    expect((await run()).status).toBe('completed');
    return mock.requests.map(({ body }) => body.tool_choice);
  };
  const a = () => spy('a', { input: z.object({ n: z.number() }) });

  test.each([{ type: 'any' }, { type: 'tool', name: 'a' }])(
    '%j holds until a valid call satisfies it',
    async (forced) => {
      const choice = { ...forced, disable_parallel_tool_use: true };
      expect(await choices(choice, [call('a'), call('a', { n: 1 }), 'Done.'], [a()])).toEqual([
        choice,
        choice,
        { type: 'auto', disable_parallel_tool_use: true },
      ]);
    },
  );

  test('of any stays while there is a final tool to end with', async () => {
    const tools = [a(), spy('submit', { final: true })];
    expect(await choices({ type: 'any' }, [call('a', { n: 1 }), call('submit')], tools)).toEqual([
      { type: 'any' },
      { type: 'any' },
    ]);
  });

  test('is not sent for a tool that is off', async () => {
    const tools = [a(), spy('b', { enabled: () => false })];
    expect(await choices({ type: 'tool', name: 'b' }, ['Done.'], tools)).toEqual([{ type: 'auto' }]);
  });
});
