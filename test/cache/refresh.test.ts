import { createAgent, memoryStore, readRun, sharedBudget } from 'stopwise';
import { broken, call, httpError, mockClaude, reply, thinking } from 'stopwise/testing';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { MODEL, never, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { dying } from '../support/dying-store.js';
import { models, platformClient, platforms } from '../support/platforms.js';
import { cached, expectSum, MINUTE, minutes, words, work, worker } from './support.js';

beforeEach(() => skipWaits());

describe('during a task', () => {
  test('a long tool is bridged by the last request, sent again every four minutes for no output', async () => {
    const store = memoryStore();
    const { run, mock, hits, events, of } = cached([work(13), 'Done.'], { store, limits: { turns: 2 } });
    const { status, usage } = await run('Go.', { id: 'r' });
    expect([status, usage.turns, hits()]).toEqual(['completed', 2, [false, true]]);
    const { stream, diagnostics, ...first } = mock.requests[0].body;
    expect(mock.refreshes.map(({ body }) => body)).toEqual(Array(3).fill({ ...first, max_tokens: 0 }));
    expect(mock.refreshes[0].headers['x-stopwise-request']).toBe('refresh');
    const stored = (await readRun(store, 'r')).events;
    expect(of('refresh').map(({ since }) => Math.round((since - stored[0].at) / MINUTE))).toEqual([4, 8, 12]);
    for (const parts of [events, stored, [{ usage: mock.bill }]]) expectSum(parts, usage);
  });

  test('a request that leaves a server call for the API to run is never sent again', async () => {
    const search = { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: 'kettles' } };
    const found = { type: 'web_search_tool_result', tool_use_id: search.id, content: [] };
    const tools = [worker(), { type: 'web_search_20250305', name: 'web_search' }];
    const { run, mock } = cached([[search, work()], [found, work(6)], work(6), 'Done.'], { tools });
    expect((await run()).status).toBe('completed');
    expect(mock.refreshes.map(({ body }) => body.messages.length)).toEqual([5]);
  });

  test('a new prompt that the cache does not hold yet is left out of a refresh', async () => {
    const { agent, mock } = cached(['Hello.', work(9), 'Done.'], { store: memoryStore() });
    await agent.run('Hi.', { id: 'r' });
    await agent.with({ system: 'New rules. '.repeat(2000) }).run('Go.', { id: 'r' });
    expect(mock.requests[1].body.messages.at(-1).role).toBe('system');
    expect(mock.refreshes.map(({ body }) => body.messages.at(-1).role)).toEqual(['user', 'user']);
  });

  test.each(platforms)('%s takes a refresh', async (platform) => {
    const mock = mockClaude([work(6), 'Done.']);
    const client = platformClient(platform, mock);
    const agent = createAgent({ client, model: models[platform], system: words(5000), tools: [worker()] });
    const { usage } = await agent.run('Go.');
    expect([mock.refreshes.length, mock.rejected, usage.cacheReadTokens > 10_000]).toEqual([1, [], true]);
  });

  test('so are an approval, a sub-agent and a slow reply', async () => {
    const helper = cached([work(9), 'Helped.'], { system: words(6000) });
    const { run, hits, mock, events } = cached(
      [call('pay'), call('helper', { task: 'Help.' }), reply(work(), { delayMs: 7 * MINUTE }), 'Done.'],
      {
        tools: [
          spy('pay', { approval: true }),
          helper.agent.asTool({ name: 'helper', description: 'Helps.' }),
          worker(),
        ],
        approve: () => minutes(9).then(() => true),
        retry: { idleTimeoutMs: Infinity },
      },
    );
    const { usage } = await run();
    expect(hits()).toEqual([false, true, false, true, true, true]);
    expect([mock.refreshes.length, helper.mock.refreshes.length]).toEqual([5, 2]);
    expectSum(events, usage);
    expectSum([{ usage: mock.bill }, { usage: helper.mock.bill }], usage);
  });

  test.each([
    [MODEL, 15],
    ['claude-sonnet-4-6', 7],
  ])('refreshes on %s stop before they make the run cost 1.3 times what no refresh would', async (model, count) => {
    const { run, mock, hits, notices } = cached([work(600), 'Done.'], { model });
    await run();
    expect([mock.refreshes.length, hits(), notices()]).toEqual([count, [false, false], []]);
  });

  test.each([{ cache: '5m' }, { cache: '1h' }, { cache: false }, { system: 'Too short to cache.' }])(
    'there are none with %j, nor diagnostics',
    async (options) => {
      const { run, mock, sent } = cached([work(70), 'Done.'], options);
      await run();
      expect([mock.refreshes, sent().diagnostics]).toEqual([[], undefined]);
    },
  );

  test('there are none once the task has ended, and no timer is left', async () => {
    const { run, mock } = cached([work(), 'Done.'], { store: memoryStore() });
    await run();
    expect(vi.getTimerCount()).toBe(0);
    await minutes(30);
    expect(mock.refreshes).toEqual([]);
  });

  test('none is sent for an entry that expired while the computer slept', async () => {
    const run = () => {
      vi.setSystemTime(Date.now() + 20 * MINUTE);
      return minutes(5);
    };
    const made = cached([work(), 'Done.'], { tools: [worker({ run })] });
    await made.run();
    expect(made.mock.refreshes).toEqual([]);
  });

  test('a refresh has the parameters that beforeRequest gave its turn', async () => {
    const hooks = { beforeRequest: () => ({ model: 'claude-opus-5-6', output_config: { effort: 'low' } }) };
    const { run, mock, hits } = cached([work(6), 'Done.'], { hooks });
    await run();
    expect([mock.refreshes[0].body, hits()]).toMatchObject([hooks.beforeRequest(), [false, true]]);
  });

  test('there is none for the prefix that a deployment has replaced', async () => {
    const store = memoryStore();
    const tools = [worker({ approval: true })];
    const { run, agent, mock } = cached([call('work', { takes: 9, tokens: 1 }, { id: 'w' }), 'Done.'], {
      store,
      tools,
    });
    await run('Go.', { id: 'r' });
    const deployed = agent.with({ system: `New rules. ${words(5000)}` });
    const { status } = await deployed.resume('r', { decisions: { w: { type: 'approve' } } });
    expect([status, mock.refreshes]).toEqual(['completed', []]);
  });

  test('a reminder does not get in the way', async () => {
    for (const model of [MODEL, 'claude-sonnet-4-6']) {
      const { run, of } = cached([work(0, 3000), work(6), 'Done.'], { model, hooks: { remind: () => 'To do: all.' } });
      await run();
      expect(of('refresh').map(({ usage }) => usage.cacheWriteTokens)).toEqual([0]);
      expect(of('turn_end')[2].usage.cacheWriteTokens).toBeLessThan(200);
    }
  });
});

