import type { Composed } from './compose.js';
import { parseOr, toEvents, toMessage } from './events.js';
import type { Recorded, Step } from './script.js';
import { asArray, asNumber, asObject, asString, type Block, blocksOf, isThinking, type Json } from './wire.js';

/**
 * The steps that replay recorded traffic: `{ exchanges: [{ request: { path, body }, response: { status, json | sse } }] }`,
 * parsed or as text. Token counts are skipped. `exchange` picks one by its index in the file; the default is all.
 */
export function recording(file: unknown, options: { exchange?: number } = {}): Step[] {
  const exchanges = asArray(asObject(typeof file === 'string' ? JSON.parse(file.trim()) : file).exchanges).map(
    asObject,
  );
  if (!exchanges[options.exchange ?? 0]) {
    throw new TypeError(`The recording has no exchange ${options.exchange ?? 0}: it holds ${exchanges.length}.`);
  }
  const earlier = exchanges.flatMap(genuineThinking);
  return exchanges.flatMap(({ request, response }, index): Recorded[] => {
    if (/count.tokens/.test(asString(asObject(request).path)) || index !== (options.exchange ?? index)) return [];
    const { status, json, sse } = asObject(response);
    return [{ step: 'recorded', status: asNumber(status), json, sse: asString(sse) || undefined, earlier }];
  });
}

/** The thinking that the real API accepted or produced in an exchange. */
function genuineThinking(exchange: Json): Block[] {
  const { status, json, sse } = asObject(exchange.response);
  if (status !== 200) return [];
  const sent = asArray(asObject(asObject(exchange.request).body).messages);
  const received = typeof sse === 'string' ? toMessage(parseSse(sse)) : json;
  return [...sent, received].flatMap((message) => blocksOf(asObject(message).content)).filter(isThinking);
}

/** The text that each recorded event came as, so that it can be sent again byte for byte. */
export const verbatim = new WeakMap<Json, string>();

function parseSse(sse: string): Json[] {
  return sse.split(/(?<=\n\r?\n)/).map((frame) => {
    const event = asObject(parseOr(/^data:(.*)$/m.exec(frame)?.[1] ?? '', {}));
    verbatim.set(event, frame);
    return event;
  });
}

export function recordedEvents({ sse, json }: Recorded, deltaChars: number): Json[] {
  if (sse !== undefined) return parseSse(sse);
  const message = asObject(json);
  const content = [...blocksOf(message.content)];
  const last = content.at(-1);
  if (last?.type === 'tool_use' && message.stop_reason === 'max_tokens') {
    // A whole reply keeps only the keys that were finished. Streamed, the object would never have closed.
    const json = JSON.stringify(last.input).slice(0, -1);
    content[content.length - 1] = { ...last, rawInput: { json: json === '{' ? '' : json, closed: false } };
  }
  return toEvents({ ...message, content } satisfies Composed, deltaChars);
}
