// Sends a reply at the pace, and with the fault, that the script asks for.

import type { Meter } from './bill.js';
import { defaultMessage } from './errors.js';
import type { Framing } from './framing.js';
import type { Break } from './script.js';
import type { Json } from './wire.js';

export interface Delivery {
  events: Json[];
  fault: Break | undefined;
  delayMs?: number;
  pingMs?: number;
  meter: Meter;
  signal: AbortSignal | undefined;
}

const PING = { type: 'ping' };
const ENDLESS_PING_MS = 10;
/** Events are sent in batches, as a network delivers them. A chunk for each would make the mock slow. */
const EVENTS_PER_CHUNK = 128;

/** What `fetch` throws when the other side hangs up. */
const dropped = (): Error =>
  new TypeError('terminated', { cause: Object.assign(new Error('other side closed'), { code: 'UND_ERR_SOCKET' }) });

/** A body that produces nothing until it is read, so that only what was read is billed. */
export function streamBody(delivery: Delivery, framing: Framing): ReadableStream<Uint8Array> {
  const { signal } = delivery;
  const waits = new Waits();
  const chunks = play(delivery, waits);
  let onAbort: () => void;
  const finish = (): void => {
    signal?.removeEventListener('abort', onAbort);
    waits.cancel();
  };
  return new ReadableStream<Uint8Array>(
    {
      start(controller) {
        onAbort = () => {
          finish();
          controller.error(signal?.reason);
        };
        if (signal?.aborted) onAbort();
        else signal?.addEventListener('abort', onAbort);
      },
      async pull(controller) {
        try {
          const { done, value } = await chunks.next();
          if (done) {
            finish();
            controller.close();
          } else {
            controller.enqueue(framing.encode(value));
            delivery.meter.deliver(value);
          }
        } catch (error) {
          finish();
          throw error;
        }
      },
      cancel: finish,
    },
    { highWaterMark: 0 },
  );
}

/** The body of a reply that is not streamed: it comes once all of the stream would have. */
export async function wholeBody(delivery: Delivery, json: string): Promise<string> {
  const waits = new Waits();
  const run = async (): Promise<void> => {
    for await (const chunk of play(delivery, waits)) delivery.meter.deliver(chunk);
  };
  await abortable(run(), delivery.signal).finally(() => waits.cancel());
  return delivery.fault ? json.slice(0, json.length / 2) : json;
}

async function* play({ events, fault, delayMs, pingMs }: Delivery, waits: Waits): AsyncGenerator<Json[]> {
  // Three events are not content: message_start, message_delta and message_stop.
  const halfWay = 1 + Math.ceil((events.length - 3) / 2);
  for (const chunk of chunksOf(fault ? events.slice(0, fault.after ?? Math.max(1, halfWay)) : events)) {
    if (delayMs && chunk[0]?.type === 'content_block_start') yield* pause(delayMs, pingMs, waits);
    yield chunk;
  }
  if (fault?.how === 'drop') throw dropped();
  if (fault?.how === 'stall') await new Promise(() => {});
  if (fault?.how === 'pings') yield* pause(Number.POSITIVE_INFINITY, pingMs || ENDLESS_PING_MS, waits);
  if (fault?.how === 'error') {
    const type = fault.type ?? 'overloaded_error';
    yield [{ type: 'error', error: { type, message: defaultMessage(type) } }];
  }
}

function* chunksOf(events: Json[]): Generator<Json[]> {
  let chunk: Json[] = [];
  for (const event of events) {
    const boundary = event.type === 'content_block_start' || event.type === 'message_delta';
    if (chunk.length >= (boundary ? 1 : EVENTS_PER_CHUNK)) {
      yield chunk;
      chunk = [];
    }
    chunk.push(event);
  }
  if (chunk.length) yield chunk;
}

async function* pause(ms: number, pingMs: number | undefined, waits: Waits): AsyncGenerator<Json[]> {
  let left = ms;
  for (; pingMs && left > pingMs; left -= pingMs) {
    await waits.sleep(pingMs);
    yield [PING];
  }
  await waits.sleep(left);
}

/** Timers that a cancelled reply must not leave behind. Once cancelled, a sleep never ends. */
class Waits {
  #timer: ReturnType<typeof setTimeout> | undefined;
  #cancelled = false;

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => {
      if (!this.#cancelled) this.#timer = setTimeout(resolve, ms);
    });
  }

  cancel(): void {
    this.#cancelled = true;
    clearTimeout(this.#timer);
  }
}

export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => reject(signal?.reason);
    if (signal?.aborted) onAbort();
    else signal?.addEventListener('abort', onAbort, { once: true });
    work.then(resolve, reject).finally(() => signal?.removeEventListener('abort', onAbort));
  });
}
