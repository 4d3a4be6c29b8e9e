import { trace } from '@opentelemetry/api';
import { InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { createAgent } from 'stopwise';
import { broken, call, cutCall, httpError, mockClaude, reply } from 'stopwise/testing';
import { beforeEach, expect, test } from 'vitest';
import { json, MODEL, never, setup, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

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
