import { metrics } from '@opentelemetry/api';
import { createAgent } from 'stopwise';
import { call, httpError, mockClaude } from 'stopwise/testing';
import { expect, onTestFinished, test } from 'vitest';
import { MODEL, setup, spy } from '../support/agents.js';

/** Registers a provider that lists each measurement. */
function measurements() {
  const all = [];
  const create = (name, { unit }) => {
    const record = (value, attributes) =>
      all.push({ name: name.replace('gen_ai.client.', ''), unit, value, attributes });
    return { record, add: record };
  };
  metrics.setGlobalMeterProvider({ getMeter: () => ({ createHistogram: create, createCounter: create }) });
  onTestFinished(() => metrics.disable());
  return all;
}

test('each try has a duration, and the token counters add up to the usage', async () => {
  const all = measurements();
  const options = { tools: [spy('a')], system: 'Be careful. '.repeat(500) };
  const { usage } = await setup([httpError(529), call('a'), 'Done.'], options).run();
  const named = (name) => all.filter((each) => each.name === name);
  const total = (name) => named(`inference.usage.${name}`).reduce((sum, { value }) => sum + value, 0);

  const durations = named('inference.duration');
  expect(durations.map(({ attributes }) => attributes['error.type'])).toEqual(['529', undefined, undefined]);
  expect(durations[1]).toMatchObject({
    unit: 's',
    attributes: { 'gen_ai.operation.name': 'chat', 'gen_ai.provider.name': 'anthropic', 'gen_ai.request.model': MODEL },
  });
  expect(usage.cacheReadTokens).toBeGreaterThan(0);
  expect(['input_tokens', 'output_tokens', 'cache_read.input_tokens', 'cache_write.input_tokens'].map(total)).toEqual([
    usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens,
    usage.outputTokens,
    usage.cacheReadTokens,
    usage.cacheWriteTokens,
  ]);
  const counts = all.filter(({ name }) => name !== 'inference.duration');
  expect(counts.map(({ attributes }) => attributes['gen_ai.token.modality'])).toEqual(Array(8).fill('unknown'));
});

test("the client's openTelemetry: false turns metrics off", async () => {
  const all = measurements();
  const client = mockClaude(['Done.']).client().withOptions({ openTelemetry: false });
  expect([(await createAgent({ client, model: MODEL }).run('Go.')).status, all]).toEqual(['completed', []]);
});
