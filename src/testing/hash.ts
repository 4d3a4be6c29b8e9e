/**
 * A 64-bit fingerprint of JSON values, whatever the order of their keys. It only has to catch accidents, and Web
 * Crypto is asynchronous and would need the text serialised first.
 */
export function hash(...values: unknown[]): string {
  const state = new Int32Array([0x811c9dc5, 0x1b873593]);
  feed(state, values);
  return Array.from(state, (word) => (word >>> 0).toString(36).padStart(7, '0')).join('');
}

function feed(state: Int32Array, value: unknown): void {
  if (typeof value === 'string') {
    mix(state, 1, value);
  } else if (Array.isArray(value)) {
    for (const item of value) feed(state, item);
    mix(state, 2, String(value.length));
  } else if (typeof value === 'object' && value !== null) {
    const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
    for (const entry of entries) feed(state, entry);
    mix(state, 3, String(entries.length));
  } else {
    mix(state, 4, String(value));
  }
}

function mix(state: Int32Array, tag: number, text: string): void {
  let a = (state[0] as number) ^ tag;
  let b = (state[1] as number) + text.length;
  for (let i = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    a = Math.imul(a ^ code, 0x9e3779b1);
    b = Math.imul(b ^ code, 0x5f356495) ^ (a >>> 15);
  }
  state[0] = Math.imul(a ^ (b >>> 13), 0x85ebca6b);
  state[1] = Math.imul(b ^ (a >>> 16), 0xc2b2ae35);
}
