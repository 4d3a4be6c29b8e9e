// Which run a command works on, and how that run is set up.
import { randomBytes } from 'node:crypto';
import { listRuns, type StoredRun } from '../index.js';
import { omit } from '../util/json.js';
import { brief } from '../view/escape.js';
import { UsageError } from './exit.js';
import { combine, flagsOf, type Setup, setupOf, startedHere, storedSetup } from './setup.js';
import { type Runs, readIfThere } from './store.js';

export interface ConversationFlags extends Setup {
  id?: string;
  continue?: boolean;
}

export interface Conversation {
  id: string;
  setup: Setup;
  runs: Runs;
  /** The run as it was before this command. Absent for a new one. */
  stored: StoredRun | undefined;
  /** The flags that the store will not remember for the next command. */
  again: string[];
}

/** The run that `--id` or `--continue` names, if it is stored. */
export async function earlierRun(runs: Runs, flags: ConversationFlags): Promise<StoredRun | undefined> {
  if (!flags.continue) return flags.id === undefined ? undefined : readIfThere(runs, flags.id);
  for await (const { id, metadata } of listRuns(runs.store)) {
    const run = startedHere(metadata, runs) && (await readIfThere(runs, id));
    if (run) return run;
  }
  throw new UsageError(
    `No run in ${brief(runs.label)} was started in this folder. Leave out --continue to start one, or name one with --id.`,
  );
}

/** For a new task, in a new conversation or an earlier one. */
export function forNewTask(runs: Runs, stored: StoredRun | undefined, flags: ConversationFlags): Conversation {
  const id = stored?.id ?? flags.id ?? randomBytes(6).toString('hex');
  const given = setupOf(flags);
  // `--yes` approved the calls of one task, so the next task does not inherit it.
  const setup = combine(stored ? omit(storedSetup(runs, stored, given), 'yes') : {}, given);
  return { id, setup, runs, stored, again: runs.flags };
}

/** For carrying on the latest task. */
export function forResuming(runs: Runs, stored: StoredRun, flags: Setup): Conversation {
  const given = setupOf(flags);
  const setup = combine(storedSetup(runs, stored, given), given);
  return { id: stored.id, setup, runs, stored, again: [...flagsOf(given), ...runs.flags] };
}
