import { createAgent } from 'stopwise';
import { mockClaude, reply } from 'stopwise/testing';
import { expect, test } from 'vitest';

const [FABLE, FAST] = ['claude-fable-5-2', { params: { speed: 'fast' } }];
const own = { modelInfo: { prices: { input: 10, output: 100 } } };

test.each([
  ['a plain request', {}, {}, 1.2],
  ['fast mode', FAST, {}, 2.4],
  ['fast mode that was served at the usual speed', FAST, { speed: 'standard' }, 1.2],
  ['a fast model id', { model: `${FABLE}-fast` }, { speed: undefined }, 2.4],
  ['a deployment that only its reply shows to be fast', {}, { speed: 'fast' }, 2.4],
  ['the batch tier', {}, { service_tier: 'batch' }, 0.6],
  ['the batch tier in the US', {}, { service_tier: 'batch', inference_geo: 'us' }, 0.66],
  ['fast mode at your own prices', { ...FAST, ...own }, {}, 2],
  ['the batch tier at your own prices', own, { service_tier: 'batch' }, 1],
])('the price of %s', async (_, options, reported, usd) => {
  const mock = mockClaude([reply('Done.', { usage: { input_tokens: 100_000, output_tokens: 10_000, ...reported } })]);
  const { usage } = await createAgent({ client: mock.client(), model: FABLE, ...options }).run('Go.');
  expect(usage.usd).toBeCloseTo(usd, 9);
});

test('limits.usd holds on a fast model id', async () => {
  const mock = mockClaude(['word '.repeat(20_000)]);
  await createAgent({ client: mock.client(), model: `${FABLE}-fast`, limits: { usd: 0.5 } }).run('Go.');
  expect(mock.bill.usd).toBeGreaterThan(0.4);
  expect(mock.bill.usd).toBeLessThanOrEqual(0.5);
});
