import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { createAgent, readRun, tool } from 'stopwise';
import { broken, call, cutCall, httpError, mockClaude, rawCall, reply, thinking } from 'stopwise/testing';
import { describe, expect, test, vi } from 'vitest';
import { period, timeout, usd, wholeNumber } from '../../src/cli/flags.js';
import { failedRun, longRun, shortRun } from './stored-runs.js';
import { built, jsonLines, lines, workspace } from './support.js';

const model = 'claude-sonnet-5-6';
const pay = tool({ name: 'pay', description: 'Pays.', input: { type: 'object' }, approval: true, run: () => 'paid' });

describe('runs', () => {
  async function filled() {
    const space = await workspace();
    const agent = (step) =>
      createAgent({ client: mockClaude([step]).client(), model, tools: [pay], store: space.store });
    for (const [id, days, step] of [
      ['old', 41, 'Done.'],
      ['stuck', 40, call('pay')],
    ]) {
      vi.setSystemTime(Date.now() - days * 86_400_000);
      await agent(step)
        .run(`An ${id}\ntask`, { id })
        .finally(() => vi.useRealTimers());
    }
    await failedRun(space.store, 'new');
    return {
      ...space,
      ids: async (...flags) => jsonLines((await space.cli(['runs', '--json', ...flags])).stdout).map(({ id }) => id),
    };
  }

  test('lists status, turns, cost, age and task, the latest first', async () => {
    const { stdout } = await (await filled()).cli(['runs']);
    expect(lines(stdout)).toEqual([
      expect.stringMatching(/^ID +STATUS +TURNS +COST +AGE +WHY +TASK$/),
      expect.stringMatching(/^new +failed +1 +\$0\.\d+ +\d+s +overloaded: .* Reconcile the November ledger\.$/),
      expect.stringMatching(/^stuck +waiting +1 .* 40d +pay needs approval +An stuck task$/),
      expect.stringMatching(/^old +completed .* 41d/),
    ]);
  });

  test('filters', async () => {
    const { ids } = await filled();
    expect(await ids('--status', 'waiting,failed')).toEqual(['new', 'stuck']);
    expect(await ids('--older-than', '30d', '-n', '1')).toEqual(['stuck']);
    expect(await ids('--newer-than', '1w')).toEqual(['new']);
    expect(await ids('--search', 'NOVEMBER')).toEqual(['new']);
  });

  test('deletes old runs, but never all by default, nor one that waits unless it is named', async () => {
    const { cli, ids } = await filled();
    expect((await cli(['runs', '--delete'])).code).toBe(2);
    expect((await cli(['runs', 'new', 'nwe', '--delete'])).code).toBe(2);
    expect(await cli(['runs', '--older-than', '30d', '--delete'])).toMatchObject({ code: 0, stdout: 'old\n' });
    expect(await ids()).toEqual(['new', 'stuck']);
    await cli(['runs', 'stuck', '--delete']);
    expect(await ids()).toEqual(['new']);
  });

  test('a damaged run hides no other, and can be deleted', async () => {
    const { cli, ids, store } = await filled();
    const writer = await store.open('old');
    await writer.append(['not an entry']);
    await writer.close();
    expect(await ids()).toEqual(['new', 'stuck', 'old']);
    expect((await cli(['runs', '--status', 'damaged', '--delete'])).stdout).toBe('old\n');
  });

  test('with no store it says so, and makes none', async () => {
    const { cli, dir } = await workspace();
    expect(await cli(['runs'])).toEqual({ code: 0, stdout: '', stderr: 'There are no runs in .stopwise.\n' });
    expect(readdirSync(dir)).toEqual([]);
  });
});

