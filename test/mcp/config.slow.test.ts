// biome-ignore-all lint/suspicious/noTemplateCurlyInString: configuration files use this syntax
import { memoryStore } from 'stopwise';
import { connectMcp, mcpTools } from 'stopwise/mcp';
import { describe, expect, test } from 'vitest';
import { connect, fake, folder, overHttp, use } from './support.js';

describe('configuration', () => {
  test('variables are expanded, and the rest of the environment is not inherited', async () => {
    const env = { A: '${ONE}-${ONE}', B: '${UNSET:-else}', C: '${EMPTY:-else}', D: 'a${EMPTY}', E: '$ONE', PORT: 80 };
    const config = { ...fake().config, type: 'stdio', command: '${NODE}', env, autoApprove: [] };
    const { tools } = await connect({ s: config }, { variables: { NODE: process.execPath, ONE: '$&1', EMPTY: '' } });
    const seen = JSON.parse((await use(tools, 's__act', { act: 'env' })).content);
    expect(seen).toMatchObject({
      A: '$&1-$&1',
      B: 'else',
      C: 'else',
      D: 'a',
      E: '$ONE',
      PORT: '80',
      PATH: process.env.PATH,
    });
    expect(seen).not.toHaveProperty('VITEST');
  });

  test.each([undefined, 'http', 'streamable-http', 'streamableHttp'])(
    'a url of type %s is reached with its headers',
    async (type) => {
      const site = await overHttp(fake().config);
      const { names } = await connect(
        { s: { type, url: '${URL}', headers: { 'X-Team': '${VITEST}' } } },
        { variables: { ...process.env, URL: site.url } },
      );
      expect(names).toEqual(['s__act']);
      expect(site.got('tools/list')[0].headers['x-team']).toBe('true');
    },
  );

  test.each([
    ['p%40ss', 'p@ss'],
    ['100%&a+b', '100%&a+b'],
  ])('credentials in a url become a header: %s', async (written, password) => {
    const site = await overHttp(fake().config);
    await connect({ s: { url: site.url.replace('//', `//ann:${written}@`) } });
    expect(site.got('tools/list')[0].headers.authorization).toBe(`Basic ${btoa(`ann:${password}`)}`);
  });

  test.each([
    [
      { command: 'x', env: { KEY: '${NOT_SET_ANYWHERE}' } },
      'Its env.KEY uses the variable NOT_SET_ANYWHERE, which is not set.',
    ],
    [{ command: 'x', args: '-y server' }, 'Its args must be an array of strings.'],
    [{ command: { path: 'x' } }, 'Its command must be a string.'],
    [{ type: 'ws', url: 'x' }, 'Its type "ws" is not supported. Use "stdio", "http" or "sse".'],
    [{ url: 'not an address' }, 'Its url must be an http:// or https:// address.'],
    [null, 'Its entry must be an object, with a command or a url.'],
  ])('%j is reported with its cause', async (entry, cause) => {
    expect((await connect({ s: entry })).problems).toEqual([
      { server: 's', message: `The MCP server "s" could not start. ${cause}` },
    ]);
  });

  test("other programs' keys are ignored, but a misplaced or misspelt option is refused", async () => {
    expect((await connectMcp({ mcpServers: {}, globalShortcut: '' })).tools).toEqual([]);
    await expect(connectMcp({ mcpServer: {} })).rejects.toThrow('with "mcpServers"');
    await expect(connectMcp({ mcpServers: {}, approval: true })).rejects.toThrow(
      'approval goes in the second argument',
    );
    await expect(connectMcp({ mcpServers: {} }, { approve: true })).rejects.toThrow('has no option "approve"');
    await expect(connectMcp({ mcpServers: {} }, { trust: ['flies'] })).rejects.toThrow('"flies", which is not in');
    await expect(mcpTools({ mcpServers: {} })).rejects.toMatchObject({ code: 'invalid_option' });
  });
});

