import { spawnSync } from 'node:child_process';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { broken, call, httpError, reply, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import {
  BINARY,
  built,
  CONTROL,
  ESCAPES,
  eventually,
  isAlive,
  jsonLines,
  KEY,
  lines,
  ROOT,
  workspace,
} from './support.js';

const read = (file_path) => call('read', { file_path });
const names = ({ body }) => body.tools.map(({ name }) => name);

test('standard output has the answer alone, and standard error the progress', async () => {
  const script = [
    [thinking('A note\nis wanted.'), 'Let me look.', read('note.txt')],
    broken('A false start that is dropped.', 'drop'),
    'It says hello.',
  ];
  const { cli, mock, results } = await workspace(script, { 'notes/note.txt': 'hello' });
  const { code, stdout, stderr } = await cli([
    'run',
    'What does note.txt say?',
    '--dir',
    'notes',
    '--model',
    'claude-opus-5-6',
  ]);
  expect({ code, stdout }).toEqual({ code: 0, stdout: 'It says hello.\n' });
  expect(stderr).toMatch(
    /turn 1 · context .* of 200k\n {2}A note\n {2}is wanted\.\n {2}Let me look\.\n {2}→ read note\.txt\n.*hello\nturn 2 .*\$0\.\d+ so far/,
  );
  expect(lines(stderr).at(-1)).toMatch(/^completed · 2 turns · .* · \$0\.\d+ · run [0-9a-f]{12}$/);
  expect(stderr).not.toContain('false start');
  expect(mock.requests[0].body).toMatchObject({ model: 'claude-opus-5-6', stream: true });
  expect(names(mock.requests[0])).toEqual(['read', 'glob', 'grep', 'recall']);
  expect(results()[0].content).toBe('hello');
});

test('a task on standard input is the same however it was saved', async () => {
  const { cli, mock } = await workspace(['Done.']);
  await cli(['run'], { input: '\ufeff\r\nÜbersetze:\r\n\r\nこんにちは\r\n' });
  expect(mock.requests[0].body.messages[0].content[0].text).toBe('Übersetze:\n\nこんにちは');
});

test('with no credentials it says so in two lines, and stores nothing', async () => {
  const { cli, has, mock } = await workspace();
  const { code, stdout, stderr } = await cli(['run', 'Hi'], { env: { ANTHROPIC_API_KEY: undefined } });
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(lines(stderr)).toEqual([
    expect.stringContaining('ANTHROPIC_API_KEY'),
    expect.stringContaining('ANTHROPIC_API_KEY'),
  ]);
  expect([has('.stopwise'), mock.requests.length]).toEqual([false, 0]);
});

test('a token serves as well as a key, and a mangled key is not printed', async () => {
  const { cli } = await workspace(['Hello.']);
  expect((await cli(['run', 'Hi'], { env: { ANTHROPIC_API_KEY: undefined, ANTHROPIC_AUTH_TOKEN: KEY } })).code).toBe(0);
  const { code, stderr } = await cli(['run', 'Hi'], { env: { ANTHROPIC_API_KEY: `${KEY}\nx` } });
  expect([code, stderr.includes('ANTHROPIC_API_KEY'), stderr.includes(KEY)]).toEqual([2, true, false]);
});

test.each([
  ['failed', 1, [httpError(401)], [], ''],
  ['waiting', 3, [call('write', { file_path: 'a', content: 'a' })], ['--write'], ''],
  ['limit', 4, [['Looking.', read('a')]], ['--max-turns', '1'], ''],
  ['limit', 4, [], ['--max-tokens', '50'], ''],
  ['limit', 4, [], ['--max-usd', '$0.00001'], ''],
  ['limit', 4, [broken('Hello there.', 'stall', { after: 1 })], ['--timeout', '0.3'], ''],
  ['truncated', 5, [reply('Half an', { stop: 'max_tokens' })], [], 'Half an\n'],
  ['refused', 6, [reply([], { stop: 'refusal' })], [], ''],
])('%s exits %i, and says how to go on (%#)', async (status, exit, script, flags, answer) => {
  const { code, stdout, stderr } = await (await workspace(script)).cli(['run', 'Go', '--id', 'r', ...flags]);
  expect({ code, stdout }).toEqual({ code: exit, stdout: answer });
  expect(stderr).toMatch(new RegExp(`^${status} · [^]*stopwise (resume|run --id) r`, 'm'));
  if (status === 'limit') expect(lines(stderr).at(-1)).toContain(flags[0]);
});

test.each([
  [['run'], /no task/],
  [['run', 'Go', '--max-turns', '1.5'], /--max-turns.*whole number/],
  [['run', 'Go', '--max-usd', '1,50'], /--max-usd.*dollars/],
  [['run', 'Go', '--timeout', 'soon'], /--timeout.*90s/],
  [['run', 'Go', '--dir', 'nowhere'], /nowhere: there is no such file or folder/],
  [['run', 'Go', '--wirte'], /Did you mean --write/],
  [['run', 'Go', '--agent', 'a.js', '--write'], /--write cannot go with --agent/],
  [['run', 'Go', '--model', 'house-model', '--max-usd', '1'], /price.*--max-tokens/],
  [['run', 'Go', '--system', '--max-usd', '2'], /--system needs a value.*--max-usd/],
  [['run', 'Go', '--id', '--timeout=1m'], /--id needs a value/],
  [['resume', 'r', '--deny', 'a', '--reason', '-y'], /--reason needs a value/],
  [['show', 'r', '--html', '--full'], /--html needs a value/],
  [['run', '-V prints nothing. Why?'], /after --\.$/],
  [['runs', '--store', BINARY], /main\.js is a file/],
  [['rnu'], /Did you mean run/],
])('%j is refused in one line', async (args, message) => {
  const { cli, mock } = await workspace();
  const { code, stdout, stderr } = await cli(args);
  expect([code, stdout, mock.requests.length]).toEqual([2, '', 0]);
  expect(lines(stderr).filter((line) => !line.startsWith('run '))).toEqual([expect.stringMatching(message)]);
});

test('a refusal is told with the reason that the API gave', async () => {
  const stopDetails = { type: 'refusal', category: 'cyber', explanation: 'This could do harm.' };
  const { cli } = await workspace([reply([], { stop: 'refusal', stopDetails })]);
  const reason = 'The model declined to answer (cyber). This could do harm.\n';
  expect((await cli(['run', 'Go', '--id', 'no'])).stderr).toContain(reason);
  expect((await cli(['show', 'no'])).stdout).toContain(reason);
});

test('a task or a system prompt may start with a dash', async () => {
  const { cli, mock } = await workspace(['Done.']);
  expect((await cli(['run', '--system', '- Be brief.', '--', '-V prints nothing.'])).stdout).toBe('Done.\n');
  expect(JSON.stringify(mock.requests[0].body)).toMatch(/^(?=.*"- Be brief\.")(?=.*"-V prints nothing\.")/);
});

test('--version is the package’s, and each command’s help has examples', async () => {
  const { cli } = await workspace();
  expect((await cli(['--version'])).stdout).toBe(`${manifest.version}\n`);
  for (const command of ['run', 'chat', 'resume', 'runs', 'show', 'check', 'demo']) {
    expect(await cli([command, '--help'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`Examples:\n  stopwise ${command}`),
    });
  }
});

test('--json prints one event a line, with a failure’s message', async () => {
  const { stdout } = await (await workspace([[ESCAPES, read('a')], httpError(403)])).cli(['run', 'Go', '--json']);
  const events = jsonLines(stdout);
  expect(stdout).not.toMatch(CONTROL);
  expect(events.map(({ text }) => text ?? '').join('')).toBe(ESCAPES);
  expect(events.map(({ type }) => type)).toEqual(expect.arrayContaining(['turn_start', 'tool_call', 'tool_result']));
  expect(events.at(-1).outcome.error).toEqual({ code: 'permission', message: expect.stringContaining('403') });
});

test('a reader that leaves stops the run, quietly', async () => {
  let n = 0;
  const { start, mock } = await workspace(() => reply(read(`file-${n++}`), { delayMs: 50 }));
  const run = start(['run', 'Go', '--json']);
  await run.until('turn_start');
  run.child.stdout.destroy();
  expect(await run.done).toMatchObject({ code: 130, stderr: expect.not.stringContaining('EPIPE') });
  expect(mock.requests.length).toBeLessThan(50);
});

test('no escape sequence from a task, model, tool or error is printed by any command', async () => {
  const script = [[ESCAPES, read('f'), read(ESCAPES)], httpError(500, { message: ESCAPES }), `Done ${ESCAPES}`];
  const { cli } = await workspace(script, { f: ESCAPES });
  const id = `r${ESCAPES}`;
  for (const args of [
    ['run', ESCAPES, '--id', id],
    ['runs'],
    ['runs', '--json'],
    ['show', id],
    ['show', id, '--full'],
    ['show', id, '--script'],
    ['show', 'r'],
  ]) {
    const { stdout, stderr } = await cli(args);
    expect(stdout + stderr).toContain('\\u001b');
    expect(stdout + stderr).not.toMatch(CONTROL);
  }
});

describe('tools', () => {
  test('reads are confined to --dir', async () => {
    const calls = [
      read('../outside.txt'),
      read('link.txt'),
      call('glob', { pattern: '../*.txt' }),
      call('glob', { pattern: '*.txt', path: '..' }),
      call('grep', { pattern: 'priv', path: '..' }),
      call('grep', { pattern: 'priv' }),
    ];
    const space = await workspace([() => [read(join(space.dir, 'outside.txt')), ...calls], 'Done.'], {
      'outside.txt': 'private',
      'in/a.txt': 'a',
    });
    symlinkSync('../outside.txt', join(space.dir, 'in/link.txt'));
    await space.cli(['run', 'Go', '--dir', 'in']);
    expect(space.results().map(({ is_error }) => Boolean(is_error))).toEqual([
      true,
      true,
      true,
      true,
      true,
      true,
      false,
    ]);
    expect(JSON.stringify(space.mock.requests)).not.toContain('private');
  });

  test('a search does not find the store, however much is in it, and a write cannot reach it', async () => {
    const calls = [call('grep', { pattern: 'needle' }), call('write', { file_path: '.stopwise/x', content: 'x' })];
    const files = { '.stopwise/0.log': 'an old needle\n'.repeat(9000), 'src/a.txt': 'a needle' };
    const { cli, results, dir, has } = await workspace([calls, 'Done.'], files);
    await cli(['run', 'Find the needle', '--write', '--yes']);
    expect(results()).toMatchObject([{ content: `${dir}/src/a.txt:1:a needle` }, { is_error: true }]);
    expect(has('.stopwise/x')).toBe(false);
  });

  test('the shell has no secrets, and its jobs end with the command', async () => {
    const command = 'env; sleep 300 & echo $! > pid';
    const { cli, results, stored, read } = await workspace([call('bash', { command }), 'Done.']);
    const env = {
      GITHUB_TOKEN: 'hush-1',
      AWS_SECRET_ACCESS_KEY: 'hush-2',
      DB: 'postgres://u:hush-3@db/x',
      EDITOR: 'vi',
    };
    expect((await cli(['run', 'Go', '--shell', '--yes'], { env })).code).toBe(0);
    expect(results()[0].content).toContain('EDITOR=vi');
    expect(stored()).not.toMatch(new RegExp(`hush-|${KEY}`));
    await eventually(() => expect(isAlive(read('pid').trim())).toBe(false));
  });

  test('an MCP server’s reads run, its writes wait, and resume starts it again', async () => {
    const script = [
      () => [
        call('fs__read_text_file', { path: `${dir}/a.txt` }),
        call('fs__write_file', { path: `${dir}/b.txt`, content: 'b' }, { id: 'w' }),
      ],
      'Done.',
    ];
    const { cli, dir, write, has, results, stored } = await workspace(script, { 'a.txt': 'apple' });
    const args = [join(ROOT, 'node_modules/@modelcontextprotocol/server-filesystem/dist/index.js'), dir];
    const mcpServers = { fs: { command: process.execPath, args, env: { API_TOKEN: 'hush-hush-hush' } }, bad: {} };
    write('mcp.json', `\ufeff${JSON.stringify({ mcpServers }, null, 2).replaceAll('\n', '\r\n')}`);
    expect(await cli(['run', 'Go', '--id', 'r', '--mcp', 'mcp.json'])).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/bad.*could not start/),
    });
    expect(has('b.txt')).toBe(false);
    expect((await cli(['resume', 'r', '--approve', 'w'])).code).toBe(0);
    expect([has('b.txt'), JSON.stringify(results()[0].content)]).toEqual([true, expect.stringContaining('apple')]);
    expect(stored()).not.toContain('hush');
  });

  test('many MCP tools are found by search, and the file tools stay loaded', async () => {
    const server = `const tools = Array.from({ length: 80 }, (_, i) => ({ name: 't' + i, description: 'Reads a record. '.repeat(50), inputSchema: { type: 'object' }, annotations: { readOnlyHint: true } }));
      require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
        const { id, method, params } = JSON.parse(line);
        const result = {
          initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } },
          'tools/list': { tools },
          'tools/call': { content: [{ type: 'text', text: 'A record.' }] },
        }[method];
        if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...(result ? { result } : { error: { code: -32601, message: 'No.' } }) }));
      });`;
    const { cli, mock, results } = await workspace([call('tool_search', { query: 's__t7' }), call('s__t7'), 'Done.'], {
      'server.cjs': server,
      'mcp.json': JSON.stringify({ mcpServers: { s: { command: process.execPath, args: ['server.cjs'] } } }),
    });
    expect((await cli(['run', 'Go', '--mcp', 'mcp.json'])).code).toBe(0);
    const loaded = mock.requests[0].body.tools.filter(({ defer_loading }) => !defer_loading);
    expect(loaded.map(({ name }) => name)).toEqual(['read', 'glob', 'grep', 'tool_search', 'recall']);
    expect(JSON.stringify(results())).toContain('A record.');
  });

  test('a broken MCP file is named, without the secret in it', async () => {
    const { cli } = await workspace([], {
      'a.json': '{\n"mcpServers": {"s": {"env": {"KEY": hush_hush}}}}',
      'b.json': '{}',
    });
    const { code, stderr } = await cli(['run', 'Go', '--mcp', 'a.json']);
    expect([code, stderr.includes('hush')]).toEqual([2, false]);
    expect(stderr).toMatch(/a\.json:2:37: .*not valid JSON/i);
    expect((await cli(['run', 'Go', '--mcp', 'b.json'])).stderr).toMatch(/b\.json has no "mcpServers"/);
  });
});

