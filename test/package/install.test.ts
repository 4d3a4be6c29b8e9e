import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { call } from 'stopwise/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { blocksOf } from '../support/listings.js';
import { exec, README_SCRIPT, ROOT, sandbox } from '../support/programs.js';

const temp = mkdtempSync(`${tmpdir()}/stopwise-package-`);
const example = blocksOf('README.md', 'ts')[0];
const tarball = `${temp}/stopwise-${JSON.parse(readFileSync(`${ROOT}package.json`, 'utf8')).version}.tgz`;

async function succeed(file, args, cwd) {
  const { code, stdout, stderr } = await exec(file, args, { cwd });
  expect(code, `${file} ${args.join(' ')}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}
const install = (dir, ...packages) =>
  succeed('npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', ...packages], dir);
const bytesIn = (dir) =>
  readdirSync(dir, { recursive: true }).reduce((sum, path) => sum + statSync(`${dir}/${path}`).size, 0);

// Packing builds, so it is done in a copy: other suites may be running from dist/.
beforeAll(async () => {
  const copy = `${temp}/source`;
  const filter = (path) => !['.git', '.stopwise', 'dist', 'node_modules'].includes(basename(path));
  cpSync(ROOT, copy, { recursive: true, filter });
  symlinkSync(`${ROOT}node_modules`, `${copy}/node_modules`);
  await succeed('npm', ['pack', '--pack-destination', temp], copy);
});
afterAll(() => rmSync(temp, { recursive: true }));

test('publint and attw find nothing', async () => {
  await succeed('npx', ['publint', '--strict', tarball], ROOT);
  await succeed('npx', ['attw', tarball], ROOT);
});

describe.each([
  ['the tarball', tarball],
  ['a git URL', `git+file://${ROOT}`],
])('installed from %s', (way, source) => {
  const dir = `${temp}/${way.replaceAll(' ', '-')}`;
  let added;
  beforeAll(async () => {
    mkdirSync(dir);
    writeFileSync(`${dir}/package.json`, '{"type":"module"}');
    await install(dir, '@anthropic-ai/sdk@1.25', 'zod@4');
    const before = bytesIn(`${dir}/node_modules`);
    await install(dir, source);
    added = bytesIn(`${dir}/node_modules`) - before;
  });

  test('adds under 4 MB to the SDK, with its dependencies and its manual', () => {
    expect(added).toBeLessThan(4e6);
    expect(readFileSync(`${dir}/node_modules/stopwise/docs/guide.md`, 'utf8')).toContain('createAgent');
  });

  test('ships every file that its README and its manual link to', () => {
    const root = `${dir}/node_modules/stopwise`;
    const pages = readdirSync(root, { recursive: true }).filter((path) => /^(?!node_modules).*\.md$/.test(path));
    const links = pages.flatMap((page) => {
      const found = readFileSync(join(root, page), 'utf8').matchAll(/(?:\]\(|src=")(?!\w+:|#)([^)#"\s]+)/g);
      const paths = [...found].map(([, link]) => join(dirname(page), link));
      // The pages for contributors also point into the source, which only a clone has room for.
      const isForContributors = /architecture|benchmarks|internals|CONTRIBUTING/.test(page);
      return isForContributors ? paths.filter((path) => /^(docs|examples)\//.test(path)) : paths;
    });
    expect(links).toContain('docs/guide.md');
    expect(links.filter((link) => !existsSync(join(root, link)))).toEqual([]);
  });

  test("runs the README's example, and the binary", async () => {
    const { node, cwd, env } = await sandbox([
      ...README_SCRIPT,
      call('read', { file_path: 'note.txt' }),
      ({ body }) => JSON.stringify(body.messages[2]),
    ]);
    writeFileSync(`${dir}/example.js`, example);
    expect((await node([`${dir}/example.js`])).stdout).toBe('It shipped on 2026-12-01.\n');
    writeFileSync(`${cwd}/note.txt`, 'Buy a kettle.');
    const ran = await exec(`${dir}/node_modules/.bin/stopwise`, ['run', 'What does note.txt say?'], { cwd, env });
    expect(ran).toMatchObject({ code: 0, stdout: expect.stringContaining('Buy a kettle.') });
  });

  test('has every entry point, and none needs its peer until it is used', async () => {
    const imports = ['testing', 'node', 'ui', 'mcp', 'rehearse', 'postgres', 'temporal'].map(
      (entry) => `import 'stopwise/${entry}';`,
    );
    await succeed(process.execPath, ['--input-type=module', '-e', imports.join('')], dir);
  });

  test.runIf(source === tarball)('compiles in a strict TypeScript 5 project, under nodenext and bundler', async () => {
    await install(dir, 'typescript@5', '@types/node@20');
    const entries = ['testing', 'node', 'ui', 'mcp', 'rehearse', 'postgres'].map(
      (entry) => `export * as ${entry} from 'stopwise/${entry}';\n`,
    );
    const misuse = '// @ts-expect-error\noutcome.output;\n';
    writeFileSync(`${dir}/example.ts`, example + misuse + entries.join(''));
    const strict =
      '--noEmit --strict --exactOptionalPropertyTypes --noUncheckedIndexedAccess --target es2022 example.ts';
    for (const resolution of ['--module nodenext', '--module esnext --moduleResolution bundler']) {
      await succeed('npx', ['tsc', ...`${strict} ${resolution}`.split(' ')], dir);
    }
  });
});

