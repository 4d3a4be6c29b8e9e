// The part of the fold that tries a repair without committing to it.
//
// 1. A repair is a guess. It is applied so that the next request carries it, over a saved copy of what it changes.
// 2. Whatever the loop changes to fit that request, such as its setup, is part of the guess.
// 3. Only the API's acceptance makes a guess part of the history, and only then is anyone told of it.
// 4. A guess that changed nothing about the rejection is undone. One that got past it stays under the next guess.
// 5. If the task ends or moves on first, every guess is undone.
import type { Fault } from '../../claude/errors.js';
import type { NoticeCode } from '../../events.js';
import type { Entry, Fact } from '../entries.js';
import type { Saved, Thread } from '../state.js';

/** Messages are shared with the copy, but not the lists that later entries change in place. */
function detached(saved: Saved): Saved {
  const { thread, brief, route } = saved;
  return {
    ...saved,
    thread: { ...thread, messages: [...thread.messages], serverCalls: new Set(thread.serverCalls) },
    brief: { pinned: [...brief.pinned], schemaGiven: brief.schemaGiven },
    route: { model: route.model, learned: { ...route.learned, off: [...route.learned.off] } },
  };
}

function save(thread: Thread): Saved {
  const { messages, container, setup, summary, serverCalls, paused, recallable, knowledge } = thread;
  const sizes = { measured: thread.measured, fresh: thread.fresh, counted: thread.counted, cached: thread.cached };
  const { brief, route, course, turn, meter } = thread.task;
  // The copy shares the last message, which must therefore stop growing in place.
  thread.unsent = undefined;
  return detached({
    thread: { messages, container, setup, summary, serverCalls, paused, recallable, knowledge, ...sizes },
    brief,
    route,
    wrapUp: course.wrapUp,
    reminder: turn.reminder,
    taskTokensAtDistill: meter.taskTokensAtDistill,
  });
}

function restore(thread: Thread, from: Saved): void {
  const { task, inbox } = thread;
  const saved = detached(from);
  // A steer that came during the trial is no part of any guess. It is pinned, and still waits in the inbox.
  const steers = inbox.blocks.filter((pin) => task.brief.pinned.includes(pin) && !saved.brief.pinned.includes(pin));
  // Nor is a late result.
  const knowledge = { ...thread.knowledge, withheld: saved.thread.knowledge.withheld };
  Object.assign(thread, saved.thread, { unsent: undefined, knowledge });
  Object.assign(task.brief, saved.brief, { pinned: [...saved.brief.pinned, ...steers] });
  task.route = { ...task.route, ...saved.route };
  task.course.wrapUp = saved.wrapUp;
  task.turn.reminder = saved.reminder;
  task.meter.taskTokensAtDistill = saved.taskTokensAtDistill;
}

/** Returns the entries that make the guess, for the fold to apply. */
export function beginGuess(thread: Thread, { facts, at }: Entry<'guess'>): Entry[] {
  const { turn, strikes } = thread.task;
  if (turn.unhandled?.type !== 'failure') throw new Error('no request has been rejected');
  const [before, rejection] = [save(thread), turn.unhandled as Fault];
  thread.trial ??= { first: rejection, original: before, earlier: [], rejection, wrong: 0, guess: undefined };
  thread.trial.guess = { entries: [], before };
  turn.unhandled = undefined;
  strikes.repair++;
  return facts.map((fact) => ({ ...fact, at }));
}

const EDITS = new Set<Entry['type']>([
  'rewrite',
  'distilled',
  'adjust',
  'setup',
  'remind',
  'say',
  'restate',
  'withhold',
]);
const NOTICES_OF_EDITS = new Set<NoticeCode>([
  'history_repaired',
  'thinking_dropped',
  'media_dropped',
  'pin_dropped',
  'summary_failed',
  'setup_changed',
  'unsupported',
]);

function isPartOfGuess({ trial }: Thread, entry: Entry): boolean {
  if (!trial?.guess) return false;
  return entry.type === 'notice' ? NOTICES_OF_EDITS.has(entry.code) : EDITS.has(entry.type);
}

/** Sees each entry before it is applied. It may join the guess, or end the trial. */
export function followTrial(thread: Thread, entry: Entry): void {
  const { trial } = thread;
  if (!trial) return;
  if (isPartOfGuess(thread, entry)) trial.guess?.entries.push(entry);
  // New limits can change what the next request is, so they count as moving on.
  const movesOn = ['input', 'end', 'failover'].includes(entry.type) || (entry.type === 'open' && entry.limits);
  if (!movesOn) return;
  restore(thread, trial.original);
  thread.trial = undefined;
  thread.task.turn.unhandled = undefined;
}

export function rejectGuess(thread: Thread, { gotFurther }: Fact<'guess_rejected'>): void {
  const { trial } = thread;
  const { unhandled } = thread.task.turn;
  if (!trial?.guess) throw new Error('no guess is being tried');
  if (gotFurther) {
    Object.assign(trial, { earlier: [...trial.earlier, trial.guess.entries], rejection: unhandled, wrong: 0 });
  } else {
    restore(thread, trial.guess.before);
    trial.wrong++;
  }
  trial.guess = undefined;
}

/** The thread as it is without any guess, for reading. */
export function withoutGuesses(thread: Thread): Thread {
  const { trial } = thread;
  return trial ? { ...thread, ...trial.original.thread } : thread;
}

/** The entries that take effect with this one: none for a part of a guess, and all those parts once it is accepted. */
export function takingEffect(entry: Entry, thread: Thread): Entry[] {
  const { trial } = thread;
  if (entry.type === 'repaired' && trial) return [...trial.earlier.flat(), ...(trial.guess?.entries ?? [])];
  return isPartOfGuess(thread, entry) ? [] : [entry];
}

/** What to record for an edit. One that answers a rejection is a guess, and the turn is then asked for again. */
export function asGuessIfRejected({ trial, task: { turn } }: Thread, edit: Fact[]): Fact[] {
  if (turn.unhandled?.type !== 'failure') return edit;
  const { message } = trial?.rejection ?? turn.unhandled;
  return [
    { type: 'guess', facts: edit },
    { type: 'retry', reason: message, waitMs: 0 },
  ];
}

/** What to record ahead of a reply, which shows that the API has accepted the request. */
export const confirmGuesses = ({ trial }: Thread): Fact[] => (trial ? [{ type: 'repaired' }] : []);
