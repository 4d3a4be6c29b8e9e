import { chromium } from 'playwright-core';
import { mockClaude } from 'stopwise/testing';
import { expect, onTestFinished, test } from 'vitest';
import { bundleForBrowser, SCRIPT } from '../support/bundle.js';

test('the browser bundle completes a task in Chromium', async () => {
  const { url, close } = await mockClaude(SCRIPT).listen();
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
  onTestFinished(() => browser.close().then(close));
  const page = await browser.newPage();
  // Any page of the mock's own origin will do, so that no request is cross-origin.
  await page.goto(url);
  await page.addScriptTag({ content: (await bundleForBrowser()).code });
  expect(await page.evaluate((baseURL) => globalThis.runTask(baseURL), url)).toBe('completed: The sum is 5.');
});
