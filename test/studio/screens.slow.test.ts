// What the studio's screens say, and what becomes of each action. How the pages behave is in test/browser.
import { randomBytes } from 'node:crypto';
import { encrypted, readRun } from 'stopwise';
import { expect, test } from 'vitest';
import { eventually } from '../cli/support.js';
import { shop } from './support.js';

test('each kind of waiting call is listed, oldest first, and can be decided', async () => {
  const { ask, agent, studio, ledger, store } = await shop();
  await ask('kept', 'refund', { cents: 1 }, { metadata: { customer: 'ann' } });
  await ask('doubt', 'pay', { drops: true });
  await ask('late', 'ask');
  for (const id of ['edited', 'denied']) await ask(id, 'refund', { cents: 2 });
  for (const id of ['late', 'kept']) await agent.run('Any news?', { id, waiting: 'keep' });
  const { read, decide } = await studio();
  expect(await read('/')).toMatch(
    /5 calls wait.* refund needs approval kept .* What was said since Any news\? .* pay may or may not .* ask overdue .* edited .* denied /,
  );
  expect((await decide('kept', 'approve', { cents: 1 }, { later: 0 })).text).toMatch(/^Nothing was done/);
  const answers = [
    await decide('kept', 'approve', { cents: 1 }, { later: 1 }),
    await decide('doubt', 'not_run', { drops: true }, { reason: 'unknown_outcome' }),
    await decide('late', 'result', {}, { reason: 'result', text: 'In stock.' }),
    await decide('edited', 'edit', { cents: 2 }, { text: '{ "cents": 3 }' }),
    await decide('denied', 'deny', { cents: 2 }, { text: 'Too much.' }),
  ];
  expect(answers.map(({ tone, text }) => `${tone} ${text}`)).toEqual([
    'green Approved: Paid.',
    'green Marked as not run. The model will be told.',
    'green Answered. The model will be told.',
    expect.stringMatching(/^green Approved: .*"cents":3.* Paid\.$/),
    'green Denied. The model will be told.',
  ]);
  expect(ledger()).toEqual(['{"cents":1} for ann', '{"cents":3} for undefined']);
  await eventually(async () => expect(await read('/')).toContain('Nothing waits for you'));
  expect((await readRun(store, 'denied')).events).toContainEqual(
    expect.objectContaining({ type: 'decision', by: 'ada', reason: 'Too much.' }),
  );
});

test('a decision that fails, is cut off, is mistyped or comes too late says so', async () => {
  const { ask, studio, ledger } = await shop();
  await ask('fails', 'refund', { fails: true });
  await ask('drops', 'refund', { drops: true });
  await ask('twice', 'refund');
  await ask('lapsed', 'lapse');
  const { decide } = await studio();
  const red = (text) => ({ tone: 'red', text: expect.stringMatching(text) });
  expect(await decide('fails', 'approve', { fails: true })).toMatchObject(
    red(/^Approved, but it failed\. .*card was closed/),
  );
  expect(await decide('drops', 'approve', { drops: true })).toMatchObject(red(/may have taken effect/));
  expect(await decide('twice', 'edit', {}, { text: '{ cents: 1 }' })).toMatchObject({
    ...red(/not JSON/),
    canRetry: true,
  });
  const both = await Promise.all([decide('twice', 'approve'), decide('twice', 'approve')]);
  expect(both.map(({ text }) => text).sort()).toEqual([
    'Approved: Paid.',
    'Too late, so this changed nothing. It was already approved by ada.',
  ]);
  expect(await decide('lapsed', 'approve')).toMatchObject(red(/^Too late/));
  expect(await decide('gone', 'approve')).toMatchObject(red(/no such run/));
  expect(ledger()).toHaveLength(1);
});

test('a limit can be raised, and a resume that gets nowhere says so', async () => {
  const { ask, studio, store } = await shop();
  await ask('r', 'pay', {}, { limits: { turns: 1 } });
  const { post, read } = await studio();
  expect(await read('/run?id=r')).toMatch(/1 of 1 turns used.* Resume with a limit of turns/);
  expect((await post('/resume', { run: 'r' })).text).toMatch(/^It stopped again\. .*limit on turns/);
  expect((await post('/resume', { run: 'r', limit: 'turns', figure: 'many' })).status).toBe(400);
  expect((await post('/resume', { run: 'r', limit: 'turns', figure: '2' })).text).toBe('Resumed.');
  await eventually(async () => expect((await readRun(store, 'r')).status).toBe('completed'));
});

test('runs are filtered by the address, in pages, and spend adds up to the bill', async () => {
  const { ask, agent, studio } = await shop();
  let [usd, ann] = [0, 0];
  for (let n = 0; n < 53; n++)
    usd += (await agent.run(`Hello ${n}.`, { id: `r${n}`, metadata: { customer: n } })).usage.usd;
  for (const [text, model] of [
    ['One. '.repeat(4000), 'claude-sonnet-4-6'],
    ['Two.', 'claude-sonnet-5-6'],
  ]) {
    // Another model for each message loses the cache.
    const { usage } = await agent.with({ model }).run(text, { id: 'chat', metadata: { customer: 'ann' } });
    ann += usage.usd;
  }
  usd += ann + (await ask('w', 'refund')).usage.usd;
  const { read, send, href } = await studio([]);
  const ids = async (address) => [...(await send(address)).text.matchAll(/<code>(\w+)<\/code>/g)].map(([, id]) => id);
  expect(await ids(href('/runs?status=waiting'))).toEqual(['w']);
  expect(await ids(href('/runs?metadata=customer%3D17&agent=shop&active=1h'))).toEqual(['r17']);
  const older = /href="([^"]+)">See older/.exec((await send(href('/runs'))).text)[1].replaceAll('&amp;', '&');
  const pages = [await ids(href('/runs')), await ids(new URL(older, href('/')))];
  expect([pages.map(({ length }) => length), new Set(pages.flat()).size]).toEqual([[50, 5], 55]);
  expect(await read('/runs?agent=nobody')).toContain('No run matches Widen the filter');
  expect(await read('/runs?metadata=customer')).toContain('Give the metadata as FIELD=VALUE');
  expect(await read('/spend')).toContain(`shop $${usd.toFixed(4)}`);
  await eventually(async () => expect(await read('/spend?by=customer')).toContain(`ann $${ann.toFixed(4)} $0.01`));
});

test('an encrypted store needs its key, and says so', async () => {
  const { agent, store, studio } = await shop();
  const key = randomBytes(32).toString('base64');
  await agent.with({ store: encrypted(store, { keys: [key] }) }).run('[["refund",{"iban":"GB33"}]]', { id: 'r' });
  const locked = await studio([]);
  for (const path of ['/', '/run?id=r']) expect(await locked.read(path)).toContain('STOPWISE_KEYS');
  expect(await (await studio([], { env: { STOPWISE_KEYS: key } })).read('/')).toContain('GB33');
});
