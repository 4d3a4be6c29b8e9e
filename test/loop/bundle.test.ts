import { readFileSync } from 'node:fs';
import { runInNewContext } from 'node:vm';
import { mockClaude } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { bundleForBrowser, SCRIPT } from '../support/bundle.js';

test('the root entry bundles for the browser, loads no other entry, and completes a task with web globals alone', async () => {
  const { code, inputs, externals } = await bundleForBrowser();
  const loaded = inputs
    .filter((path) => path.startsWith('dist/'))
    .map((path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8'));
  const definitionOf = (name) => new RegExp(`function\\s${name}\\(|var\\s${name}=`);
  const isLoaded = (name) => loaded.some((source) => definitionOf(name).test(source));
  const others = 'mockClaude connectMcp chatResponse temporalWorker fileStore postgresStore checkRuns loadAgent';
  expect(['createAgent', ...others.split(' ')].filter(isLoaded)).toEqual(['createAgent']);
  expect(externals).toEqual([]);
  const names =
    'AbortController AbortSignal Blob FormData Headers ReadableStream Request Response TextDecoder TextEncoder URL URLSearchParams atob btoa clearTimeout console crypto performance setTimeout structuredClone';
  const page = Object.fromEntries(names.split(' ').map((name) => [name, globalThis[name]]));
  runInNewContext(code, Object.assign(page, { fetch: mockClaude(SCRIPT).fetch }));
  expect(await page.runTask('https://mock.invalid')).toBe('completed: The sum is 5.');
});
