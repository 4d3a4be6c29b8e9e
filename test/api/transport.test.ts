import { once } from 'node:events';
import { createServer } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { Anthropic } from '@anthropic-ai/sdk';
import { createAgent, memoryStore } from 'stopwise';
import { broken, call, httpError, mockClaude, reply, text, thinking } from 'stopwise/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { json, MODEL, never, setup, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

const agentOn = (options, more) =>
  createAgent({
    client: new Anthropic({ apiKey: 'dummy', baseURL: 'http://127.0.0.1:1', ...options }),
    model: MODEL,
    ...more,
  });

describe.each(['fetch', 'socket'])('over a %s', (way) => {
  test.each(['error', 'drop', 'stall', 'pings', 'end'])(
    'a stream that breaks by %s is retried, and nothing of it kept but its usage',
    async (how) => {
      if (way === 'fetch') skipWaits();
      const pay = spy('pay');
      const mock = mockClaude([
        broken([thinking('Hm.'), text('Paying now.'), call('pay', { cents: 1 })], how, { after: -2 }),
        'Done.',
      ]);
      const server = way === 'socket' && (await mock.listen());
      onTestFinished(() => server.close?.());
      const idleTimeoutMs = { stall: 400, pings: 100 }[how];
      const agent = agentOn(server ? { baseURL: server.url } : { fetch: mock.fetch }, {
        tools: [pay],
        retry: { backoffMs: 1, idleTimeoutMs },
      });
      let shown = '';
      const onEvent = (event) => {
        if (event.type === 'text') shown += event.text;
        if (event.type === 'retry') shown = '';
      };
      const outcome = await agent.run('Go.', { onEvent });
      expect(outcome).toMatchObject({ status: 'completed', output: 'Done.', usage: { turns: 1 } });
      expect([shown, pay.calls, outcome.messages.length]).toEqual(['Done.', [], 2]);
      expect(outcome.usage.usd).toBeGreaterThanOrEqual(mock.bill.usd);
    },
  );
});

test('a stop reason without message_stop is a whole reply', async () => {
  skipWaits();
  for (const how of ['end', 'drop', 'stall']) {
    expect(await setup([broken('Done.', how, { after: -1 })]).run()).toMatchObject({
      status: 'completed',
      output: 'Done.',
    });
  }
});

test('pings keep a silent stream alive', async () => {
  skipWaits();
  const { run, mock } = setup([reply('Done.', { delayMs: 900, pingMs: 20 })], { retry: { idleTimeoutMs: 400 } });
  expect([(await run()).status, mock.requests.length]).toEqual(['completed', 1]);
});

test('an early read is aborted with the stream that asked for it', async () => {
  skipWaits();
  let signal;
  const read = spy('read', { effect: 'read', run: (_, context) => never(({ signal } = context)) });
  const { run, of } = setup(
    [broken(reply([call('read', { n: 1 }), call('read')], { delayMs: 20 }), 'error', { after: -3 }), 'Done.'],
    { tools: [read] },
  );
  expect((await run()).status).toBe('completed');
  expect([signal.aborted, of('tool_result')]).toEqual([true, []]);
});

test.each([
  ['a server that never answers', () => never()],
  ['a page of HTML', async () => new Response('<html>Sign in</html>', { headers: { 'content-type': 'text/html' } })],
  ['a refused connection', () => Promise.reject(new TypeError('fetch failed'))],
])('%s fails after the attempts allowed', async (_, answer) => {
  skipWaits();
  let tries = 0;
  const agent = agentOn({ fetch: () => answer(tries++) }, { retry: { attempts: 3, backoffMs: 1, idleTimeoutMs: 50 } });
  expect(await agent.run('Go.')).toMatchObject({ status: 'failed', error: { code: 'connection' } });
  expect(tries).toBe(3);
});

test.each([408, 409, 429, 500, 529])('a %i is retried by one layer alone', async (status) => {
  const { run, mock, of } = setup(() => httpError(status));
  const { error } = await run();
  expect([mock.requests.length, error.cause.status]).toEqual([5, status]);
  expect(of('retry').map(({ attempt }) => attempt)).toEqual([1, 2, 3, 4]);
});

test('attempts are counted for each turn afresh', async () => {
  const script = [1, 2, 3].flatMap((n) => [httpError(529), call('a', { n })]);
  expect((await setup([...script, 'Done.'], { tools: [spy('a')], retry: { attempts: 2 } }).run()).status).toBe(
    'completed',
  );
});

