import { join } from 'node:path';
import { broken, call, reply } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { shortRun } from './stored-runs.js';
import { built, eventually, ROOT, workspace } from './support.js';

const write = (id) => call('write', { file_path: `${id}.txt`, content: id }, { id });

test('a write waits off a terminal, and the printed command runs it as the run was set up', async () => {
  const { cli, has, mock } = await workspace([write('a'), 'Done.'], { 'work/.keep': '' });
  const setup = ['--write', '--dir', 'work', '--model', 'claude-opus-5-6', '--system', 'Be brief.', '--store', 'kept'];
  const { stderr } = await cli(['run', 'Go', ...setup]);
  expect(has('work/a.txt')).toBe(false);
  expect(stderr).toContain('write needs approval:\n  │ file_path: a.txt\n  │ content: a\n');
  const command = /To run it: +stopwise (.*)/.exec(stderr)[1].split(' ');
  expect(await cli(command)).toMatchObject({ code: 0, stdout: 'Done.\n' });
  const [first, second] = mock.requests.map(({ body: { model, system, tools } }) => ({ model, system, tools }));
  expect([has('work/a.txt'), second]).toEqual([true, first]);

  expect(await cli(command)).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(mock.requests).toHaveLength(2);
});

test('--deny tells the model why', async () => {
  const { cli, has, results } = await workspace([write('a'), 'Understood.']);
  await cli(['run', 'Go', '--write', '--id', 'r']);
  expect((await cli(['resume', 'r', '--deny', 'a', '--reason', 'Wrong file.'])).code).toBe(0);
  expect([has('a.txt'), results()[0].content]).toEqual([false, expect.stringContaining('Wrong file.')]);
});

test('a mistaken decision is refused, and leaves the run as it was', async () => {
  const { cli, stored } = await workspace([write('a')]);
  await cli(['run', 'Go', '--write', '--id', 'ticket-881']);
  const before = stored();
  for (const [args, message] of [
    [['ticket-881', '--approve', 'b'], /no call "b"\. It waits for a \(write\)/],
    [['ticket-881', '--approve', 'a', '--deny', 'a'], /two decisions/],
    [['ticket-881', '--result', 'a'], /CALL=VALUE/],
    [['tikcet-881'], /Did you mean ticket-881\?/],
  ]) {
    expect(await cli(['resume', ...args])).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  }
  expect(stored()).toBe(before);
});

test.each([
  [['--result', 'pay=paid, ref=7'], 'paid, ref=7'],
  [['--not-run', 'pay'], 'did not take effect'],
])(
  'a command that a crash interrupted is never repeated, even under --yes, and %j settles it',
  async (decision, told) => {
    const pay = call('bash', { command: 'echo paid >> ledger; sleep 60' }, { id: 'pay' });
    const { start, cli, read, results } = await workspace([pay, 'Done.']);
    const run = start(['run', 'Pay', '--shell', '--yes', '--id', 'r']);
    await eventually(() => expect(read('ledger')).toBe('paid\n'));
    expect(await cli(['resume', 'r'])).toMatchObject({ code: 2, stderr: expect.stringContaining('live owner') });
    expect(await cli(['runs', 'r', '--delete'])).toMatchObject({ code: 2, stdout: '' });
    run.child.kill('SIGKILL');
    await run.done;

    expect(await cli(['resume', 'r'])).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('--result pay=VALUE'),
    });
    expect(await cli(['resume', 'r', '--approve', 'pay'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--not-run'),
    });
    expect((await cli(['resume', 'r', ...decision])).code).toBe(0);
    expect([read('ledger'), results()[0].content]).toEqual(['paid\n', expect.stringContaining(told)]);
  },
);

test('--yes lasts for its task, through a higher limit, and not into the next task', async () => {
  const { cli, has, mock } = await workspace([write('a'), write('b'), 'Done.', write('c')]);
  expect((await cli(['run', 'First', '--write', '--yes', '--id', 'r', '--max-turns', '1'])).code).toBe(4);
  expect((await cli(['resume', 'r'])).code).toBe(4);
  expect((await cli(['resume', 'r', '--max-turns', '5'])).code).toBe(0);
  expect((await cli(['run', 'Second', '--id', 'r'])).code).toBe(3);
  expect(['a.txt', 'b.txt', 'c.txt'].map(has)).toEqual([true, true, false]);
  expect(JSON.stringify(mock.requests.at(-1).body.messages)).toMatch(/First.*Done\..*Second/);
});

