// One pass through the built binary, so that `npm test` notices a command line that is broken. test:slow has the rest.
import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { workspace } from './support.js';

test('a write waits for approval, runs on resume, and is then shown', async () => {
  const write = call('write', { file_path: 'note.txt', content: 'Buy a kettle.' }, { id: 'w' });
  const { cli, has, read } = await workspace([write, 'Noted.']);
  expect([(await cli(['run', 'Take a note', '--write', '--id', 'r'])).code, has('note.txt')]).toEqual([3, false]);
  expect(await cli(['resume', 'r', '--approve', 'w'])).toMatchObject({ code: 0, stdout: 'Noted.\n' });
  expect(read('note.txt')).toBe('Buy a kettle.');
  expect(await cli(['show', 'r'])).toMatchObject({ code: 0, stdout: expect.stringContaining('Take a note') });
});

test('a history with an unanswered call fails the check', async () => {
  const history = [
    { role: 'user', content: 'Hi' },
    { role: 'assistant', content: [call('weather', {}, { id: 'toolu_1' })] },
    { role: 'user', content: 'Never mind.' },
  ];
  const { cli } = await workspace([], { 'h.json': JSON.stringify(history) });
  expect(await cli(['check', 'h.json'])).toMatchObject({ code: 1, stdout: expect.stringContaining('toolu_1') });
});
