import { runInNewContext } from 'node:vm';
import { mockClaude } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { bundleForBrowser, SCRIPT } from '../support/bundle.js';

test('the root entry bundles for the browser, loads no other entry, and completes a task with web globals alone', async () => {
  const { code, inputs, externals } = await bundleForBrowser();
  expect(
    inputs.filter((path) => /^dist\/(testing|mcp|ui|temporal|cli|stores\/(file|postgres))|commander/.test(path)),
  ).toEqual([]);
  expect(externals).toEqual([]);
  const names =
    'AbortController AbortSignal Blob FormData Headers ReadableStream Request Response TextDecoder TextEncoder URL URLSearchParams atob btoa clearTimeout console crypto performance setTimeout structuredClone';
  const page = Object.fromEntries(names.split(' ').map((name) => [name, globalThis[name]]));
  runInNewContext(code, Object.assign(page, { fetch: mockClaude(SCRIPT).fetch }));
  expect(await page.runTask('https://mock.invalid')).toBe('completed: The sum is 5.');
});
