import { content, memoryStore, readRun } from 'stopwise';
import { call, thinking } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { image } from '../mock/support.js';
import { json, setup, spy } from '../support/agents.js';

const imagesIn = (messages) => json(messages).match(/"type":"image"/g)?.length ?? 0;
const shot = spy('shot', { run: ({ count = 1, pin }) => content(Array(count).fill(image(1280, 800)), { pin }) });
const steps = (count) => [...Array.from({ length: count }, (_, n) => [thinking('Hm'), call('shot', { n })]), 'Done.'];

test('old screenshots go in batches, so most turns read the cache and the bill is lower', async () => {
  const store = memoryStore();
  const options = { tools: [shot], limits: { turns: 100 } };
  const [all, few] = [setup(steps(45), options), setup(steps(45), { ...options, context: { keepImages: 3 }, store })];
  await all.run();
  const outcome = await few.run('Go.', { id: 'job' });
  const counts = few.mock.requests.map(({ body }) => imagesIn(body.messages));
  expect([Math.min(...counts.slice(3)), Math.max(...counts)]).toEqual([3, 12]);
  expect(few.notices().filter((code) => code === 'media_dropped')).toHaveLength(4);
  expect(few.notices()).not.toContain('cache_miss');
  const { bill } = few.mock;
  expect(bill.cacheReadTokens).toBeGreaterThan(4 * bill.cacheWriteTokens);
  expect(bill.usd).toBeLessThan(all.mock.bill.usd * 0.9);
  expect(outcome.usage.usd).toBeCloseTo(bill.usd, 9);
  expect(imagesIn((await readRun(store, 'job')).messages)).toBe(counts.at(-1));
});

test("the user's images, pinned ones and those that the model has not seen all stay", async () => {
  const script = [call('shot', { pin: 'design' }), call('shot', { count: 15 }), call('shot'), 'Done.'];
  const t = setup(script, { tools: [shot], context: { keepImages: 2 } });
  await t.run([image(), { type: 'text', text: 'Match this.' }]);
  expect(t.mock.requests.map(({ body }) => imagesIn(body.messages))).toEqual([1, 2, 17, 4]);
});

test('manual thinking, which must open the turn, is kept when images go', async () => {
  const script = [[thinking('Hm'), call('shot', { count: 10 })], call('shot'), 'Done.'];
  const params = { thinking: { type: 'enabled', budget_tokens: 1024 } };
  const t = setup(script, { tools: [shot], model: 'claude-haiku-4-5', params, context: { keepImages: 0 } });
  await t.run();
  expect([imagesIn(t.sent().messages), t.sent().messages[1].content[0].type]).toEqual([1, 'thinking']);
});
