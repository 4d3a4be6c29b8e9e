import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';
import { readRun } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { broken, call, mockClaude, text } from 'stopwise/testing';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { startPostgres } from '../support/services.js';

const example = (name) => fileURLToPath(new URL(`../../examples/support-chat/${name}`, import.meta.url));
const cwd = mkdtempSync(join(tmpdir(), 'stopwise-support-'));
const servers = [];
let browser;
let shop;
let otherShop;

/** Servers that are given the same `cwd` share their chats and refunds. */
async function serve(flags = [], variables = {}, dir = cwd) {
  const env = { ...process.env, DATABASE_URL: '', STAFF_PASSWORD: '', ...variables };
  const args = [example('server.js'), '--port', '0', ...flags];
  const child = spawn(process.execPath, args, { cwd: dir, env, stdio: ['ignore', 'pipe', 'inherit'] });
  servers.push({ child, closed: once(child, 'close') });
  let output = '';
  child.stdout.setEncoding('utf8').on('data', (text) => (output += text));
  await vi.waitFor(() => expect(output).toContain('/staff'), { timeout: 60_000 });
  return { child, url: /http:\S+/.exec(output)[0], refunds: (order) => output.split(`cents on ${order}`).length - 1 };
}

beforeAll(async () => {
  execFileSync(process.execPath, [example('install.js')]);
  // The two servers share one store. The second allows each customer less than any request costs.
  [browser, shop, otherShop] = await Promise.all([
    chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' }),
    serve(),
    serve(['--budget', '0.0001']),
  ]);
});

afterAll(async () => {
  await browser?.close();
  for (const { child } of servers) child.kill();
  await Promise.all(servers.map(({ closed }) => closed));
  rmSync(cwd, { recursive: true, force: true });
});

/** A page on the narrowest of phones. The test fails if it throws, or is wider than the screen. */
async function visit(url, options = {}) {
  const phone = { viewport: { width: 280, height: 653 }, isMobile: true, hasTouch: true };
  const page = await browser.newPage({ ...phone, ...options });
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  onTestFinished(async () => {
    const overflows = await page.$$eval('html, main', (all) => all.some((one) => one.scrollWidth > 280));
    await page.close();
    expect([faults, overflows]).toEqual([[], false]);
  });
  await page.goto(url);
  page.setDefaultTimeout(20_000);
  const button = (name) => page.getByRole('button', { name, exact: true });
  const chatId = new URL(page.url()).searchParams.get('chat');
  return Object.assign(page, {
    chatId,
    button,
    tap: (name) => button(name).last().click(),
    sees: (text) => page.getByText(text).first().waitFor(),
    idle: () => button('Answer again').waitFor(),
    said: () => page.getByRole('log').innerText(),
    run: () => readRun(fileStore(join(cwd, '.stopwise')), `ann/${chatId}`),
    async send(text) {
      await page.getByLabel('Message').fill(text);
      await button('Send').click();
    },
  });
}

const freshDir = () => mkdtempSync(join(cwd, 'shop-'));
const cardFor = (desk, orderId) => desk.getByRole('region', { name: `Refund of ${orderId}` });
const approve = (card) => card.getByRole('button', { name: 'Approve' }).click();

/** A page on which a refund waits for staff. */
async function asking(url, words, customer = 'ann') {
  const cookies = [{ name: 'customer', value: customer, domain: '127.0.0.1', path: '/' }];
  const page = await visit(url, { storageState: { cookies, origins: [] } });
  await page.send(words);
  await page.sees('Waiting for staff');
  return page;
}

const live = ({ url }) => ({ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'dummy' });
const deciders = ({ events }) => events.flatMap(({ type, by }) => (type === 'decision' ? by : []));

test('a customer confirms a small refund, which is not paid twice and stays on the page through an edit', async () => {
  const page = await visit(shop.url);
  await page.tap('Refund my mug');
  await page.sees('Please confirm');
  await page.reload();
  await page.sees('Stoneware mug');
  await page.tap('Confirm');
  await page.sees('back to your card.');
  await page.tap('Answer again');
  await vi.waitFor(async () => expect((await page.run()).events.map(({ type }) => type)).toContain('rewind'), 20_000);
  await page.sees('back to your card.');
  expect([shop.refunds('A-1041'), deciders(await page.run())]).toEqual([1, ['customer ann']]);

  await page.idle();
  await page.tap('Edit');
  await page.send('What is your returns policy?');
  await page.sees('within 30 days');
  await page.reload();
  expect(await page.getByRole('region', { name: 'Earlier refund' }).innerText()).toMatch(/\$18\.00.*A-1041.*Refunded/s);
});