test.each([
  [httpError(400, { message: 'metadata.user_id: too long' }), 'invalid_request', /too long\. Correct/],
  [httpError(400, { message: 'messages.0.content.0: `tool_use` ids must be unique' }), 'invalid_request', /unique/],
  [httpError(400, { message: 'You have reached your specified API usage limits.' }), 'spend_limit', /spend limit/],
  [httpError(401), 'authentication', /ANTHROPIC_API_KEY/],
  [httpError(403), 'permission', /may use/],
  [httpError(404), 'not_found', /model id/],
  [httpError(429, { code: 'enforced_spend_limit_reached' }), 'spend_limit', /spend limit/],
  [httpError(429, { code: 'contract_spend_limit_reached' }), 'spend_limit', /spend limit/],
  [httpError(500, { headers: { 'x-should-retry': 'false' } }), 'api_error', /Resume/],
  [broken('Hi', 'error', { type: 'permission_error' }), 'permission', /may use/],
])('what no wait can cure fails at once, with a remedy: %#', async (step, code, remedy) => {
  const { run, mock } = setup([step, 'Never reached.']);
  expect(await run()).toMatchObject({ status: 'failed', error: { code, message: expect.stringMatching(remedy) } });
  expect(mock.requests).toHaveLength(1);
});

describe('retry-after', () => {
  const busy = (headers) => httpError(429, { headers });

  test.each([
    ['seconds', () => ({ 'retry-after': '3600' })],
    ['milliseconds', () => ({ 'retry-after-ms': '3600000', 'retry-after': '1' })],
    ['a date', () => ({ 'retry-after': new Date(Date.now() + 3_600_000).toUTCString() })],
  ])('is obeyed when it gives %s, and the wait can be aborted', async (_, headers) => {
    const { agent, mock } = setup([busy(headers())]);
    const handle = agent.start('Go.');
    for await (const event of handle) {
      if (event.type !== 'retry') continue;
      expect(event.waitMs).toBeGreaterThan(3_500_000);
      handle.abort();
    }
    expect([(await handle.outcome).status, mock.requests.length]).toEqual(['aborted', 1]);
  });

  test('past the deadline ends the task without waiting', async () => {
    expect(await setup([busy({ 'retry-after': '3600' })], { limits: { timeMs: 600_000 } }).run()).toMatchObject({
      status: 'limit',
      limit: 'timeMs',
    });
  });
});

test('a key that a gateway quotes reaches no error and no journal', async () => {
  const apiKey = 'sk-dummy-0123456789';
  const store = memoryStore();
  const { fetch } = mockClaude([httpError(401, { message: `Incorrect key: ${apiKey}` })]);
  const { error, runId } = await agentOn({ fetch, apiKey }, { store }).run('Go.');
  expect(error.message).toContain('Incorrect key: [redacted]');
  expect(json([error.cause.message, error.cause, await store.read(runId)])).not.toContain(apiKey);
});

test('a gateway that redirects is followed, at no cost in attempts', async () => {
  const target = await mockClaude([call('a'), 'Done.']).listen();
  let visits = 0;
  const gateway = createServer((request, response) => {
    visits++;
    request.resume().on('end', () => response.writeHead(307, { location: target.url + request.url }).end());
  }).listen(0, '127.0.0.1');
  await once(gateway, 'listening');
  onTestFinished(() => Promise.all([target.close(), gateway.close().closeAllConnections()]));
  const agent = agentOn(
    { baseURL: `http://127.0.0.1:${gateway.address().port}` },
    { tools: [spy('a')], retry: { attempts: 1 } },
  );
  expect([(await agent.run('Go.')).status, visits]).toEqual(['completed', 2]);
});

describe('a run of quick turns over a socket', () => {
  async function start() {
    const mock = mockClaude([call('a', { n: 1 }), call('a', { n: 2 }), call('a', { n: 3 }), 'Done.']);
    const sockets = new Set();
    const server = createServer(async (request, response) => {
      const { method, headers, url, socket } = request;
      sockets.add(socket);
      const answer = await mock.fetch(`http://127.0.0.1${url}`, { method, headers, body: await readText(request) });
      response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const baseURL = `http://127.0.0.1:${server.address().port}`;
    return { sockets, agent: agentOn({ baseURL }, { tools: [spy('a')] }) };
  }

  test('uses one connection', async () => {
    const { agent, sockets } = await start();
    expect([(await agent.run('Go.')).usage.turns, sockets.size]).toEqual([4, 1]);
  });

  test('ends though the timers are faked, and never advanced', async () => {
    const { agent } = await start();
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    expect((await agent.run('Go.')).status).toBe('completed');
  });
});

test('a character split between chunks arrives whole', async () => {
  const mock = mockClaude(['日本語 🫖']);
  const fetch = async (...request) => {
    const response = await mock.fetch(...request);
    const bytes = new Uint8Array(await response.arrayBuffer());
    return new Response(ReadableStream.from([...bytes].map((byte) => Uint8Array.of(byte))), response);
  };
  expect((await agentOn({ fetch }).run('Go.')).text).toBe('日本語 🫖');
});
