// Each of the studio's safety rules, against an instance that the test has started.
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { readRun } from 'stopwise';
import { expect, test } from 'vitest';
import { eventually } from '../cli/support.js';
import { shop } from './support.js';

const PAGES = ['/', '/runs', '/run?id=r', '/spend', '/studio.js', '/studio.css'];
const APPROVAL = String(
  new URLSearchParams({ run: '"r"', call: 'call_r', reason: 'approval', seen: '{"cents":7}', choice: 'approve' }),
);

async function waiting(flags) {
  const space = await shop();
  await space.ask('r', 'refund', { cents: 7 });
  rmSync(`${space.dir}/loaded`);
  return { ...space, ...(await space.studio(flags)) };
}

test('it prints one address, on the loopback interface, with a new token each time', async () => {
  const { url, seen, studio, child, done } = await waiting();
  expect(seen.stdout).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=[\w-]{32}\n$/);
  expect((await studio()).url.search).not.toBe(url.search);
  if (existsSync('/proc/net/tcp')) {
    const port = Number(url.port).toString(16).toUpperCase().padStart(4, '0');
    const listening = new RegExp(`(\\w+):${port} 0+:0000 0A`, 'g');
    expect([...readFileSync('/proc/net/tcp', 'utf8').matchAll(listening)].map(([, host]) => host)).toEqual([
      '0100007F',
    ]);
  }
  child.kill('SIGINT');
  expect((await done).code).toBe(0);
});

test('every request needs the token, reads too, and no cookie stands in for it', async () => {
  const { url, href, send, ledger } = await waiting();
  for (const path of PAGES) {
    const { status, headers } = await send(href(path));
    expect([path, status, headers['set-cookie']]).toEqual([path, 200, undefined]);
    for (const address of [url.origin + path, `${href(path)}x`, href(path).replace(/=[\w-]+$/, '=')])
      expect(await send(address)).toMatchObject({ status: 401, text: expect.stringMatching(/^This address lacks/) });
  }
  for (const path of ['/decide', '/resume', '/stop'])
    expect(
      (await send(url.origin + path, { method: 'POST', headers: { origin: url.origin }, body: APPROVAL })).status,
    ).toBe(401);
  expect(ledger()).toEqual([]);
});

test('Host and Origin must be exactly its own, and a change must say where it is from', async () => {
  const { url, href, send, ledger } = await waiting();
  const post = (headers) => send(href('/decide'), { method: 'POST', headers, body: APPROVAL });
  const { origin, port } = url;
  for (const host of [
    `localhost:${port}`,
    `example.invalid:${port}`,
    '127.0.0.1',
    `127.0.0.1.example.invalid:${port}`,
  ]) {
    expect((await send(href('/'), { headers: { host } })).status, host).toBe(403);
    expect((await post({ host, origin })).status, host).toBe(403);
  }
  for (const other of [
    'null',
    'http://127.0.0.1',
    `http://localhost:${port}`,
    `https://127.0.0.1:${port}`,
    `${origin}0`,
  ]) {
    expect((await send(href('/'), { headers: { origin: other } })).status, other).toBe(403);
    expect((await post({ origin: other })).status, other).toBe(403);
  }
  expect([(await post({})).status, (await send(`${href('/decide')}&${APPROVAL}`)).status, ledger()]).toEqual([
    403,
    404,
    [],
  ]);
  expect([(await post({ origin })).status, ledger().length]).toEqual([200, 1]);
});

test('no answer allows another origin, a frame, an inline script or a remote load', async () => {
  const { url, href, send } = await waiting();
  const preflight = {
    method: 'OPTIONS',
    headers: { origin: 'http://example.invalid', 'access-control-request-method': 'POST' },
  };
  const answers = [
    ...(await Promise.all([...PAGES, '/nowhere', '/run?id=none'].map((path) => send(href(path))))),
    await send(url.origin),
    await send(href('/decide'), preflight),
  ];
  for (const { headers } of answers) {
    expect(Object.keys(headers).filter((name) => name.startsWith('access-control'))).toEqual([]);
    expect(headers).toMatchObject({
      'x-frame-options': 'DENY',
      'cache-control': 'no-store',
      'referrer-policy': 'no-referrer',
    });
    expect(headers['content-security-policy']).toMatch(
      /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'$/,
    );
    expect(headers['content-security-policy']).not.toMatch(/https?:|\*|unsafe-eval/);
  }
});

test('without --agent it reads and stops, and never loads the module that a run names', async () => {
  const space = await shop();
  await space.cli(['run', '[["refund",{},"call_r"]]', '--agent', 'shop.mjs', '--id', 'r']);
  rmSync(`${space.dir}/loaded`);
  const { read, decide, post } = await space.studio([]);
  expect(await read('/')).toMatch(/refund needs approval .* start the studio with --agent/);
  expect(await read('/run?id=r')).not.toMatch(/\bApprove\b/);
  expect([(await decide('r', 'approve')).status, (await post('/resume', { run: 'r' })).status]).toEqual([403, 403]);
  expect([space.has('loaded'), space.ledger()]).toEqual([false, []]);

  const stalled = space.agent.run('Stall.', { id: 's' });
  await eventually(async () => expect((await readRun(space.store, 's')).status).toBe('running'));
  expect([(await post('/stop', { run: 's' })).tone, (await stalled).status]).toEqual(['green', 'aborted']);
});

test('it acts only on the runs of the agents that were named', async () => {
  const { agent, decide, ledger } = await waiting();
  for (const name of ['other', undefined]) {
    await agent.with({ name }).run(`[["refund",{},"call_${name}"]]`, { id: String(name) });
    expect((await decide(String(name), 'approve')).status).toBe(403);
  }
  expect(ledger()).toEqual([]);
});

test('a decision on another value, or another kind of wait, than was on screen does nothing', async () => {
  const { decide, ledger, store } = await waiting();
  const before = await store.read('r');
  for (const answer of [
    await decide('r', 'approve', { cents: 700 }),
    await decide('r', 'edit', { cents: 700 }, { text: '{"cents":1}' }),
    await decide('r', 'result', { cents: 7 }, { reason: 'result', text: 'Paid.' }),
  ])
    expect(answer.text).toMatch(/^Nothing was done: the call is no longer what you were shown/);
  expect((await decide('r', 'result', { cents: 7 }, { text: 'Paid.' })).status).toBe(400);
  expect([ledger(), await store.read('r')]).toEqual([[], before]);
});
