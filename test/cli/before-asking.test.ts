import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { diffOf } from '../../src/cli/diff.js';
import { defaultPrompt } from '../../src/cli/system-prompt.js';

/** A folder with these files, beside a private one that it must not reach. */
function folder(files) {
  const top = realpathSync(mkdtempSync(join(tmpdir(), 'stopwise-folder-')));
  onTestFinished(() => rmSync(top, { recursive: true }));
  const dir = join(top, 'work');
  mkdirSync(dir);
  writeFileSync(join(top, 'private'), 'secret\n');
  for (const [name, content] of Object.entries(files)) {
    if (content.to) symlinkSync(content.to, join(dir, name));
    else writeFileSync(join(dir, name), content);
  }
  return dir;
}

test('a diff shows what the call will do to the file that it really reaches', async () => {
  const dir = folder({ 'a.txt': 'x\r\ny\r\nx\r\n', alias: { to: 'a.txt' }, out: { to: '../private' } });
  const diff = async (name, input) => {
    const shown = await diffOf(dir, name, input);
    return shown && stripVTControlCharacters(shown).replaceAll('  │ ', '').split('\n');
  };
  const twice = { file_path: 'alias', old_string: 'x', new_string: '$&' };
  expect(await diff('edit', { ...twice, replace_all: true })).toEqual([
    'a.txt (2 lines added, 2 removed)',
    '@@ -1,3 +1,3 @@',
    ...['-x', '+$&', ' y', '-x', '+$&'],
  ]);
  expect(await diff('write', { file_path: 'new/b.txt', content: 'a\u202e\x1b[2K\n' })).toEqual([
    'new/b.txt (a new file)',
    '@@ -1,0 +1,1 @@',
    '+a\\u202e\\u001b[2K',
  ]);
  expect(await diff('write', { file_path: 'a.txt', content: 'x\ny\nx\n' })).toContain('-y\\u000d');
  expect(await diff('edit', twice)).toBeUndefined();
  expect(await diff('write', { file_path: 'out', content: '' })).toBeUndefined();
});

test.each([
  ['links outside the folder', { to: '../private' }, /outside the folder/],
  ['is not UTF-8', Buffer.from('secret K\xf6ln', 'latin1'), /AGENTS\.md:1:9: .*UTF-8/],
  ['is too long', 'secret '.repeat(20_000), /limit of 100 KB/],
])('an AGENTS.md that %s is left out, and the user is told why', async (_, content, cause) => {
  const stderr = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => stderr.mockRestore());
  expect(await defaultPrompt(folder({ 'AGENTS.md': content }))).not.toMatch(/secret|AGENTS/);
  expect(stderr.mock.calls.join()).toMatch(cause);
});
