import { createServer } from 'node:http';
import { memoryStore } from 'stopwise';
import { call } from 'stopwise/testing';
import { expect, onTestFinished, test } from 'vitest';
import { setup, spy } from '../support/agents.js';

/** The address of a bank that takes each request and then hangs up, or never answers. */
async function bank(answer) {
  const server = createServer(answer);
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => server.close().closeAllConnections());
  return { server, url: `http://127.0.0.1:${server.address().port}` };
}

async function pay(run, options) {
  const tool = spy('pay', { key: () => 'once', run, ...options });
  const outcome = await setup([call('pay'), call('pay'), 'Done.'], { tools: [tool], store: memoryStore() }).run();
  return [outcome.pending?.[0].reason ?? outcome.status, tool.calls.length];
}

test('a write is in doubt if its connection drops', async () => {
  const { url } = await bank((request) => request.socket.destroy());
  expect(await pay(() => fetch(url, { method: 'POST' }))).toEqual(['unknown_outcome', 1]);
});

test('a write is in doubt if its own timer ends it', async () => {
  const { url } = await bank(() => {});
  expect(await pay(() => fetch(url, { signal: AbortSignal.timeout(30) }))).toEqual(['unknown_outcome', 1]);
});

test.each([
  Object.assign(new Error('read'), { code: 'ECONNRESET' }),
  new Error('The payment failed.', { cause: new Error('socket hang up') }),
  new Error('Connection terminated unexpectedly'),
  Object.assign(new Error('Bad gateway'), { response: { status: 504 } }),
])('a write is in doubt after %s', async (error) => {
  expect(await pay(() => Promise.reject(error))).toEqual(['unknown_outcome', 1]);
});

const refused = () => Promise.reject(new TypeError('fetch failed', { cause: { code: 'ECONNREFUSED' } }));

test.each([refused, () => Promise.reject(new Error('The card was declined.'))])(
  'one that never connected, or was turned down, simply failed: %#',
  async (run) => {
    expect(await pay(run)).toEqual(['completed', 2]);
  },
);

test('a repeat that never connects leaves the first try in doubt', async () => {
  const tries = [() => Promise.reject(new Error('socket hang up')), refused];
  expect(await pay(() => tries.shift()(), { effect: 'idempotent' })).toEqual(['unknown_outcome', 2]);
});
