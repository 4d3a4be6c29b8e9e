// Temporal stores all that passes through a workflow. With an encrypted store, it gets the same protection: the
// workflow sees only what it needs to keep its queue.
import { StopwiseError } from '../errors.js';
import { keyNeeded, quote } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import type { Command, Queued } from './protocol.js';

const SEALED = 'stopwise:sealed:';
const PURPOSE = 'temporal';

export async function sealText({ keyring }: Store, id: string, text: string): Promise<string> {
  return keyring ? SEALED + (await keyring.cipher(PURPOSE).seal(text, id)) : text;
}

export async function unsealText({ keyring }: Store, id: string, text: string): Promise<string> {
  if (!text.startsWith(SEALED)) return text;
  const what = `A request to run ${quote(id)}`;
  if (!keyring) throw keyNeeded(what);
  const unsealed = await keyring.cipher(PURPOSE).unseal(text.slice(SEALED.length), id, what);
  if (unsealed !== undefined) return unsealed;
  throw new StopwiseError('journal_damaged', `${what} was altered after it was encrypted. Send it again.`);
}

export async function sealCommand(store: Store, id: string, command: Command): Promise<Partial<Queued>> {
  if (!store.keyring || command.type === 'cancel') return command;
  const { type, inputId, digest } = command as Partial<Queued<'input'>>;
  return { type, inputId, digest, sealed: await sealText(store, id, JSON.stringify(command)) };
}

export async function unsealCommand<Given extends Queued>(store: Store, id: string, command: Given): Promise<Given> {
  return command.sealed ? { ...command, ...JSON.parse(await unsealText(store, id, command.sealed)) } : command;
}