describe('beside parameters that reject max_tokens: 0', () => {
  test.each([
    ['an output format', { output: { type: 'object', properties: {} } }, '{}'],
    [
      'a forced tool',
      {
        model: 'claude-sonnet-4-6',
        params: { tool_choice: { type: 'any' } },
        tools: [worker(), spy('end', { final: true })],
      },
      call('end'),
    ],
  ])('%s gets one token', async (_, options, last) => {
    const { run, mock, hits } = cached([work(6), last], options);
    expectSum([await run()], mock.bill);
    expect([mock.refreshes.map(({ body }) => body.max_tokens), hits()]).toEqual([[1], [false, true]]);
  });

  test('manual thinking gets none, and 1h entries after the first miss', async () => {
    const params = { thinking: { type: 'enabled', budget_tokens: 1024 } };
    const { run, mock, lifetimes, hits } = cached([work(9), work(9), work(9), 'Done.'].map(withThinking), {
      model: 'claude-sonnet-4-6',
      params,
    });
    await run();
    expect([mock.refreshes, lifetimes()]).toEqual([[], ['5m', '1h', '1h', '1h']]);
    expect(hits()).toEqual([false, false, true, true]);
  });
});

const withThinking = (step) => [thinking('Hm.'), step];

describe('a refresh that fails', () => {
  test('by rejection is the last, and lifetimes take over', async () => {
    const { run, mock, notices, hits, of } = cached([work(9), work(9), work(9), 'Done.'], {
      mock: { refresh: httpError(400, { message: 'max_tokens must be at least 1.' }) },
    });
    const outcome = await run();
    expect([outcome.status, mock.refreshes.length, notices()]).toEqual(['completed', 1, ['unsupported']]);
    expect([hits(), of('refresh')[0].error]).toEqual([[false, false, true, true], 'max_tokens must be at least 1.']);
    expectSum([outcome], mock.bill);
  });

  /** An agent whose refreshes go to `answer` first, which passes one on by returning nothing. */
  function intercepted(script, answer, options) {
    const mock = mockClaude(script);
    let count = 0;
    const fetch = (url, init) =>
      (new Headers(init.headers).get('x-stopwise-request') === 'refresh' && answer(++count)) || mock.fetch(url, init);
    return { ...cached([], { client: platformClient('anthropic', { fetch }), ...options }), count: () => count };
  }

  test('in passing is tried again while the entry lives', async () => {
    const overloaded = () => Response.json({ error: { type: 'overloaded_error' } }, { status: 529 });
    const once = intercepted([work(7), 'Done.'], (n) => n === 1 && overloaded());
    const always = intercepted([work(30), 'Done.'], overloaded);
    for (const { run } of [once, always]) expect((await run()).status).toBe('completed');
    expect([once.count(), once.hits(), always.count()]).toEqual([2, [false, true], 3]);
  });

  test.each([
    ['hangs', never],
    ['is answered with a web page', () => new Response('<html>')],
    ['is answered with null', () => Response.json(null)],
  ])('or %s delays nothing, and is charged as a read', async (_, answer) => {
    const { run, events, of } = intercepted([work(4.1), 'Done.'], answer);
    const since = Date.now();
    const { status, usage } = await run();
    expect([status, Date.now() - since < 4.2 * MINUTE]).toEqual(['completed', true]);
    expect(of('refresh')[0].usage.cacheReadTokens).toBeGreaterThan(5000);
    expectSum(events, usage);
  });

  test('to find its entry is the last of that pause', async () => {
    const missed = () => Response.json({ usage: { input_tokens: 0, cache_creation_input_tokens: 5000 } });
    const { run, count } = intercepted([work(30), 'Done.'], missed);
    await run();
    expect(count()).toBe(1);
  });
});

