// `run` and `resume`.
import { hasFinished } from '../outcome.js';
import { isBlank } from '../util/text.js';
import { type Conversation, type ConversationFlags, earlierRun, forNewTask, forResuming } from './conversation.js';
import { type DecisionFlags, decisionsOf } from './decisions.js';
import { printEnding } from './ending.js';
import { EXIT, UsageError } from './exit.js';
import { readText } from './input.js';
import { type TaskFlags, type Work, withOperator } from './operator.js';
import type { Setup } from './setup.js';
import { stopSignal } from './signals.js';
import { findRun, withRuns } from './store.js';
import { err } from './terminal.js';

export async function run(words: string[], flags: ConversationFlags & TaskFlags): Promise<number> {
  const input = await taskOf(words);
  if (!input && !flags.continue) {
    throw new UsageError(
      'There is no task. Give one as an argument or on standard input: stopwise run "Summarise README.md"',
    );
  }
  return withRuns(flags.store, async (runs) => {
    const earlier = await earlierRun(runs, flags);
    if (input) return perform(forNewTask(runs, earlier, flags), flags, { input });
    if (earlier && !hasFinished(earlier.status))
      return perform(forResuming(runs, earlier, flags), flags, { decisions: {} });
    throw new UsageError('The latest run has finished its task. Give it another: stopwise run -c "And the tests?"');
  });
}

export function resume(id: string, flags: Setup & TaskFlags & DecisionFlags): Promise<number> {
  return withRuns(flags.store, async (runs) => {
    const stored = await findRun(runs, id);
    return perform(forResuming(runs, stored, flags), flags, { decisions: decisionsOf(flags, stored) });
  });
}

async function taskOf(words: string[]): Promise<string | undefined> {
  const given = words.join(' ');
  const piped = given === '-' || (words.length === 0 && !process.stdin.isTTY);
  const task = piped ? (await readText('-')).replace(/\r\n?/g, '\n').trim() : given;
  return isBlank(task) ? undefined : task;
}

function perform(conversation: Conversation, flags: TaskFlags, work: Work): Promise<number> {
  const { id, stored, again } = conversation;
  const heading = 'decisions' in work ? 'resuming run' : stored ? 'continuing run' : 'run';
  const signal = stopSignal();
  // After Ctrl-C a person is still there to be asked about a write that it cut off. After these, nobody is.
  const dismissed = stopSignal(['SIGTERM', 'SIGHUP']);
  return withOperator(conversation, flags, { heading, signal }, async (operator) => {
    const outcome = await operator.perform(work, signal);
    const pending = await operator.settleInterrupted(outcome, dismissed);
    printEnding(err, id, { pending, ...outcome }, again);
    // Ctrl-C at a question about a waiting call leaves the task as it was, and is still an abort of this command.
    return outcome.status === 'waiting' && signal.aborted ? EXIT.aborted : EXIT[outcome.status];
  });
}
