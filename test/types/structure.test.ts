import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { apiReport } from '../support/api-report.js';

const root = new URL('../../', import.meta.url);
const read = (path) => readFileSync(new URL(path, root), 'utf8');
const sources = readdirSync(new URL('src', root), { recursive: true }).filter((path) => path.endsWith('.ts'));

test('the public API is as reported, with no any', async () => {
  const report = apiReport();
  expect(report).not.toMatch(/[:<|=,] ?any\b/);
  await expect(report).toMatchFileSnapshot('../../api-report.txt');
});

/** Each folder imports only from those before it. docs/architecture.md lists them the other way up. */
const LAYERS = [
  ...['util', 'stores', 'history', 'tools', 'context', 'claude', 'loop', 'journal', 'view', 'run', 'operations'],
  ...['bulk', 'rehearse', 'testing', 'mcp', 'skills', 'ui', 'temporal', 'report', 'studio', 'cli'],
];
const folderOf = (path) => (path.includes('/') ? path.split('/')[0] : undefined);
const imports = sources.flatMap((path) =>
  [...read(`src/${path}`).matchAll(/(?:from |import\()'(\.[^']*)'/g)].map(([, target]) => ({
    path,
    target: new URL(target, `file:///${path}`).pathname.slice(1),
  })),
);
const filesWith = (pattern) => sources.filter((path) => pattern.test(read(`src/${path}`)));
const outside = (folders, paths) => paths.filter((path) => !folders.includes(folderOf(path)));

test('imports between folders run one way', () => {
  const rank = (path) => LAYERS.indexOf(folderOf(path));
  expect(outside([undefined, ...LAYERS], sources)).toEqual([]);
  expect(imports.filter(({ path, target }) => folderOf(path) && rank(target) > rank(path))).toEqual([]);
});

test('only the driver, the journal and the view reach into the loop', () => {
  const users = imports.filter(({ target }) => folderOf(target) === 'loop').map(({ path }) => path);
  expect(outside([undefined, 'loop', 'journal', 'view', 'run', 'operations', 'bulk'], users)).toEqual([]);
});

test('the loop reads no clock, draws no random number and waits for nothing', () => {
  const impure = filesWith(/Date\.now\(|new Date\(\)|\bnow\(\)|Math\.random|randomUUID|setTimeout|\basync |'node:/);
  expect(impure.filter((path) => folderOf(path) === 'loop')).toEqual([]);
});

test('only journal/ opens, reads, lists or deletes what a store holds', () => {
  const users = filesWith(/[sS]tore\)?\??\.(open|read|list|find|delete|requestStop)(\?\.)?\(/);
  expect(users).toContain('journal/store-calls.ts');
  // One store may wrap another, and the suite for stores has to call them.
  expect(outside(['journal', 'stores', 'testing'], users)).toEqual([]);
});

test('only exchange sends a message request', () => {
  const senders = filesWith(/messages\s*\.(create|stream|parse)\(/);
  expect(senders).toEqual(['claude/refresh.ts', 'claude/send.ts']);
  const importers = filesWith(/import \{[^}]*\b(send|sendRefresh)\b[^}]*\} from '[./\w]*(send|refresh)\.js'/);
  expect(importers).toEqual(['run/request/exchange.ts']);
});

test('every link in the docs leads somewhere, and the README lists every page', () => {
  const docs = readdirSync(new URL('docs', root)).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []));
  const slug = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .trim()
      .replaceAll(' ', '-');
  const internals = readdirSync(new URL('docs/internals', root)).map((name) => `docs/internals/${name}`);
  const broken = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...docs, ...internals].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].flatMap(([, link]) => {
      const target = new URL(link, new URL(page, root));
      const headings = () => (readFileSync(target, 'utf8').match(/^#+ .*/gm) ?? []).map(slug);
      return existsSync(target) && (!target.hash || headings().includes(target.hash.slice(1)))
        ? []
        : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
  expect(docs.filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
  expect(internals.filter((page) => !read('docs/architecture.md').includes(`(${page.slice(5)})`))).toEqual([]);
});
