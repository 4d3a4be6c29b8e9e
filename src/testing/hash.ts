// Every block of every request is fingerprinted. For speed, the hash keeps its state in this module and gives a number.
const state = new Int32Array(2);
const float = new Float64Array(1);
const floatHalves = new Uint32Array(float.buffer);

/**
 * A 53-bit fingerprint of JSON values, whatever the order of their keys. It only has to catch accidents, and Web
 * Crypto is asynchronous and would need the text serialised first.
 */
export function hash(...values: unknown[]): number {
  state[0] = 0x811c9dc5;
  state[1] = 0x1b873593;
  feed(values);
  return (state[0] >>> 0) * 2 ** 21 + (state[1] >>> 11);
}

function feed(value: unknown): void {
  if (typeof value === 'string') {
    feedText(value);
  } else if (typeof value === 'number') {
    float[0] = value;
    mix(1, floatHalves[0] as number);
    mix(1, floatHalves[1] as number);
  } else if (Array.isArray(value)) {
    mix(2, value.length);
    for (const item of value) feed(item);
  } else if (typeof value === 'object' && value !== null) {
    const keys = Object.keys(value).sort();
    mix(3, keys.length);
    for (const key of keys) {
      feedText(key);
      feed((value as Record<string, unknown>)[key]);
    }
  } else {
    mix(4, typeof value === 'boolean' ? Number(value) : 2);
  }
}

function feedText(text: string): void {
  let a = state[0] as number;
  let b = state[1] as number;
  for (let i = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    a = Math.imul(a ^ code, 0x9e3779b1);
    b = Math.imul(b ^ code, 0x5f356495) ^ (a >>> 15);
  }
  state[0] = a;
  state[1] = b;
  mix(5, text.length);
}

function mix(tag: number, word: number): void {
  const a = Math.imul((state[0] as number) ^ word, 0x85ebca6b);
  const b = Math.imul((state[1] as number) ^ tag ^ (a >>> 16), 0xc2b2ae35);
  state[0] = a ^ (b >>> 13);
  state[1] = b;
}
