// What the person is told when a page or an action fails. Each message ends in what to do next.
import { codeOf } from '../stores/failures.js';
import { withoutPasswords } from '../util/secrets.js';
import { describe } from '../util/text.js';

type Status = 400 | 403 | 404 | 409 | 413 | 500;

export class Problem extends Error {
  constructor(
    readonly status: Status,
    message: string,
  ) {
    super(message);
  }
}

/** The library's errors name their own remedy, which for these is not one that the studio offers. */
const KNOWN: Record<string, [Status, string]> = {
  run_not_found: [404, 'The store has no such run. It may have been deleted. Look for it under Runs.'],
  run_busy: [409, 'Another process is working on this run, so nothing was changed. Try again in a moment.'],
  key_needed: [
    403,
    'This is encrypted with a key that the studio lacks. Start it again with that key in STOPWISE_KEYS.',
  ],
};

export function problemOf(error: unknown): Problem {
  if (error instanceof Problem) return error;
  const code = codeOf(error) as string;
  const [status, message] = KNOWN[code] ?? [code === 'invalid_option' ? 400 : 500, withoutPasswords(describe(error))];
  return new Problem(status, message);
}
