// Seals and unseals one run's entries and checkpoints. docs/internals/stores.md has the format.
//
// Each says in the clear which journal it is from and where in it, and is sealed to both and to the run's id. A journal
// is named by its origin: the digest of the entries that were stored in the clear before it, or a random text if none was.
import { codeOf, damagedEntry, quote } from '../failures.js';
import { ENTRY_END, ENTRY_START, isSealedEntry } from '../sealed.js';
import { type Cipher, digestText, type Keyring, randomText } from './keyring.js';

/** The end of the entries that have been read or written. There is no `origin` until one of them is sealed. */
export interface Place {
  length: number;
  origin?: string | undefined;
}

type Kind = 'entry' | 'checkpoint';

const LABEL = /^\{"type":"upgrade","format":3,"sealed":"([\w-]{24})\.(0|[1-9]\d{0,14})\./;

function parse(line: string): { origin: string; position: number; box: string } | undefined {
  const [label, origin, position] = LABEL.exec(line) ?? [];
  if (!label || !origin || !line.endsWith(ENTRY_END)) return undefined;
  return { origin, position: Number(position), box: line.slice(label.length, -ENTRY_END.length) };
}

export class SealedJournal {
  place: Place;
  readonly #keyring: Keyring;
  readonly #id: string;
  /** The origin that the first sealed entry is to have, if entries in the clear come before it. */
  #clearDigest: Promise<string> | undefined;
  #cipher: { origin: string; cipher: Cipher } | undefined;

  constructor(keyring: Keyring, id: string, place: Place = { length: 0 }) {
    this.#keyring = keyring;
    this.#id = id;
    this.place = place;
  }

  /** Unseals a run from its first entry. Those in the clear are accepted only before the sealed ones. */
  async readAll(lines: readonly string[]): Promise<string[]> {
    const firstSealed = lines.findIndex(isSealedEntry);
    const clear = firstSealed < 0 ? [...lines] : lines.slice(0, firstSealed);
    this.#clearDigest = clear.length > 0 ? digestOfAll(clear) : undefined;
    const claimed = parse(lines[firstSealed] ?? '')?.origin;
    this.place = { length: clear.length, origin: claimed };
    const rest = await this.readNext(lines.slice(clear.length));
    if (claimed && this.#clearDigest && claimed !== (await this.#clearDigest))
      throw damagedEntry(this.#id, clear.length, 'the unencrypted entries before it have been changed');
    return clear.concat(rest);
  }

  /** Goes to the place that a sealed entry says it has. Reading it then proves that. */
  moveTo(line: string): boolean {
    const parsed = parse(line);
    if (parsed) this.place = { length: parsed.position, origin: parsed.origin };
    return parsed !== undefined;
  }

  /** Unseals the entries that follow `place`. */
  async readNext(lines: readonly string[]): Promise<string[]> {
    const { length, origin } = this.place;
    const texts = await Promise.all(lines.map((line, index) => this.#unseal('entry', line, length + index)));
    const bad = texts.indexOf(undefined);
    if (bad >= 0) throw damagedEntry(this.#id, length + bad, 'it was altered or moved after it was encrypted');
    this.place = { length: length + lines.length, origin };
    return texts as string[];
  }

  /** Goes to the place that a checkpoint stands for. One that is in the clear or cannot be unsealed gives nothing. */
  async readCheckpoint(line: string): Promise<string | undefined> {
    if (!this.moveTo(line)) return undefined;
    return this.#unseal('checkpoint', line, this.place.length).catch((error) =>
      codeOf(error) === 'key_needed' ? undefined : Promise.reject(error),
    );
  }

  /** Seals entries and has `store` add them. `place` moves only if that succeeds. */
  async append(entries: readonly string[], store: (lines: string[]) => Promise<void>): Promise<void> {
    if (entries.length === 0) return store([]);
    const { length, origin = (await this.#clearDigest) ?? randomText() } = this.place;
    await store(await Promise.all(entries.map((text, index) => this.#seal('entry', text, origin, length + index))));
    this.place = { length: length + entries.length, origin };
  }

  /** `undefined` while every entry is in the clear, since nothing then ties a checkpoint to them. */
  async sealCheckpoint(text: string): Promise<string | undefined> {
    const { length, origin } = this.place;
    return origin && this.#seal('checkpoint', text, origin, length);
  }

  async #seal(kind: Kind, text: string, origin: string, position: number): Promise<string> {
    const box = await this.#cipherOf(origin).seal(text, `${kind} ${position} ${this.#id}`);
    return `${ENTRY_START}${origin}.${position}.${box}${ENTRY_END}`;
  }

  async #unseal(kind: Kind, line: string, position: number): Promise<string | undefined> {
    const parsed = parse(line);
    if (!parsed || parsed.origin !== this.place.origin || parsed.position !== position) return undefined;
    const context = `${kind} ${position} ${this.#id}`;
    return this.#cipherOf(parsed.origin).unseal(parsed.box, context, `Run ${quote(this.#id)}`);
  }

  #cipherOf(origin: string): Cipher {
    if (this.#cipher?.origin !== origin) this.#cipher = { origin, cipher: this.#keyring.cipher(`run ${origin}`) };
    return this.#cipher.cipher;
  }
}

/** Each is digested alone, since a whole journal may be longer than a string can be. */
const digestOfAll = async (lines: readonly string[]): Promise<string> =>
  digestText((await Promise.all(lines.map(digestText))).join(''));
