// A sealed listing keeps a run's metadata, agent and error in one box. Keyed hashes of the first two stand where the
// store indexes them, so it finds runs without learning what they hold.
import { defined, type Json } from '../../util/json.js';
import { codeOf, quote } from '../failures.js';
import { isSealedMetadata, leavesOf, SEALED_MARK } from '../sealed.js';
import type { FoundRun, Listing, RunFilter } from '../store.js';
import type { Cipher, Keyring } from './keyring.js';

type Private = Pick<Listing, 'metadata' | 'agent' | 'error'>;

const tagsOf = (hashes: string[]): Record<string, true> => Object.fromEntries(hashes.map((hash) => [hash, true]));

export class SealedListings {
  readonly #keyring: Keyring;
  readonly #cipher: Cipher;

  constructor(keyring: Keyring) {
    this.#keyring = keyring;
    this.#cipher = keyring.cipher('listings');
  }

  /** Gives a function that seals a run's listings. It does the work again only when the private part has changed. */
  sealerFor(id: string): <Given extends Listing>(listing: Given) => Promise<Given> {
    let latest: { text: string; sealed: Promise<Private> } | undefined;
    return async (listing) => {
      const { metadata, agent, error, ...readable } = listing;
      const text = JSON.stringify({ metadata, agent, error });
      if (latest?.text !== text) latest = { text, sealed: this.#seal(id, text, listing) };
      return Object.assign(readable, await latest.sealed) as typeof listing;
    };
  }

  async #seal(id: string, text: string, { metadata, agent }: Private): Promise<Private> {
    const [box, hashes, agentHash] = await Promise.all([
      this.#cipher.seal(text, id),
      Promise.all(leavesOf(metadata).map((leaf) => this.#keyring.hash(`metadata ${leaf}`))),
      agent && this.#keyring.hash(`agent ${agent}`),
    ]);
    return { metadata: { ...SEALED_MARK, box, tags: tagsOf(hashes) }, ...defined({ agent: agentHash }) };
  }

  /** A listing whose key is missing stays sealed. One that was altered gives nothing. */
  async unseal(found: FoundRun): Promise<FoundRun | undefined> {
    const { metadata, agent: _hash, ...readable } = found;
    if (!isSealedMetadata(metadata)) return found;
    try {
      const text = await this.#cipher.unseal(metadata.box, found.id, `Run ${quote(found.id)}`);
      return text === undefined ? undefined : Object.assign(readable, JSON.parse(text));
    } catch (error) {
      if (codeOf(error) === 'key_needed') return found;
      throw error;
    }
  }

  /** A filter that matches a run under any of the keys, or in the clear. */
  async filterFor({ metadata, metadataAnyOf, agents, ...readable }: RunFilter): Promise<RunFilter> {
    const wanted = metadataAnyOf ?? (metadata === undefined ? undefined : [metadata]);
    const formsOfAgent = async (agent: string) => [agent, ...(await this.#keyring.hashes(`agent ${agent}`))];
    return {
      ...readable,
      metadataAnyOf: wanted && (await Promise.all(wanted.map((each) => this.#formsOf(each)))).flat(),
      agents: agents && (await Promise.all(agents.map(formsOfAgent))).flat(),
    };
  }

  async #formsOf(metadata: Json): Promise<Json[]> {
    const byLeaf = await Promise.all(leavesOf(metadata).map((leaf) => this.#keyring.hashes(`metadata ${leaf}`)));
    const byKey = (byLeaf[0] ?? []).map((_, key) => byLeaf.map((hashes) => hashes[key] as string));
    return [metadata, ...byKey.map((hashes) => ({ tags: tagsOf(hashes) }))];
  }
}
