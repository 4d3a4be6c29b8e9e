// The calls of a run that wait for a person.
import type { Deferred, Pending } from '../outcome.js';
import type { Standing } from '../view/stored-run.js';

export interface Waiting extends Omit<Pending, 'reason'>, Pick<Deferred, 'data'> {
  reason: Pending['reason'] | 'result';
  /** The conversation has moved on without its result. */
  overdue?: boolean;
}

export const waitingIn = ({ pending, deferred, overdue }: Standing): Waiting[] => [
  ...pending,
  ...deferred.map((call): Waiting => ({ ...call, reason: 'result' })),
  ...overdue.map((call): Waiting => ({ ...call, reason: 'result', overdue: true })),
];

/** What the person is shown, and so what their decision is about. */
export const shownOf = ({ input, parsedInput = input }: Waiting): unknown => parsedInput;
