import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { define as bare } from '../../bench/contenders/bare.js';
import { FAULTS } from '../../bench/faults.js';
import { judge, observe } from '../../bench/harness/observe.js';
import { scriptOf } from '../../bench/harness/script.js';
import { ANSWER, job, workOf } from '../../bench/workloads.js';

const SLOW = 240_000;

/** The command's tables, as rows of cells by the first word of each heading. A failed trial rejects. */
async function bench(...args) {
  const command = ['bench/run.js', '--tiny', '--rounds', '1', '--timeout', '120', ...args];
  const { stdout } = await promisify(execFile)(process.execPath, command);
  const rowsOf = (table) => Array.from(table.matchAll(/^\| (.*) \|$/gm), ([, row]) => row.split(' | ')).slice(1);
  return Object.fromEntries(stdout.split('### ').map((table) => [/\w+/.exec(table)[0], rowsOf(table)]));
}

function folder() {
  const dir = mkdtempSync(join(tmpdir(), 'stopwise-bench-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return dir;
}

test('without traces, it says so and skips their bill', async () => {
  const command = ['bench/run.js', '--sections', 'traces', '--contenders', 'stopwise', '--traces', folder()];
  expect((await promisify(execFile)(process.execPath, command)).stdout).toMatch(/no traces in .* skipped/);
});

test('every section gives its figures', { timeout: SLOW }, async () => {
  // One made-up run, with a pause of ten minutes before every other request.
  const dir = folder();
  const steps = Array.from({ length: 12 }, (_, i) => ({
    gap: (i % 2) * 600,
    user: i === 0,
    in: 2000,
    out: 100,
    dur: 5,
  }));
  writeFileSync(join(dir, 'paused.jsonl'), `${JSON.stringify({ id: 'a', prefix: 20_000, tools: 10_000, steps })}\n`);
  const { Traces, Speed, Bill, Faults, Costs } = await bench('--contenders', 'stopwise', '--traces', dir);
  const [auto, , floor] = Traces.map((row) => Number(/\((.*)%/.exec(row[2])[1]));
  expect([floor < auto, auto < 100]).toEqual([true, true]);
  expect(Speed.map((row) => Number(row[3]) > 0)).toEqual(Array(6).fill(true));
  expect(Number.parseFloat(Bill[0][1])).toBeLessThan(100);
  expect(Faults.at(-1)[1]).toBe(`${FAULTS.length} / 0 / 0`);
  expect(Costs.map((row) => /^-?\d/.test(row[1]))).toEqual(Array(7).fill(true));
});

test("the SDK's runner finishes on a thread that the harness holds", { timeout: SLOW }, async () => {
  const { Bill } = await bench('--sections', 'bill', '--contenders', 'toolRunner');
  expect(Bill[0][1]).toBe('100.0%');
  expect(Number.parseFloat(Bill[0][2])).toBeLessThan(100);
});

test('a profile is written and summarised', { timeout: SLOW }, async () => {
  const dir = folder();
  const { long } = await bench('--workloads', 'long', '--contenders', 'stopwise', '--profile', dir);
  expect(long[0][0]).toMatch(/%$/);
  expect(readFileSync(join(dir, 'long-stopwise.cpuprofile'), 'utf8')).toContain('dist/');
});

test('an unknown name is refused, with the choices', async () => {
  await expect(bench('--workloads', 'shrot')).rejects.toThrow('Choose from short, long');
});

test('work that was skipped or altered fails its trial', () => {
  const work = job({ turns: 2 });
  const { check } = workOf(work);
  expect(() => check([{ finished: false, text: ANSWER }])).toThrow('did not give the answer');
  expect(() => check([{ finished: true, text: ANSWER }])).toThrow('The work was not done');
  const messages = [{ role: 'user', content: [{ type: 'tool_result', content: '1:cut short' }] }];
  expect(() => scriptOf(work)({ body: { messages } })).toThrow('missing or altered');
});

test.each([
  ['Two writes', '✗ runs them at once'],
  ['half an emoji', '✗ the next message is rejected'],
  ['as a string', '✗ runs it on the wrong input'],
  ['empty reply', '✗ reports success with no answer'],
  ['overloaded_error', '~ throws (1)'],
])('a loop with no defences is seen to fall short: %s', async (words, verdict) => {
  const fault = FAULTS.find(({ title }) => title.includes(words));
  expect(judge(fault, await observe(bare, fault, 30_000, 30_000))).toBe(verdict);
});
