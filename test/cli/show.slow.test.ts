// What `show` tells of a run, and the commands that it and the report offer. The report's page is in test/browser.
import { execFile } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { promisify } from 'node:util';
import { createAgent, later, readRun, sharedBudget, tool } from 'stopwise';
import { call, httpError, mockClaude, reply } from 'stopwise/testing';
import { expect, test, vi } from 'vitest';
import { incident } from './incident.js';
import { built, eventually, KEY, workspace } from './support.js';

const model = 'claude-sonnet-5-6';
const define = (name, run, options) =>
  tool({ name, description: 'A tool.', input: { type: 'object' }, run, ...options });
const inOrder = (...texts) =>
  new RegExp(texts.map((text) => text.replace(/[$()*+.?[\]{}]/g, '\\$&')).join('[\\s\\S]*'));

test('the transcript tells who decided what, and all that changed on the way', async () => {
  const { cli, store } = await workspace();
  await incident(store, 'r', (ms) => vi.setSystemTime(Date.now() + ms)).finally(() => vi.useRealTimers());
  expect((await cli(['show', 'r'])).stdout).toMatch(
    inOrder(
      'customer: cus_4417',
      'System prompt\n  You are the first line',
      'Tools find_order, courier_log',
      'pinned as order',
      '(data) {"cents":7900}',
      '✓ server tool',
      'deferred · result given by the portal',
      '(deferred with) {"form":"upload"}',
      'It expired in a pause of 42m',
      'to_billing handed the conversation',
      'Tools added: refund, voucher, send_email.',
      'You work in billing',
      'cents: 9900\n    As edited by alice: orderId: "A-1042", cents: 7900',
      'edited and approved by alice · interrupted write · result given by bob',
      '✗ denied by alice',
      'stopwise resume r --approve toolu_email --agent MODULE',
    ),
  );
});

test('the transcript tells of guards, reminders, a model for one turn, a late result and an edit', async () => {
  const { cli, store } = await workspace();
  const script = [call('ask', {}, { id: 'q' }), 'A secret.', call('peek'), 'Noted.', 'Again.'];
  const agent = createAgent({
    client: mockClaude(script).client(),
    model,
    store,
    tools: [define('ask', () => later()), define('peek', () => 'A secret.')],
    hooks: {
      beforeInput: ({ input }) => (input === 'Rude.' ? { reject: 'Be polite.' } : undefined),
      beforeRequest: ({ turn }) => (turn === 2 ? { model: 'claude-haiku-4-5' } : undefined),
      afterTool: ({ name }) => (name === 'peek' ? JSON.parse('{') : undefined),
      beforeFinish: ({ text }) => (text === 'A secret.' ? { replace: 'No comment.' } : undefined),
      remind: () => 'Keep it short.',
    },
  });
  for (const input of ['Ask.', 'Rude.', 'Well?']) await agent.run(input, { id: 'r' });
  await agent.resume('r', { decisions: { q: { type: 'result', value: 'Blue.', by: 'sam' } } });
  await agent.run('Peek.', { id: 'r', inputId: 'peek' });
  await agent.run('Do not peek.', { id: 'r', replaces: 'peek' });
  const { stdout } = await cli(['show', 'r']);
  expect(stdout).not.toContain('A secret.');
  expect(stdout).toMatch(
    inOrder(
      '(reminder) Keep it short.',
      'deferred · result given by sam · late result',
      'beforeInput rejected an input: Be polite.',
      'beforeFinish replaced the answer.\n  No comment.',
      'The result of ask came late',
      'Task · undone by an edit\n  Peek.',
      'withheld',
      'Turn 4 · claude-haiku-4-5',
      'no longer sees turns 3 to 4',
      `Turn 5 · ${model}`,
    ),
  );
});

test('a summary that repaired a rejection says which turns it replaced', async () => {
  const { cli, store } = await workspace();
  const tooLong = httpError(400, { message: 'prompt is too long: 9000 tokens > 8000 maximum' });
  const script = [...[1, 2, 3, 4, 5].map((n) => call('page', { n })), tooLong, 'Done.'];
  const tools = [define('page', ({ n }) => `${n} `.repeat(2000), { effect: 'read' })];
  const { messages } = await createAgent({ client: mockClaude(script).client(), model, store, tools }).run('Go.', {
    id: 'r',
  });
  const firstKept = messages.find(({ role }) => role === 'assistant').content[0].input.n;
  expect((await cli(['show', 'r'])).stdout).toContain(`A summary replaced turns 1 to ${firstKept - 1} (`);
});

