// A few long sessions on a real pseudo-terminal, since each process costs a second.
import { readRun } from 'stopwise';
import { broken, call } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { gate } from '../support/agents.js';
import { built, eventually, hasTerminal, workspace } from './support.js';

const terminal = { terminal: true, env: { NO_COLOR: '1' } };
const edit = (old_string, new_string) => call('edit', { file_path: 'a.txt', old_string, new_string });
const bash = (command) => call('bash', { command });
const lastText = ({ body }) => body.messages.at(-1).content.at(-1).text;

/** A step that the mock serves only once `open` is called. */
function gated(step) {
  const opened = gate();
  return { open: opened.open, step: () => opened.then(() => step) };
}

/** Types each answer once its own question has appeared. */
async function answer(run, prompt, answers, asked = 0) {
  for (const [i, text] of answers.entries()) {
    await run.until(prompt, asked + i + 1);
    run.type(`${text}\r`);
  }
}

describe.skipIf(!hasTerminal)('in a pseudo-terminal, which needs python3', () => {
  test('type-ahead never answers, an edit is shown as a diff, and "always" covers what it says', async () => {
    const first = gated([edit('one', 'ONE'), edit('two', '2'), edit('three', '3')]);
    const commands = ['echo a >> log', 'echo a >> log', 'echo b >> log'].map(bash);
    const space = await workspace([first.step, commands, 'Done.'], { 'a.txt': 'one\ntwo\nthree\n' });
    const run = space.start(['run', 'Go', '--write', '--shell', '--id', 'r', '--by', 'ada'], terminal);
    await run.until('turn 1');
    // A whole line, and a key that the terminal holds until Enter.
    run.type('y\ry');
    await run.until('y\r\ny');
    first.open();
    await answer(run, '[y/N]', ['', 'a', 'a', 'n']);

    const { code, stdout } = await run.done;
    expect([code, space.read('a.txt'), space.read('log')]).toEqual([0, 'one\n2\n3\n', 'a\na\n']);
    expect(stdout).toContain('│ @@ -1,3 +1,3 @@\r\n  │  one\r\n  │ -two\r\n  │ +2\r\n  │  three\r\n');
    expect(stdout).toContain(`every call to edit on any file in ${space.dir}, until stopwise exits`);
    expect(stdout).toContain('this exact bash command');
    const decided = (await readRun(space.store, 'r')).events.filter(({ type }) => type === 'decision');
    expect(decided.map(({ by }) => by)).toEqual(['ada', ...Array(4).fill('ada (always)'), 'ada']);
  });

  test('a chat is steered, stopped, asked about the write that this cut off, and left', async () => {
    const first = gated('Thinking.');
    const script = [first.step, 'Brief.', broken('Once upon a time', 'stall', { after: -3 })];
    const space = await workspace([...script, bash('touch began; sleep 60'), 'Noted.']);
    const run = space.start(['chat', '--shell', '--id', 'r'], terminal);
    await answer(run, '> ', ['Hello']);
    await run.until('turn 1');
    run.type('be brief\r');
    await eventually(() => expect(space.stored()).toContain('be brief'));
    first.open();
    await answer(run, 'completed', ['A story']);
    await run.until('Once upon a time');
    run.type('\x03');
    await answer(run, 'aborted', ['Run it']);
    await answer(run, '[y/N]', ['y']);
    await eventually(() => expect(space.has('began')).toBe(true));
    run.type('\x03');
    await answer(run, 'Did it take effect?', ['y it began']);
    await eventually(() => expect(space.stored()).toContain('it began'));
    run.type('Two\rlines\r');
    await run.until('completed', 2);
    run.type('\x04');

    expect(await run.done).toMatchObject({ code: 0, stdout: expect.stringContaining('stopwise chat --id r') });
    expect(space.mock.requests.map(lastText)).toEqual(['Hello', 'be brief', 'A story', 'Run it', 'Two\nlines']);
    expect(space.results()).toMatchObject([{ content: 'it began' }]);
  });

  test('Ctrl-C in the middle of a write asks about it, and resume then carries on', async () => {
    const { start, has, cli, results } = await workspace([bash('touch began; sleep 60'), 'Done.']);
    const run = start(['run', 'Go', '--shell', '--yes', '--id', 'r'], terminal);
    await eventually(() => expect(has('began')).toBe(true));
    run.type('\x03');
    await answer(run, 'Did it take effect?', ['y it began']);
    expect([(await run.done).code, (await cli(['resume', 'r'])).code]).toEqual([130, 0]);
    expect(results()).toMatchObject([{ content: 'it began' }]);
  });

  test('a call in doubt and a deferred one are asked about, or answered later with a flag', async () => {
    const module = `import Anthropic from '${new URL('../../node_modules/@anthropic-ai/sdk/index.mjs', import.meta.url)}';
      import { createAgent, later, tool, UnknownOutcome } from '${built('index.js')}';
      const make = (name, run) => tool({ name, description: name, input: { type: 'object' }, run });
      const tools = [make('pay', () => { throw new UnknownOutcome('Lost.'); }), make('ask', () => later({ form: 7 }))];
      export default createAgent({ client: new Anthropic(), model: 'claude-sonnet-5-6', tools });`;
    const asks = [call('ask', {}, { id: 'one' }), call('ask', {}, { id: 'two' })];
    const { start, cli, results } = await workspace([call('pay'), asks, 'Done.'], { 'a.mjs': module });
    const run = start(['run', 'Go', '--agent', 'a.mjs', '--id', 'r'], terminal);
    await answer(run, 'Did it take effect?', ['n']);
    await answer(run, 'Result:', ['blue', '']);
    expect(await run.done).toMatchObject({
      code: 3,
      stdout: expect.stringMatching(/form: 7[\s\S]*--result two=VALUE/),
    });
    expect((await cli(['resume', 'r', '--error', 'two=Nobody came.'])).code).toBe(0);
    expect(results()).toMatchObject([{ content: 'blue' }, { content: 'Nobody came.', is_error: true }]);
  });
});

test('-c continues the latest run of this folder, and a piped chat has a task for each line', async () => {
  const files = { 'AGENTS.md': '\ufeffUse tabs.\r\n', 'other/x': '' };
  const { cli, mock, dir } = await workspace(['One.', 'Two.', 'Elsewhere.', 'Three.'], files);
  const env = { STOPWISE_STORE: `${dir}/shared` };
  const chat = await cli(['chat', '--write'], { env, input: 'First\r\n\r\nSecond' });
  expect(chat).toMatchObject({ code: 0, stdout: 'One.\nTwo.\n', stderr: expect.stringContaining('AGENTS.md') });
  await cli(['run', 'Other'], { env, folder: 'other' });
  expect((await cli(['run', '-c', 'Third'], { env })).stdout).toBe('Three.\n');

  const [, , other, third] = mock.requests.map(({ body }) => body);
  expect([other.system, third.messages.length]).toEqual([undefined, 5]);
  expect(third.system[0].text).toMatch(new RegExp(`folder ${dir}, on \\w+[\\s\\S]*\\n\\nUse tabs\\.$`));
});
