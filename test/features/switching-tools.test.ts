import { createAgent, handoff, memoryStore } from 'stopwise';
import { call, thinking } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { json, MODEL, setup, spy } from '../support/agents.js';

test('a hook that keeps its context reads the messages of its own turn', async () => {
  const seen = [];
  const look = spy('look', { enabled: (context) => seen.push(context) > 0 });
  await setup([call('look'), 'Done.'], { tools: [look] }).run();
  expect(seen.map(({ messages }) => messages.length)).toEqual([1, 3]);
});

test('the journal holds each prompt and tool once, however often two agents hand back and forth', async () => {
  const store = memoryStore();
  const script = [call('to_b'), call('to_a'), call('to_b'), call('to_a'), 'Done.'];
  const toB = handoff({ name: 'to_b', description: 'Go to B.', to: () => b });
  const { run, agent, mock, sent } = setup(script, { store, system: 'You are A.', tools: [toB] });
  const toA = handoff({ name: 'to_a', description: 'Go to A.', to: agent });
  const b = createAgent({ client: mock.client(), model: MODEL, system: 'You are B.', tools: [toA] });
  await run('Go.', { id: 'r' });
  expect(json(sent().messages).match(/You are \w/g)).toEqual(['You are B', 'You are A', 'You are B', 'You are A']);
  expect(json(await store.read('r')).match(/(You are|Go to) \w/g)).toHaveLength(4);
});

test("thinking from a model that beforeRequest chose is dropped when the agent's own model changes tools", async () => {
  const script = [1, 2, 3].map((step) => [thinking('Hm.'), call('work', { step })]);
  const { run } = setup([...script, 'Done.'], {
    model: 'claude-sonnet-4-6',
    tools: [spy('work'), spy('extra', { enabled: ({ turn }) => turn > 1 })],
    hooks: { beforeRequest: ({ turn }) => (turn === 2 ? undefined : { model: 'claude-opus-5-6' }) },
  });
  expect((await run()).status).toBe('completed');
});

const chosen = { model: 'claude-sonnet-4-6', hooks: { beforeRequest: () => ({ model: MODEL }) } };

test.each([{}, chosen])('a history is accepted after a tool has been switched on: %#', async (options) => {
  const write = spy('write', { enabled: ({ deps }) => deps.approved });
  const { run, notices } = setup([[thinking('Hm.'), 'A plan.'], 'Done.'], {
    tools: [spy('read'), write],
    ...options,
  });
  const { messages } = await run('Plan.', { deps: { approved: false } });
  expect((await run('Go on.', { history: messages, deps: { approved: true } })).status).toBe('completed');
  expect(notices()).toEqual(['thinking_dropped']);
});

test.each([
  [false, 0],
  [true, 1],
])('enabled is asked again, of the same turn, before a call starts in a resumed task: %s', async (may, runs) => {
  const deploy = spy('deploy', {
    approval: true,
    enabled: ({ deps, turn, messages }) => deps.may && turn === 1 && messages.length === 1,
  });
  const { run, resume } = setup([call('deploy', {}, { id: 'd' }), 'Done.'], { tools: [deploy], store: memoryStore() });
  await run('Ship.', { id: 'r', deps: { may: true } });
  await resume('r', { deps: { may }, decisions: { d: { type: 'approve' } } });
  expect(deploy.calls).toHaveLength(runs);
});
