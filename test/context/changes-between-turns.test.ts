// Tools that switch on and off, hand-offs, a model for one turn, and reminders.
import { createAgent, handoff, memoryStore, readRun } from 'stopwise';
import { call, httpError, mockClaude, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { blocks, json, MODEL, results, setup, spy } from '../support/agents.js';
import { models, platformClient, platforms } from '../support/platforms.js';

const LONG = 'Be careful. '.repeat(800);
const thought = (...rest) => [thinking('Hm.'), ...rest];
const thoughts = (body) => json(body).match(/"type":"thinking"/g)?.length ?? 0;

/** The tools that the model can see at the end of a request. */
function offered({ tools = [], messages }) {
  const names = new Set(tools.flatMap(({ name, defer_loading }) => (defer_loading ? [] : name)));
  for (const { type, tool } of messages.flatMap(blocks)) {
    if (type === 'tool_addition') names.add(tool.name);
    if (type === 'tool_removal') names.delete(tool.name);
  }
  return [...names].sort();
}

function on(platform, script) {
  const mock = mockClaude(script);
  const events = [];
  const turns = () => mock.requests.filter(({ kind }) => kind === 'turn').map(({ body }) => body);
  return {
    mock,
    turns,
    common: { client: platformClient(platform, mock), model: models[platform] },
    onEvent: (event) => events.push(event),
    notices: () => events.flatMap(({ code }) => code ?? []),
    /** For each turn after the first, whether it read from the cache all that the turn before had sent. */
    cacheHeld() {
      const used = events.flatMap((event) => (event.type === 'turn_end' ? event.usage : []));
      return used
        .slice(1)
        .map(({ cacheReadTokens }, i) => cacheReadTokens >= used[i].cacheReadTokens + used[i].cacheWriteTokens);
    },
  };
}

describe.each(platforms)('on %s', (platform) => {
  test('a tool is offered only while it is enabled, and the cache and thinking are kept', async () => {
    const { mock, turns, common, onEvent, notices, cacheHeld } = on(platform, [
      thought(call('edit')),
      thought(call('plan')),
      thought(call('edit')),
      'Done.',
    ]);
    const deps = { planning: true };
    const edit = spy('edit', { enabled: async ({ deps }) => !deps.planning });
    const plan = spy('plan', {
      enabled: ({ deps }) => deps.planning,
      run: () => Object.assign(deps, { planning: false }),
    });
    const outcome = await createAgent({ ...common, system: LONG, tools: [spy('look'), edit, plan] }).run('Go.', {
      deps,
      onEvent,
    });
    expect([outcome.status, mock.rejected, edit.calls.length]).toEqual(['completed', [], 1]);
    expect(results(turns()[1])[0]).toMatchObject({ is_error: true, content: expect.stringMatching(/not available/) });
    expect(turns().map(offered)).toEqual([
      ['look', 'plan'],
      ['look', 'plan'],
      ['edit', 'look'],
      ['edit', 'look'],
    ]);
    expect([cacheHeld(), thoughts(turns()[3])]).toEqual([[true, true, true], 3]);
    expect(notices()).toEqual([]);
    expect(outcome.usage.usd).toBeCloseTo(mock.bill.usd, 9);
  });

  test('a hand-off changes the prompt and tools, there and back', async () => {
    const script = [thought(call('to_billing')), thought(call('refund')), thought(call('to_triage')), 'Done.'];
    const { mock, turns, common, onEvent, cacheHeld } = on(platform, script);
    const back = handoff({ name: 'to_triage', description: 'Hand back.', to: () => triage });
    const billing = createAgent({ ...common, system: 'You do billing.', tools: [spy('refund'), back] });
    const triage = createAgent({
      ...common,
      system: LONG,
      tools: [handoff({ name: 'to_billing', description: 'Money.', to: billing })],
    });
    const outcome = await triage.run('Go.', { onEvent });
    expect([outcome.status, mock.rejected]).toEqual(['completed', []]);
    expect(turns().map(offered)).toEqual([
      ['to_billing'],
      ['refund', 'to_triage'],
      ['refund', 'to_triage'],
      ['to_billing'],
    ]);
    expect(json(turns()[1].messages.at(-1))).toContain('You do billing.');
    expect([cacheHeld()[0], thoughts(turns()[3])]).toEqual([true, 3]);
    expect(outcome.usage.usd).toBeCloseTo(mock.bill.usd, 9);
    // Another agent can take the conversation up.
    const next = mockClaude(['Fine.']);
    await createAgent({ ...common, client: platformClient(platform, next) }).run('More.', {
      history: outcome.messages,
    });
    expect(next.rejected).toEqual([]);
  });

  test('a reminder keeps the cache and the thinking', async () => {
    const { mock, turns, common, onEvent, cacheHeld } = on(platform, [
      thought(call('a')),
      thought(call('a', { n: 2 })),
      'Done.',
    ]);
    const hooks = { remind: ({ turn }) => `To do: step ${turn}.` };
    const outcome = await createAgent({ ...common, system: LONG, tools: [spy('a')], hooks }).run('Go.', { onEvent });
    expect([mock.rejected, cacheHeld(), thoughts(turns()[2])]).toEqual([[], [true, true], 2]);
    expect(turns()[2].messages.at(-1)).toMatchObject({ role: 'system', clear_at: 'next_user_message' });
    expect(json(turns()[2].messages.at(-1))).toContain('To do: step 3.');
    expect(outcome.usage.usd).toBeCloseTo(mock.bill.usd, 9);
  });
});

describe('enabled', () => {
  test('stops a read from starting early, and is told the turn and the messages', async () => {
    const seen = [];
    const read = spy('read', {
      effect: 'read',
      enabled: ({ turn, messages, runId }) => !seen.push([runId, turn, messages.length]),
    });
    await setup([[call('read'), 'Words.'], 'Done.'], { tools: [read] }).run('Go.', { id: 'r' });
    expect([read.calls, seen]).toEqual([
      [],
      [
        ['r', 1, 1],
        ['r', 2, 3],
      ],
    ]);
  });

  test('can switch on the only tool', async () => {
    const { run, sent } = setup(['One.', 'Two.'], {
      tools: [spy('a', { enabled: ({ deps }) => deps })],
      store: memoryStore(),
    });
    for (const deps of [false, true]) await run('Go.', { id: 'r', deps });
    expect([offered(sent(0)), offered(sent(1))]).toEqual([[], ['a']]);
  });

  test('stores each prompt once, and readRun says what the model was given', async () => {
    const store = memoryStore();
    const tools = [spy('a'), spy('b', { enabled: ({ turn }) => turn % 2 === 0 })];
    await setup([1, 2, 3].map((n) => call('a', { n })).concat('Done.'), {
      system: 'The one prompt.',
      tools,
      store,
    }).run('Go.', { id: 'r' });
    expect(json(await store.read('r')).match(/The one prompt/g)).toHaveLength(1);
    const { setups } = await readRun(store, 'r');
    expect(setups.map(({ system, tools, appended }) => [system, tools.length, appended])).toEqual(
      [
        [1, false],
        [2, true],
        [1, true],
        [2, true],
      ].map((rest) => ['The one prompt.', ...rest]),
    );
  });
});

describe('a model from beforeRequest', () => {
  const cheap = { beforeRequest: ({ turn }) => (turn === 2 ? { model: 'claude-haiku-4-5' } : undefined) };

  test('takes that turn alone, which is sized and priced as its own', async () => {
    const { run, mock, of } = setup([thought(call('a')), call('a', { n: 2 }), 'Done.'], {
      tools: [spy('a')],
      params: { max_tokens: 100_000, thinking: { type: 'adaptive' } },
      hooks: { ...cheap, remind: () => 'Be brief.' },
    });
    const { usage } = await run();
    expect(mock.requests.map(({ body }) => [body.model, body.max_tokens])).toEqual([
      [MODEL, 100_000],
      ['claude-haiku-4-5', 64_000],
      [MODEL, 100_000],
    ]);
    expect(of('turn_start').map(({ model }) => model)).toEqual([MODEL, 'claude-haiku-4-5', MODEL]);
    expect(usage.usd).toBeCloseTo(mock.bill.usd, 9);
  });

  test('is held to limits.usd at its own price, which must be known', async () => {
    const choosing = (model) =>
      setup(['Done.'], { limits: { usd: 0.05 }, hooks: { beforeRequest: () => ({ model }) } });
    const dear = choosing('claude-fable-5-2');
    await dear.run();
    expect(dear.sent().max_tokens).toBeLessThan(0.05 / 40e-6);
    await expect(choosing('mystery').run()).rejects.toMatchObject({ code: 'unknown_price' });
  });

  test('gives way to a failover', async () => {
    const hooks = { beforeRequest: () => ({ model: 'claude-haiku-5-5' }) };
    const { run, mock } = setup([httpError(529), 'Done.'], {
      hooks,
      retry: { attempts: 1 },
      failover: [{ model: 'claude-opus-5-6' }],
    });
    await run();
    expect(mock.requests.map(({ body }) => body.model)).toEqual(['claude-haiku-5-5', 'claude-opus-5-6']);
  });
});

describe('a reminder', () => {
  const hooks = { remind: ({ turn }) => `To do ${turn}.` };

  test('on a model with no system messages is in its own request alone, after the cached part', async () => {
    const { run, sent, of } = setup([call('a'), httpError(529), 'Done.'], {
      model: 'claude-sonnet-4-6',
      system: LONG,
      tools: [spy('a')],
      hooks,
    });
    const { messages } = await run();
    expect([0, 1, 2].map((n) => json(sent(n)).match(/To do \d/g))).toEqual([['To do 1'], ['To do 2'], ['To do 2']]);
    expect([json(messages).includes('To do'), of('reminder').length]).toEqual([false, 2]);
    expect(of('turn_end')[1].usage.cacheReadTokens).toBe(of('turn_end')[0].usage.cacheWriteTokens);
  });

  test.each(['anthropic', 'foundry'])(
    'on %s is dropped by a distillation, as are changes of tools',
    async (platform) => {
      let n = 0;
      const tools = [
        spy('page', { run: () => `${n}`.padEnd(4000, '.') }),
        spy('late', { enabled: ({ turn }) => turn > 2 }),
      ];
      const { run, sent, of } = setup(
        () => (of('distilled').length > 0 ? 'Done.' : thought(call('page', { n: n++ }))),
        { platform, tools, hooks, context: { window: 9000 } },
      );
      expect((await run()).status).toBe('completed');
      expect([
        json(sent()).match(/To do \d+/g),
        sent().tools.map(({ name, defer_loading }) => defer_loading ?? name),
      ]).toEqual([[`To do ${n + 1}`], ['page', 'late', true]]);
    },
  );

  test('gives way to the next when its reply is not kept', async () => {
    const { run, sent } = setup([[], 'Done.'], { hooks });
    await run();
    expect(json(sent()).match(/To do \d/g)).toEqual(['To do 2']);
  });
});
