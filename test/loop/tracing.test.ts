import { trace } from '@opentelemetry/api';
import { InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { createAgent, later, memoryStore } from 'stopwise';
import { broken, call, cutCall, httpError, mockClaude, reply } from 'stopwise/testing';
import { beforeEach, describe, expect, test } from 'vitest';
import { json, MODEL, never, setup, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { CARD, finishOpenRun, openAgent, openModel } from '../support/open-run.js';
import { platformClient } from '../support/platforms.js';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
beforeEach(() => exporter.reset());

const spans = () => exporter.getFinishedSpans();
const named = (name) => spans().find((span) => span.name === name);
function pathOf(span) {
  const parent = spans().find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId);
  const own = span.attributes['gen_ai.operation.name'] === 'chat' ? 'chat' : span.name;
  return parent ? `${pathOf(parent)} > ${own}` : own;
}
const everything = () => json(spans().map(({ attributes, events, status }) => ({ attributes, events, status })));

test("chat spans nest under the run, a tool's own spans under the tool, and a sub-agent under its call", async () => {
  const look = spy('look', { effect: 'read', run: () => trace.getTracer('app').startSpan('query').end() });
  const helper = setup([call('look'), 'Found.'], { tools: [look] }).agent.asTool({
    name: 'helper',
    description: 'Helps.',
  });
  const script = [
    reply([call('look', { n: 1 }, { id: 'c1' }), call('helper', { task: 'Look.' })], { delayMs: 10 }),
    'Done.',
  ];
  const { usage } = await setup(script, { tools: [look, helper] }).run('Go.', { id: 'r' });
  const child = 'invoke_agent > execute_tool helper > invoke_agent helper';
  expect([...new Set(spans().map(pathOf))].filter((path) => !/chat > /.test(path)).toSorted()).toEqual([
    'invoke_agent',
    'invoke_agent > chat',
    'invoke_agent > execute_tool helper',
    child,
    `${child} > chat`,
    `${child} > execute_tool look`,
    `${child} > execute_tool look > query`,
    'invoke_agent > execute_tool look',
    'invoke_agent > execute_tool look > query',
  ]);
  expect(named('invoke_agent').attributes).toMatchObject({
    'gen_ai.operation.name': 'invoke_agent',
    'gen_ai.provider.name': 'anthropic',
    'gen_ai.request.model': MODEL,
    'gen_ai.conversation.id': 'r',
    'gen_ai.usage.output_tokens': usage.outputTokens,
    'stopwise.status': 'completed',
  });
  expect(named('execute_tool look').attributes).toMatchObject({
    'gen_ai.tool.name': 'look',
    'gen_ai.tool.call.id': 'c1',
  });
  const chats = spans().filter(({ attributes }) => attributes['gen_ai.operation.name'] === 'chat');
  expect(chats.reduce((sum, { attributes }) => sum + attributes['gen_ai.usage.output_tokens'], 0)).toBe(
    usage.outputTokens,
  );
});

test("content is recorded only when the client's contentMode asks for it", async () => {
  const tools = [
    spy('a', { run: () => 'PRIVATE result' }),
    spy('b', { run: () => Promise.reject(new RangeError('PRIVATE error')) }),
  ];
  const script = () => [[call('a', { q: 'PRIVATE input' }), call('b')], 'PRIVATE answer'];
  await setup(script(), { tools }).run('PRIVATE task');
  expect(everything()).not.toContain('PRIVATE');
  expect(named('execute_tool b')).toMatchObject({ status: { code: 2 }, attributes: { 'error.type': 'RangeError' } });

  exporter.reset();
  const client = mockClaude(script())
    .client()
    .withOptions({ openTelemetry: { traces: { contentMode: 'content' } } });
  await createAgent({ client, model: MODEL, tools }).run('Go.');
  expect(named('execute_tool a').attributes).toMatchObject({
    'gen_ai.tool.call.arguments': '{"q":"PRIVATE input"}',
    'gen_ai.tool.call.result': 'PRIVATE result',
  });
});

test('a failed run is an error, and every span of an interrupted one ends', async () => {
  await setup([httpError(403)]).run();
  expect(named('invoke_agent')).toMatchObject({ status: { code: 2 }, attributes: { 'error.type': 'permission' } });
  exporter.reset();
  const controller = new AbortController();
  await setup([call('a')], { tools: [spy('a', { run: () => never(controller.abort()) })] }).run('Go.', {
    signal: controller.signal,
  });
  expect([
    named('invoke_agent').attributes['stopwise.status'],
    named('execute_tool a').attributes['error.type'],
  ]).toEqual(['aborted', 'AbortError']);
});

test.each(['error', 'drop', 'stall', 'pings', 'end'])(
  'a traced stream that breaks by %s is retried, and a cut call still does not run',
  async (how) => {
    skipWaits();
    const pay = spy('pay');
    const idleTimeoutMs = { stall: 400, pings: 100 }[how];
    const { run } = setup([broken(call('pay', { cents: 1 }), how), cutCall('pay', '{"cents":2'), 'Done.'], {
      tools: [pay],
      retry: { idleTimeoutMs },
    });
    expect([(await run()).status, pay.calls]).toEqual(['completed', []]);
  },
);

test('pings keep a traced stream alive', async () => {
  skipWaits();
  const { run, mock } = setup([reply('Done.', { delayMs: 900, pingMs: 20 })], { retry: { idleTimeoutMs: 400 } });
  expect([(await run()).status, mock.requests.length]).toEqual(['completed', 1]);
});

test('cache writes are on the span under both their names', async () => {
  const { usage } = await setup(['Done.'], { system: 'Be brief. '.repeat(500), cache: '5m' }).run();
  expect(usage.cacheWriteTokens).toBeGreaterThan(0);
  expect(named('invoke_agent').attributes).toMatchObject({
    'gen_ai.usage.cache_write.input_tokens': usage.cacheWriteTokens,
  });
});

test.each([false, { traces: false }])('openTelemetry: %o on the client makes no span', async (openTelemetry) => {
  const client = platformClient('anthropic', { fetch: mockClaude([call('a'), 'Done.']).fetch, openTelemetry });
  const { status } = await createAgent({ client, model: MODEL, tools: [spy('a')] }).run('Go.');
  expect([status, spans()]).toEqual(['completed', []]);
});

const marks = () => spans().flatMap(({ events }) => events.filter(({ name }) => name.startsWith('stopwise.')));
const marksOf = (name) => marks().flatMap((mark) => (mark.name === `stopwise.${name}` ? [mark.attributes] : []));
const openTelemetry = { traces: { contentMode: 'content' } };
const recording = (script) => platformClient('anthropic', { fetch: mockClaude(script).fetch, openTelemetry });

test("what changes a task's course is marked on its span", async () => {
  const ledger = [];
  const effect = (name) => ledger.push(name);
  const agent = openAgent({ client: mockClaude(openModel).client(), store: memoryStore(), effect });
  expect((await finishOpenRun(agent, 'r', () => ledger)).status).toBe('completed');
  expect([...new Set(marks().map(({ name }) => name))].toSorted()).toEqual(
    ['decision', 'deferred', 'final', 'handoff', 'pin', 'reminder', 'rewind', 'setup'].map(
      (name) => `stopwise.${name}`,
    ),
  );
  expect(marksOf('setup').map((mark) => mark['stopwise.disabled_tools'])).toContainEqual(['write']);
  expect(marksOf('handoff')[0]).toMatchObject({ 'gen_ai.tool.name': 'to_billing', 'gen_ai.request.model': MODEL });
  expect(marksOf('decision')[0]).toEqual({
    'gen_ai.tool.call.id': marksOf('deferred')[0]['gen_ai.tool.call.id'],
    'stopwise.decision': 'result',
  });
  expect(named('invoke_agent review')).toBeDefined();
});

test('so are a change of model, a rejected answer and a result that comes late', async () => {
  const hooks = {
    beforeRequest: ({ turn }) => (turn > 1 ? { model: 'claude-opus-5-6' } : undefined),
    beforeFinish: ({ text }) => (text === 'Done.' ? undefined : 'Go on.'),
  };
  const tools = [spy('ask', { run: () => later() }), spy('look')];
  const script = [call('ask', {}, { id: 'c1' }), call('look'), 'Half.', 'Done.'];
  const { run, resume } = setup(script, { tools, hooks, store: memoryStore() });
  await run('Go.', { id: 'r' });
  await run('Never mind.', { id: 'r' });
  await resume('r', { decisions: { c1: { type: 'result', value: 'Yes.' } } });
  expect(marksOf('answer_rejected')).toHaveLength(1);
  expect(marksOf('late_result')).toMatchObject([{ 'gen_ai.tool.call.id': 'c1' }]);
  expect(marksOf('setup').map((mark) => mark['gen_ai.request.model'])).toContain('claude-opus-5-6');
});

describe('with content recorded, no span holds what a guard', () => {
  const read = spy('read', { effect: 'read', run: () => CARD });
  const fail = spy('fail', { run: () => Promise.reject(new Error(CARD)) });
  const helperOn = (script) =>
    createAgent({ client: recording(script), model: MODEL, tools: [read] }).asTool({
      name: 'helper',
      description: 'Helps.',
    });
  const hide = () => ({ replace: 'Hidden.' });
  const quote = () => {
    throw new Error(CARD);
  };

  test.each([
    ['replaced in an input', { beforeInput: hide }, ['Done.'], CARD, undefined],
    ['rejected in an input', { beforeInput: () => ({ reject: CARD }) }, [], CARD, 'input_rejected'],
    ['replaced in a result', { afterTool: hide }, [[call('read'), call('fail')], 'Done.'], 'Go.', undefined],
    ['withheld by throwing', { afterTool: quote }, [call('read'), 'Done.'], 'Go.', 'result_withheld'],
    [
      "replaced in a sub-agent's results",
      { afterTool: hide },
      [call('helper', { task: 'Read.' }), 'Done.'],
      'Go.',
      undefined,
    ],
    ['replaced in an answer', { beforeFinish: hide }, [CARD], 'Go.', 'answer_replaced'],
  ])('%s', async (_, hooks, script, input, mark) => {
    const tools = [read, fail, helperOn([call('read'), CARD])];
    await createAgent({ client: recording(script), model: MODEL, tools, hooks }).run(input);
    expect(spans().length).toBeGreaterThan(0);
    expect(everything()).not.toContain(CARD);
    if (mark) expect(marksOf(mark)).toHaveLength(1);
  });

  test('replaced in an earlier answer, which an agent with no guard records', async () => {
    for (const hooks of [{ beforeFinish: hide }, {}]) {
      const agent = createAgent({ client: recording([CARD, 'Done.']), model: MODEL, store: memoryStore(), hooks });
      await agent.run('Go.', { id: 'r' });
      await agent.run('Go on.', { id: 'r' });
      expect(everything().includes(CARD)).toBe(!hooks.beforeFinish);
    }
  });
});

test('the tokens of a run and of its resume add up to the bill', async () => {
  const { run, agent, mock } = setup([call('pay'), 'Paid.'], { tools: [spy('pay')], store: memoryStore() });
  await run('Go.', { id: 'r', limits: { turns: 1 } });
  await agent.resume('r', { limits: { turns: 2 } });
  const outputs = spans().flatMap(({ name, attributes }) =>
    name === 'invoke_agent' ? attributes['gen_ai.usage.output_tokens'] : [],
  );
  expect([outputs.length, outputs[0] + outputs[1]]).toEqual([2, mock.bill.outputTokens]);
});
