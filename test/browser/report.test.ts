import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { content, createAgent, readRun, tool } from 'stopwise';
import { call, httpError, mockClaude, thinking } from 'stopwise/testing';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { incident, LOG } from '../cli/incident.js';
import { failedRun, longRun, shortRun } from '../cli/stored-runs.js';
import { eventually, workspace } from '../cli/support.js';
import { finishOpenRun, openAgent, openModel } from '../support/open-run.js';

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
  page.on('request', (request) => !request.url().startsWith(url) && faults.push(request.url()));
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => faults.push(message.text()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  expect(
    await page
      .locator('.top, #outcome, #money, #calls, .stats')
      .evaluateAll((all) => all.map((one) => one.innerHTML).join()),
  ).not.toMatch(/NaN|undefined|Infinity/);
  return {
    page,
    url,
    rows: async (selector) => (await page.locator(selector).allInnerTexts()).map((text) => text.replace(/\s+/g, ' ')),
    run: await readRun(store, id),
    box: (title) => page.locator(`.bar[data-reading^="${title}"]`).first().boundingBox(),
  };
}

const model = 'claude-sonnet-5-6';
const pass = (ms) => void vi.setSystemTime(Date.now() + ms);
const theIncident = (store, id) => incident(store, id, pass).finally(() => vi.useRealTimers());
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
    const run = () => pass(500);
    const tools = [tool({ name: 'pay', description: 'Pays.', input: { type: 'object' }, approval: true, run })];
    const agent = createAgent({
      client: mockClaude([call('pay', {}, { id: 'p' }), 'Paid.']).client(),
      model,
      tools,
      store,
    });
    pass(-2 * 86_400_000);
    await agent.run('Pay.', { id });
    pass(2 * 86_400_000);
    await agent.resume(id, { decisions: { p: { type: 'approve' } } }).finally(() => vi.useRealTimers());
  });
  expect((await box('pay')).width).toBeGreaterThan((await box('Approval · 2d')).width);
  expect(await page.innerText('.stats')).toContain('and 2d stopped');
});

test('a failed run gives its reason, and each try', async () => {
  const { page } = await report(failedRun);
  expect(await page.innerText('#outcome')).toMatch(/Failed\s+The request failed with 529: Overloaded/);
  expect(await page.locator('.bar[data-reading^="529"]').count()).toBe(3);
});

