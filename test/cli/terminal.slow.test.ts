import { broken, call, reply } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { built, ESCAPES, hasTerminal, workspace } from './support.js';

const write = (id) => call('write', { file_path: `${id}.txt`, content: id }, { id });
const terminal = { terminal: true, env: { NO_COLOR: '1' } };

describe.skipIf(!hasTerminal)('in a pseudo-terminal, which needs python3', () => {
  test('each call is asked about, and only a yes runs it', async () => {
    const { start, has, results } = await workspace([['a', 'b', 'c'].map(write), 'All done.']);
    const run = start(['run', 'Go', '--write'], terminal);
    for (const [i, answer] of ['maybe', 'y', 'n, wrong file', ''].entries()) {
      await run.until('[y/N]', i + 1);
      run.type(`${answer}\n`);
    }
    const { code, stdout } = await run.done;
    expect([code, ...['a.txt', 'b.txt', 'c.txt'].map(has)]).toEqual([0, true, false, false]);
    expect(results()[1].content).toContain('Reason: wrong file');
    expect(stdout.split('All done.')).toHaveLength(2);
  });

  test('the prompt shows all of a command, with nothing hidden, and Ctrl-D leaves it waiting', async () => {
    const command = `echo ${'x'.repeat(5000)}${'\n'.repeat(40)}touch made #\r${ESCAPES}\u202eecho safe`;
    const { start, has } = await workspace([call('bash', { command })]);
    const run = start(['run', 'Go', '--shell'], terminal);
    await run.until('[y/N]');
    expect(run.seen.stdout).toContain(`echo ${'x'.repeat(5000)}\r\n`);
    expect(run.seen.stdout).toMatch(
      /│ +touch made #\\u000d\\u001b.*\\u202eecho safe\r\n.*always.*\r\n {2}Run it \(42 lines/,
    );
    expect(run.seen.stdout).not.toContain('\x1b');
    run.type('\x04');
    expect([(await run.done).code, has('made')]).toEqual([3, false]);
  });

  test('parallel calls are asked about one at a time, and each answer goes to its own call', async () => {
    const module = `import Anthropic from '${new URL('../../node_modules/@anthropic-ai/sdk/index.mjs', import.meta.url)}';
      import { createAgent, tool } from '${built('index.js')}';
      const send = tool({ name: 'send', description: 'Sends.', input: { type: 'object' }, parallel: true, approval: true, run: ({ to }) => 'sent to ' + to });
      export const agent = createAgent({ client: new Anthropic(), model: 'claude-sonnet-5-6', tools: [send] });`;
    const { start, results } = await workspace([[call('send', { to: 'ada' }), call('send', { to: 'bob' })], 'Done.'], {
      'a.mjs': module,
    });
    const run = start(['run', 'Go', '--agent', 'a.mjs'], terminal);
    await run.until('[y/N]');
    expect(run.seen.stdout).toMatch(/│ to: ada\r\n.*always.*\r\n {2}Run it\? \[y\/N\] $/);
    run.type('n\n');
    await run.until('[y/N]', 2);
    run.type('y\n');
    await run.done;
    expect(results()).toMatchObject([{ is_error: true }, { content: 'sent to bob' }]);
  });

  test('text streams, and Ctrl-C aborts and prints how to resume', async () => {
    const { start, cli } = await workspace([broken('Once upon a time', 'stall', { after: -3 }), 'The end.']);
    const run = start(['run', 'Go', '--id', 'r'], terminal);
    await run.until('Once upon a time');
    run.type('\x03');
    expect(await run.done).toMatchObject({
      code: 130,
      stdout: expect.stringMatching(/\naborted · [\s\S]*stopwise resume r\r\n$/),
    });
    expect((await cli(['resume', 'r'])).stdout).toBe('The end.\n');
  });

  test('an answer that was paused is shown once', async () => {
    const search = { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: 'rain' } };
    const found = { type: 'web_search_tool_result', tool_use_id: search.id, content: [] };
    const { start } = await workspace([reply(['Searching. ', search], { stop: 'pause_turn' }), [found, 'No rain.']]);
    const { stdout } = await start(['run', 'Go'], terminal).done;
    expect(stdout.match(/Searching|No rain/g)).toEqual(['Searching', 'No rain']);
  });

  test('Ctrl-C at a prompt runs nothing, and resume asks again', async () => {
    const { start, has } = await workspace([write('a'), 'Done.']);
    const run = start(['run', 'Go', '--write', '--id', 'r'], terminal);
    await run.until('[y/N]');
    run.type('\x03');
    expect([(await run.done).code, has('a.txt')]).toEqual([130, false]);
    const again = start(['resume', 'r'], terminal);
    await again.until('[y/N]');
    again.type('yes\n');
    expect([(await again.done).code, has('a.txt')]).toEqual([0, true]);
  });

  test('there is colour unless NO_COLOR is set, and none of it is the model’s', async () => {
    const { start } = await workspace(() => `Hi ${ESCAPES}`, {}, { deltaChars: 1 });
    const { stdout } = await start(['run', 'Go'], { terminal: true }).done;
    expect(stdout).toContain('\x1b[32mcompleted');
    expect(stdout).toContain('Hi \\u001b]0;title\\u0007\\u001b[2J\\u009b2J\\u0008');
    expect((await start(['run', 'Go'], terminal).done).stdout).not.toContain('\x1b');
  });

  test('with no task or file it says so, and does not wait for one', async () => {
    const { start } = await workspace();
    for (const command of ['run', 'check']) expect((await start([command], terminal).done).code).toBe(2);
  });
});