test('a shared budget that ran out is named, and no flag is offered to raise it', async () => {
  const { cli, store } = await workspace();
  const budget = sharedBudget(store, 'acme', { usd: 0.0001 });
  await createAgent({ client: mockClaude([]).client(), model, store, budget, limits: { usd: 5 } }).run('Go.', {
    id: 'r',
  });
  expect((await cli(['show', 'r'])).stdout).toContain(
    'The shared budget acme, of $0.0001, ran out; this task used $0.00.\n  Once it is raised: stopwise resume r --agent MODULE\n',
  );
});

/** Gives the commands of a run's report to a shell, as they are copied, from another folder of the project. */
async function pasting(script) {
  const space = await workspace(script);
  const entry = new URL(built('cli/main.js')).pathname;
  // As after `npm install`: the program is in the project, and is not on the PATH.
  space.write('package.json', '{}');
  space.write('bin/.keep', '');
  space.write('node_modules/.bin/stopwise', `#!/bin/sh\nexec '${process.execPath}' '${entry}' "$@"\n`);
  chmodSync(`${space.dir}/node_modules/.bin/stopwise`, 0o755);
  const { ANTHROPIC_CONFIG_DIR, PATH } = process.env;
  const env = {
    PATH,
    HOME: space.dir,
    npm_config_offline: 'true',
    npm_config_update_notifier: 'false',
    ANTHROPIC_CONFIG_DIR,
    ANTHROPIC_API_KEY: KEY,
    ANTHROPIC_BASE_URL: space.url,
  };
  const entities = { '&quot;': '"', '&lt;': '<', '&gt;': '>', '&amp;': '&' };
  return {
    ...space,
    async report(id) {
      const { stdout } = await space.cli(['show', '--html', '-', '--', id]);
      const commands = [...stdout.matchAll(/<code class="command">(.*?)<\/code>/gs)].map(([, markup]) =>
        markup.replace(/<\/?var>/g, '').replace(/&\w+;/g, (entity) => entities[entity]),
      );
      return { markup: stdout, commands };
    },
    paste: (command) => promisify(execFile)('sh', ['-c', `${command} < /dev/null`], { cwd: `${space.dir}/bin`, env }),
  };
}

test('the report’s commands approve a call and raise a limit, whatever the run is called', async () => {
  const id = `-it's "$(touch oops)" <b> 👩‍💻`;
  const write = call('write', { file_path: 'a.txt', content: 'a' });
  const { cli, report, paste, read, has, store } = await pasting([write, reply('Done.')]);
  await cli(['run', 'Write it.', '--write', '--max-turns', '1', `--id=${id}`]);
  await expect(paste((await report(id)).commands[0])).rejects.toMatchObject({ code: 4 });
  const { markup, commands } = await report(id);
  expect([read('a.txt'), markup.includes('1 of 1 turns used')]).toEqual(['a', true]);
  await paste(commands[0]);
  expect([(await readRun(store, id)).status, has('bin/oops')]).toEqual(['completed', false]);
});

test.each([
  ['usd', 0.0001, '$0.00 of $0.0001 used', '--max-usd 0.5'],
  ['tokens', 10, '0 of 10 tokens used', '--max-tokens 100000'],
])('an agent’s own limit on %s is given, with a command that gets past it', async (name, ceiling, used, flag) => {
  const { write, cli, report, paste, dir } = await pasting([]);
  const source = `import { createAgent } from '${built('index.js')}';
    import { mockClaude } from '${built('testing/index.js')}';
    export default createAgent({ client: mockClaude(['Done.']).client(), model: '${model}', limits: { ${name}: ${ceiling} } });`;
  write('agent.mjs', source);
  await cli(['run', 'Go.', '--id', 'r', '--agent', `${dir}/agent.mjs`]);
  const { markup, commands } = await report('r');
  expect([markup.includes(used), commands]).toEqual([true, [expect.stringContaining(flag)]]);
  expect((await paste(commands[0])).stdout).toBe('Done.\n');
});

test('a write that a crash cut off is marked before any resume, and its command settles it', async () => {
  const { start, report, paste, results, has } = await pasting([
    call('bash', { command: 'touch paid; sleep 30' }),
    'Done.',
  ]);
  const { child, done } = start(['run', 'Go.', '--shell', '--yes', '--id', 'r']);
  await eventually(() => expect(has('paid')).toBe(true));
  child.kill('SIGKILL');
  await done;
  const { markup, commands } = await report('r');
  expect(markup).toContain('interrupted write');
  await paste(commands[0].replace('VALUE', 'paid'));
  expect(results()[0].content).toBe('paid');
});