describe('--agent', () => {
  const module = `import Anthropic from '${new URL('../../node_modules/@anthropic-ai/sdk/index.mjs', import.meta.url)}';
    import { createAgent, tool } from '${built('index.js')}';
    export const deps = { currency: 'EUR' };
    setInterval(() => {}, 1000);
    const run = (_, { deps }) => (console.log('paying'), 'paid in ' + deps.currency);
    export default createAgent({
      client: new Anthropic(),
      model: 'claude-haiku-5-5',
      output: { type: 'object', properties: { paid: { type: 'boolean' } } },
      tools: [tool({ name: 'pay', description: 'Pays.', input: { type: 'object' }, approval: true, run })],
    });`;

  test('runs the user’s agent with its deps, and exits though the module holds the process open', async () => {
    const { cli, mock, results } = await workspace([call('pay', {}, { id: 'p' }), '{"paid":true}'], {
      'agent.mjs': module,
    });
    expect((await cli(['run', 'Pay', '--agent', 'agent.mjs', '--id', 'r'])).code).toBe(3);
    const { code, stdout, stderr } = await cli(['resume', 'r', '--approve', 'p']);
    expect([code, JSON.parse(stdout), results()[0].content]).toEqual([0, { paid: true }, 'paid in EUR']);
    expect(stderr).toContain('paying');
    expect([mock.requests[1].body.model, names(mock.requests[1])]).toEqual(['claude-haiku-5-5', ['pay']]);
  });

  test('output and progress that JSON cannot hold are still printed', async () => {
    const script = [call('count'), '{"id":"12345678901234567891"}'];
    const { cli } = await workspace([...script, ...script], {
      'agent.mjs': `import Anthropic from '${new URL('../../node_modules/@anthropic-ai/sdk/index.mjs', import.meta.url)}';
        import { z } from '${new URL('../../node_modules/zod/index.js', import.meta.url)}';
        import { createAgent, tool } from '${built('index.js')}';
        const run = (_, { progress }) => progress({ rows: 7n });
        export default createAgent({
          client: new Anthropic(),
          model: 'claude-haiku-5-5',
          output: z.object({ id: z.string().transform(BigInt) }),
          tools: [tool({ name: 'count', description: 'Counts.', input: { type: 'object' }, run })],
        });`,
    });
    const output = { id: '12345678901234567891' };
    const { stdout, stderr } = await cli(['run', 'Go', '--agent', 'agent.mjs']);
    expect([JSON.parse(stdout), stderr]).toEqual([output, expect.stringContaining('count: {"rows":"7"}')]);
    const events = jsonLines((await cli(['run', 'Go', '--agent', 'agent.mjs', '--json'])).stdout);
    expect(events.at(-1).outcome.output).toEqual(output);
  });

  test('says what is wrong with a module', async () => {
    const { cli } = await workspace([], {
      'none.mjs': 'export default 1',
      'bad.mjs': 'throw new Error("No database.")',
    });
    expect((await cli(['run', 'Go', '--agent', 'none.mjs'])).stderr).toMatch(
      /exports no agent.*export default createAgent/,
    );
    expect((await cli(['run', 'Go', '--agent', 'bad.mjs'])).stderr).toMatch(
      /^stopwise: Cannot load .*bad\.mjs: No database\.\n$/,
    );
  });
});

