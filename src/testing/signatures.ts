// A signature holds all that is needed to check it, so that a conversation can move between mocks and processes.

import { hash } from './hash.js';
import type { Model } from './models.js';
import { asString, type Block, isThinking } from './wire.js';

export interface Seal {
  /** A fingerprint of the model's name. */
  model: number;
  /** A fingerprint of the prompt that the block answered, thinking aside. */
  prefix: number;
  /** A fingerprint of the signature before it, or 0. A gap in this chain shows a removal. */
  previous: number;
  /** The number of thinking blocks before it. Any more shows that a removed one was put back. */
  earlier: number;
  /** A fingerprint of the block's text. */
  text: number;
}

export function sign({ model, prefix, previous, earlier, text }: Seal): string {
  const fields = [model, prefix, previous, earlier, text];
  return ['mock', ...fields, hash(fields)].join('/');
}

/** What a signature says, or nothing if a mock did not make it. */
export function unseal(signature: string): Seal | undefined {
  if (!/^mock(?:\/\d+){6}$/.test(signature)) return undefined;
  const [, model = 0, prefix = 0, previous = 0, earlier = 0, text = 0, sum] = signature.split('/').map(Number);
  if (hash([model, prefix, previous, earlier, text]) !== sum) return undefined;
  return { model, prefix, previous, earlier, text };
}

/** Whether a model can read this block. Only thinking that a mock signed for another model is closed to it. */
export function isReadable(block: Block, { reads }: Pick<Model, 'reads'>): boolean {
  const seal = isThinking(block) ? unseal(signatureOf(block)) : undefined;
  return !seal || reads.some((name) => hash(name) === seal.model);
}

export const signatureOf = (block: Block): string => asString(block.type === 'thinking' ? block.signature : block.data);
