import { createAgent, handoff, memoryStore, readRun } from 'stopwise';
import { call, mockClaude, reply } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { MODEL, setup, spy } from '../support/agents.js';

const PROMISE = 'We guarantee a refund.';
const tools = () => [spy('look'), spy('done', { final: true })];

describe.each([
  ['truncated', [reply(PROMISE, { stop: 'max_tokens' })], {}],
  ['limit', [call('look'), PROMISE], { limits: { turns: 2, wrapUp: true } }],
  ['completed', [[PROMISE, call('done')]], {}],
])('the words of a task that ends as %s', (status, script, options) => {
  test.each([
    ['passed', undefined, PROMISE],
    ['replaced', { replace: 'Ask our staff.' }, 'Ask our staff.'],
    ['withheld on a correction', 'Promise nothing.', ''],
  ])('are %s', async (_, verdict, text) => {
    const store = memoryStore();
    const { run } = setup(script, { ...options, store, tools: tools(), hooks: { beforeFinish: () => verdict } });
    const outcome = await run('Go.', { id: 'r' });
    expect([outcome.status, outcome.text, outcome.output ?? text]).toEqual([status, text, text]);
    expect((await readRun(store, 'r')).text).toBe(text);
  });
});

test('an answer that was sent back is not given out when the turns run out', async () => {
  const { run } = setup([PROMISE], { limits: { turns: 1 }, hooks: { beforeFinish: () => 'Promise nothing.' } });
  expect(await run()).toMatchObject({ status: 'limit', text: '' });
});

test("the first agent's beforeFinish judges the answer of the agent that took over", async () => {
  const to = createAgent({ client: mockClaude([PROMISE]).client(), model: MODEL });
  const hooks = { beforeFinish: () => ({ replace: 'Ask our staff.' }) };
  const { run } = setup([call('next')], { tools: [handoff({ name: 'next', description: 'Next.', to })], hooks });
  expect((await run()).output).toBe('Ask our staff.');
});

test('a hook that throws is stored by its name alone, withholds the answer, and leaves the run resumable', async () => {
  const store = memoryStore();
  const beforeFinish = () => Promise.reject(new TypeError('A secret.'));
  const { run, agent } = setup([PROMISE], { store, hooks: { beforeFinish } });
  await expect(run('Go.', { id: 'r' })).rejects.toThrow('A secret.');
  const { status, text, error } = await readRun(store, 'r');
  expect([status, text, error.code]).toEqual(['failed', '', 'hook_failed']);
  expect(error.message).toMatch(/^hooks.beforeFinish threw TypeError\. /);
  expect(JSON.stringify(await store.read('r'))).not.toContain('A secret.');
  expect((await agent.with({ hooks: { beforeFinish() {} } }).resume('r')).output).toBe(PROMISE);
});
