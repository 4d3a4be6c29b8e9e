// What a call shows when it has no result to show. The protocol has no state for these, so each goes as an error.

export const DISCARDED = 'This call was discarded with the reply that it was part of.';
export const DENIED = 'This call was denied, and did not run.';
export const PAUSED = 'This call is paused until another one is decided.';
export const REFERRED = 'This call is waiting for someone else to decide it.';
export const UNFINISHED = 'The run stopped before this call finished.';
export const UNKNOWN =
  'This call was interrupted, and may have happened. It has to be checked before the chat can go on.';

/** Whether an error only stands in for a result that may yet come. */
export const isStandIn = (errorText: unknown): boolean =>
  [PAUSED, REFERRED, UNFINISHED, UNKNOWN].includes(String(errorText));
