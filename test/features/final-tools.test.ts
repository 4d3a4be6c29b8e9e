import { call, cutCall } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { setup, spy } from '../support/agents.js';

const save = (options) => spy('save', { input: z.object({ text: z.string() }), ...options });
const good = call('save', { text: 'Report' });

test.each([
  ['invalid', [call('save', { txt: '' }), call('done')], 1],
  ['unknown', [call('sav'), call('done')], 1],
  ['cut', [call('done'), cutCall('save', '{"text":"Rep')], 1],
  ['invalid, and comes after it', [call('done'), call('save', { txt: '' })], 2],
])('a final tool does not complete the task beside a call that is %s', async (_, first, finals) => {
  const tools = [save(), spy('done', { final: true })];
  const outcome = await setup([first, [good, call('done')]], { tools }).run();
  expect(outcome).toMatchObject({ status: 'completed', failedCalls: 1, usage: { turns: 2 } });
  expect(tools.map(({ calls }) => calls.length)).toEqual([1, finals]);
});

test('it does beside a call that ran and failed, which the outcome counts', async () => {
  const tools = [save({ run: () => Promise.reject(new Error('Full.')) }), spy('done', { final: true })];
  expect(await setup([[good, call('done')]], { tools }).run()).toMatchObject({ status: 'completed', failedCalls: 1 });
});
