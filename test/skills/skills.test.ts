import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { skills } from 'stopwise/node';
import { call } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { folder, use } from '../mcp/support.js';
import { setup } from '../support/agents.js';

const REFUNDS = '---\nname: refunds\ndescription: How to refund an order.\n---\n\nAsk for the receipt first.\n';

function shelf(files) {
  const dir = folder();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
  }
  return dir;
}

const load = (dir) => skills(dir, { onProblem() {} });

test('the model sees each name and description, and the instructions only once it loads them', async () => {
  const tools = load(shelf({ 'shop/refunds/SKILL.md': REFUNDS, 'shop/refunds/forms/a.md': 'A', 'README.md': 'Ours' }));
  const { mock, content } = await use(tools, 'load_skill', { name: 'refunds' }, { context: { toolSearch: true } });
  const first = JSON.stringify(mock.requests[0].body);
  expect(first).toContain('refunds: How to refund an order.');
  expect(first).not.toMatch(/receipt|"defer_loading":true/);
  expect(content).toBe('Ask for the receipt first.\n\nIts files, for read_skill_file:\nforms/a.md');
  expect((await use(tools, 'read_skill_file', { name: 'refunds', path: './forms/a.md' })).content).toBe('A');
});

test('a skill that was loaded outlasts a summary', async () => {
  const tools = load(shelf({ 'refunds/SKILL.md': REFUNDS, 'refunds/long.md': 'word '.repeat(2000) }));
  const reads = Array.from({ length: 8 }, (_, i) =>
    call('read_skill_file', { name: 'refunds', path: `${'./'.repeat(i)}long.md` }),
  );
  const context = { window: 16_000, maxResultChars: 10_000, summarize: () => 'It read a lot.' };
  const test = setup([call('load_skill', { name: 'refunds' }), ...reads, 'Done.'], {
    tools,
    context,
    params: { max_tokens: 1000 },
  });
  await test.run();
  const last = JSON.stringify(test.mock.requests.at(-1).body.messages);
  expect(last).toContain('It read a lot.');
  expect(last).toContain('Ask for the receipt first.');
});

test.each([
  ['with a mark and Windows line ends', `\ufeff${REFUNDS.replaceAll('\n', '\r\n')}`],
  ['as UTF-16', Buffer.from(`\ufeff${REFUNDS}`, 'utf16le')],
  ['with a pasted space', REFUNDS.replace(': ', ':\u00a0')],
  ['after an empty line', `\n${REFUNDS}`],
  ['with no name', REFUNDS.replace('name: refunds\n', '')],
  ['folded', REFUNDS.replace(': How to refund', ': >\n  How to\n  refund')],
  ['wrapped', REFUNDS.replace(' refund an', '\n  refund an')],
  ['quoted, among other fields', REFUNDS.replace(/How.*/, '"$&"\nallowed-tools: Read\nmetadata:\n  v: 1')],
])('a SKILL.md that is saved %s reads the same', async (_, text) => {
  const tools = load(shelf({ 'refunds/SKILL.md': text }));
  expect((await use(tools, 'list_skills')).content).toBe('- refunds: How to refund an order.');
  expect((await use(tools, 'load_skill', { name: 'refunds' })).content).toBe('Ask for the receipt first.');
});

test('a description may hold what YAML would refuse or cut', async () => {
  const tools = load(shelf({ 'a/SKILL.md': '---\ndescription: Use when: it is #1\n---\nGo.' }));
  expect((await use(tools, 'list_skills')).content).toBe('- a: Use when: it is #1');
});

test.each([
  ['Just words.', /must begin with/],
  ['---\nname: b\n---\n', /no description/],
  ['---\nname: [b\ndescription: B\n---\n', /not YAML.*line 3/],
  ['---\nname: b\ndescription: B\ndisallowed-tools: Bash\n---\n', /cannot be obeyed/],
  [REFUNDS, /same name/],
])('%j is named, and the other skills load', async (text, cause) => {
  const dir = shelf({ 'refunds/SKILL.md': REFUNDS, 'x/SKILL.md': text });
  const told = [];
  const tools = skills(dir, { onProblem: (problem) => told.push(problem) });
  expect(told).toEqual([{ path: join(dir, 'x/SKILL.md'), message: expect.stringMatching(cause) }]);
  expect(tools.problems).toEqual(told);
  expect((await use(tools, 'list_skills')).content).toBe('- refunds: How to refund an order.');
});

test('a skill that only a person may invoke is not offered', () => {
  const tools = load(shelf({ 'SKILL.md': REFUNDS.replace('name', 'disable-model-invocation: true\nname') }));
  expect([[...tools], tools.problems]).toEqual([[], []]);
});

test('a folder that is missing is refused, and one with no skill is reported', () => {
  expect(() => skills(join(folder(), 'gone'))).toThrow(/cannot read the folder .*gone/);
  expect(load(folder()).problems).toHaveLength(1);
});

describe('no file is read outside the skill', () => {
  test.each([
    '../secret.txt',
    '..\\secret.txt',
    'DIR/secret.txt',
    'link.txt',
    'up/secret.txt',
    '../refunds-2/a',
    '.env',
  ])('by %s', async (path) => {
    const files = { 'secret.txt': 'hunter2', 'refunds-2/a': 'hunter2', 'refunds/.env': 'hunter2' };
    const dir = shelf({ 'refunds/SKILL.md': REFUNDS, ...files });
    symlinkSync(join(dir, 'secret.txt'), join(dir, 'refunds/link.txt'));
    symlinkSync(dir, join(dir, 'refunds/up'));
    const tools = load(dir);
    const read = await use(tools, 'read_skill_file', { name: 'refunds', path: path.replace('DIR', dir) });
    expect([read.isError, read.content]).toEqual([true, expect.stringContaining('There is no file')]);
    expect((await use(tools, 'load_skill', { name: 'refunds' })).content).toBe('Ask for the receipt first.');
  });
});
