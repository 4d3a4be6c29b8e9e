// Which time counts against `timeMs`. Waiting for a person, for a key or for a process does not.
import type { Thread } from '../state.js';

/** The clock stands still while some call is being put to `approve`, and no other is running. */
export function isClockRunning({ task, round }: Thread): boolean {
  if (!task.meter.running) return false;
  let asking = false;
  for (const { state, child } of round?.active ?? []) {
    if (state.is === 'awaiting_approval') asking ||= state.asked === 'now';
    else if (state.is !== 'started') continue;
    else if (child && !child.task.end && !isClockRunning(child)) asking = true;
    else return true;
  }
  return !asking;
}
