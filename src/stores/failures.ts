import { StopwiseError } from '../errors.js';

/** An id as it appears in a message: quoted, and short however long the id is. */
export function quote(id: string): string {
  return JSON.stringify(id.length > 80 ? `${id.slice(0, 80)}…` : id);
}

export function runBusy(id: string): StopwiseError {
  return new StopwiseError('run_busy', `Run ${quote(id)} has a live owner. Wait for it to stop, then try again.`);
}

export function runLost(id: string): StopwiseError {
  return new StopwiseError(
    'run_lost',
    `This writer no longer owns run ${quote(id)}: it was closed or replaced. Resume the run to carry on.`,
  );
}