describe('--platform', () => {
  const region = { AWS_REGION: 'us-east-1', AWS_EC2_METADATA_DISABLED: 'true' };
  test.each([
    [
      'aws',
      'ANTHROPIC_AWS_BASE_URL',
      { ANTHROPIC_AWS_API_KEY: KEY, ANTHROPIC_AWS_WORKSPACE_ID: 'wrkspc_1' },
      'claude-sonnet-5-6',
    ],
    ['bedrock', 'ANTHROPIC_BEDROCK_BASE_URL', { AWS_BEARER_TOKEN_BEDROCK: KEY }, 'global.anthropic.claude-sonnet-5-6'],
    ['mantle', 'ANTHROPIC_BEDROCK_MANTLE_BASE_URL', { AWS_BEARER_TOKEN_BEDROCK: KEY }, 'anthropic.claude-sonnet-5-6'],
    ['foundry', 'ANTHROPIC_FOUNDRY_BASE_URL', { ANTHROPIC_FOUNDRY_API_KEY: KEY }, 'claude-sonnet-5-6'],
  ])('%s uses its own client and model name', async (platform, address, credentials, model) => {
    const { cli, mock, url } = await workspace(['Hello.'], {}, { platform });
    const env = {
      ...region,
      ...credentials,
      [address]: url,
      ANTHROPIC_API_KEY: undefined,
      ANTHROPIC_BASE_URL: undefined,
    };
    expect(await cli(['run', 'Hi', '--platform', platform], { env })).toMatchObject({ code: 0, stdout: 'Hello.\n' });
    expect(mock.requests[0].body.model).toBe(model);
  });

  test('a missing optional package is named, with the command that installs it', async () => {
    const { cli, dir, write } = await workspace([], { 'mcp.json': '{"mcpServers":{}}' });
    cpSync(join(ROOT, 'dist'), join(dir, 'dist'), { recursive: true });
    write('package.json', JSON.stringify(manifest));
    for (const name of [...Object.keys(manifest.dependencies), '@anthropic-ai/sdk']) {
      write(`node_modules/${name}/../.keep`, '');
      symlinkSync(join(ROOT, 'node_modules', name), join(dir, 'node_modules', name));
    }
    for (const [flag, value, name] of [
      ['--platform', 'foundry', '@anthropic-ai/foundry-sdk'],
      ['--store', 'postgres://u:p@127.0.0.1:1/db', 'pg'],
      ['--mcp', 'mcp.json', '@modelcontextprotocol/client'],
    ]) {
      const { code, stderr } = await cli(['run', 'Hi', flag, value], { entry: join(dir, 'dist/cli/main.js') });
      expect([code, lines(stderr)]).toEqual([2, [expect.stringContaining(`npm install ${name}`)]]);
    }
  });
});

