import { later, memoryStore, readRun, UnknownOutcome } from 'stopwise';
import { call } from 'stopwise/testing';
import { beforeEach, expect, test } from 'vitest';
import { json, never, results, setup, sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

beforeEach(skipWaits);

const DAY = 86_400_000;
const paid = { decisions: { a: { type: 'result', value: 'Paid.' } } };

async function waiting(options, more) {
  const [store, tool] = [memoryStore(), spy('pay', { expiresMs: DAY, ...options })];
  const harness = setup([call('pay', {}, { id: 'a' }), 'One.', 'Two.'], { tools: [tool], store, ...more });
  return { ...harness, tool, store, first: await harness.run('Go.', { id: 'r' }) };
}

test('an approval lapses from when it was first asked for, whether or not anything has swept', async () => {
  const { first, resume, tool, sent, of } = await waiting({ approval: true });
  const [{ since, expiresAt }] = first.pending;
  await sleep(DAY / 2);
  expect([(await resume('r')).pending, expiresAt - since]).toEqual([first.pending, DAY]);
  await sleep(DAY / 2);
  const { status, ignored } = await resume('r', { decisions: { a: { type: 'approve' } } });
  expect([status, ignored, tool.calls]).toEqual(['completed', [{ callId: 'a', reason: 'too_late' }], []]);
  expect(results(sent())[0].content).toContain('not approved in time');
  expect(of('waiting')).toMatchObject(first.pending);
});

test('so does one that approve never answers', async () => {
  const { first, tool } = await waiting({ approval: true }, { approve: never });
  expect([first.status, tool.calls]).toEqual(['completed', []]);
});

test('so does a kept one', async () => {
  const { run, resume, store } = await waiting({ approval: true });
  await run('Any news?', { id: 'r', waiting: 'keep' });
  await sleep(DAY);
  const { ignored, messages } = await resume('r', { decisions: { a: { type: 'approve' } } });
  expect([ignored[0].reason, (await readRun(store, 'r')).pending]).toEqual(['too_late', []]);
  expect(json(messages.at(-1))).toContain('not approved in time');
});

test('a deferred read fails', async () => {
  const { first, resume, sent } = await waiting({ effect: 'read', run: () => later() });
  expect(first.deferred[0].expiresAt).toBe(first.deferred[0].since + DAY);
  await sleep(DAY);
  expect(await resume('r', paid)).toMatchObject({
    status: 'completed',
    failedCalls: 1,
    ignored: [{ reason: 'too_late' }],
  });
  expect(results(sent())[0].is_error).toBe(true);
});

test('a deferred write only becomes overdue, and still takes its result', async () => {
  const { resume, store } = await waiting({ run: () => later() });
  await sleep(DAY);
  expect((await resume('r')).status).toBe('completed');
  expect((await readRun(store, 'r')).overdue).toMatchObject([{ callId: 'a' }]);
  await sleep(DAY);
  const { ignored, messages } = await resume('r', paid);
  expect([ignored, json(messages.at(-1))]).toEqual([undefined, expect.stringContaining('Paid.')]);
});

test('a write in doubt never expires', async () => {
  const { resume } = await waiting({ run: () => Promise.reject(new UnknownOutcome('Lost.')) });
  await sleep(2 * DAY);
  expect((await resume('r')).pending).toEqual([expect.not.objectContaining({ expiresAt: expect.anything() })]);
});
