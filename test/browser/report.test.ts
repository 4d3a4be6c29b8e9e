import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { content, createAgent, readRun, tool } from 'stopwise';
import { call, httpError, mockClaude, thinking } from 'stopwise/testing';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { failedRun, longRun, shortRun } from '../cli/stored-runs.js';
import { eventually, workspace } from '../cli/support.js';

let browser;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
});
afterAll(() => browser?.close());

/** The test fails if the page reports an error, or asks for anything but itself. */
async function report(make, options = {}, id = 'r') {
  const { cli, store, dir } = await workspace();
  await make(store, id);
  expect((await cli(['show', id, '--html', 'report.html'])).code).toBe(0);
  const page = await browser.newPage({ offline: true, ...options });
  const url = pathToFileURL(join(dir, 'report.html')).href;
  const faults = [];
  page.on('request', (request) => request.url() !== url && faults.push(request.url()));
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => faults.push(message.text()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  expect(
    await page.locator('.pair, #timeline, .stats').evaluateAll((all) => all.map((one) => one.innerHTML).join()),
  ).not.toMatch(/NaN|undefined|Infinity/);
  return {
    page,
    run: await readRun(store, id),
    box: (title) => page.locator(`.bar[title^="${title}"]`).first().boundingBox(),
  };
}

const model = 'claude-sonnet-5-6';
const right = ({ x, width }) => x + width;

test('a short run shows its outcome, its cost in parts, and its sub-agent nested', async () => {
  const { page, run } = await report(shortRun);
  expect(await page.innerText('#outcome')).toMatch(/Completed[\s\S]*I refunded \$79\.00/);
  expect(await page.innerText('.stats')).toContain(`$${run.usage.usd.toFixed(4)}`);
  const parts = (await page.locator('#cost .legend li').allInnerTexts()).map((text) => Number(text.split('$')[1]));
  expect(parts.filter((part) => part > 0)).toHaveLength(3);
  expect(parts[0] + parts[1] + parts[2]).toBeCloseTo(run.usage.usd, 3);
  expect(await page.innerText('#context .legend')).toMatch(/Window 200k\s+Threshold 150k/);
  expect(await page.textContent('#turn-2 .call .thread .call code')).toBe('search_policy');
});

test('the timeline shows overlapping calls, and each wait where it happened', async () => {
  const { box } = await report((store, id) => shortRun(store, id, 100));
  const [order, parcel] = [await box('find_order'), await box('track_parcel')];
  expect(parcel.x).toBeLessThan(right(order));
  expect(parcel.y).toBeGreaterThanOrEqual(order.y + order.height);
  for (const sequence of [
    ['overloaded', 'Retry', 'Turn 2'],
    ['Turn 3', 'Approval', 'refund'],
  ]) {
    const [before, wait, after] = await Promise.all(sequence.map(box));
    expect(wait.x).toBeGreaterThanOrEqual(right(before) - 2);
    expect(right(wait)).toBeLessThanOrEqual(after.x + 2);
  }
});

test('a wait of days leaves room for the work', async () => {
  const { page, box } = await report(async (store, id) => {
    const run = () => new Promise((resolve) => setTimeout(resolve, 500));
    const tools = [tool({ name: 'pay', description: 'Pays.', input: { type: 'object' }, approval: true, run })];
    const agent = createAgent({
      client: mockClaude([call('pay', {}, { id: 'p' }), 'Paid.']).client(),
      model,
      tools,
      store,
    });
    vi.setSystemTime(Date.now() - 2 * 86_400_000);
    await agent.run('Pay.', { id }).finally(() => vi.useRealTimers());
    await agent.resume(id, { decisions: { p: { type: 'approve' } } });
  });
  expect((await box('pay')).width).toBeGreaterThan((await box('Approval · 2d')).width);
  expect(await page.innerText('.stats')).toContain('and 2d stopped');
});

test('a failed run gives its reason, and each try', async () => {
  const { page } = await report(failedRun);
  expect(await page.innerText('#outcome')).toMatch(/Failed\s+The request failed with 529: Overloaded/);
  expect(await page.locator('.bar[title^="529"]').count()).toBe(3);
});

test('a run with no reply, no price or no turn still has a report', async () => {
  const run = (model, options) => (store, id) =>
    createAgent({ client: mockClaude([options?.step ?? httpError(401)]).client(), model, store }).run('Hi', {
      id,
      limits: options?.limits,
    });
  expect(await (await report(run(model))).page.innerText('#cost')).toContain('Nothing was charged.');
  expect(await (await report(run('house-model', { step: 'Hello.' }))).page.innerText('#cost h2')).toBe(
    'Tokens by turn',
  );
  expect(await (await report(run(model, { limits: { tokens: 1 } }))).page.innerText('#outcome')).toContain(
    'limit on tokens',
  );
});

test('a long run marks each distillation, and can be searched and read by keyboard', async () => {
  const { page, run } = await report(longRun);
  const distillations = run.events.filter(({ type }) => type === 'distilled').length;
  expect(distillations).toBeGreaterThan(1);
  expect(await page.locator('#context .dot.distilled').count()).toBe(distillations);
  expect(await page.locator('.turn[open]').count()).toBe(1);

  await page.click('#turn-5 > summary');
  await page.click('#turn-5 .call > summary');
  expect(await page.innerText('#turn-5')).toContain('mark-5-end');

  await page.keyboard.press('/');
  await page.keyboard.type('MARK-17-end');
  await eventually(async () => expect(await page.innerText('#found')).toMatch(/^1 of/));
  expect(await page.locator('.turn:visible').count()).toBe(1);
  expect(await page.locator('#turn-17 pre', { hasText: 'mark-17-end' }).isVisible()).toBe(true);
  await page.fill('#search', '');
  await eventually(async () => expect(await page.locator('.turn:not([hidden])').count()).toBe(300));

  await page.focus('#cost .plot');
  for (const key of ['End', 'ArrowLeft']) await page.keyboard.press(key);
  expect(await page.innerText('#cost .reading')).toMatch(/^Turn 299: \$.* cached, .* uncached, .* output/);
  await page.keyboard.press('Enter');
  expect(await page.locator('#turn-299 > .body').isVisible()).toBe(true);
  await page.keyboard.press('Enter');
  expect(await page.locator('#turn-299 > .body').isVisible()).toBe(false);

  await page.click('button[data-zoom="16"]');
  await page.click('.bar[title^="Turn 150 "]');
  expect(await page.evaluate(() => document.activeElement.parentElement.id)).toBe('turn-150');
});

test('each line of an answer runs in its own direction', async () => {
  const client = mockClaude(['Here it is:\nتم إرسال الرسالة.']).client();
  const { page } = await report((store, id) => createAgent({ client, model, store }).run('Translate it.', { id }));
  const [first, second, stop] = await page.locator('.answer').evaluate(({ firstChild: text }) =>
    [0, text.data.indexOf('\n') + 1, text.length - 1].map((at) => {
      const range = new Range();
      range.setStart(text, at);
      range.setEnd(text, at + 1);
      return range.getBoundingClientRect().x;
    }),
  );
  expect([first < stop, stop < second]).toEqual([true, true]);
});

test('it fits a phone, unfolded, and follows the colour scheme', async () => {
  const { page } = await report(shortRun, { viewport: { width: 340, height: 700 } });
  await page.click('#expand');
  expect(await page.locator('details:not([open])').count()).toBe(0);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(340);
  const shades = () =>
    page.evaluate(() =>
      ['backgroundColor', 'color'].map((name) => Number(/\d+/.exec(getComputedStyle(document.body)[name])) > 128),
    );
  expect(await shades()).toEqual([true, false]);
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await shades()).toEqual([false, true]);
});