test('a large refund waits at the desk with its complaint, through a later message, until staff pay it', async () => {
  const page = await visit(shop.url);
  await page.send('It leaks.');
  await page.idle();
  await page.send('Refund my espresso machine <img src=x onerror=alert(1)>');
  await page.sees('Waiting for staff');
  expect([await page.getByText('Confirm').count(), shop.refunds('A-1042')]).toEqual([0, 0]);
  await page.send('Any news?');
  await page.sees('stays in their queue');
  const desk = await visit(`${shop.url}staff`);
  await desk.sees('Refund $249.00 to Ann');
  expect(await cardFor(desk, 'A-1042').innerText()).toMatch(/It leaks\..*<img src=x.*After asking\s+Any news\?/s);
  await desk.tap('Approve');
  await desk.sees('Paid.');
  await desk.sees('Nothing is waiting.');
  await page.getByRole('region', { name: 'Refund' }).getByText('Refunded').waitFor();
  expect([shop.refunds('A-1042'), deciders(await page.run())]).toEqual([1, ['staff']]);
});

test('Stop keeps the words so far across a reload, and an edit takes their place', async () => {
  // This answer never ends by itself, so Stop comes in time however slow the machine is.
  const mock = mockClaude([broken([text('The words so far'), text(' and more.')], 'stall', { after: -6 }), 'Afresh.']);
  const api = await mock.listen();
  onTestFinished(() => api.close());
  const page = await visit((await serve(['--live'], live(api))).url);
  await page.send('Hello, my card is 4111 1111 1111 1111');
  await page.sees('The words so far');
  await page.tap('Stop');
  await page.idle();
  const stopped = await page.said();
  expect(stopped).toContain('This answer was stopped.');
  await page.reload();
  await page.idle();
  expect(await page.said()).toBe(stopped);
  expect(stopped).toContain('my card is [card number]');
  expect([(await page.run()).status, mock.requests.length]).toEqual(['aborted', 1]);

  await page.tap('Edit');
  await page.send('Something else');
  await page.sees('Afresh.');
  expect(JSON.stringify([await page.said(), mock.requests[1].body.messages])).not.toMatch(/Hello|so far/);
});

test.each([
  ['nothing', undefined, (route) => route.continue()],
  ['an answer', 'Show my orders', (route) => route.continue()],
  ['no connection', 'Show my orders', (route) => route.abort()],
])('a page takes no message until it has asked to join its chat, and found %s', async (_, earlier, release) => {
  const page = await visit(shop.url);
  if (earlier) await page.send(earlier).then(page.idle);
  const held = new Promise((resolve) => page.route('**/stream', resolve));
  await page.reload();
  const join = await held;
  await page.getByLabel('Message').fill('Any news?');
  await page.keyboard.press('Enter');
  expect(await page.locator('button:enabled, .typing').allInnerTexts()).toEqual([]);

  await release(join);
  await page.tap('Send');
  await page.sees('You will see it here.');
  await page.idle();
  expect(await page.locator('.said p').allInnerTexts()).toEqual([earlier, 'Any news?'].filter(Boolean));
});

test('a tab on another server joins the answer, and a budget is spent across both', async () => {
  const page = await visit(shop.url);
  const tab = await visit(`${otherShop.url}?chat=${page.chatId}`);
  await page.tap('What is your returns policy?');
  await page.sees('within 30 days');
  await tab.reload();
  await Promise.all([page, tab].map((each) => each.locator('cite', { hasText: 'Returns policy' }).waitFor()));
  await Promise.all([page.idle(), tab.idle()]);
  expect(await tab.said()).toBe(await page.said());
  expect((await page.run()).usage.turns).toBe(2);

  await tab.send('Show my orders');
  await tab.sees('Too little of your chat allowance is left');
  await tab.sees('of $0.0001');
  await tab.reload();
  await tab.sees('Too little of your chat allowance is left');
  // Stop shows for the moment in which a page joins its chat.
  await tab.waitForLoadState('networkidle');
  expect(await tab.locator('button:enabled, input:enabled').allInnerTexts()).toEqual([]);
});

test('a customer answers a tool in the page, and another customer cannot read their chat', async () => {
  const page = await visit(shop.url);
  await page.tap('Collect a return');
  await page.tap('Saturday, 9 to 12');
  await page.sees('your choice: Saturday, 9 to 12.');
  await page.getByLabel('Signed in as').selectOption('Ben');
  await page.sees('Hello, Ben.');
  await page.goto(`${shop.url}?chat=${page.chatId}`);
  await page.sees('Hello, Ben.');
  expect(await page.said()).not.toContain('When would suit you?');
  await page.goto(`${shop.url}chats`);
  await page.sees('You have no chats yet.');
});