test('a run with no reply, no price or no turn still has a report', async () => {
  const run = (model, options) => (store, id) =>
    createAgent({ client: mockClaude([options?.step ?? httpError(401)]).client(), model, store }).run('Hi', {
      id,
      limits: options?.limits,
    });
  expect(await (await report(run(model))).page.innerText('#cost')).toContain('Nothing was charged.');
  expect(await (await report(run('house-model', { step: 'Hello.' }))).page.innerText('#cost h3')).toBe(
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

  const [, first, last] = /replaced turns (\d+) to (\d+)/.exec(await page.innerText('.changes'));
  const secondStart = /summary before it and turns (\d+)/.exec(await page.innerText('.changes'))[1];
  expect([first, secondStart]).toEqual(['1', String(Number(last) + 1)]);
  // The last summary ends just before the first round that the model still has.
  const end = [...(await page.innerText('.changes')).matchAll(/ to (\d+) \(/g)].at(-1)[1];
  expect(run.messages.find(({ role }) => role === 'assistant').content.at(1).input.page).toBe(Number(end) + 1);

  await page.focus('#cost .plot');
  for (const key of ['End', 'ArrowLeft']) await page.keyboard.press(key);
  expect(await page.innerText('#cost .reading')).toMatch(/^Turn 299: \$.* cached, .* uncached, .* output/);
  await page.keyboard.press('Enter');
  expect(await page.locator('#turn-299 > .body').isVisible()).toBe(true);
  await page.keyboard.press('Enter');
  expect(await page.locator('#turn-299 > .body').isVisible()).toBe(false);

  await page.click('button[data-zoom="16"]');
  await page.click('.bar[data-reading^="Turn 150 "]');
  expect(await page.evaluate(() => document.activeElement.parentElement.id)).toBe('turn-150');
  await page.focus('#timeline .scroll');
  await page.keyboard.press('End');
  expect(await page.innerText('#timeline .reading')).toMatch(/^Turn 300 /);
});

test('the arrow keys take bars that start in the same millisecond in the order that they happened', async () => {
  const { page } = await report(async (store, id) => {
    const agent = (script, tools) => createAgent({ client: mockClaude(script).client(), model, tools, store });
    const input = { type: 'object' };
    const look = tool({ name: 'look', description: 'Looks.', input, run: () => 'Seen.' });
    const help = agent([call('look'), 'Helped.'], [look]).asTool({ name: 'help', description: 'Helps.' });
    vi.useFakeTimers({ toFake: ['Date', 'performance'] });
    const run = agent([call('help', { task: 'Go.' }), call('look'), 'Done.'], [help, look]).run('Go.', { id });
    await run.finally(() => vi.useRealTimers());
  });
  await page.focus('#timeline .scroll');
  const readings = [];
  for (const key of ['Home', ...Array(7).fill('ArrowRight')]) {
    await page.keyboard.press(key);
    readings.push((await page.innerText('#timeline .reading')).split(' · ')[0]);
  }
  expect(readings).toEqual(['Turn 1', 'help', 'Turn 1 of help', 'look', 'Turn 2 of help', 'Turn 2', 'look', 'Turn 3']);
});

test('search steps through its matches and scrolls to each, and a link opens a turn or a call', async () => {
  const { page, url, run } = await report((store, id) => longRun(store, id, { turns: 120 }));
  const current = () =>
    page.evaluate(() => {
      const [range] = CSS.highlights.get('current');
      const { x, y, height } = range.getBoundingClientRect();
      const holder = range.startContainer.parentElement;
      const seen = document.elementFromPoint(x + 2, y + height / 2) === holder;
      return [document.querySelector('#found').textContent, holder.closest('.turn').id, seen];
    });
  await page.keyboard.press('/');
  // It goes in at once. After a pause between keys, a part of it would be searched for, and has the same matches.
  await page.keyboard.insertText('17-END');
  // Turn 117 reads two pages, 117 and -117.
  await eventually(async () => expect(await current()).toEqual(['1 of 3', 'turn-17', true]));
  await page.keyboard.press('Enter');
  expect(await current()).toEqual(['2 of 3', 'turn-117', true]);
  await page.click('#previous');
  await page.press('#search', 'Shift+Enter');
  expect([await current(), await page.locator('.turn:visible').count()]).toEqual([['3 of 3', 'turn-117', true], 2]);
  await page.press('#search', 'Escape');
  expect([await page.innerText('#found'), await page.locator('.turn:not([hidden])').count()]).toEqual(['', 120]);

  const { callId } = run.events.find(({ type, input }) => type === 'tool_call' && input.page === 40);
  for (const [id, text] of [
    [`call-${callId}`, 'mark-40-end'],
    ['turn-60', 'Page 59 is in order'],
  ]) {
    await page.goto('about:blank');
    await page.goto(`${url}#${id}`);
    expect(await page.innerText(`#${id}`)).toContain(text);
    expect(await page.getAttribute(`#${id} > .body > .about .permalink`, 'href')).toBe(`#${id}`);
    // It stays in view as the turns above it are unpacked.
    await eventually(async () => expect(await page.locator('.turn').count()).toBe(120));
    expect(Math.abs((await page.locator(`#${id}`).boundingBox()).y - 64)).toBeLessThan(50);
  }
});

test('it says which run this is, where the money went, what the model was given and what ran', async () => {
  const { page, run, rows } = await report(theIncident);
  const started = new Date(run.createdAt).toISOString();
  expect(await rows('.top dl')).toEqual([
    expect.stringMatching(
      `^Run r Started ${started.slice(0, 10)} ${started.slice(11, 19)} UTC .* Model ${model} .*to_billing`,
    ),
    'customer cus_4417 queue returns',
  ]);
  expect(await page.innerText('#turn-1 > .body > .about')).toContain(model);

  const bill = await page.locator('#bill b').allTextContents();
  expect(bill.reduce((sum, usd) => sum + (Number(usd.slice(1)) || 0), 0)).toBeCloseTo(run.usage.usd, 3);
  expect((await rows('#bill li')).slice(0, 2)).toEqual([
    expect.stringMatching(/^Cache misses/),
    expect.stringMatching(/^Results of courier_log/),
  ]);
  expect(await rows('#dearest li')).toContainEqual(
    expect.stringMatching(/^Turn 2 Reading 15.?\d?k tokens from courier_log/),
  );
  expect((await rows('#misses li')).sort()).toEqual([
    expect.stringMatching(/^Turn 3 It expired in a pause of 42m.* \+\$0\.04/),
    expect.stringMatching(/^Turn 5 The tools changed.* \+\$0\.04/),
  ]);

  expect(await rows('.prompts :is(del, ins)')).toEqual([
    expect.stringMatching(/^You are the first line/),
    expect.stringMatching(/^You work in billing/),
  ]);
  expect(await rows('#given > div > .pair .tool')).toEqual(
    expect.arrayContaining([
      expect.stringMatching(/^find_order Finds .* until turn 4/),
      expect.stringMatching(/^refund .* from turn 5/),
    ]),
  );
  expect(await page.textContent('#given .agent')).toContain('You answer questions on the refund policy.');

  expect(await rows('.stats div')).toContain('Tool calls 10 1 denied 1 unanswered 1 by the API');
  expect(await rows('#tools tbody tr')).toEqual(
    expect.arrayContaining([
      expect.stringMatching(/^web_search server tool 1 1 succeeded/),
      expect.stringMatching(/^voucher 1 1 denied/),
    ]),
  );
  expect(await rows('#decisions .badge')).toEqual([
    'result given by the portal',
    'edited and approved by alice',
    'denied by alice',
    'interrupted write',
    'result given by bob',
  ]);
  await page.click('#decisions a[href="#call-toolu_refund"]');
  await eventually(async () =>
    expect(await rows('#call-toolu_refund .compared .field')).toEqual([
      'The model’s input orderId: "A-1042" cents: 9900 ',
      'As edited by alice orderId: "A-1042" cents: 7900 ',
    ]),
  );
  await page.click('#call-toolu_log > summary');
  await page.click('#call-toolu_log .more');
  expect(
    await page
      .locator('#call-toolu_log pre')
      .last()
      .evaluate((pre) => [pre.textContent, pre.clientHeight > 9000]),
  ).toEqual([LOG, true]);
});

test('a call that waits shows all of its input, and its command can be copied', async () => {
  const body = Array.from({ length: 400 }, (_, n) => `line ${n}`).join('\n');
  const tools = [tool({ name: 'save', description: 'Saves.', input: { type: 'object' }, approval: true, run() {} })];
  const client = mockClaude([call('save', { body }, { id: 's' })]).client();
  const make = (store, id) => createAgent({ client, model, tools, store }).run('Save it.', { id });
  const { page } = await report(make, { permissions: ['clipboard-read', 'clipboard-write'] });
  const input = await page
    .locator('#outcome pre')
    .evaluate((pre) => [pre.textContent.split('\n').at(-1), pre.scrollHeight - pre.clientHeight]);
  expect(input).toEqual(['  line 399', 0]);
  const copied = async () => {
    await page.locator('.step button').first().press('Enter');
    return page.evaluate(() => navigator.clipboard.readText());
  };
  expect(await copied()).toMatch(/^npx stopwise resume r --approve s --store \/\S+\/\.stopwise --agent MODULE$/);
  await page.click('button[value="code"]');
  expect(await copied()).toBe('await agent.resume("r", { decisions: { "s": { type: "approve" } } })');
  await page.press('text=Copy as JSON', 'Enter');
  expect(JSON.parse(await page.evaluate(() => navigator.clipboard.readText()))).toEqual({ body });
});

test('search finds a quote, a backslash and a call’s id, and Escape leaves the keyboard at the match', async () => {
  const tools = [tool({ name: 'open', description: 'Opens.', input: { type: 'object' }, run: () => 'Opened.' })];
  const script = [call('open', { path: 'C:\\new\\"a".txt' }, { id: 'toolu_first' }), call('open'), 'Done.'];
  const make = (store, id) =>
    createAgent({ client: mockClaude(script).client(), model, tools, store }).run('Go.', { id });
  const { page } = await report(make);
  for (const query of ['toolu_first', 'C:\\new', '"a".txt']) {
    await page.fill('#search', query);
    await page.press('#search', 'Enter');
    expect(await page.innerText('#found'), query).toBe('1 of 1');
  }
  await page.keyboard.press('Escape');
  await page.keyboard.press('Tab');
  expect(await page.evaluate(() => document.activeElement.getAttribute('href'))).toBe('#call-toolu_first');
});

test('on a phone a tap reads what a hover does, and offers what a click does', async () => {
  const viewport = { width: 390, height: 800 };
  const [mouse, touch] = [
    await report(theIncident, { viewport }),
    await report(theIncident, { viewport, hasTouch: true }),
  ];
  for (const [mark, line, said, href] of [
    ['#cost .plot', '#cost .reading', /^Turn 4: \$/, '#turn-4'],
    ['.bar[data-reading^="refund"]', '#timeline .reading', /^refund · .* interrupted write/, '#call-toolu_refund'],
  ]) {
    const { width } = await mouse.page.locator(mark).boundingBox();
    const position = { x: width * 0.55, y: 10 };
    await mouse.page.hover(mark, { position });
    await touch.page.tap(mark, { position });
    for (const { page } of [mouse, touch]) expect(await page.innerText(line)).toMatch(said);
    expect(touch.page.url()).not.toContain(href);
    await touch.page.tap(`${line} a`);
    await eventually(async () => expect(await touch.page.locator(`${href}:target > .body`).isVisible()).toBe(true));
  }
});

test('pins, reminders, sessions, hand-offs, final tools and edits all show', async () => {
  const ledger = [];
  const client = mockClaude(openModel).client();
  const { page, rows } = await report((store, id) =>
    finishOpenRun(openAgent({ client, store, effect: (name) => ledger.push(name) }), id, () => ledger),
  );
  expect(await page.innerText('#outcome')).toMatch(/final tool submit completed the task.\s+submitted/);
  expect([await page.locator('#items > .turn.undone').count(), await page.locator('#items > .turn').count()]).toEqual([
    6, 12,
  ]);
  expect(await rows('.call .badge')).toEqual(
    expect.arrayContaining([
      'pinned as skill',
      'sub-agent, session reviewer',
      'deferred',
      'hand-off',
      'final',
      'not run: its key had a result',
    ]),
  );
  expect(await rows('#given > div > .changes li')).toContain('Turn 2 Tools added: write. The cache was kept.');
  expect(await page.textContent('#turn-1')).toMatch(/Reminder: This is turn 1\..*"words": 2/s);
});

test.each([
  ['completed', /Completed/],
  ['waiting', /needs approval[\s\S]*--approve/],
  ['interrupted', /was interrupted, and may or may not have taken effect[\s\S]*--not-run/],
])('a run that the first release left %s has a report', async (name, outcome) => {
  const entries = readFileSync(new URL(`../fixtures/journals/1-${name}.jsonl`, import.meta.url), 'utf8')
    .trim()
    .split('\n');
  const { page } = await report(async (store, id) => {
    const writer = await store.open(id);
    await writer.append(entries);
    await writer.close();
  });
  expect(await page.innerText('#outcome')).toMatch(outcome);
  expect(await page.innerText('#given')).toContain('did not store the system prompt');
});

test('each line of an answer runs in its own direction', async () => {
  const client = mockClaude(['Here it is:\nتم إرسال الرسالة.']).client();
  const { page } = await report((store, id) => createAgent({ client, model, store }).run('Translate it.', { id }));
  const [first, second, stop] = await page.locator('.answer .said').evaluate(({ firstChild: text }) =>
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
  const { page } = await report(theIncident, { viewport: { width: 340, height: 700 } });
  await page.click('#expand');
  expect(await page.locator('#items details:not([open])').count()).toBe(0);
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
      system: markup,
      retry: { backoffMs: 1 },
      client: mockClaude([
        [thinking(markup), markup, call('echo', { [markup]: markup })],
        ...Array.from({ length: more }, (_, n) => call('idle', { n })),
        httpError(500, { message: markup }),
        httpError(403, { message: markup }),
      ]).client(),
      tools: [tool({ name: 'echo', description: markup, input: { type: 'object' }, run: () => content(blocks) })],
    }).run(markup, { id, inputId: markup, metadata: { [markup]: markup }, limits: { turns: 200 } });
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
    '.turn > .body > .said',
    '.call .field:last-of-type pre',
    '.failure',
    '.prompts',
    '.tools .said',
    '#outcome',
  ]) {
    expect((await page.locator(selector).allTextContents()).join()).toContain(markup);
  }
  expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).toBe(true);
  await page.fill('#search', '</script><!--(');
  await eventually(async () => expect(await page.innerText('#found')).toMatch(/^0 of/));
});