test.each([0, 110])('markup from a task, model, tool, error or id stays text, before %i more turns', async (more) => {
  const markup = `"'></title></pre></script>-->--!><!--<script>window.ran=1</script><img src=x onerror="window.ran=1"><u>&amp;${'w'.repeat(300)}`;
  const pixel = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';
  const blocks = [
    { type: 'text', text: markup },
    { type: 'image', source: { type: 'base64', media_type: 'image/png', data: pixel } },
    { type: 'image', source: { type: 'url', url: 'https://example.invalid/a.png' } },
  ];
  const make = (store, id) =>
    createAgent({
      model,
      store,
      retry: { backoffMs: 1 },
      client: mockClaude([
        [thinking(markup), markup, call('echo', { [markup]: markup })],
        ...Array.from({ length: more }, (_, n) => call('idle', { n })),
        httpError(500, { message: markup }),
        httpError(403, { message: markup }),
      ]).client(),
      tools: [tool({ name: 'echo', description: 'Echoes.', input: { type: 'object' }, run: () => content(blocks) })],
    }).run(markup, { id, limits: { turns: 200 } });
  const { page } = await report(make, {}, markup);
  await page.click('#expand');
  expect(
    await page.evaluate(() => [window.ran, document.scripts.length, document.querySelectorAll('u, [onerror]').length]),
  ).toEqual([undefined, 1, 0]);
  expect(await page.locator('img').evaluateAll((all) => all.map(({ src }) => src))).toEqual([
    `data:image/png;base64,${pixel}`,
  ]);
  for (const selector of [
    '.task .said',
    '.aside .said',
    '.body > .said',
    '.call pre:last-of-type',
    '.failure',
    '#outcome',
  ]) {
    expect((await page.locator(selector).allTextContents()).join()).toContain(markup);
  }
  expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).toBe(true);
  await page.fill('#search', '</script><!--(');
  await eventually(async () => expect(await page.innerText('#found')).toMatch(/^0 of/));
});
