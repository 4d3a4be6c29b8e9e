// The part of the fold that takes in how a request ended.
import { isServerCall, textOf } from '../../util/api.js';
import { noteReply } from '../cache/fold.js';
import { KEPT } from '../decide/stops.js';
import type { Entry } from '../entries.js';
import { charge, measureResults, reserve } from '../limits/limits.js';
import type { State, Thread } from '../state.js';
import { openRound } from './round.js';
import { addReply } from './transcript.js';

export function noteFailure({ task: { turn, strikes } }: Thread, failure: Entry<'failure'>): void {
  const isSummary = turn.request?.summary;
  if (failure.cure === 'wait' && !failure.queued) strikes[isSummary ? 'summary' : 'attempts']++;
  if (!isSummary) Object.assign(turn, { unhandled: failure, prepared: false });
}

/** For a request that gives the history no reply. */
export function endRequest(thread: Thread, spend: Entry<'failure'>['spend']): void {
  if (spend) charge(thread, spend, false);
  reserve(thread, -1);
}

export function takeCount(thread: Thread, { tokens, lasting = false }: Entry<'count'>): void {
  thread.counted = true;
  thread.task.route.cannotCount = lasting;
  if (!tokens) return;
  measureResults(thread, tokens);
  // The API calls its own count an estimate.
  Object.assign(thread, { measured: tokens, fresh: { likely: 0, most: Math.ceil(tokens / 100) } });
}

export function takeReply(state: State, thread: Thread, reply: Entry<'reply'>): void {
  const { turn, strikes, meter, course } = thread.task;
  const { verdict, content } = reply;
  measureResults(thread, reply.prompt);
  charge(thread, reply.spend, true);
  noteReply(thread, reply);
  // A paused answer goes on in the next reply. One that overflows, or calls a tool in a last turn, is dropped, but
  // is still the best there is.
  const text = KEPT[verdict] || verdict === 'overflow' || verdict === 'unwanted_calls' ? textOf(content) : '';
  turn.text = (thread.paused ? turn.text : '') + text;
  turn.screened = turn.request?.screened === true;
  turn.loweredBy = turn.request?.rationed ? 'share' : turn.request?.lowered;
  meter.outgrewShare ||= turn.loweredBy === 'share' && (verdict === 'cut' || verdict === 'cut_calls');
  turn.reply = turn.unhandled = reply;
  turn.replies++;
  turn.prepared = false;
  turn.reminder = undefined;
  reserve(thread, -1);
  addReply(thread, reply);
  for (const block of content) if (isServerCall(block) && 'name' in block) course.called.add(String(block.name));
  if (verdict === 'calls' || verdict === 'cut_calls') openRound(state, thread, reply);

  strikes.attempts = strikes.repair = 0;
  strikes.cut = verdict === 'cut_calls' ? strikes.cut + 1 : 0;
  if (KEPT[verdict] && verdict !== 'no_call') strikes.nudge = strikes.overflow = strikes.unenforced = 0;
}
