import { readFileSync } from 'node:fs';
import { runInNewContext } from 'node:vm';
import { mockClaude } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { bundleForBrowser, SCRIPT } from '../support/bundle.js';

test('the root entry bundles for the browser, loads no other entry, and completes a task with web globals alone', async () => {
  const { code, inputs, externals } = await bundleForBrowser();
  // The build heads each module's code with its path.
  const modules = inputs
    .filter((path) => path.startsWith('dist/'))
    .flatMap(
      (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8').match(/(?<=^\/\/ )src\/.*/gm) ?? [],
    );
  expect(modules).toContain('src/agent.ts');
  expect(modules.filter((path) => /^src\/(testing|mcp|ui|temporal|cli|stores\/(file|postgres))/.test(path))).toEqual(
    [],
  );
  expect(externals).toEqual([]);
  const names =
    'AbortController AbortSignal Blob FormData Headers ReadableStream Request Response TextDecoder TextEncoder URL URLSearchParams atob btoa clearTimeout console crypto performance setTimeout structuredClone';
  const page = Object.fromEntries(names.split(' ').map((name) => [name, globalThis[name]]));
  runInNewContext(code, Object.assign(page, { fetch: mockClaude(SCRIPT).fetch }));
  expect(await page.runTask('https://mock.invalid')).toBe('completed: The sum is 5.');
});
