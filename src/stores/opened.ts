// What the built-in stores' writers have in common.
import type { OpenOptions, ReadResult, RunWriter } from './store.js';

export type Contents = Pick<ReadResult, 'entries' | 'checkpoint'>;
export type Writing = Required<Pick<RunWriter, 'append' | 'close' | 'saveCheckpoint'>>;

/**
 * Only a caller that asks for checkpoints may save one. A wrapper that changes entries, say to encrypt them, and knows
 * nothing of checkpoints does not pass the option on, so no checkpoint slips past it.
 */
export function writerOf(contents: Contents, writing: Writing, options: OpenOptions | undefined): RunWriter {
  const { append, close, saveCheckpoint } = writing;
  const writer = { entries: contents.entries, append, close };
  if (!options?.fromCheckpoint) return writer;
  const quick = { ...writer, checkpoint: contents.checkpoint, saveCheckpoint };
  return Object.assign(quick, { forget: forgetting(quick) });
}

// Inside `writerOf`, this closure would keep `contents` alive, which is the memory that it is meant to free.
function forgetting(writer: object): () => void {
  return () => Object.assign(writer, { entries: [], checkpoint: undefined });
}
