import { memoryStore } from 'stopwise';
import { call, httpError } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { gate, never, results, setup, spy } from '../support/agents.js';

test('pause lets a write finish, starts nothing more, and leaves nothing in doubt', async () => {
  const [entered, leave] = [gate(), gate()];
  const [first, second] = [spy('first', { run: () => entered.open() ?? leave }), spy('second')];
  const { agent, resume, of } = setup([[call('first'), call('second')], 'Done.'], {
    tools: [first, second],
    store: memoryStore(),
  });
  const seen = [];
  const handle = agent.start('Go.', { id: 'r', onEvent: ({ type }) => seen.push(type) });
  await entered;
  handle.pause();
  await new Promise(setImmediate);
  leave.open('Paid.');
  const outcome = await handle.outcome;
  expect([outcome.status, results(outcome)[0].content, second.calls, seen.slice(-2)]).toEqual([
    'aborted',
    'Paid.',
    [],
    ['tool_result', 'end'],
  ]);
  expect([(await resume('r')).status, first.calls.length, of('tool_result').length]).toEqual(['completed', 1, 1]);
});

test.each([
  ['a read', [call('read')], 'tool_call'],
  ['a question to approve', [call('guarded')], 'tool_call'],
  ['a request', [never], 'turn_start'],
  ['a wait before a retry', [httpError(429, { headers: { 'retry-after': '30' } })], 'retry'],
])('pause does not wait for %s', async (_, script, when) => {
  const tools = [spy('read', { effect: 'read', run: never }), spy('guarded', { approval: true })];
  const onEvent = ({ type }) => type === when && setTimeout(() => handle.pause(), 5);
  const handle = setup(script, { tools, approve: never }).agent.start('Go.', { onEvent });
  expect((await handle.outcome).status).toBe('aborted');
});

test('a write whose start is still being stored does not run', async () => {
  const [pay, inner] = [spy('pay'), memoryStore()];
  const pausing = (writer) => (entries) => {
    if (entries.some((entry) => entry.includes('"type":"start"'))) handle.pause();
    return writer.append(entries);
  };
  const store = { ...inner, open: (id) => inner.open(id).then((writer) => ({ ...writer, append: pausing(writer) })) };
  const { agent } = setup([call('pay'), 'Done.'], { tools: [pay], store });
  const handle = agent.start('Go.', { id: 'r' });
  expect([(await handle.outcome).status, pay.calls]).toEqual(['aborted', []]);
  expect([(await agent.with({ store: inner }).resume('r')).status, pay.calls.length]).toEqual(['completed', 1]);
});

test("pause waits for a sub-agent's write, while its sibling asks for nothing more", async () => {
  const [entered, leave] = [gate(), gate()];
  const tools = [
    spy('pay', { run: () => entered.open() ?? leave }),
    spy('look', { effect: 'read', run: () => entered }),
  ];
  const child = setup(({ body }) => call(body.messages[0].content[0].text), { tools });
  const helper = child.agent.asTool({ name: 'helper', description: 'Helps.', parallel: true });
  const handle = setup([['pay', 'look'].map((task) => call('helper', { task }))], { tools: [helper] }).agent.start(
    'Go.',
  );
  await entered;
  handle.pause();
  await new Promise(setImmediate);
  leave.open('Paid.');
  expect([(await handle.outcome).status, child.mock.requests.length]).toEqual(['aborted', 2]);
});

test('a run that is paused before it is open keeps its input, and makes no request', async () => {
  const { agent, mock, resume } = setup(['Done.'], { store: memoryStore() });
  const handle = agent.start('Go.', { id: 'r' });
  handle.pause();
  expect([(await handle.outcome).status, mock.requests.length, (await resume('r')).output]).toEqual([
    'aborted',
    0,
    'Done.',
  ]);
});
