// A task is never answered without its own attachment.
import { content } from 'stopwise';
import { call, text } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { image, json, spy } from '../support/agents.js';
import { behindGateway, placed, rejecting, rejection } from '../support/gateway.js';

const linked = (url) => ({ type: 'image', source: { type: 'url', url } });
const DEAD = linked('https://user:hunter2@example.com/dead.png?signature=abc');
const FILE = { type: 'document', title: 'Invoice', source: { type: 'file', file_id: 'file_01' } };
const isDead = ({ source }) => source?.url?.includes('dead');
const imagesIn = (body) => placed(body).filter(({ block }) => block.type === 'image');
const coded = (error_code) => () => rejection('No.', { details: { error_code } });

test.each([
  ['the API names it by its path', DEAD, rejecting(isDead, (at) => `${at}: No.`), /dead\.png \(block 2/],
  ['the API speaks only of a download', DEAD, rejecting(isDead, () => 'Unable to download the file.'), /dead\.png/],
  ['URLs are turned off', DEAD, rejecting(isDead, coded('organization_media_urls_disabled')), /dead\.png/],
  ['its file has expired', FILE, rejecting(({ title }) => title, coded('file_expired')), /"Invoice" file_01/],
  [
    'it is not an image',
    { ...image(), source: { ...image().source, data: btoa('<svg/>') } },
    undefined,
    /image \(block 2/,
  ],
  ['it has too many pixels', image(9000, 10), undefined, /9000 pixels/],
  [
    'the request is too large',
    image(),
    (body) => imagesIn(body).length > 0 && rejection('Too large.', { status: 413 }),
    /image \(block 2/,
  ],
])('fails before any tool runs if %s, and the next message works', async (_, attachment, rule, name) => {
  const pay = spy('pay');
  const { chat, resume, mock } = behindGateway([call('pay'), 'Paid.'], {
    rule,
    tools: [pay],
    context: { count: 'never' },
  });
  for (const { status, error } of [await chat([text('Pay this.'), attachment]), await resume('chat')]) {
    expect([status, error.code, mock.requests, pay.calls]).toEqual(['failed', 'unreadable_input', [], []]);
    expect(error.message).toMatch(name);
    expect(error.message).not.toMatch(/hunter2|signature/);
  }
  expect((await chat('The total is 7.')).status).toBe('completed');
});

test('a resume reads an attachment that has come back', async () => {
  const { chat, resume, gateway, sent } = behindGateway(['A cat.'], { rule: rejecting(isDead, (at) => `${at}: No.`) });
  await chat([DEAD, text('What is this?')]);
  expect(gateway.answered).toBe(1);
  gateway.rule = undefined;
  expect([(await resume('chat')).status, imagesIn(sent()).length]).toEqual(['completed', 1]);
});

test('an earlier task’s media become notes, and the task’s own stay', async () => {
  const { chat, gateway, sent } = behindGateway(() => 'Seen.');
  await chat([DEAD, text('Look.')]);
  gateway.rule = rejecting(isDead, () => 'Unable to download the file.');
  expect((await chat([linked('https://example.com/new.png'), text('And this?')])).status).toBe('completed');
  expect(imagesIn(sent()).map(({ block }) => block.source.url)).toEqual(['https://example.com/new.png']);
});

test('a text document that the API rejects is sent as plain text', async () => {
  const rule = rejecting(
    ({ type }) => type === 'document',
    (at) => `${at}: No.`,
  );
  const { chat, sent } = behindGateway(['Seven.'], { rule });
  const notes = { type: 'document', source: { type: 'text', media_type: 'text/plain', data: 'Total: 7' } };
  expect((await chat([notes, text('How much?')])).status).toBe('completed');
  expect(json(sent())).toContain('Total: 7');
});

test('screenshots give way to it, though it is older', async () => {
  const shot = spy('shot', { effect: 'read', run: () => content(Array(8).fill(image(2500, 10))) });
  const { chat, sent, notices } = behindGateway([1, 2, 3].map((n) => call('shot', { n })).concat('Done.'), {
    tools: [shot],
  });
  expect([(await chat([image(7), text('Find this.')])).status, notices()]).toEqual(['completed', ['media_dropped']]);
  expect(imagesIn(sent())[0].block.source).toEqual(image(7).source);
});

test('more images than one request takes fail the task', async () => {
  const { chat } = behindGateway([], { model: 'claude-haiku-4-5' });
  const { error } = await chat(Array.from({ length: 101 }, (_, n) => image(n + 1)));
  expect(error).toMatchObject({ code: 'unreadable_input', message: expect.stringContaining('cannot hold') });
});
