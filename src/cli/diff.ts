// What a call to `write` or `edit` would change, worked out from the file as it is now.
import { readFile, stat } from 'node:fs/promises';
import { relative } from 'node:path';
import { resolvePath } from '@anthropic-ai/sdk/tools/agent-toolset/node';
import { structuredPatch } from 'diff';
import { isObject } from '../util/json.js';
import { exact, indent } from '../view/escape.js';
import { count } from '../view/format.js';
import { type Colour, err } from './terminal.js';

const MAX_BYTES = 4 * 2 ** 20;
/** The time that a diff takes grows with the square of the lines that differ. */
const MAX_DIFF_MS = 1000;

const COLOURS: Record<string, Colour> = { '+': 'green', '-': 'red', '@': 'cyan' };

/** `undefined` for any other call, and where the change cannot be told. The caller then shows the whole input. */
export async function diffOf(dir: string, name: string, input: unknown): Promise<string | undefined> {
  if (!['write', 'edit'].includes(name) || !isObject(input) || typeof input.file_path !== 'string') return undefined;
  const file = await currentFile(dir, input.file_path).catch(() => undefined);
  const after = file && (name === 'write' ? input.content : edited(file.text ?? '', input));
  if (!file || typeof after !== 'string') return undefined;
  const patch = structuredPatch('', '', file.text ?? '', after, '', '', { context: 3, timeout: MAX_DIFF_MS });
  if (!patch) return undefined;

  const changes = patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
    `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
    ...lines,
  ]);
  const marked = (mark: string): number => changes.filter((line) => line.startsWith(mark)).length;
  const size = `${count(marked('+'), 'line')} added, ${marked('-')} removed`;
  const title = `${file.name.replaceAll('\n', '\\n')} (${file.text === undefined ? 'a new file' : size})`;
  // In a file whose lines all end in CRLF, spelling out each carriage return would hide the change.
  const crlf = !/(?<!\r)\n/.test(`${file.text ?? ''}${after}`);
  const shown = changes.map((line) => {
    const [text, colour] = [exact(crlf ? line.replace(/\r$/, '') : line), COLOURS[line.charAt(0)]];
    return colour ? err.paint(colour, text) : text;
  });
  return indent([exact(title), ...shown].join('\n'), '  │ ');
}

/** `name` is where the path really leads, through any symbolic link. `text` is absent if there is no file yet. */
async function currentFile(dir: string, given: string): Promise<{ name: string; text?: string } | undefined> {
  const path = await resolvePath({ workdir: dir }, given);
  const name = relative(dir, path);
  const found = await stat(path).catch((error) => (error.code === 'ENOENT' ? undefined : Promise.reject(error)));
  if (!found) return { name };
  if (!found.isFile() || found.size > MAX_BYTES) return undefined;
  return { name, text: new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(await readFile(path)) };
}

/** `undefined` where the tool will refuse the edit. */
function edited(text: string, { old_string, new_string, replace_all }: Record<string, unknown>): string | undefined {
  if (typeof old_string !== 'string' || typeof new_string !== 'string' || old_string === '') return undefined;
  const parts = text.split(old_string);
  if (text.length + (parts.length - 1) * new_string.length > 2 * MAX_BYTES) return undefined;
  return parts.length === 2 || (replace_all && parts.length > 2) ? parts.join(new_string) : undefined;
}
