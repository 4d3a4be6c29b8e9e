// A rejection must never end a conversation for good. This climbs ladder.ts, with one request for each guess, and
// trial.ts keeps the guesses out of the history until the API accepts one.
import type { Fault } from '../../claude/errors.js';
import { blocksIn } from '../../history/changes.js';
import type { Block, Message } from '../../util/api.js';
import { same } from '../../util/json.js';
import { isAttachment, unreadableAmong } from '../request/attachments.js';
import { sendable } from '../request/body.js';
import { type Action, type Plan, record } from '../request/plan.js';
import type { Thread, Trial } from '../state.js';
import { cutsToFit, didNotFit, smallerWindowIn } from './forced-cuts.js';
import { type Guess, guessesFor, UNCHANGED } from './ladder.js';
import { namedBlocks, placedIn, suspectMedia, suspectsOfCure } from './suspects.js';
import { asGuessIfRejected } from './trial.js';

/** For one turn. Most rejections take one, and only a search among many images comes near this. */
const MAX_GUESSES = 64;

/** `undefined` means that nothing is left to try. */
export function afterRejection(thread: Thread, plan: Plan, fault: Fault): Action | undefined {
  const { trial, task } = thread;
  if (trial?.guess) return record({ type: 'guess_rejected', gotFurther: gotFurther(trial, thread, plan, fault) });
  if (task.strikes.repair >= MAX_GUESSES) return undefined;

  const rejection = inHistory(plan, thread.messages, trial?.rejection ?? fault);
  const { cure, message } = rejection;
  // Where to cut depends on the window, so that is learned first.
  const window = (cure === 'distill' || cure === 'wait') && smallerWindowIn(thread, plan, message);
  if (window && cutsToFit(thread, plan, message).length > 0) return record({ type: 'adjust', window });

  const guess = nextGuess(guessesFor(thread, plan, rejection), trial?.wrong ?? 0);
  if (!guess) return blameAttachment(thread, rejection);
  if (guess === UNCHANGED) return record(...asGuessIfRejected(thread, []));
  if (Array.isArray(guess)) return record(...asGuessIfRejected(thread, guess));
  return { type: 'distill', cut: guess, next: [didNotFit(message)] };
}

const inHistory = (plan: Plan, messages: Message[], fault: Fault): Fault =>
  placedIn(messages, sendable(plan, messages), fault);

/** No guess does without the task's own attachments. So once all have failed, an error about media is about those. */
function blameAttachment(thread: Thread, rejection: Fault): Action | undefined {
  const { messages } = thread;
  const { cure, message } = rejection;
  const named = namedBlocks(messages, rejection);
  const suspects =
    named.length > 0 ? named : cure === 'media' ? suspectMedia(messages, message) : suspectsOfCure(messages, cure);
  const own = suspects.filter((placed) => isAttachment(thread, placed));
  return own.length > 0 ? unreadableAmong(thread, own, message) : undefined;
}

/** Passes over those that would change nothing, or would repeat an earlier one. */
function nextGuess(guesses: Iterable<Guess>, tried: number): Guess | undefined {
  const seen = new Set(['[]']);
  for (const guess of guesses) {
    seen.add(JSON.stringify(Array.isArray(guess) ? guess.filter(({ type }) => type !== 'notice') : guess));
    if (seen.size > tried + 1) return guess;
  }
  return undefined;
}

/**
 * Whether the guess cured one fault, and `next` is about another. The API reports one at a time. Its wording alone
 * shows nothing, since a gateway may add a request's id or the time.
 */
function gotFurther({ rejection, guess }: Trial, { messages }: Thread, plan: Plan, next: Fault): boolean {
  if (!guess || !next.cure) return false;
  const before = guess.before.thread.messages;
  // Half of the media was not enough, so half of the rest goes too.
  if (next.cure === rejection.cure && (next.cure === 'bytes' || next.cure === 'documents'))
    return !guess.entries.some(({ type }) => type === 'distilled');
  // A stand-in can move other blocks, so the same path as before may name one that is not at fault.
  if (next.paths && same(next.paths, rejection.paths)) return false;
  const [was, is] = [
    namedBlocks(before, inHistory(plan, before, rejection)),
    namedBlocks(messages, inHistory(plan, messages, next)),
  ];
  if (was.length === 0) return next.cure !== rejection.cure || is.length > 0;
  const removed = was.some(({ block }) => copiesOf(block, messages) < copiesOf(block, before));
  if (is.length === 0) return removed || next.cure !== rejection.cure;
  const namesStandIn = is.some(({ block }) => copiesOf(block, before) === 0);
  return removed && !namesStandIn;
}

const copiesOf = (block: Block, messages: readonly Message[]): number =>
  blocksIn(messages).filter((placed) => same(placed.block, block)).length;
