import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { memoryStore } from 'stopwise';
import { connectMcp } from 'stopwise/mcp';
import { call } from 'stopwise/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { setup } from '../support/agents.js';
import { connect, fake, folder, isRunning, listed, overHttp, use } from './support.js';

const UNKNOWN = { status: 'waiting', pending: [{ reason: 'unknown_outcome' }] };
const stored = () => ({ store: memoryStore() });
const until = (check) => vi.waitFor(check, 20_000);

describe('starting', () => {
  test('servers that cannot start are reported, and the others work', async () => {
    const gone = await overHttp(fake().config);
    await gone.stop();
    const onProblem = vi.fn();
    const { tools, problems } = await connect(
      {
        missing: { command: join(folder(), 'no-such-server') },
        lost: { ...fake().config, cwd: join(folder(), 'nowhere') },
        crashes: fake([], { refuseIf: folder() }).config,
        down: { url: gone.url },
        off: { command: 'never-started', disabled: true },
        good: fake().config,
      },
      { onProblem },
    );
    expect(problems.map(({ server, message }) => [server, message])).toEqual([
      ['missing', expect.stringContaining('Its command was not found')],
      ['lost', expect.stringMatching(/Its cwd, .*nowhere, does not exist/)],
      ['crashes', expect.stringContaining('Its last output: Cannot sign in with')],
      ['down', expect.stringContaining('ECONNREFUSED')],
    ]);
    expect(onProblem.mock.calls.flat()).toEqual(problems);
    expect((await use(tools, 'good__act')).content).toBe('act ran');
  });

  test('a problem is a warning by default', async () => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    await connectMcp({ mcpServers: { empty: {} } });
    expect(warn.mock.calls).toEqual([
      ['stopwise: The MCP server "empty" could not start. It has neither a command nor a url.'],
    ]);
    warn.mockRestore();
  });

  test('a server that never answers is given up on, and ended', async () => {
    const server = fake([], { silent: true });
    const { problems, close } = await connect({ s: server.config }, { startTimeoutMs: 300 });
    expect(problems[0].message).toContain('did not answer within 300 ms');
    await close();
    expect(server.pids().filter(isRunning)).toEqual([]);
  });

  test('an abort ends the servers that are starting', async () => {
    const [server, controller] = [fake([], { silent: true }), new AbortController()];
    const connecting = connectMcp({ mcpServers: { s: server.config } }, { signal: controller.signal });
    await until(() => expect(server.got('initialize')).toHaveLength(1));
    controller.abort(new Error('Enough'));
    await expect(connecting).rejects.toThrow('Enough');
    expect(server.pids().map(isRunning)).toEqual([false]);
  });

  test('a mistake in an override is thrown, and leaves no process', async () => {
    const server = fake();
    await expect(connect({ s: server.config }, { override: () => ({ aproval: true }) })).rejects.toThrow(
      'no option "aproval"',
    );
    expect(server.pids().map(isRunning)).toEqual([false]);
  });

  test.each([
    ['filter', async () => false],
    ['override', async () => ({ approval: true })],
  ])('an async %s is refused, since it would guard nothing', async (option, given) => {
    await expect(connect({ s: fake().config }, { [option]: given })).rejects.toThrow(
      `${option} must return its answer`,
    );
  });

  test('a server that speaks only protocol 2026-07-28 works', async () => {
    const { tools, problems } = await connect({ s: fake([listed('act')], { modern: true }).config });
    expect(problems).toEqual([]);
    expect((await use(tools, 's__act')).content).toBe('act ran');
  });
});

