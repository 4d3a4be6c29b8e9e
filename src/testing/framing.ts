// The two ways in which events are put on the wire.

import { verbatim } from './recording.js';
import { asObject, asString, type Json } from './wire.js';

export interface Framing {
  contentType: string;
  encode(events: Json[]): Uint8Array;
}

const utf8 = new TextEncoder();

export const sse: Framing = {
  contentType: 'text/event-stream; charset=utf-8',
  encode: (events) =>
    utf8.encode(
      events.map((event) => verbatim.get(event) ?? `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''),
    ),
};

/** Bedrock's binary event stream. */
export const eventStream: Framing = {
  contentType: 'application/vnd.amazon.eventstream',
  encode: (events) => concat(events.map(toFrame)),
};

const EXCEPTIONS: Record<string, string> = {
  overloaded_error: 'serviceUnavailableException',
  rate_limit_error: 'throttlingException',
  api_error: 'internalServerException',
  invalid_request_error: 'validationException',
};

const CHUNK = encodeHeaders({ ':message-type': 'event', ':event-type': 'chunk' });

function toFrame(event: Json): Uint8Array {
  if (event.type !== 'error') {
    let binary = '';
    for (const byte of utf8.encode(JSON.stringify(event))) binary += String.fromCharCode(byte);
    return frame(CHUNK, { bytes: btoa(binary) });
  }
  const error = asObject(event.error);
  const type = asString(error.type);
  const exception = type.endsWith('Exception') ? type : (EXCEPTIONS[type] ?? 'modelStreamErrorException');
  const head = encodeHeaders({ ':message-type': 'exception', ':exception-type': exception });
  return frame(head, { message: error.message });
}

function encodeHeaders(headers: Record<string, string>): Uint8Array {
  const STRING = 7;
  return concat(
    Object.entries({ ...headers, ':content-type': 'application/json' }).flatMap(([name, value]) => [
      Uint8Array.of(name.length),
      utf8.encode(name),
      Uint8Array.of(STRING, value.length >> 8, value.length),
      utf8.encode(value),
    ]),
  );
}

/** Total length, header length, their checksum, the headers, the payload, and a checksum of it all. */
function frame(head: Uint8Array, payload: Json): Uint8Array {
  const bytes = concat([new Uint8Array(12), head, utf8.encode(JSON.stringify(payload)), new Uint8Array(4)]);
  const view = new DataView(bytes.buffer);
  view.setUint32(0, bytes.length);
  view.setUint32(4, head.length);
  view.setUint32(8, crc32(bytes.subarray(0, 8)));
  view.setUint32(bytes.length - 4, crc32(bytes.subarray(0, -4)));
  return bytes;
}

function concat(parts: Uint8Array[]): Uint8Array {
  const bytes = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    bytes.set(part, offset);
    offset += part.length;
  }
  return bytes;
}

function crc32(bytes: Uint8Array): number {
  let crc = -1;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc >>> 0;
}
