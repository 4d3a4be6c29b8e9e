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

test('imports between folders run one way', () => {
  const order = [
    'util',
    'stores',
    'history',
    'tools',
    'context',
    'claude',
    'loop',
    'journal',
    'view',
    'run',
    'testing',
    'mcp',
    'ui',
    'temporal',
    'skills',
    'operations',
    'bulk',
    'rehearse',
    'report',
    'studio',
    'cli',
  ];
  const rank = (path) => order.indexOf(path.split('/')[0]);
  const upward = sources
    .filter((path) => path.includes('/'))
    .flatMap((path) =>
      [...read(`src/${path}`).matchAll(/(?:from |import\()'(\.[^']*)'/g)]
        .map(([, target]) => new URL(target, `file:///${path}`).pathname.slice(1))
        .filter((target) => rank(target) > rank(path))
        .map((target) => `${path} imports ${target}`),
    );
  expect(upward).toEqual([]);
});

test('every link in the docs leads somewhere, and the README lists every page', () => {
  const docs = readdirSync(new URL('docs', root)).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []));
  const slug = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .trim()
      .replaceAll(' ', '-');
  const broken = ['README.md', 'CONTRIBUTING.md', ...docs].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].flatMap(([, link]) => {
      const target = new URL(link, new URL(page, root));
      const headings = () => (readFileSync(target, 'utf8').match(/^#+ .*/gm) ?? []).map(slug);
      return existsSync(target) && (!target.hash || headings().includes(target.hash.slice(1)))
        ? []
        : `${page}: ${link}`;
    }),
  );
  expect([broken, docs.filter((page) => !read('README.md').includes(`(${page})`))]).toEqual([[], []]);
});