describe('a stdio server that drops', () => {
  test('in a write leaves it to a person, and the run goes on with the same tools', async () => {
    const server = fake();
    const { tools } = await connect({ s: server.config });
    const { run, resume, sent, of } = setup([call('s__act', { act: 'crash' }), call('s__act'), 'Done.'], {
      tools,
      ...stored(),
    });
    const outcome = await run();
    expect(outcome).toMatchObject(UNKNOWN);
    const resumed = await resume(outcome.runId, { decisions: { [outcome.pending[0].callId]: { type: 'not_run' } } });
    expect([resumed.status, of('tool_result').at(-1).content]).toEqual(['completed', 'act ran']);
    expect(server.got('tools/call').map(({ params }) => params.arguments)).toEqual([{ act: 'crash' }, {}]);
    expect(sent().tools).toEqual(sent(0).tools);
  });

  test('in a read gives an error result, and parallel calls share one restart', async () => {
    const server = fake();
    const { tools } = await connect({ s: server.config }, { override: () => ({ effect: 'read' }) });
    const script = [call('s__act', { act: 'crash' }), [call('s__act', { n: 1 }), call('s__act', { n: 2 })], 'Done.'];
    const { run, of } = setup(script, { tools, ...stored() });
    await run();
    expect(of('tool_result').map(({ content }) => content)).toEqual([
      expect.stringContaining('was lost during the call'),
      'act ran',
      'act ran',
    ]);
    expect([server.got('tools/call').length, server.pids().length]).toEqual([3, 2]);
  });

  test('is noticed though a process that it started still holds its output', async () => {
    const server = fake(undefined, { helper: true });
    const { tools } = await connect({ s: server.config });
    const [{ helper }] = server.got('helper');
    onTestFinished(() => void process.kill(helper));
    expect((await use(tools, 's__act', { act: 'crash' }, stored())).outcome).toMatchObject(UNKNOWN);
    expect((await use(tools, 's__act')).content).toBe('act ran');
  });

  test('in an idempotent call gets it once more, and no more than that', async () => {
    const server = fake();
    const { tools } = await connect({ s: server.config }, { override: () => ({ effect: 'idempotent' }) });
    expect((await use(tools, 's__act', { act: 'crash' }, stored())).outcome).toMatchObject(UNKNOWN);
    expect(server.got('tools/call')).toHaveLength(2);
  });

  test('and cannot restart says that the call did not run, until it can', async () => {
    const refuseIf = join(folder(), 'broken');
    const { tools } = await connect({ s: fake([listed('act')], { refuseIf }).config });
    await use(tools, 's__act', { act: 'crash' });
    writeFileSync(refuseIf, '');
    expect((await use(tools, 's__act', {}, stored())).content).toMatch(/it did not run.*Cannot sign in/s);
    rmSync(refuseIf);
    expect((await use(tools, 's__act')).content).toBe('act ran');
  });
});

describe('an HTTP server', () => {
  async function remote(options = {}, path = '/mcp') {
    const site = await overHttp(fake().config);
    const config = { type: path === '/sse' ? 'sse' : 'http', url: site.url.replace('/mcp', path) };
    return { site, ...(await connect({ s: config }, options)) };
  }

  test.each(['/mcp', '/sse'])(
    'at %s that drops in a write leaves its outcome unknown, and is reconnected',
    async (path) => {
      const { site, tools } = await remote({}, path);
      const used = use(tools, 's__act', { act: 'hang' }, stored());
      await until(() => expect(site.got('tools/call')).toHaveLength(1));
      site.drop();
      expect((await used).outcome).toMatchObject(UNKNOWN);
      expect((await use(tools, 's__act')).content).toBe('act ran');
      expect(site.got('tools/call')).toHaveLength(2);
    },
  );

  test('that ends a response with no answer does not leave the call hanging', async () => {
    const { site, tools } = await remote();
    site.intercept = (_, response, body) =>
      body?.method === 'tools/call' && response.writeHead(200, { 'content-type': 'text/event-stream' }).end();
    expect((await use(tools, 's__act', {}, stored())).outcome).toMatchObject(UNKNOWN);
  });

  test('that has forgotten the session gets a new one, and no replay', async () => {
    const { site, tools } = await remote();
    site.sessions.clear();
    expect((await use(tools, 's__act', {}, stored())).content).toMatch(/did not run and can be made again.*HTTP 404/);
    expect(site.got('tools/call')).toHaveLength(1);
    expect((await use(tools, 's__act')).content).toBe('act ran');
  });

  test('with a passing 404 keeps the calls that are in flight', async () => {
    const { site, tools } = await remote();
    let release: () => void;
    site.intercept = (_, response, body) => {
      const { slow, fails } = body?.params?.arguments ?? {};
      const answer = JSON.stringify({
        jsonrpc: '2.0',
        id: body?.id,
        result: { content: [{ type: 'text', text: 'Paid.' }] },
      });
      if (slow) release = () => response.writeHead(200, { 'content-type': 'application/json' }).end(answer);
      return slow || (fails && response.writeHead(404).end());
    };
    const slow = use(tools, 's__act', { slow: true }, stored());
    await until(() => expect(release).toBeDefined());
    expect((await use(tools, 's__act', { fails: true })).isError).toBe(true);
    expect((await use(tools, 's__act')).content).toBe('act ran');
    release();
    expect((await slow).content).toBe('Paid.');
  });

  test('that refuses a write has not run it, but a gateway error proves nothing', async () => {
    const { site, tools } = await remote();
    site.intercept = (_, response, body) =>
      body?.params?.arguments?.status && response.writeHead(body.params.arguments.status).end();
    for (const status of [401, 403, 429]) {
      expect((await use(tools, 's__act', { status }, stored())).content).toMatch(`so the call did not run`);
    }
    expect(site.got('initialize')).toHaveLength(1);
    for (const status of [500, 504])
      expect((await use(tools, 's__act', { status }, stored())).outcome).toMatchObject(UNKNOWN);
  });

  test.each([
    ['http', 403, { 'www-authenticate': 'Bearer error="insufficient_scope", scope="write"' }, 'the call did not run'],
    ['sse', 401, {}, 'the call did not run'],
    ['sse', 429, {}, 'the call did not run'],
    ['sse', 404, {}, 'did not run and can be made again'],
    ['sse', 502, {}, 'it may have happened'],
  ])('of type %s that answers a write with %i %j is understood', async (type, status, headers, told) => {
    const site = await overHttp(fake().config);
    const { tools } = await connect({ s: { type, url: type === 'sse' ? site.url.replace('/mcp', '/sse') : site.url } });
    site.intercept = (_, response, body) => body?.method === 'tools/call' && response.writeHead(status, headers).end();
    expect((await use(tools, 's__act')).content).toContain(told);
  });

  test('that is down for a while works again when it is back', async () => {
    const { site, tools } = await remote({ override: () => ({ effect: 'read' }) });
    await site.stop();
    expect((await use(tools, 's__act')).isError).toBe(true);
    expect((await use(tools, 's__act')).content).toMatch(/did not run.*ECONNREFUSED/);
    await site.restart();
    expect((await use(tools, 's__act')).content).toBe('act ran');
  });

  test('is told when its session is over', async () => {
    const { site, close } = await remote();
    await close();
    expect(site.requests.filter(({ verb }) => verb === 'DELETE')).toHaveLength(1);
  });
});