test('a waiting refund can be cancelled, and Stop withdraws one that has just begun to wait', async () => {
  const desk = await visit(`${shop.url}staff`);
  const page = await asking(shop.url, 'Refund my kettle');
  await cardFor(desk, 'A-1043').waitFor();
  await page.tap('Cancel this refund');
  await page.sees('Not paid');
  await desk.sees('This no longer waits.');

  // The page is held at the start of its response, so Stop reaches a task that already waits.
  const late = await visit(shop.url);
  await late.evaluate(() => {
    const { fetch } = window;
    const stopped = Promise.withResolvers();
    window.fetch = async (url, init) => {
      const response = await fetch(url, init);
      if (url.endsWith('/stop')) stopped.resolve();
      if (!init?.body?.includes('submit-message')) return response;
      const bytes = (text) => new TextEncoder().encode(text);
      const [whole, { writable, readable }] = [await response.text(), new TransformStream()];
      const [writer, cut] = [writable.getWriter(), whole.indexOf('data: {"type":"finish-step"')];
      writer.write(bytes(whole.slice(0, cut)));
      stopped.promise.then(() => writer.write(bytes(whole.slice(cut)))).then(() => writer.close());
      return new Response(readable, response);
    };
  });
  await late.send('Refund my kettle');
  await late.tap('Stop');
  await late.sees('That refund was not paid.');
  expect([(await late.run()).pending, shop.refunds('A-1043')]).toEqual([[], 0]);

  await late.send('Show my orders');
  await late.tap('Stop');
  await late.sees('Stop came too late');
});

test('no card at the desk moves, and the desk says when an order had been refunded, before a restart too', async () => {
  const dir = freshDir();
  const first = await serve([], {}, dir);
  await asking(first.url, 'Refund my kettle');
  await asking(first.url, 'Refund my pot', 'ben');
  const desk = await visit(`${first.url}staff`, { viewport: { width: 280, height: 1600 } });
  const place = await cardFor(desk, 'B-2211').boundingBox();
  await approve(cardFor(desk, 'A-1043'));
  await asking(first.url, 'Refund my kettle');
  await desk.sees('This order has been refunded already.');
  expect(await cardFor(desk, 'B-2211').boundingBox()).toEqual(place);
  expect([first.refunds('A-1043'), first.refunds('B-2211')]).toEqual([1, 0]);

  first.child.kill('SIGKILL');
  const second = await serve([], {}, dir);
  await desk.goto(`${second.url}staff`);
  await approve(cardFor(desk, 'A-1043'));
  await desk.getByText(/^Not paid\..*refunded already/).waitFor();
  expect(second.refunds('A-1043')).toBe(0);
});

test('a refund that nobody decides expires, and the customer is told', async () => {
  const page = await asking((await serve(['--expiry', '2'], {}, freshDir())).url, 'Refund my kettle');
  await page.sees('That refund was not paid.');
});

test('a double click gets one whole answer, and a message sent offline or from an old tab is kept', async () => {
  const page = await visit(shop.url);
  await page.getByLabel('Message').fill('Good morning');
  await page.button('Send').dblclick({ delay: 80 });
  await page.sees('a return to be collected.');
  await page.idle();
  expect([await page.locator('.said').count(), (await page.run()).status]).toEqual([1, 'completed']);

  await page.context().setOffline(true);
  await page.send('Show my orders');
  await page.sees('Check your connection.');
  const problems = await page.getByRole('alert').allInnerTexts();
  expect([problems.length, await page.getByLabel('Message').inputValue()]).toEqual([1, 'Show my orders']);
  await page.context().setOffline(false);

  const tab = await visit(page.url());
  await tab.idle();
  await tab.send('Any news?');
  await tab.sees('You will see it here.');
  await page.tap('Send');
  await page.sees('This chat has changed elsewhere.');
  await page.sees('You will see it here.');
  await page.tap('Send');
  await page.sees('Those are your orders.');
  const heights = await page.$$eval('.price', (all) => all.map((one) => one.getBoundingClientRect().height));
  expect(heights.map((height) => height < 30)).toEqual([true, true, true]);

  await page.getByRole('link', { name: 'Chats' }).click();
  await page.getByRole('link', { name: 'Good morning' }).click();
  await page.sees('Those are your orders.');
});

test('with --live and --database, an approval outlives its server, and the desk asks for its password', async () => {
  const mock = mockClaude([call('refund', { orderId: 'A-1042', cents: 24900 }), 'Paid, says the API.']);
  const [api, postgres] = await Promise.all([mock.listen(), startPostgres()]);
  onTestFinished(() => Promise.all([api.close(), postgres.stop()]));
  const variables = { ...live(api), STAFF_PASSWORD: 'open' };
  const [first, second] = await Promise.all([1, 2].map(() => serve(['--live', '--database', postgres.url], variables)));
  onTestFinished(() => void second.child.kill());
  const page = await visit(first.url);
  await page.tap('Refund my espresso machine');
  await page.sees('Waiting for staff');
  await page.goto(`${second.url}?chat=${page.chatId}`);
  await page.sees('Waiting for staff');
  first.child.kill('SIGKILL');

  expect((await fetch(`${second.url}api/staff/desk`)).status).toBe(401);
  const desk = await visit(`${second.url}staff`, { httpCredentials: { username: 'staff', password: 'open' } });
  await desk.tap('Approve');
  await page.sees('Paid, says the API.');
  expect([first.refunds('A-1042'), second.refunds('A-1042'), mock.rejected]).toEqual([0, 1, []]);
  await expect(page.run()).rejects.toMatchObject({ code: 'run_not_found' });
}, 180_000);