describe('in a CommonJS project', () => {
  const dir = `${temp}/commonjs`;
  beforeAll(async () => {
    mkdirSync(dir);
    writeFileSync(`${dir}/package.json`, '{"type":"commonjs"}');
    await install(dir, '@anthropic-ai/sdk@1.25', 'zod@4', tarball, 'jest@30', 'typescript@5', '@types/node@20');
  });

  test("passes the recipe's test under Jest, with no flag and no configuration", async () => {
    writeFileSync(`${dir}/refund.test.js`, blocksOf('docs/recipes.md', 'js')[0]);
    cpSync(`${ROOT}test/package/commonjs.cjs`, `${dir}/commonjs.test.js`);
    const results = JSON.parse(await succeed('npx', ['jest', '--runInBand', '--json'], dir));
    expect(results).toMatchObject({ numPassedTestSuites: 2, numPendingTests: 0 });
  });

  test('needs no require(esm), and mixes with the ES build', async () => {
    cpSync(`${ROOT}test/package/mixed.cjs`, `${dir}/mixed.js`);
    const asOnEarlyNode20 = process.features.require_module ? ['--no-experimental-require-module'] : [];
    expect(await succeed(process.execPath, [...asOnEarlyNode20, 'mixed.js'], dir)).toBe('Both ways.\n');
  });

  test("finds each entry point's types, and they match the SDK's, under node10 and node16", async () => {
    const source = `import type Anthropic from '@anthropic-ai/sdk';
      import { createAgent } from 'stopwise';
      import { fileStore } from 'stopwise/node';
      import { mockClaude } from 'stopwise/testing';
      ${['ui', 'mcp', 'rehearse', 'postgres'].map((entry) => `export * as ${entry} from 'stopwise/${entry}';`).join('')}
      const client: Anthropic = mockClaude([]).client();
      // @ts-expect-error
      createAgent({ client, model: 'claude-sonnet-5-6', store: fileStore('runs') }).run(7);`;
    writeFileSync(`${dir}/example.ts`, source);
    for (const resolution of ['--module commonjs --moduleResolution node10 --skipLibCheck', '--module node16']) {
      await succeed(
        'npx',
        `tsc --noEmit --strict --target es2022 --types node ${resolution} example.ts`.split(' '),
        dir,
      );
    }
  });
});