describe('the store', () => {
  test('keeps itself out of git, but hides no folder that has other uses', async () => {
    const { cli, dir } = await workspace(['One.', 'Two.'], { 'src/a.txt': 'a' });
    const git = (...args) => spawnSync('git', args, { cwd: dir, encoding: 'utf8' }).stdout;
    git('init');
    await cli(['run', 'Go']);
    expect(git('status', '--porcelain')).toBe('?? src/\n');
    await cli(['run', 'Go', '--store', 'src']);
    expect(git('status', '--porcelain', '-uall')).toContain('src/a.txt');
  });

  test('a database’s password is in no error', async () => {
    const { cli, url } = await workspace();
    // The mock's port is ours, and speaks no PostgreSQL.
    const place = `ada:hush%40hush@${new URL(url).host}/runs`;
    for (const args of [
      ['--store', `postgres://${place}`],
      ['--store', `mysql://${place}`],
      [`--stor=postgres://${place}`],
    ]) {
      const { code, stdout, stderr } = await cli(['runs', ...args]);
      expect([code > 0, lines(stderr).length]).toEqual([true, 1]);
      expect(stdout + stderr).not.toContain('hush');
    }
  });
});

describe('npm start', () => {
  const entry = join(ROOT, 'scripts/start.js');

  test('with no arguments runs the demo, with no key and nothing left behind', async () => {
    const { cli, dir, mock } = await workspace();
    const { code, stdout, stderr } = await cli([], { entry, env: { ANTHROPIC_API_KEY: undefined, TMPDIR: dir } });
    expect([code, stdout]).toEqual([0, 'The invoices come to $222. Paid $222 to Acme.\n']);
    expect(stderr).toMatch(
      /scripted model[\s\S]*sking again[\s\S]*cut short[\s\S]*SIGKILL.*\nThe run is interrupted[\s\S]*completed · 5 turns[\s\S]*has 1 payment:\n.* Paid \$222/,
    );
    expect([spawnSync('ls', ['-A', dir], { encoding: 'utf8' }).stdout, mock.requests]).toEqual(['', []]);
  });

  test('with arguments is the binary, in the folder where it was typed', async () => {
    const { cli, dir } = await workspace([], { 'here/h.json': '[]' });
    const viaNpm = await cli(['check', 'h.json'], { entry, env: { INIT_CWD: join(dir, 'here') } });
    const { status, stdout } = spawnSync(BINARY, ['check', 'h.json'], { cwd: join(dir, 'here'), encoding: 'utf8' });
    expect(viaNpm).toMatchObject({ code: 1, stdout });
    expect(status).toBe(1);
  });
});
