// The recipe for Jest is run in test/package, which can install it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { content, createAgent, memoryStore, readRun, stopRun, tool } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { call, httpError, mockClaude, reply } from 'stopwise/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { projectOf } from '../support/listings.js';
import { sandbox } from '../support/programs.js';

const PAGE = 'docs/recipes.md';
const model = 'claude-sonnet-5-6';

/** Imports a recipe into this process, with its client on a mock and its store in a folder of its own. */
async function load(name, script) {
  const { mock, env, cwd } = await sandbox(script);
  const before = process.cwd();
  for (const key of ['ANTHROPIC_BASE_URL', 'ANTHROPIC_API_KEY']) vi.stubEnv(key, env[key]);
  process.chdir(cwd);
  onTestFinished(() => {
    process.chdir(before);
    vi.unstubAllEnvs();
  });
  return { mock, ...(await import(`${projectOf(PAGE)}/${name}.js`)) };
}

function start(args, options) {
  const child = spawn(process.execPath, args, { ...options, stdio: ['pipe', 'pipe', 'inherit'] });
  onTestFinished(() => child.kill('SIGKILL'));
  let stdout = '';
  child.stdout.on('data', (text) => (stdout += text));
  return { child, ended: once(child, 'close').then(([code]) => ({ code, stdout })) };
}

test('a chat streams each answer, and goes on in a new process', async () => {
  const { cwd, env, mock } = await sandbox(({ body }) => `That makes ${body.messages.length}.`);
  const program = `${projectOf(PAGE)}/chat.js`;
  function type(lines) {
    const { child, ended } = start([program], { cwd, env });
    child.stdin.end(lines);
    return ended;
  }
  expect(await type('Hello\n\nAgain\n')).toEqual({ code: 0, stdout: 'That makes 1.\nThat makes 3.\n' });
  expect(await type('I am back\n')).toEqual({ code: 0, stdout: 'That makes 5.\n' });
  expect(mock.rejected).toEqual([]);
});

test('a hand-off holds for the next message, and can be passed back', async () => {
  const script = [call('to_billing', {}), 'Refunded.', call('to_triage', {}), 'We open at nine.'];
  const { answer, mock } = await load('desk', script);
  expect((await answer('7', 'I was charged twice.')).text).toBe('Refunded.');
  expect((await answer('7', 'When do you open?')).text).toBe('We open at nine.');
  expect(mock.requests.map(({ body }) => body.model.split('-')[1])).toEqual(['haiku', 'sonnet', 'sonnet', 'haiku']);
  expect(mock.rejected).toEqual([]);
});

test('a webhook that comes early, meets an outage and comes twice answers its call once', async () => {
  const script = [call('inspect_return', { orderId: '881' }), httpError(401), 'It is intact.'];
  const { agent, onWebhook, mock } = await load('returns', script);
  const [statuses, told] = [[], new Set()];
  let body;
  let early;
  const deliver = async () =>
    statuses.push(
      await onWebhook(body, deps).then(
        () => 200,
        () => 503,
      ),
    );
  const deps = {
    tellCustomer: (runId, text) => told.add(`${runId}: ${text}`),
    orderInspection(_, replyTo) {
      body = { ...replyTo, report: 'No damage.' };
      early = deliver();
    },
  };
  expect((await agent.run('I sent order 881 back.', { id: 'return-881', deps })).status).toBe('waiting');
  await early;
  for (let i = 0; i < 2; i++) await deliver();

  expect([statuses, [...told]]).toEqual([[503, 200, 200], ['return-881: It is intact.']]);
  expect(mock.requests.at(-1).body.messages.at(-1).content).toMatchObject([{ content: 'No damage.' }]);
  expect([mock.requests.length, mock.rejected]).toEqual([3, []]);
});

test('a card number reaches neither the model nor the store', async () => {
  const card = '4242 4242 4242 4242';
  const { hooks } = await import(`${projectOf(PAGE)}/redaction.js`);
  const runs = {
    value: () => ({ card }),
    blocks: () => content([{ type: 'text', text: card }]),
    error: () => Promise.reject(new Error(`${card} was declined`)),
  };
  const tools = Object.entries(runs).map(([name, run]) =>
    tool({ name, description: name, input: { type: 'object' }, run }),
  );
  const mock = mockClaude([Object.keys(runs).map((name) => call(name, {})), 'Done.', 'Noted.']);
  const store = memoryStore();
  const agent = createAgent({ client: mock.client(), model, tools, hooks, store });
  await agent.run(`My card is ${card}.`, { id: 'a' });
  await agent.run([{ type: 'text', text: `Yes, ${card}.` }], { id: 'a' });

  const { messages } = mock.requests.at(-1).body;
  expect(JSON.stringify(messages).match(/\[card\]/g)).toHaveLength(5);
  expect(messages[2].content).toMatchObject([{}, { content: [{ type: 'text', text: '[card]' }] }, { is_error: true }]);
  expect(JSON.stringify([mock.requests, await store.read('a')])).not.toContain('4242 4242');
});