describe('show', () => {
  test('tells the transcript, with sub-agents nested, and why the run stopped', async () => {
    const { cli, store } = await workspace();
    await Promise.all([shortRun(store, 'short', 1), failedRun(store, 'failed')]);
    expect((await cli(['show', 'short'])).stdout).toMatch(
      /Task\n {2}Ticket 881[\s\S]*\n {2}→ policy[\s\S]*\n {6}→ search_policy[\s\S]*✓ approved[\s\S]*\ncompleted · 6 turns/,
    );
    const { code, stdout } = await cli(['show', 'failed']);
    expect([code, stdout]).toEqual([
      0,
      expect.stringMatching(/ledger is locked[\s\S]*\nfailed · .*\n.*529: Overloaded/),
    ]);
    expect(JSON.parse((await cli(['show', 'failed', '--json'])).stdout)).toEqual(await readRun(store, 'failed'));
  });

  test('a sentence that citations split is one sentence, in the transcript and the report', async () => {
    const { cli, store } = await workspace();
    const client = mockClaude([
      ['It ships on ', { type: 'text', text: 'Monday', citations: [] }, ', by air.'],
    ]).client();
    await createAgent({ client, model, store }).run('When?', { id: 'r' });
    expect((await cli(['show', 'r'])).stdout).toContain('\n  It ships on Monday, by air.\n');
    const [, transcript] = (await cli(['show', 'r', '--html', '-'])).stdout.split('id="turn-1"');
    expect(transcript).toContain('>It ships on Monday, by air.</p>');
  });

  test('shortens a long result unless --full', async () => {
    const { cli, store } = await workspace();
    await longRun(store, 'r', { turns: 2, resultChars: 4000 });
    const rows = async (...flags) => (await cli(['show', 'r', ...flags])).stdout.split('INV-').length - 1;
    expect([await rows(), await rows('--full')]).toEqual([7, 87]);
  });

  test('--html names a file that it cannot write', async () => {
    const { cli, store } = await workspace();
    await failedRun(store, 'r');
    expect(await cli(['show', 'r', '--html', 'no/r.html'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no/r.html'),
    });
  });

  test('--script replays an incident: its replies, faults, results and cost', async () => {
    const { cli, store, write, dir } = await workspace();
    const odd = JSON.parse('{"__proto__":{"a":1},"text":"`\\u0024{x}` \\u2028 */"}');
    const script = [
      [thinking('Hmm.'), 'Looking.', call('look', odd)],
      httpError(529),
      broken('Lost.', 'drop'),
      broken('Lost.', 'error'),
      ['Writing.', cutCall('look', '{"a":1,"b":"cu')],
      rawCall('look', '{oops'),
      reply('Half an', { stop: 'max_tokens' }),
    ];
    async function play(mock, id, task, run) {
      const look = tool({ name: 'look', description: 'Looks.', input: { type: 'object' }, run });
      await createAgent({ client: mock.client(), model, tools: [look], store, retry: { backoffMs: 1 } }).run(task, {
        id,
      });
      const { status, messages, events } = await readRun(store, id);
      const told = events.map(({ type, code, stopReason, usage }) => [
        type,
        code,
        stopReason,
        type === 'turn_end' && usage,
      ]);
      return { status, messages, told };
    }
    const original = await play(mockClaude(script), 'a', 'Go "now"', () => 'a view');
    const { stdout } = await cli(['show', 'a', '--script']);
    write('incident.mjs', stdout.replace('stopwise/testing', built('testing/index.js')));
    const { mock, tasks, results } = await import(join(dir, 'incident.mjs'));
    expect(await play(mock, 'b', tasks[0], (_, { callId }) => results[callId].content)).toEqual(original);
    expect([original.status, mock.rejected]).toEqual(['truncated', []]);
  });
});

test('figures and times are read as people type them, and doubtful ones are refused', () => {
  expect(['20', '50,000', '50_000', '1.5M', '1.1k'].map(wholeNumber)).toEqual([20, 50_000, 50_000, 1_500_000, 1100]);
  expect(['2', '$0.50', '.5'].map(usd)).toEqual([2, 0.5, 0.5]);
  expect(['90', '250ms', '1h30m', '1.5 m'].map(timeout)).toEqual([90_000, 250, 5_400_000, 90_000]);
  for (const text of ['0', '-1', '1.000', '1,5', '', '0x10']) expect(() => wholeNumber(text)).toThrow('whole number');
  for (const text of ['30', '1mo', '0s', 'd']) expect(() => period(text)).toThrow('unit');
});