describe('secrets', () => {
  test('are taken out of results, and ordinary settings are not', async () => {
    const secret = {
      API_KEY: 'hunter"2hunter',
      OPAQUE: 'ghx_9f8e7d6c5b4a39281706',
      HEADERS: '{"Authorization":"Bearer open-sesame"}',
    };
    const plain = {
      NODE_ENV: 'production',
      ROOT: '/srv/9e5a4cd8e13da1bab179',
      MAX_TOKENS: '100000',
      GIT_AUTHOR_NAME: 'Build Robot',
    };
    const env = {
      ...secret,
      ...plain,
      SQL: 'Server=db;Pwd=in-a-field;Database=orders',
      DATABASE_URL: 'postgres://app:s3cr%40t-word@db/shop',
    };
    const { config } = fake();
    const { tools } = await connect({ s: { ...config, env, args: [...config.args, '--token', 'by-the-flag'] } });
    const seen = JSON.parse((await use(tools, 's__act', { act: 'env' })).content);
    expect(seen).toMatchObject({
      ...plain,
      API_KEY: '[redacted]',
      OPAQUE: '[redacted]',
      DATABASE_URL: 'postgres://app:[redacted]@db/shop',
    });
    expect(seen.SQL).toBe('Server=db;Pwd=[redacted];Database=orders');
    expect(seen.HEADERS).toBe('{"Authorization":"Bearer [redacted]"}');
    const error = { code: -32603, message: 'Bad login s3cr@t-word by-the-flag' };
    expect((await use(tools, 's__act', { error })).content).toContain('Bad login [redacted] [redacted]');
  });

  test('are found in arguments, however they are passed', async () => {
    const { config } = fake();
    const args = [
      ['run', 'a1b2c3d4e5f6a7b8c9d0', 'keycloak:latest', 'documents'],
      ['--token', 'cGFkZGVkIQ=='],
      ['--header', 'X-API-Key:no-space'],
      ['-e', 'API_TOKEN=for-docker'],
      ['-c', 'API_KEY="in-a-shell" exec server --password in-its-flag --mode verbose'],
    ].flat();
    const { tools } = await connect({ s: { ...config, args: [...config.args, ...args] } });
    const secrets = ['a1b2c3d4e5f6a7b8c9d0', 'cGFkZGVkIQ==', 'no-space', 'for-docker', 'in-a-shell', 'in-its-flag'];
    const plain = 'latest documents server verbose';
    const result = { content: [{ type: 'text', text: `${secrets.join(' ')} ${plain}` }] };
    expect((await use(tools, 's__act', { result })).content).toBe('[redacted] '.repeat(secrets.length) + plain);
  });

  test('are taken out of what a failing server prints, with its colours', async () => {
    const env = { API_KEY: 'hunter2hunter', ACCOUNT: 'unremarkable' };
    const { problems } = await connect({ s: { ...fake([], { refuseIf: folder() }).config, env } });
    expect(problems[0].message).toMatch(/Its last output: Cannot sign in with \[redacted\] as \[redacted\]$/);
  });

  test('in an address or a header reach no problem, result or journal', async () => {
    const site = await overHttp(fake().config);
    const config = {
      url: `${site.url}/a1b2c3d4e5f6a7b8c9?api_key=query-secret`,
      headers: { Authorization: 'Bearer header-secret', 'X-Own': 'custom-secret' },
    };
    const { tools } = await connect({ s: config });
    site.intercept = ({ url, headers }, response) =>
      response.writeHead(403).end(`Denied ${url} ${headers.authorization.slice(7)} ${headers['x-own']}`);
    const store = memoryStore();
    const { outcome, content } = await use(tools, 's__act', {}, { store });
    const { problems } = await connect({ s: config, bad: { url: site.url, headers: { 'X-Own': 'two\nline-secret' } } });
    expect(content).toContain('Denied /mcp/[redacted]?api_key=[redacted] [redacted] [redacted]');
    expect(problems).toHaveLength(2);
    expect(JSON.stringify([problems, await store.read(outcome.runId)])).not.toMatch(/-secret|a1b2c3/);
  });
});
