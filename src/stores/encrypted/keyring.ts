// The cryptography of `encrypted`, all of it WebCrypto. The user's keys encrypt nothing themselves: HKDF derives from
// each a name, a key for hashes and a key for each purpose. Each run is a purpose, which keeps every key far below the
// 2^32 messages that AES-GCM allows with random nonces.
import { fromBase64url, toBase64url } from '@exodus/bytes/base64.js';
import { invalidOption } from '../../errors.js';
import { keyNeeded } from '../failures.js';
import { fromLine, toLine } from '../line.js';

export interface Keyring {
  /** The keyed hash of a text under the first key. */
  hash(text: string): Promise<string>;
  /** The same under each key, in their order. */
  hashes(text: string): Promise<string[]>;
  cipher(purpose: string): Cipher;
}

/** A box opens only with the `context` that it was sealed with, which says where it belongs. */
export interface Cipher {
  seal(text: string, context: string): Promise<string>;
  /** `undefined` if the box was altered or moved. Rejects with `key_needed`, about `what`, if no key here sealed it. */
  unseal(box: string, context: string, what: string): Promise<string | undefined>;
}

interface Key {
  name: string;
  secret: CryptoKey;
  hashing: CryptoKey;
}

const KEY = /^[\w+/-]{43}=?$/;
const NAME_BYTES = 6;
const NONCE_BYTES = 12;
/** A box is the name of its key, then the nonce, then the ciphertext, all in base64url. */
const [NAME_END, NONCE_END] = [(NAME_BYTES / 3) * 4, ((NAME_BYTES + NONCE_BYTES) / 3) * 4];
const HASH_BYTES = 18;
const HOW = `Make one with: node -p "crypto.randomBytes(32).toString('base64')"`;

const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
/** UTF-8 cannot hold half a surrogate pair, and a line can. */
const bytesOf = (text: string) => encoder.encode(toLine(text));
const textOf = (bytes: ArrayBuffer, length?: number): string => toBase64url(new Uint8Array(bytes, 0, length));
const hkdf = (info: string): HkdfParams => ({ name: 'HKDF', hash: 'SHA-256', salt: bytesOf(''), info: bytesOf(info) });

export const randomText = (): string => toBase64url(crypto.getRandomValues(new Uint8Array(HASH_BYTES)));

export const digestText = async (text: string): Promise<string> =>
  textOf(await crypto.subtle.digest('SHA-256', bytesOf(text)), HASH_BYTES);

export function keyringOf(given: readonly string[]): Keyring {
  if (!Array.isArray(given) || given.length === 0)
    throw invalidOption(`encrypted() needs { keys }, an array of at least one key. ${HOW}`);
  const secrets = given.map(parseKey);
  let imported: Promise<Key[]> | undefined;
  const keys = (): Promise<Key[]> => (imported ??= Promise.all(secrets.map(importKey)));
  const hashWith = async ({ hashing }: Key, text: string): Promise<string> =>
    textOf(await crypto.subtle.sign('HMAC', hashing, bytesOf(text)), HASH_BYTES);
  return {
    hash: async (text) => hashWith((await keys())[0] as Key, text),
    hashes: async (text) => Promise.all((await keys()).map((key) => hashWith(key, text))),
    cipher: (purpose) => cipherOf(keys, purpose),
  };
}

/** The message never quotes a key. */
function parseKey(key: unknown, index: number): Uint8Array<ArrayBuffer> {
  // A key that was read from a file often ends in a newline.
  const text = typeof key === 'string' ? key.trim() : '';
  if (KEY.test(text))
    return Uint8Array.from(atob(text.replaceAll('-', '+').replaceAll('_', '/')), (byte) => byte.charCodeAt(0));
  const problem = key === undefined || key === '' ? 'is missing' : 'is not 32 bytes in base64';
  throw invalidOption(`Key ${index + 1} of encrypted() ${problem}. ${HOW}`);
}

async function importKey(bytes: Uint8Array<ArrayBuffer>): Promise<Key> {
  const { subtle } = crypto;
  const secret = await subtle.importKey('raw', bytes, 'HKDF', false, ['deriveBits', 'deriveKey']);
  const name = textOf(await subtle.deriveBits(hkdf('stopwise name'), secret, NAME_BYTES * 8));
  const hmac = { name: 'HMAC', hash: 'SHA-256', length: 256 };
  return { name, secret, hashing: await subtle.deriveKey(hkdf('stopwise hash'), secret, hmac, false, ['sign']) };
}

function cipherOf(keys: () => Promise<Key[]>, purpose: string): Cipher {
  const { subtle } = crypto;
  const derived = new Map<Key, Promise<CryptoKey>>();
  function aesKeyOf(key: Key): Promise<CryptoKey> {
    const [info, aes] = [`stopwise seal ${purpose}`, { name: 'AES-GCM', length: 256 }];
    if (!derived.has(key))
      derived.set(key, subtle.deriveKey(hkdf(info), key.secret, aes, false, ['encrypt', 'decrypt']));
    return derived.get(key) as Promise<CryptoKey>;
  }
  return {
    async seal(text, context) {
      const key = (await keys())[0] as Key;
      const iv = crypto.getRandomValues(new Uint8Array(NONCE_BYTES));
      const gcm = { name: 'AES-GCM', iv, additionalData: bytesOf(context) };
      return key.name + toBase64url(iv) + textOf(await subtle.encrypt(gcm, await aesKeyOf(key), bytesOf(text)));
    },
    async unseal(box, context, what) {
      if (box.length <= NONCE_END) return undefined;
      const key = (await keys()).find(({ name }) => box.startsWith(name));
      if (!key) throw keyNeeded(what);
      const aesKey = await aesKeyOf(key);
      try {
        const iv = fromBase64url(box.slice(NAME_END, NONCE_END));
        const gcm = { name: 'AES-GCM', iv, additionalData: bytesOf(context) };
        return fromLine(decoder.decode(await subtle.decrypt(gcm, aesKey, fromBase64url(box.slice(NONCE_END)))));
      } catch {
        return undefined;
      }
    },
  };
}