test("one customer's allowance runs out across chats, and another's does not", async () => {
  const dear = reply('A long answer.', { usage: { output_tokens: 2_000_000 } });
  const { answer, mock } = await load('allowance', [dear, 'Hello.']);
  expect(await answer('ann', '1', 'Tell me everything.')).toBe('A long answer.');
  expect(await answer('ann', '2', 'And more.')).toBe("You have used this month's allowance.");
  expect(await answer('bob', '1', 'Hi.')).toBe('Hello.');
  expect(mock.requests.map(({ body }) => body.messages.length)).toEqual([1, 1]);
});

test('SIGTERM lets a write finish, and the next process picks up what nobody stopped', async () => {
  const { cwd, env, mock } = await sandbox(({ body }) => (body.messages.length === 1 ? call('pay', {}) : 'Paid.'));
  const dir = projectOf(PAGE);
  writeFileSync(
    `${dir}/main.js`,
    `import { once } from 'node:events';
    import { setTimeout } from 'node:timers/promises';
    import Anthropic from '@anthropic-ai/sdk';
    import { createAgent, tool } from 'stopwise';
    import { fileStore } from 'stopwise/node';
    import { tracked, work } from './worker.js';

    const signalled = once(process, 'SIGTERM');
    let paying = 0;
    async function run() {
      if (++paying === 2) process.kill(process.pid, 'SIGTERM');
      await signalled;
      await setTimeout(50);
      console.log('paid');
    }
    const store = fileStore('.stopwise');
    const tools = [tool({ name: 'pay', description: 'Pays.', input: { type: 'object' }, run })];
    const agent = createAgent({ name: 'payer', client: new Anthropic(), model: '${model}', tools, store });
    for (const id of process.argv.slice(2)) void tracked(agent.start('Pay.', { id }));
    await work(agent, store);`,
  );
  const store = fileStore(`${cwd}/.stopwise`);
  const statuses = () => Promise.all(['a', 'b'].map(async (id) => (await readRun(store, id)).status));

  expect(await start([`${dir}/main.js`, 'a', 'b'], { cwd, env }).ended).toEqual({ code: 0, stdout: 'paid\npaid\n' });
  expect(await statuses()).toEqual(['aborted', 'aborted']);
  await stopRun(store, 'b');
  const { child, ended } = start([`${dir}/main.js`], { cwd, env });
  await expect.poll(statuses, { timeout: 30_000 }).toContain('completed');
  child.kill('SIGTERM');
  expect(await ended).toEqual({ code: 0, stdout: '' });
  expect([await statuses(), mock.requests.length]).toEqual([['completed', 'aborted'], 3]);
});

test('a file is read, and one that is no PDF fails its task', async () => {
  const { totalOf, mock } = await load('invoices', ['64.']);
  writeFileSync('good.pdf', '%PDF-1.4\n%%EOF\n');
  writeFileSync('bad.pdf', 'Not found');
  expect((await totalOf('good.pdf')).output).toBe('64.');
  expect([(await totalOf('bad.pdf')).error.code, mock.requests.length]).toEqual(['unreadable_input', 1]);
});

test("a note outlasts its conversation, and is only its user's", async () => {
  const path = '/memories/tea.md';
  const view = call('memory', { command: 'view', path });
  const note = call('memory', { command: 'create', path, file_text: 'Likes oolong.' });
  const { answer, mock } = await load('memory', [note, 'Noted.', view, 'Oolong.', view, 'I do not know.']);
  await answer(1, 'I like oolong.');
  expect(JSON.stringify((await answer(1, 'What do I like?')).messages)).toContain('Likes oolong.');
  expect(JSON.stringify((await answer(2, 'What do I like?')).messages)).not.toContain('Likes oolong.');
  expect(mock.rejected).toEqual([]);
});
