import { handoff, memoryStore } from 'stopwise';
import { call, reply } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { gate, json, results, setup, sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

const input = z.object({ file: z.string(), note: z.string().default('Review') });
const review = (file, note, id) => call('review', { file, note }, { id });

function reviewing(childScript, script, { child: childOptions, tool, ...options } = {}) {
  const child = setup(childScript, childOptions);
  const typed = {
    input,
    prompt: ({ file, note }) => `${note} ${file}.`,
    session: ({ file }) => file,
    parallel: true,
    ...tool,
  };
  const tools = [child.agent.asTool({ name: 'review', description: 'Reviews.', ...typed })];
  const parent = setup(script, { tools, store: memoryStore(), ...options });
  return { ...parent, child, say: (more) => parent.run('Go.', { id: 'r', ...more }) };
}
const transcript = ({ messages }) => messages.map(({ content }) => content[0].text).join(' ');
const echo = ({ body }) => `Seen ${body.messages.length}.`;

describe('a typed sub-agent', () => {
  test('gets its task from validated input, and is billed to its parent', async () => {
    const { say, child, sent, mock } = reviewing(['Fine.'], [[call('review', {}), review('a.ts')], 'Done.']);
    const { usage } = await say();
    expect([transcript(child.sent()), results(sent()).map(({ is_error }) => is_error)]).toEqual([
      'Review a.ts.',
      [true, undefined],
    ]);
    expect(usage.usd).toBeCloseTo(mock.bill.usd + child.mock.bill.usd, 9);
  });

  test('keeps one conversation for each session, across tasks, and one call at a time', async () => {
    const script = [
      [review('a', 'One'), review('b', 'Other'), review('a', 'Two')],
      'Done.',
      review('a', 'Three'),
      'Done.',
    ];
    const { say, child } = reviewing(echo, script);
    await say();
    await say();
    expect(child.mock.requests.map(({ body }) => transcript(body)).sort()).toEqual([
      'One a.',
      'One a. Seen 1. Two a.',
      'One a. Seen 1. Two a. Seen 3. Three a.',
      'Other b.',
    ]);
  });

  test('forgets a session that an edit has reached back past', async () => {
    const { say, child } = reviewing(echo, [review('a', 'One'), 'Done.', review('a', 'Two'), 'Done.']);
    await say({ inputId: 'm' });
    await say({ replaces: 'm' });
    expect(transcript(child.sent())).toBe('Two a.');
  });

  test('goes on in a session whose last call was cut off at a limit of its own', async () => {
    const { say, child } = reviewing([call('a'), 'Fine.'], [review('a', 'One'), review('a', 'Two'), 'Done.'], {
      child: { tools: [spy('a')], limits: { turns: 1 } },
    });
    expect([(await say()).status, json(child.sent())]).toEqual([
      'completed',
      expect.stringMatching(/One a.*a done.*Two a/),
    ]);
  });

  test('waits for approval before it spends anything', async () => {
    const approval = ({ file }, { deps, callId, runId }) =>
      json([file, deps, callId, runId]) === '["a","guest","c","r"]';
    const { say, resume, child } = reviewing(['Fine.'], [review('a', 'One', 'c'), 'Done.'], { tool: { approval } });
    expect([(await say({ deps: 'guest' })).pending.length, child.mock.requests]).toEqual([1, []]);
    expect((await resume('r', { decisions: { c: { type: 'approve' } } })).status).toBe('completed');
  });

  test('whose prompt throws gives an error result', async () => {
    const { say, sent } = reviewing([], [review('a'), 'Done.'], { tool: { prompt: () => JSON.parse('{') } });
    expect([(await say()).status, results(sent())[0].is_error]).toEqual(['completed', true]);
  });

  test('needs a prompt', () => {
    expect(() => reviewing([], [], { tool: { prompt: undefined } })).toThrow(/needs prompt/);
  });
});

describe('parallel sub-agents under limits.usd', () => {
  const four = [['a', 'b', 'c', 'd'].map((file) => review(file)), 'Done.'];

  test('ask at the same time, each within its share', async () => {
    const all = gate();
    const { say, child } = reviewing(
      () => (child.mock.requests.length === 4 ? all.open() : all).then?.(() => 'Fine.') ?? 'Fine.',
      four,
      { limits: { usd: 0.4 } },
    );
    expect((await say()).status).toBe('completed');
    expect(child.mock.requests.reduce((sum, { body }) => sum + body.max_tokens * 10e-6, 0)).toBeLessThan(0.4);
  });

  test('ask again with all the room there is when a share cuts an answer', async () => {
    const long = ({ body }) => (json(body.messages[0]).includes('a.') ? 'word '.repeat(10_000) : 'Fine.');
    const { say, sent, mock, child } = reviewing(long, four, { limits: { usd: 0.4 } });
    expect([(await say()).status, results(sent())[0].content.length]).toEqual(['completed', 50_000]);
    expect(mock.bill.usd + child.mock.bill.usd).toBeLessThan(0.4);
  });
});

test('a sub-agent that waits for a key held in another runs no clock, and goes on once the key is free', async () => {
  skipWaits();
  const pay = spy('pay', { key: () => 'order', approval: true });
  const script = ({ body }) => (body.messages.length === 1 ? reply(call('pay')) : 'Paid.');
  const options = {
    child: { tools: [pay], limits: { timeMs: 1000 } },
    limits: { timeMs: 1000 },
    approve: () => sleep(60_000).then(() => true),
  };
  const { say, sent } = reviewing(script, [[review('a'), review('b')], 'Done.'], options);
  expect([(await say()).status, pay.calls.length, results(sent()).map(({ content }) => content)]).toEqual([
    'completed',
    1,
    ['Paid.', 'Paid.'],
  ]);
});

test('a decision that answers a call to a session does not hold the session for good', async () => {
  const inner = setup(['Rotated.']);
  const ops = inner.agent.asTool({ name: 'ops', description: 'Ops.', approval: true, session: () => 'prod' });
  const script = [call('ops', { task: 'Restart.' }, { id: 'a' }), call('ops', { task: 'Rotate.' }, { id: 'b' })];
  const { run, resume } = setup(script, { tools: [ops], store: memoryStore() });
  await run('Go.', { id: 'r' });
  const { pending } = await resume('r', { decisions: { a: { type: 'result', value: 'Done by hand.' } } });
  expect(pending).toMatchObject([{ callId: 'b' }]);
});

test("a session is one agent's, and its namesake after a hand-off has another", async () => {
  const [first, second] = [setup(['One.']), setup(['Two.'])];
  const helper = ({ agent }) => agent.asTool({ name: 'helper', description: 'Helps.', session: () => 'main' });
  const next = setup([call('helper', { task: 'Second.' }), 'Done.'], { tools: [helper(second)] });
  const tools = [helper(first), handoff({ name: 'next', description: 'Next.', to: next.agent })];
  await setup([call('helper', { task: 'First.' }), call('next')], { tools }).run();
  expect(second.sent().messages).toHaveLength(1);
});
