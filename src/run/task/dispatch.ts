// What a Temporal worker tells the loop about a request that was made in another process.
import type { Thread } from '../../loop/state.js';
import type { Input } from '../../options.js';
import { same } from '../../util/json.js';
import type { Screened } from '../guards.js';

export interface Dispatch {
  /** By the id of an input or a steer. */
  screenings: ReadonlyMap<string, Screening>;
  /** The ids of the calls whose decisions the guards have seen. */
  screenedDecisions?: ReadonlySet<string> | undefined;
}

/** `beforeInput` saw an input before it was sent, so the input is already as the guard left it. */
export interface Screening {
  /** The hand-offs that led to the agent whose guard that was. */
  handoffs: readonly string[];
  rejected?: string | undefined;
  /** The guards changed the input. */
  replaced?: boolean | undefined;
  /** They saw its `history` and its `data` too. */
  whole?: boolean | undefined;
}

/** The verdict of an earlier screening. An agent that has taken over since must still see what was let through. */
export function earlierVerdict(
  dispatch: Dispatch | undefined,
  id: string | undefined,
  { handoffs }: Thread,
  input: Input,
): Screened | undefined {
  const screening = id === undefined ? undefined : dispatch?.screenings.get(id);
  if (screening?.rejected !== undefined) return { rejected: screening.rejected };
  return screening && same(screening.handoffs, handoffs) ? { input } : undefined;
}
