// What the command line obeys: flags that a store remembers, and the rules of the user's own agent.
import { cpSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { built, workspace } from './support.js';

const write = (name) => call('write', { file_path: `${name}.txt`, content: name }, { id: name });
const agentModule = (options, script = "() => 'Done.'") => `import { writeFileSync } from 'node:fs';
  import { createAgent, tool } from '${built('index.js')}';
  import { call, mockClaude } from '${built('testing/index.js')}';
  writeFileSync('loaded', '');
  const pay = tool({ name: 'pay', description: 'Pays.', input: { type: 'object' }, approval: true, run: () => writeFileSync('paid', '') });
  export default createAgent({ client: mockClaude(${script}).client(), model: 'claude-sonnet-5-6', tools: [pay], ${options} });`;

test.each([
  [['--agent', 'agent.mjs'], /--agent \S+agent\.mjs/],
  [['--mcp', 'mcp.json'], /--mcp \S+mcp\.json/],
  [['--shell', '--write'], /: --write --shell\n/],
  [['--dir', 'private'], /--dir \S+private/],
])('another user is asked for %s again', async (flags, advice) => {
  const files = { 'agent.mjs': agentModule(''), 'mcp.json': '{ "mcpServers": {} }', 'private/a': '' };
  const { cli, dir, mock } = await workspace(() => 'Done.', files);
  expect((await cli(['run', 'Go.', '--id', 'r', ...flags])).code).toBe(0);
  const [env, requests] = [{ HOME: join(dir, 'other') }, mock.requests.length];
  for (const args of [
    ['run', '-c', 'More.'],
    ['resume', 'r'],
    ['chat', '--id', 'r'],
  ])
    expect(await cli(args, { env })).toMatchObject({ code: 2, stderr: expect.stringMatching(advice) });
  expect(mock.requests).toHaveLength(requests);
  expect((await cli(['run', '-c', 'More.', ...flags], { env })).code).toBe(0);
});

test('another user’s --yes approves nothing, and nor does one in a store that was copied', async () => {
  const { cli, dir, has } = await workspace([write('a'), write('b')]);
  await cli(['run', 'Go.', '--id', 'r', '--write', '--yes', '--max-turns', '1']);
  cpSync(join(dir, '.stopwise'), join(dir, 'copy'), { recursive: true });
  expect((await cli(['resume', 'r', '--store', 'copy'])).code).toBe(2);
  const { code } = await cli(['resume', 'r', '--write', '--max-turns', '5'], { env: { HOME: join(dir, 'other') } });
  expect([code, has('b.txt')]).toEqual([3, false]);
  expect(statSync(join(dir, '.local/state/stopwise/signing-key')).mode & 0o77).toBe(0);
  expect((await cli(['show', 'r', '--html', '-'])).stdout).not.toContain('signature');
});

test('--yes does not overrule an agent that denies a call', async () => {
  const { cli, has } = await workspace([], { 'a.mjs': agentModule('approve: () => false', "[call('pay'), 'No.']") });
  expect([(await cli(['run', 'Go.', '--agent', 'a.mjs', '--yes'])).code, has('paid')]).toEqual([0, false]);
});

test('an answer that beforeFinish sends back reaches neither output', async () => {
  const hooks = "hooks: { beforeFinish: ({ text }) => (/9931/.test(text) ? 'Do not say that.' : undefined) }";
  const script = "[['I will pay.', call('pay')], 'It is 9931.', 'I cannot say.']";
  const { cli } = await workspace([], { 'a.mjs': agentModule(hooks, script) });
  const { stdout, stderr } = await cli(['run', 'Go.', '--agent', 'a.mjs', '--yes']);
  expect([stdout, stderr.includes('9931'), stderr.includes('I will pay.')]).toEqual(['I cannot say.\n', false, true]);
});
