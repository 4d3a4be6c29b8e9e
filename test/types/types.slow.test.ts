import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { compile } from '../support/compile.js';
import { fileNameOf } from '../support/listings.js';

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

test("input, deps and output are inferred, a switch on status is exhaustive, and the SDK's tools fit", async () => {
  const files = ['inference.ts', 'sdk-tools.ts'].map((name) => [name, read(`test/types/${name}`)]);
  expect(await compile(Object.fromEntries(files))).toBe('');
}, 180_000);

test('every snippet in the docs compiles, and one that is wrong would not', async () => {
  const docs = readdirSync(new URL('../../docs', import.meta.url)).filter((name) => name.endsWith('.md'));
  const snippets = ['README.md', 'CONTRIBUTING.md', ...docs.map((name) => `docs/${name}`)].flatMap((path) =>
    [...read(path).matchAll(/^```ts\n([\s\S]*?)^```/gm)].map(([, code], i) => [
      fileNameOf(code) ?? `${path.replace(/\W/g, '-')}-${i + 1}.ts`,
      code,
    ]),
  );
  expect(snippets.length).toBeGreaterThan(20);
  const said = await compile({ ...Object.fromEntries(snippets), 'wrong.ts': "import { nothing } from 'stopwise';" });
  expect(said.trim().split('\n')).toEqual([expect.stringMatching(/^wrong\.ts.*no exported member 'nothing'/)]);
}, 180_000);
