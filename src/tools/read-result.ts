// A `Response`, a stream or a promise has no text until it is read, and JSON would write it as `{}`.
import type { ResultBlock } from '../util/api.js';
import { isObject } from '../util/json.js';
import type { Scope } from '../util/scope.js';
import { isLater } from './later.js';
import { content, isContent } from './results.js';

/** In bytes or characters. A stream is given up there, since it may never end. */
const MOST_READ = 10_000_000;
const MOST_ITEMS = 100_000;
/** How far into a value to look for something to read. What lies further in becomes a note. */
const SEARCHED = { depth: 4, items: 100 };

type Body = Pick<Response, 'body' | 'headers' | 'status' | 'ok'>;

// By shape, since each `fetch` library and each realm has classes of its own.
const isResponse = (value: object): value is Body => 'bodyUsed' in value && 'headers' in value && 'status' in value;
const isBlob = (value: object): value is Blob =>
  'stream' in value && typeof value.stream === 'function' && 'size' in value;
const isPromise = (value: object): value is PromiseLike<unknown> => 'then' in value && typeof value.then === 'function';
const isSequence = (value: object): value is AsyncIterable<unknown> =>
  Symbol.asyncIterator in value || (Symbol.iterator in value && 'next' in value);

function partsOf(value: object): unknown[] {
  if (Array.isArray(value)) return value.slice(0, SEARCHED.items);
  return Object.getPrototypeOf(value) === Object.prototype ? Object.values(value).slice(0, SEARCHED.items) : [];
}

export function needsReading(value: unknown, depth = 0): value is object {
  if (typeof value !== 'object' || value === null || depth > SEARCHED.depth) return false;
  try {
    if (isLater(value) || isContent(value)) return false;
    if (isResponse(value) || isBlob(value) || isPromise(value) || isSequence(value)) return true;
    return [...new Set(partsOf(value))].some((part) => needsReading(part, depth + 1));
  } catch {
    return false;
  }
}

/** The value with all that needs reading read. It rejects if that fails, or `scope` stops. */
export async function readResult(value: unknown, scope: Scope, depth = 0): Promise<unknown> {
  if (!needsReading(value, depth)) return value;
  const readPart = (part: unknown): Promise<unknown> => readResult(part, scope, depth + 1);
  if (isPromise(value)) return readPart(await scope.race(value));
  if (isBlob(value)) return asData(await drain(value.stream(), scope), value.type, depth);
  if (isSequence(value) && !isResponse(value)) return asData(await drain(value, scope), '', depth);
  if (isResponse(value)) {
    const body = asData(await drain(value.body ?? [], scope), value.headers.get('content-type') ?? '', depth);
    if (value.ok && body !== '') return body;
    return `HTTP status ${value.status}. ${typeof body === 'string' ? body : ''}`.trim();
  }
  if (Array.isArray(value)) return Promise.all(value.map(readPart));
  const fields = Object.entries(value).map(async ([key, field]) => [key, await readPart(field)]);
  return Object.fromEntries(await Promise.all(fields));
}

async function drain(source: AsyncIterable<unknown> | Iterable<unknown>, scope: Scope): Promise<unknown[]> {
  const iterator = Symbol.asyncIterator in source ? source[Symbol.asyncIterator]() : source[Symbol.iterator]();
  const chunks: unknown[] = [];
  try {
    for (let size = 0; size < MOST_READ && chunks.length < MOST_ITEMS; ) {
      const { done, value } = await scope.race(iterator.next());
      if (done) return chunks;
      chunks.push(value);
      size += isText(value) ? value.length : 0;
    }
    return [...chunks, '\n[The rest was not read, because it is too long.]'];
  } finally {
    // This frees the connection. It is not awaited, since a stream that hangs would hang here too.
    Promise.resolve(iterator.return?.()).catch(() => undefined);
  }
}

const isText = (chunk: unknown): chunk is string | Uint8Array<ArrayBuffer> =>
  typeof chunk === 'string' || ArrayBuffer.isView(chunk);

/** Text, or an image or a PDF where the whole result is one. A sequence of other values is a list. */
function asData(chunks: readonly unknown[], contentType: string, depth: number): unknown {
  if (!chunks.every(isText)) return chunks;
  if (chunks.every((chunk) => typeof chunk === 'string')) return chunks.join('');
  const [media_type] = /^(image\/(png|jpeg|gif|webp)|application\/pdf)/.exec(contentType) ?? [];
  if (media_type && depth === 0) {
    const bytes = chunks
      .filter(isObject)
      .map((chunk) => Array.from(chunk as Uint8Array, (byte) => String.fromCharCode(byte)).join(''));
    const source = { type: 'base64', media_type, data: btoa(bytes.join('')) };
    return content([{ type: media_type === 'application/pdf' ? 'document' : 'image', source } as ResultBlock]);
  }
  const decoder = new TextDecoder(/charset="?([\w-]+)/i.exec(contentType)?.[1], { fatal: true });
  return chunks.map((chunk) => (typeof chunk === 'string' ? chunk : decoder.decode(chunk, { stream: true }))).join('');
}
