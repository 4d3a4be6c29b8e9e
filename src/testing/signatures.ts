// A signature holds all that is needed to check it, so that a conversation can move between mocks and processes.

import { hash } from './hash.js';
import { asString, type Block } from './wire.js';

export interface Seal {
  /** A fingerprint of the model's name. */
  model: string;
  /** A fingerprint of the prompt that the block answered, thinking aside. */
  prefix: string;
  /** A fingerprint of the signature before it, if any. A gap in this chain shows a removal. */
  previous: string;
  /** A fingerprint of the block's text. */
  text: string;
}

export function sign({ model, prefix, previous, text }: Seal): string {
  const fields = [model, prefix, previous, text];
  return ['mock', ...fields, hash(fields)].join('/');
}

/** What a signature says, or nothing if a mock did not make it. */
export function unseal(signature: string): Seal | undefined {
  const [, model = '', prefix = '', previous = '', text = ''] = signature.split('/', 5);
  const seal = { model, prefix, previous, text };
  return sign(seal) === signature ? seal : undefined;
}

export const signatureOf = (block: Block): string => asString(block.type === 'thinking' ? block.signature : block.data);
