import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stopRun } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { broken, call, text, thinking } from 'stopwise/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { gate, json, spy } from '../support/agents.js';
import { chatWith, plain, until, VERSIONS } from './support.js';

const halfAnAnswer = () =>
  broken([thinking('Hm.'), text('The words so far'), text(' and more.')], 'stall', { after: -6 });

describe.each(VERSIONS)('with ai %i', (version) => {
  async function midAnswer(...rest) {
    const test = chatWith([halfAnAnswer(), ...rest], { version });
    const sending = test.chat.sendMessage({ text: 'Go.' });
    await until(() => expect(test.chat.shown.at(-1)).toMatch(/^The words so far/));
    return { ...test, sending };
  }

  test('Stop ends the response, and a reload has the words so far and starts nothing', async () => {
    const { chat, store, sending, reload, mock } = await midAnswer();
    await stopRun(store, 'chat');
    await sending;
    const page = await reload();
    await page.resumeStream();
    expect([page.messages, page.status, mock.requests.length]).toEqual([plain(chat.messages), 'ready', 1]);
    expect(page.shown).toEqual(['|', 'reasoning', expect.stringMatching(/^The words so far/), 'data-outcome']);
    expect(page.part('data-outcome').data).toEqual({ status: 'aborted', stopped: true });
  });

  test('Stop holds when the socket closed first, and the model hears of the words with the next message', async () => {
    const { chat, store, status, reload, sent } = await midAnswer('Hello.');
    await chat.stop();
    await until(async () => expect(await status()).toBe('aborted'));
    await stopRun(store, 'chat');
    const page = await reload();
    await page.resumeStream();
    expect([page.shown, await status()]).toEqual([[...chat.shown, 'data-outcome'], 'aborted']);
    await page.sendMessage({ text: 'Instead…' });
    expect([page.shown, json(sent()).includes('so far')]).toEqual([['|', 'Hello.'], true]);
    expect((await reload()).messages).toEqual(plain(page.messages));
  });

  test('Stop lets a write finish and starts no other, and a tab that had joined does not carry on', async () => {
    const done = gate();
    const [pay, mail] = [spy('pay', { run: () => done }), spy('mail')];
    const { chat, store, reload, status } = chatWith([[call('pay'), call('mail')]], { version, tools: [pay, mail] });
    const sending = chat.sendMessage({ text: 'Pay.' });
    await until(() => expect(pay.calls).toHaveLength(1));
    const tab = await reload();
    const joining = tab.resumeStream();
    await until(() => expect(tab.status).toBe('streaming'));
    await stopRun(store, 'chat');
    done.open('Receipt 5');
    await Promise.all([sending, joining]);
    expect([chat.shown, tab.shown]).toEqual(
      Array(2).fill(['|', 'pay: output-available', 'mail: output-error', 'data-outcome']),
    );
    expect([mail.calls, await status()]).toEqual([[], 'aborted']);
  });

  test("Stop starts no write when the client's stop() came first", async () => {
    const done = gate();
    const [pay, mail] = [spy('pay', { run: () => done }), spy('mail')];
    const { chat, store, reload, status } = chatWith([[call('pay'), call('mail')]], { version, tools: [pay, mail] });
    void chat.sendMessage({ text: 'Pay.' });
    await until(() => expect([pay.calls.length, chat.status]).toEqual([1, 'streaming']));
    await chat.stop();
    await stopRun(store, 'chat');
    const page = await reload();
    const joining = page.resumeStream();
    done.open();
    await joining;
    expect([page.shown[1], mail.calls, await status()]).toEqual(['pay: output-available', [], 'aborted']);
  });

  test('a page that joins gets the answer that ended while it loaded', async () => {
    const done = gate();
    const pay = spy('pay', { run: () => done });
    const { chat, reload, mock } = chatWith([call('pay'), 'Paid.'], {
      version,
      tools: [pay],
    });
    const sending = chat.sendMessage({ text: 'Pay.' });
    await until(() => expect(pay.calls).toHaveLength(1));
    const page = await reload();
    done.open();
    await sending;
    await page.resumeStream();
    expect([plain(page.messages), mock.requests.length]).toEqual([plain(chat.messages), 2]);
  });
});

test('a stopped message that is delivered again stays stopped, until the user asks for more', async () => {
  const { chat, store, post, bodies, mock } = chatWith([halfAnAnswer(), 'Whole.']);
  const sending = chat.sendMessage({ text: 'Go.' });
  await until(() => expect(chat.shown.at(-1)).toMatch(/^The words/));
  await stopRun(store, 'chat');
  await sending;
  expect(await (await post(bodies[0])).text()).toContain('The words so far');
  expect(mock.requests).toHaveLength(1);
  await chat.regenerate();
  expect(chat.shown).toEqual(['|', 'Whole.']);
});

test('with buffer, words that beforeFinish never saw reach no page', async () => {
  const hooks = { beforeFinish: () => undefined };
  const seen = [];
  const ui = { buffer: true, onEvent: (event) => seen.push(event.text) };
  const { chat, store, reload, stored } = chatWith([halfAnAnswer()], { hooks, ui });
  const sending = chat.sendMessage({ text: 'Go.' });
  await until(() => expect(seen.join('')).toContain('The words'));
  await stopRun(store, 'chat');
  await sending;
  const page = await reload();
  await page.resumeStream();
  expect(json([chat.messages, page.messages, await stored({ buffer: true })])).not.toContain('words');
});

test('Stop reaches a task that another store object runs, and a tab that joined gets the words so far', async () => {
  const dir = mkdtempSync(join(tmpdir(), 'stopwise-stop-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const here = chatWith([halfAnAnswer()], { store: fileStore(dir) });
  const there = chatWith([], { store: fileStore(dir) });
  const sending = here.chat.sendMessage({ text: 'Go.' });
  await until(() => expect(here.chat.shown.at(-1)).toMatch(/^The words so far/));
  const tab = await there.reload();
  const joining = tab.resumeStream();
  await until(() => expect(tab.messages).toHaveLength(2));
  await stopRun(there.store, 'chat');
  await Promise.all([sending, joining]);
  expect([plain(tab.messages), there.mock.requests]).toEqual([plain(here.chat.messages), []]);
});