describe('a call that hangs', () => {
  test.each([
    ['write', { outcome: UNKNOWN }],
    ['read', { isError: true, content: expect.stringContaining('timed out') }],
  ])('is cancelled at the timeout of a %s, on a connection that stays up', async (effect, expected) => {
    const server = fake([listed('act'), listed('slow')]);
    const { tools } = await connect(
      { s: server.config },
      { override: ({ name }) => (name === 'slow' ? { effect, timeoutMs: 200 } : {}) },
    );
    expect(await use(tools, 's__slow', { act: 'hang' }, stored())).toMatchObject(expected);
    expect((await use(tools, 's__act')).content).toBe('act ran');
    expect(server.got('notifications/cancelled')).toMatchObject([
      { params: { requestId: server.got('tools/call')[0].id } },
    ]);
    expect(server.pids()).toHaveLength(1);
  });

  test('is cancelled when the run is aborted', async () => {
    const server = fake();
    const { tools } = await connect({ s: server.config });
    const run = setup([call('s__act', { act: 'hang' })], { tools }).agent.start('Go.');
    await until(() => expect(server.got('tools/call')).toHaveLength(1));
    run.abort();
    expect((await run.outcome).status).toBe('aborted');
    await until(() => expect(server.got('notifications/cancelled')).toHaveLength(1));
  });
});

describe('close', () => {
  test('ends a server that ignores SIGTERM, even behind a launcher', async () => {
    const [direct, launched] = [fake([], { stubborn: true }), fake([], { stubborn: true })];
    const launcher =
      "require('node:child_process').spawn(process.execPath, process.argv.slice(1), { stdio: 'inherit' })";
    const { close } = await connect({
      direct: direct.config,
      launched: { ...launched.config, args: ['-e', launcher, ...launched.config.args] },
    });
    const pids = [...direct.pids(), ...launched.pids()];
    expect(pids.map(isRunning)).toEqual([true, true]);
    await close();
    expect(pids.map(isRunning)).toEqual([false, false]);
  });

  test('is final: a later call starts nothing', async () => {
    const server = fake();
    const { tools, close } = await connect({ s: server.config });
    await Promise.all([close(), close()]);
    expect((await use(tools, 's__act', {}, stored())).content).toContain('closed by the application');
    expect(server.pids().map(isRunning)).toEqual([false]);
  });
});
