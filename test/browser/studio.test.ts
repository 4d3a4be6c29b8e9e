import { chromium } from 'playwright-core';
import { readRun } from 'stopwise';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { eventually, workspace } from '../cli/support.js';
import { launch, shop } from '../studio/support.js';

let browser;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
});
afterAll(() => browser?.close());

/** The test fails if the page throws, breaks its own policy, or asks another origin for anything. */
async function open({ url }, options) {
  const page = await browser.newPage(options);
  const faults = [];
  page.on('request', (request) => !request.url().startsWith(`${url.origin}/`) && faults.push(request.url()));
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => !/^Failed to load/.test(message.text()) && faults.push(message.text()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url.href);
  return page;
}

const cardOf = (page, id) => page.locator('.waiting', { has: page.getByRole('link', { name: id, exact: true }) });

test('the demo needs no key, and its calls can be decided by keyboard alone', async () => {
  const page = await open(await launch(await workspace(), ['--demo'], { env: { ANTHROPIC_API_KEY: '' } }));
  const tabTo = async (name) => {
    const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
    for (let presses = 0; (await focused()) !== name; presses++) {
      expect(presses).toBeLessThan(30);
      await page.keyboard.press('Tab');
    }
  };
  const answered = (text) => eventually(async () => expect(await page.innerText(':focus')).toMatch(text));
  await tabTo('Approve');
  await page.keyboard.press('Enter');
  await answered('Approved: Refunded $79 for order A-1042.');
  await tabTo('Its result, or what went wrong');
  await page.keyboard.type('On Thursday, at 9/10.\n');
  await answered(/^Answered/);
  await tabTo('Approve');
  await page.keyboard.press('Enter');
  await answered(/^Approved, but it failed\. .*already refunded/);

  await page.click('.tabs >> text=Runs');
  await page.selectOption('[name="status"]', 'limit');
  await page.press('[name="agent"]', 'Enter');
  await page.waitForURL(/status=limit/);
  await page.click('.run .task');
  await page.click('#resume button');
  await page.locator('.verdict', { hasText: 'completed' }).waitFor();
  expect(await page.innerText('#outcome')).toContain('All nine pages match.');
});

test('nothing moves under the pointer: new calls wait behind a count, and those that go keep their place', async () => {
  const { ask, agent, studio, ledger } = await shop();
  for (const id of ['a', 'b', 'c']) await ask(id, 'refund', { id });
  const page = await open(await studio(), { viewport: { width: 1100, height: 1200 } });
  const approve = cardOf(page, 'c').getByRole('button', { name: 'Approve', exact: true });
  const box = await approve.boundingBox();
  await page.fill('.waiting >> nth=2 >> input[name="text"]', 'Half typed');
  await cardOf(page, 'b').getByRole('button', { name: 'Deny' }).dblclick();
  await agent.resume('a', { decisions: { call_a: { type: 'deny' } } });
  await ask('d', 'refund', { id: 'd' });
  await page.getByRole('button', { name: 'Show 1 new call' }).waitFor();
  await cardOf(page, 'a').getByText('no longer waits').waitFor();
  expect(await cardOf(page, 'b').locator('.answered').innerText()).toMatch(/^Denied/);
  expect([await approve.boundingBox(), await page.locator('.waiting').count()]).toEqual([box, 3]);

  await page.click('#more');
  expect(await page.locator('.waiting header a').allInnerTexts()).toEqual(['c', 'd']);
  expect(await cardOf(page, 'c').locator('input[name="text"]').inputValue()).toBe('Half typed');
  await cardOf(page, 'd').getByRole('button', { name: 'Edit' }).click();
  await cardOf(page, 'd').locator('textarea').fill('{ "id": }');
  // A decision is not taken in the first moment after the list has been laid out again.
  await page.waitForTimeout(600);
  await page.click('text=Approve as edited >> visible=true');
  await page.click('text=Back');
  await page.fill('textarea:focus', '{ "id": "edited" }');
  await page.click('text=Approve as edited >> visible=true');
  await eventually(() => expect(ledger()).toEqual(['{"id":"edited"} for undefined']));
});

test('a run’s page follows another process, keeps what the reader opened, and can stop it', async () => {
  const { ask, agent, studio, store } = await shop();
  await ask('r', 'pay');
  const server = await studio([]);
  const page = await open({ url: new URL(server.href('/run?id=r')) });
  await page.click('#call-call_r > summary');
  await page.click('#turn-2 > summary');
  const stalled = agent.run('Stall.', { id: 'r' });
  await page.click('#stop button:enabled');
  expect([(await stalled).status, (await readRun(store, 'r')).stopped]).toEqual(['aborted', true]);
  await page.locator('.verdict', { hasText: 'Someone stopped the task' }).waitFor();
  expect(await page.locator('#items details[open]').evaluateAll((all) => all.map(({ id }) => id))).toEqual([
    'turn-1',
    'call-call_r',
    'turn-3',
  ]);
  await page.fill('#search', 'Stall');
  await eventually(async () => expect(await page.innerText('#found')).toBe('1 of 1'));
  server.child.kill('SIGINT');
  await page.getByText('The studio has stopped. Start it again').waitFor();
});

test('stored markup stays text on every screen, and every screen fits a dark phone', async () => {
  const markup = `"'></textarea></title>--><script>window.ran=1</script><img src=x onerror="window.ran=1"><u>${'w'.repeat(200)}`;
  const { agent, studio, ledger } = await shop();
  const input = { [markup]: markup };
  await agent.run(JSON.stringify([['refund', input, 'c']]), { id: markup, metadata: { [markup]: markup } });
  const server = await studio();
  const page = await open(server, { viewport: { width: 340, height: 700 }, colorScheme: 'dark', isMobile: true });
  const named = encodeURIComponent(markup);
  for (const path of ['/runs', `/runs?agent=${named}`, `/spend?by=${named}`, `/run?id=${named}`, '/']) {
    await page.goto(server.href(path));
    const found = () => [
      window.ran,
      document.querySelectorAll('u, img, main script').length,
      document.documentElement.scrollWidth,
      Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)) < 64,
    ];
    expect(await page.evaluate(found), path).toEqual([undefined, 0, 340, true]);
  }
  expect(await page.innerText('.waiting header a')).toBe(markup);
  await page.getByRole('button', { name: 'Approve', exact: true }).click();
  await eventually(() => expect(ledger()).toEqual([`${JSON.stringify(input)} for undefined`]));
});