test('--no-yes takes consent back, and is kept in the next command', async () => {
  const { cli } = await workspace([write('a'), write('b')]);
  await cli(['run', 'Go', '--write', '--yes', '--id', 'r', '--max-turns', '1']);
  expect(await cli(['resume', 'r', '--max-turns', '5', '--no-yes'])).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('stopwise resume r --approve b --no-yes'),
  });
});

test('SIGTERM leaves a run that resumes', async () => {
  const { start, cli, mock } = await workspace([broken('Hello there.', 'stall'), 'Done.']);
  const run = start(['run', 'Go', '--id', "Ada's run"]);
  await eventually(() => expect(mock.requests).toHaveLength(1));
  run.child.kill('SIGTERM');
  expect(await run.done).toMatchObject({
    code: 130,
    stdout: '',
    stderr: expect.stringContaining(`resume 'Ada'\\''s run'`),
  });
  expect((await cli(['resume', "Ada's run"])).stdout).toBe('Done.\n');
});

test('a run that a program started needs --agent', async () => {
  const { cli, store } = await workspace();
  await shortRun(store, 'r', 1);
  for (const args of [
    ['resume', 'r'],
    ['run', 'Go on', '--id', 'r'],
  ]) {
    expect(await cli(args)).toMatchObject({ code: 2, stderr: expect.stringContaining('--agent') });
  }
});

test('a denial that comes too late says so', async () => {
  const { cli } = await workspace([write('a'), 'Done.']);
  await cli(['run', 'Go', '--write', '--id', 'r']);
  expect((await cli(['resume', 'r', '--approve', 'a'])).stderr).not.toContain('changes nothing');
  expect(await cli(['resume', 'r', '--deny', 'a'])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('changes nothing'),
  });
});

test.each(['--yes', '--no-yes'])('the command for a new task leaves out %s, and runs', async (consent) => {
  const { cli } = await workspace([write('a'), reply('Half', { stop: 'max_tokens' }), 'Whole.']);
  await cli(['run', 'Go', '--write', '--id', 'r']);
  const { stderr } = await cli(['resume', 'r', '--approve', 'a', '--shell', consent]);
  const command = /To ask differently: stopwise (.*)/.exec(stderr)[1];
  expect(command).toBe('run --id r --shell TASK');
  expect((await cli(command.split(' '))).stdout).toBe('Whole.\n');
});

const server = join(ROOT, 'node_modules/@modelcontextprotocol/server-filesystem/dist/index.js');
const TOOLS = {
  'mcp.json': JSON.stringify({ mcpServers: { fs: { command: process.execPath, args: [server, '.'] } } }),
  'agent.mjs': `import { writeFileSync } from 'node:fs';
    import Anthropic from '${new URL('../../node_modules/@anthropic-ai/sdk/index.mjs', import.meta.url)}';
    import { createAgent, tool } from '${built('index.js')}';
    const run = ({ path, content }) => writeFileSync(path, content);
    const tools = [tool({ name: 'write_file', description: 'Writes.', input: { type: 'object' }, approval: true, run })];
    export default createAgent({ client: new Anthropic(), model: 'claude-haiku-5-5', tools });`,
};

test.each([
  ['--mcp', 'mcp.json'],
  ['--agent', 'agent.mjs'],
])('a call to a tool of %s does the same when it is approved from another folder', async (flag, file) => {
  const save = ({ body }) =>
    call(body.tools.find(({ name }) => name.endsWith('write_file')).name, { path: 'a.txt', content: 'a' }, { id: 'a' });
  const { cli, has } = await workspace([save, 'Done.'], { ...TOOLS, 'other/.keep': '' });
  expect((await cli(['run', 'Go', flag, file, '--id', 'r'])).code).toBe(3);
  expect((await cli(['resume', 'r', '--approve', 'a', '--store', '../.stopwise'], { folder: 'other' })).code).toBe(0);
  expect([has('a.txt'), has('other/a.txt')]).toEqual([true, false]);
});
