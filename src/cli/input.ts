import { createReadStream } from 'node:fs';
import { cannot, UsageError } from './exit.js';

/** Twice the API's own limit on a request, which leaves room for indentation. */
const MAX_MB = 64;

export const nameOf = (path: string): string => (path === '-' ? 'standard input' : path);

/** A whole file, or standard input for `-`. */
export async function readText(path: string): Promise<string> {
  const name = nameOf(path);
  const source = path === '-' ? process.stdin : createReadStream(path, { highWaterMark: 2 ** 20 });
  const bytes = await collect(source, name).catch(cannot(`read ${name}`));
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    const text = bytes.toString();
    throw new UsageError(`${placeOf(name, text, text.indexOf('\ufffd'))}: This is not UTF-8 text. Save it as UTF-8.`);
  }
}

async function collect(source: AsyncIterable<Buffer>, name: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > MAX_MB * 2 ** 20) {
      throw new UsageError(`${name} is over the limit of ${MAX_MB} MB; the API itself takes 32 MB. Split it.`);
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** `name:line:column`, which editors and terminals can follow. */
export function placeOf(name: string, text: string, offset: number): string {
  let [line, start] = [1, 0];
  for (let end = text.indexOf('\n'); end >= 0 && end < offset; end = text.indexOf('\n', start)) {
    line++;
    start = end + 1;
  }
  return `${name}:${line}:${offset - start + 1}`;
}