describe('limits', () => {
  test.each([
    ['usd', () => ({ limits: { usd: 0.044 } })],
    ['tokens', () => ({ limits: { tokens: 40_000 } })],
    ['a shared budget', () => ({ budget: sharedBudget(memoryStore(), 'all', { usd: 0.044 }) })],
  ])('under %s, refreshes stop while the task can still finish', async (_, optionsOf) => {
    const options = optionsOf();
    const { run, mock } = cached([work(90), 'Done.'], options);
    const outcome = await run();
    expect(outcome.status).toBe('completed');
    expect(mock.refreshes.length).toBeGreaterThan(0);
    expect(mock.refreshes.length).toBeLessThan(15);
    expectSum([outcome], mock.bill);
    if (options.budget) expect(await options.budget.spent()).toBeCloseTo(mock.bill.usd, 9);
  });

  test('there is none before a turn that the limit forbids', async () => {
    const { run, mock } = cached([work(9)], { limits: { turns: 1 } });
    expect([(await run()).limit, mock.refreshes]).toEqual(['turns', []]);
  });
});

describe('the costs on events add up to usage', () => {
  test('over turns, failed attempts, refreshes, summaries and a sub-agent', async () => {
    const helper = cached([broken('Hel', 'drop'), work(5), 'Helped.']);
    const store = memoryStore();
    const pages = Array.from({ length: 5 }, () => work(0, 3000));
    const { run, events } = cached([httpError(529), call('helper', { task: 'Help.' }), ...pages, 'Done.'], {
      tools: [worker(), helper.agent.asTool({ name: 'helper', description: 'Helps.' })],
      context: { window: 20_000 },
      store,
    });
    const { usage } = await run('Go.', { id: 'r' });
    const charged = events.filter((event) => event.usage?.usd > 0);
    expect(new Set(charged.map(({ type }) => type))).toEqual(new Set(['turn_end', 'failure', 'refresh', 'summary']));
    expectSum(events, usage);
    expectSum((await readRun(store, 'r')).events, usage);
  });

  test('after a crash at any entry, with each request charged once', async () => {
    let lost = 0;
    for (let at = 3, crashed = true; crashed; at++) {
      const store = memoryStore();
      const script = ({ body }) => (body.messages.length === 1 ? work(5) : 'Done.');
      const options = { tools: [worker({ effect: 'read' })], limits: { usd: 1 } };
      const first = cached(script, { ...options, store: dying(store, at) });
      crashed = await first.run('Go.', { id: 'r' }).then(
        () => false,
        () => true,
      );
      const { status, usage } = await first.agent.with({ store }).resume('r');
      const { events } = await readRun(store, 'r');
      expectSum(events, usage);
      expect([status, usage.usd >= first.mock.bill.usd - 1e-9]).toEqual(['completed', true]);
      lost += events.filter(({ type, error }) => type === 'refresh' && error).length;
    }
    expect(lost).toBeGreaterThan(0);
  });
});
