import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { content, createAgent, later, memoryStore, readRun, tool, UnknownOutcome } from 'stopwise';
import { broken, call, cutCall, httpError, mockClaude, rawCall, reply, thinking } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { scriptOf } from '../../src/cli/script/module.js';
import { built, workspace } from './support.js';

const model = 'claude-sonnet-5-6';
const make = (name, run, more = {}) => tool({ name, description: name, input: { type: 'object' }, run, ...more });
const fail = (error) => () => Promise.reject(error);
const tools = [
  make('look', () => content([{ type: 'text', text: 'a view' }]), { effect: 'read' }),
  make('fail', fail(new Error('No.'))),
  make('pay', () => 'paid', { approval: true }),
  make('lose', fail(new UnknownOutcome('Lost.'))),
  make('ask', () => later()),
  make('finish', () => 'over', { final: true }),
];
const look = call('look');
const refusal = reply('No', { stop: 'refusal' });

/** Each is a script, and what is done with an agent that has it. */
const RUNS = {
  faults: [
    [
      [thinking('Hmm.'), look, call('fail'), call('nope')],
      httpError(529),
      broken('Lost.', 'drop'),
      cutCall('look', '{"a'),
      rawCall('look', '{oops'),
      [],
      'Done.',
    ],
  ],
  failed: [[look, httpError(403)]],
  overloaded: [[look, ...Array(5).fill(httpError(529))]],
  refused: [[look, refusal]],
  truncated: [[reply('Half', { stop: 'max_tokens' })]],
  approval: [[[look, call('pay')]]],
  doubt: [[call('lose')]],
  deferred: [[call('ask')]],
  final: [[look, call('finish')]],
  inner: [[call('inner', { task: 'Look.' }), look, 'Seen.', call('inner', { task: 'Pay.' }), call('pay')]],
  turns: [[look, look], (agent) => agent.run('Go', { id: 'r', limits: { turns: 2 } })],
  repeats: [Array(9).fill(look)],
  noRoom: [[], (agent) => agent.run('Go', { id: 'r', limits: { tokens: 5 } })],
  aborted: [[], (agent) => agent.run('Go', { id: 'r', signal: AbortSignal.abort() })],
  cutByBudget: [[look, 'word '.repeat(9000)], (agent) => agent.run('Go', { id: 'r', limits: { tokens: 6000 } })],
  behindDoubt: [[call('lose')], (agent) => agent.run('One', { id: 'r' }).then(() => agent.run('Two', { id: 'r' }))],
  searched: [
    [call('tool_search', { query: 'look pay' }), look, 'Seen.'],
    (agent) => agent.with({ context: { toolSearch: true } }).run('Go', { id: 'r' }),
  ],
  conversation: [
    ['First.', 'Steered.', call('pay', {}, { id: 'p' }), httpError(401), 'Paid.', call('pay'), refusal, 'Last.'],
    async (agent) => {
      const run = agent.start('One', {
        id: 'r',
        onEvent: ({ turn, type }) => type === 'turn_start' && turn === 1 && run.steer('More.'),
      });
      await run.outcome;
      await agent.run('Two', { id: 'r' });
      await agent.resume('r', { decisions: { p: { type: 'approve' } } });
      await agent.resume('r');
      for (const task of ['Three', 'Four', 'Five']) await agent.run(task, { id: 'r' });
    },
  ],
};

async function printed(script, use = (agent) => agent.run('Go', { id: 'r' })) {
  const [store, client] = [memoryStore(), mockClaude(script).client()];
  const plain = createAgent({ client, model, tools, retry: { backoffMs: 1 } });
  await use(plain.with({ store, tools: [...tools, plain.asTool({ name: 'inner', description: 'Helps.' })] }));
  return scriptOf(await readRun(store, 'r'))
    .replace("'stopwise/testing'", `'${built('testing/index.js')}'`)
    .replace("'stopwise'", `'${built('index.js')}'`);
}

test('the printed test passes as it is, however the run ended, and fails when the run differs', async () => {
  const { write, dir } = await workspace();
  const node = (name) => spawnSync(process.execPath, ['--test-reporter=tap', join(dir, name)], { encoding: 'utf8' });
  const sources = {};
  for (const [name, run] of Object.entries(RUNS)) sources[name] = await printed(...run);
  write('one.test.mjs', sources.faults);
  expect(node('one.test.mjs')).toMatchObject({ status: 0, stdout: expect.stringContaining('# pass 1') });

  // One process runs them all, so each is made to run its test when it is imported.
  sources.altered = sources.faults.replace('"Done.",', '"Undone.",');
  for (const [name, source] of Object.entries(sources)) write(`${name}.mjs`, `${source}\ntest('${name}', replay);\n`);
  write(
    'all.mjs',
    Object.keys(sources)
      .map((name) => `import './${name}.mjs';`)
      .join('\n'),
  );
  const { stdout } = node('all.mjs');
  const verdicts = [...stdout.matchAll(/^(ok|not ok) \d+ - (\w+)/gm)].map(([, verdict, name]) => `${verdict} ${name}`);
  expect(verdicts, stdout).toEqual([...Object.keys(RUNS).map((name) => `ok ${name}`), 'not ok altered']);
  const statuses = Object.values(sources).flatMap((source) =>
    [...source.matchAll(/"status":"(\w+)"/g)].map(([, s]) => s),
  );
  expect(new Set(statuses).size).toBe(7);
});
