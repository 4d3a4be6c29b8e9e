// Features where they meet each other, a slow guard, or an agent with no store.
import { content, createAgent, handoff, later, memoryStore, readRun } from 'stopwise';
import { call, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, MODEL, never, results, setup, sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

describe('a reply that holds one id twice', () => {
  test.each(['write', 'read'])('runs a %s once if the name and input are the same too', async (effect) => {
    const pay = spy('pay', { effect });
    const twice = [1, 1, 2].map((invoice) => call('pay', { invoice }, { id: 'p' }));
    const { run, sent } = setup([twice, 'Paid.'], { tools: [pay] });
    expect((await run()).status).toBe('completed');
    expect(pay.calls).toEqual([{ invoice: 1 }, { invoice: 2 }]);
    expect(results(sent()).map((result) => result.content)).toEqual([
      'pay done',
      expect.stringContaining('arrived twice'),
      'pay done',
    ]);
  });

  test('is not confused with a gateway that uses the same id in every reply', async () => {
    const step = spy('step');
    const again = call('step', {}, { id: 'call_0' });
    await setup([again, again, [again, again], 'Done.'], { tools: [step] }).run();
    expect(step.calls).toHaveLength(3);
  });
});

test('a final call that shares an earlier result has its value, and not its text', async () => {
  const submit = spy('submit', { final: true, key: () => 'once', run: () => ({ pull: 7 }) });
  const { run } = setup([call('submit'), call('submit')], { tools: [submit], store: memoryStore() });
  await run('Submit.', { id: 'r' });
  expect((await run('Again.', { id: 'r' })).final.value).toEqual({ pull: 7 });
  expect(submit.calls).toHaveLength(1);
});

test('a shared result is pinned, so it outlasts a distillation after an edit', async () => {
  const text = `The skill. ${'Step. '.repeat(100)}The last step.`;
  const skill = spy('skill', { key: () => 'once', run: () => content(text, { pin: 'skill' }) });
  const read = spy('read', { effect: 'read', run: () => 'word '.repeat(2000) });
  const reads = Array.from({ length: 8 }, (_, page) => call('read', { page }));
  const { run, sent, of } = setup([call('skill'), 'Loaded.', call('skill'), ...reads, 'Done.'], {
    tools: [skill, read],
    store: memoryStore(),
    modelInfo: { window: 20_000 },
    params: { max_tokens: 1000 },
  });
  await run('Load it.', { id: 'r', inputId: '1' });
  await run('Load it, and read.', { id: 'r', replaces: '1' });
  expect(of('distilled')).not.toEqual([]);
  expect(json(sent())).toContain(text);
});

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

describe('a late result', () => {
  const answer = { decisions: { q: { type: 'result', value: { colour: 'teal' } } } };

  async function overdue(script, tool, more = []) {
    const store = memoryStore();
    const tools = [spy('ask', { run: () => later(), ...tool }), ...more];
    const harness = setup([call('ask', {}, { id: 'q' }), ...script], { store, tools });
    await harness.run('Ask.', { id: 'r', inputId: '1' });
    await harness.run('Meanwhile.', { id: 'r', inputId: '2' });
    return { ...harness, store };
  }

  test('outlasts each edit that leaves its call in the history, and no other', async () => {
    const { run, resume, sent, store } = await overdue(['A.', 'B.', 'C.', 'D.'], { effect: 'read' });
    await resume('r', answer);
    for (const [inputId, replaces] of ['32', '43']) {
      const { messages } = await run('Edited.', { id: 'r', inputId, replaces });
      expect(json(sent()).match(/The call to ask.{0,150}teal|Meanwhile/g)).toEqual([expect.stringContaining('teal')]);
      expect((await readRun(store, 'r')).messages).toEqual(messages);
    }
    await run('Never mind.', { id: 'r', replaces: '1' });
    expect(json(sent())).not.toContain('[The call to ask');
  });

  test('does not stop a final tool from completing the task', async () => {
    const submit = spy('submit', { final: true, approval: true });
    const { resume, mock } = await overdue([call('submit', {}, { id: 's' })], {}, [submit]);
    const outcome = await resume('r', { decisions: { ...answer.decisions, s: { type: 'approve' } } });
    expect([outcome.final?.name, mock.requests.length]).toEqual(['submit', 2]);
    expect(json(outcome.messages)).toContain('teal');
  });

  test('is the value of a final call with the same key', async () => {
    const { run, resume } = await overdue(['Waiting.', call('ask')], { final: true, key: () => 'once' });
    await resume('r', answer);
    expect((await run('Again.', { id: 'r' })).final.value).toEqual({ colour: 'teal' });
  });
});

describe('with no store', () => {
  test('a rejected input gives back the history that came with it', async () => {
    const hooks = { beforeInput: ({ input }) => (input === 'Bad.' ? { reject: 'No.' } : undefined) };
    const { run } = setup(['Hello.'], { hooks });
    const { messages } = await run('Hi.');
    expect(await run('Bad.', { history: messages })).toMatchObject({ status: 'refused', messages });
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
});

describe('a slow beforeInput', () => {
  test('does not make a steer miss its turn', async () => {
    skipWaits();
    const steers = [];
    const work = spy('work', { run: () => steers.push(handle.steer('Be brief.')) });
    const { agent, sent } = setup([call('work'), 'Done.'], { tools: [work], hooks: { beforeInput: () => sleep(500) } });
    const handle = agent.start('Go.');
    await handle.outcome;
    expect(await Promise.all(steers)).toEqual([true]);
    expect(json(sent(1))).toContain('Be brief.');
  });

  test.each([
    ['never answers', never],
    ['leaves too little time', () => sleep(700)],
  ])('counts against timeMs when it %s', async (_, beforeInput) => {
    skipWaits();
    const work = spy('work', { effect: 'read', run: () => sleep(700) });
    const { run } = setup([call('work'), 'Done.'], { tools: [work], hooks: { beforeInput }, limits: { timeMs: 1000 } });
    const since = Date.now();
    expect(await run()).toMatchObject({ status: 'limit', limit: 'timeMs' });
    expect(Date.now() - since).toBe(1000);
  });
});

test('beforeFinish can take the whole answer away, and the conversation goes on', async () => {
  const hooks = { beforeFinish: () => ({ replace: '' }), remind: () => 'Be kind.' };
  const { run, sent } = setup([[thinking('Hm.'), 'A secret.'], 'Another.'], { hooks, store: memoryStore() });
  expect(await run('One.', { id: 'r' })).toMatchObject({ status: 'completed', text: '' });
  expect((await run('Two.', { id: 'r' })).status).toBe('completed');
  expect(json(sent())).not.toContain('secret');
});
