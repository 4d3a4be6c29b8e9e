// Looking after runs from the command line: listing them by owner, tending them, and their keys.
import { randomBytes } from 'node:crypto';
import { readRun } from 'stopwise';
import { expect, test } from 'vitest';
import { shop } from '../studio/support.js';
import { dying } from '../support/dying-store.js';
import { built, jsonLines, lines, workspace } from './support.js';

test('runs shows whose a run is, what all its tasks cost and why it stopped, and filters on metadata', async () => {
  const { ask, agent, cli } = await shop();
  const usages = [];
  for (const text of ['One. '.repeat(999), 'Two.'])
    usages.push((await agent.run(text, { id: 'chat', metadata: { customer: 17, user: { plan: 'pro' } } })).usage);
  await ask('refund', 'refund', {}, { metadata: { customer: '17' } });
  await ask('other', 'pay', {}, { metadata: { customer: 170 }, limits: { turns: 1 } });
  expect(lines((await cli(['runs'])).stdout).map((line) => line.split(/ {2,}/).toSpliced(4, 1).slice(0, 7))).toEqual([
    ['ID', 'STATUS', 'TURNS', 'COST', 'AGENT', 'METADATA', 'WHY'],
    ['other', 'limit', '1', expect.any(String), 'shop', 'customer=170', 'limits.turns'],
    ['refund', 'waiting', '1', expect.any(String), 'shop', 'customer=17', 'refund needs approval'],
    ['chat', 'completed', '2', `$${(usages[0].usd + usages[1].usd).toFixed(4)}`, 'shop', expect.any(String), 'Two.'],
  ]);
  const ids = async (...flags) => jsonLines((await cli(['runs', '--json', ...flags])).stdout).map(({ id }) => id);
  expect(await ids('--metadata', 'user.plan=pro', '--metadata', 'customer=17')).toEqual(['chat']);
  expect(await ids('--agent-name', 'nobody')).toEqual([]);
  expect((await cli(['runs', '--metadata', 'customer=', '--delete'])).code).toBe(2);
  expect((await cli(['runs', '--metadata', 'customer=17', '--delete'])).stdout).toBe('refund\nchat\n');
  expect(await ids()).toEqual(['other']);
});

test('tend resumes a run that lost its process, with its deps, and ends a wait that has expired', async () => {
  const { ask, agent, cli, store, ledger, write } = await shop();
  write('other.mjs', "import shop from './shop.mjs'; export default shop.with({ name: 'other' });");
  await ask('lapsed', 'lapse');
  await agent
    .with({ store: dying(store, 3, true) })
    .run('[["pay",{}]]', { id: 'lost', metadata: { customer: 'ann' } })
    .catch(() => {});
  const { code, stdout } = await cli(['tend', '--agent', 'other.mjs', '--agent', 'shop.mjs', '--once', '--json']);
  expect([
    code,
    jsonLines(stdout)
      .map(({ id, status }) => `${id} ${status}`)
      .sort(),
    ledger(),
  ]).toEqual([0, ['lapsed completed', 'lost completed'], ['{} for ann']]);
  expect((await cli(['tend', '--agent', 'shop.mjs', '--once', '--keep', '1ms'])).stderr).toContain('deleted 2');
  expect((await cli(['tend', '--once'])).code).toBe(2);
});

test('STOPWISE_KEYS encrypts what is stored, and without it no run is called damaged or stored in the clear', async () => {
  const [key, older] = [randomBytes(32).toString('base64'), randomBytes(32).toString('base64')];
  const source = `import { createAgent, encrypted, memoryStore } from '${built('index.js')}';
    import { mockClaude } from '${built('testing/index.js')}';
    const store = encrypted(memoryStore(), { keys: ['${key}'] });
    export default createAgent({ client: mockClaude(['Done.']).client(), model: 'claude-sonnet-5-6', store });`;
  const { cli, stored, store } = await workspace(['The swordfish is ready.'], { 'agent.mjs': source });
  await cli(['run', 'Cook the swordfish.', '--id', 'r'], { env: { STOPWISE_KEYS: older } });
  expect(stored()).not.toContain('swordfish');
  expect((await cli(['show', 'r'], { env: { STOPWISE_KEYS: `${key}, ${older}\n` } })).stdout).toContain('is ready');
  for (const [args, env] of [
    [['show', 'r']],
    [['run', 'Go.', '--agent', 'agent.mjs']],
    [['run', 'Go.'], { STOPWISE_KEYS: '' }],
    [['runs'], { STOPWISE_KEYS: 'hunter2' }],
  ]) {
    const { code, stderr } = await cli(args, { env });
    expect([code, stderr.includes('STOPWISE_KEYS'), stderr.includes('hunter2')]).toEqual([2, true, false]);
  }
  expect((await cli(['runs'])).stdout).toMatch(/\nr +completed .*key_needed/);
  await cli(['runs', '--status', 'damaged', '--delete']);
  await expect(readRun(store, 'r')).rejects.toMatchObject({ code: 'key_needed' });
});
