import { text } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { image, unmarked } from '../support/agents.js';
import { chatWith } from './support.js';

const ROWS = 'town,sales\r\nOrléans,£4812\r\n';
const at = (url, mediaType, filename = 'a.csv') => ({ type: 'file', mediaType, filename, url });
const file = (mediaType, bytes, name) => at(`data:${mediaType};base64,${bytes.toString('base64')}`, mediaType, name);

async function attach(...files) {
  const test = chatWith(() => 'Seen.');
  await test.chat.sendMessage({ text: 'Look.', files });
  return test;
}

test('images and PDFs become blocks', async () => {
  const pdf = Buffer.from('%PDF-1.4\n/Type /Page\n');
  const { sent } = await attach(
    file('image/png', Buffer.from(image().source.data, 'base64')),
    file('application/pdf', pdf, 'a.pdf'),
    at(`data:application/pdf,${encodeURIComponent(pdf)}`, 'application/pdf', 'a.pdf'),
    at('https://example.com/a.png', 'image/png'),
  );
  const source = { type: 'base64', media_type: 'application/pdf', data: pdf.toString('base64') };
  expect(unmarked(sent().messages[0].content)).toEqual([
    image(),
    ...Array(2).fill({ type: 'document', title: 'a.pdf', source }),
    { type: 'image', source: { type: 'url', url: 'https://example.com/a.png' } },
    text('Look.'),
  ]);
});

test.each([
  ['UTF-8 with no type', file('', Buffer.from(ROWS))],
  ['UTF-8 that the browser calls a video', file('video/mp2t', Buffer.from(ROWS))],
  ['Excel\'s "CSV UTF-8"', file('application/vnd.ms-excel', Buffer.from(`\ufeff${ROWS}`))],
  ['Excel\'s "Unicode Text"', file('text/plain', Buffer.from(`\ufeff${ROWS}`, 'utf16le'))],
  ['UTF-16, big end first', file('text/plain', Buffer.from(`\ufeff${ROWS}`, 'utf16le').swap16())],
  ['Windows-1252 that says so', file('text/csv;charset=windows-1252', Buffer.from(ROWS, 'latin1'))],
  ['a percent-encoded URL', at(`data:text/plain;charset=utf-8,${encodeURIComponent(ROWS)}`, 'text/plain')],
  ['a URL with no type', at(`data:,${encodeURIComponent(ROWS)}`, 'text/plain')],
])('text is read as it was written, and again after a reload: %s', async (_, attached) => {
  const { sent, reload } = await attach(attached);
  const document = { type: 'document', title: 'a.csv', source: { type: 'text', media_type: 'text/plain', data: ROWS } };
  expect(sent().messages[0].content[0]).toEqual(document);
  const page = await reload();
  await page.regenerate();
  expect([page.shown, sent().messages[0].content[0]]).toEqual([['|', 'Seen.'], document]);
});

test('a file in an encoding that nothing names gives its rows, and the model and the page are told what was not read', async () => {
  const { sent, chat, stored } = await attach(file('application/vnd.ms-excel', Buffer.from(ROWS, 'latin1')));
  const told = { filename: 'a.csv', lines: [2], message: expect.stringContaining('CSV UTF-8') };
  expect([chat.part('data-unread').data, (await stored())[1].parts[0].data]).toEqual([told, told]);
  expect(sent().messages[0].content[0]).toMatchObject({
    source: { data: 'town,sales\r\nOrl\ufffdans,\ufffd4812\r\n' },
    context: expect.stringContaining('not UTF-8'),
  });
});

test.each([
  [file('application/zip', Buffer.from('PK\x03\x04\0\0'), 'a.zip'), '"a.zip" cannot be read'],
  [file('text/csv', Buffer.from('e3eef0eee42cf6e5ede0', 'hex')), 'Save it as UTF-8'],
  [file('text/csv;charset=ebcdic', Buffer.from('a')), 'is in ebcdic'],
  [file('text/csv', Buffer.from('\ufeff\r\n')), 'is empty'],
  [at('https://example.com/a.txt', 'text/plain'), 'is at a web address'],
  [at('blob:1', 'image/png'), 'must be a data: URL or a web address'],
  [at('data:text/plain', 'text/plain'), 'must be a data: URL or a web address'],
])('a file that cannot be read is refused with its cause, and nothing is stored: %#', async (attached, cause) => {
  const { chat, store } = await attach(attached);
  expect([chat.error.message, await store.read('chat')]).toEqual([expect.stringContaining(cause), undefined]);
});

test('an image that is no image is named as the fault, and the next message works', async () => {
  const { chat } = await attach(file('image/png', Buffer.from('Not an image.')));
  expect(chat.error.message).toContain('An attachment could not be read');
  await chat.sendMessage({ text: 'Without it, then.' });
  expect(chat.shown).toEqual(['|', 'Seen.']);
});
