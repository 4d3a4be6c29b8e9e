import type { Status } from '../outcome.js';

/** Scripts depend on these for good. */
export const EXIT = {
  completed: 0,
  failed: 1,
  usage: 2,
  waiting: 3,
  limit: 4,
  truncated: 5,
  refused: 6,
  aborted: 130,
} as const satisfies Record<Status | 'usage', number>;

/** The command cannot do as it was asked. `advice` is for the few remedies that need lines of their own. */
export class UsageError extends Error {
  constructor(
    message: string,
    readonly advice: readonly string[] = [],
  ) {
    super(message);
  }
}

const REASONS: Record<string, string> = {
  ENOENT: 'there is no such file or folder',
  EISDIR: 'it is a folder',
  ENOTDIR: 'a part of its path is not a folder',
  EEXIST: 'a file is in the way',
  EACCES: 'permission is denied',
  ENOSPC: 'the disk is full',
};

/** For the `catch` of a file operation. */
export function cannot(what: string): (error: NodeJS.ErrnoException) => never {
  return (error) => {
    if (error instanceof UsageError) throw error;
    throw new UsageError(`Cannot ${what}: ${REASONS[error.code ?? ''] ?? error.message}. Check the path.`);
  };
}
