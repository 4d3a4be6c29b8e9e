import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readRun } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { broken, call, mockClaude } from 'stopwise/testing';
import { expect, onTestFinished, test } from 'vitest';
import { Chat, until } from './support.js';

async function example(script) {
  const { url, close } = await mockClaude(script).listen();
  const cwd = mkdtempSync(join(tmpdir(), 'stopwise-chat-'));
  onTestFinished(() => close().then(() => rmSync(cwd, { recursive: true, force: true })));
  const env = { ...process.env, ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'dummy', PORT: '0' };
  const path = fileURLToPath(new URL('../../examples/chat-server.js', import.meta.url));

  async function start() {
    const child = spawn(process.execPath, [path], { cwd, env, stdio: ['ignore', 'pipe', 'inherit'] });
    const closed = once(child, 'close');
    const stop = () => Promise.all([child.kill('SIGKILL'), closed]);
    onTestFinished(stop);
    let output = '';
    child.stdout.setEncoding('utf8').on('data', (text) => {
      output += text;
    });
    await until(() => expect(output).toContain('/api/chat'));
    return { api: /http:\S+/.exec(output)[0], stop, refunds: () => output.match(/Refunded.*/g) ?? [] };
  }
  return { start, store: fileStore(join(cwd, '.stopwise')) };
}

test('the chat example holds an approval across a restart', async () => {
  const { start } = await example([
    call('find_order', { orderId: 'A-1' }),
    call('refund', { orderId: 'A-1', cents: 7900 }),
    'Refunded.',
  ]);
  const first = await start();
  const before = new Chat({ api: first.api });
  await before.sendMessage({ text: 'Refund A-1.' });
  expect(before.shown).toEqual(['|', 'find_order: output-available', '|', 'refund: approval-requested']);
  await first.stop();

  const second = await start();
  const after = new Chat({ api: second.api, messages: before.messages });
  await after.decide('refund', true);
  expect(after.shown.slice(3)).toEqual(['refund: output-available', '|', 'Refunded.']);
  await second.stop();
  expect([first.refunds(), second.refunds()]).toEqual([[], ['Refunded 7900 cents on "A-1".']]);
});

test('the chat example pauses a run whose socket closes, and refuses what is not a chat', async () => {
  const { start, store } = await example([broken('A long answer, in several pieces. '.repeat(9), 'stall'), 'Hello.']);
  const { api } = await start();
  const chat = new Chat({ api });
  void chat.sendMessage({ text: 'Hi.' });
  await until(() => expect(chat.shown.at(-1)).toMatch(/^A long/));
  await chat.stop();
  await until(async () => expect((await readRun(store, 'clerk/chat')).status).toBe('aborted'));
  await chat.regenerate();
  expect(chat.shown).toEqual(['|', 'Hello.']);

  const post = async (type) =>
    (await fetch(api, { method: 'POST', headers: { 'content-type': type }, body: '{' })).status;
  expect([await post('application/json'), await post('text/plain'), (await fetch(api)).status]).toEqual([
    400, 415, 404,
  ]);
});
