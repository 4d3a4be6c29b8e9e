// What to do about an attempt that gave nothing to go on with. Every remedy is bounded, and every one changes something.
import { explain, type Fault } from '../claude/errors.js';
import type { ErrorCode } from '../errors.js';
import { withoutStaleReferences } from '../history/edits.js';
import { mediaIn, type PlacedMedia } from '../history/media.js';
import { repairWithin } from '../history/repair.js';
import { nameOf } from '../tools/toolbox.js';
import { type Entry, type Fact, notice } from './entries.js';
import { type Action, cutFor, lacks, type Plan, record, sizeOf, usesGrammar, windowOf } from './plan.js';
import type { Thread } from './state.js';
import { dropContainer, dropMedia, dropThinking, splice } from './upkeep.js';

const MAX_REPAIRS = 4;
/** A failover is better than a longer wait. */
const LONG_WAIT_MS = 60_000;

export const fail = (code: ErrorCode, message: string): Action =>
  record({ type: 'end', status: 'failed', error: { code, message } });

export function failOver({ task }: Thread, { target }: Plan, reason: string): Action {
  const told = notice('failover', `Leaving ${target.model} on ${target.platform} for the next failover: ${reason}`);
  return record({ type: 'failover', to: task.target + 1 }, told, { type: 'retry', reason, waitMs: 0 });
}

export function afterFailure(thread: Thread, plan: Plan, failure: Entry<'failure'>): Action {
  const { strikes } = thread.task;
  const fault = failure as Fault;
  const { message, waitMs = 0 } = fault;
  const cure = neverFits(thread, plan, message) ? 'distill' : fault.cure;
  if (cure === 'wait' && strikes.attempts < plan.attempts) {
    const ms = Math.max(0, failure.at + waitMs - thread.now);
    const late = plan.budgets.findLast(({ limits, task }) => task.used.ms + ms >= limits.timeMs);
    if (plan.hasFailover && (late || ms > LONG_WAIT_MS)) return failOver(thread, plan, message);
    if (late) return record({ type: 'end', status: 'limit', limit: 'timeMs', depth: late.depth });
    return { type: 'wait', ms, reason: message };
  }
  if (cure === 'wait' || cure === 'failover') {
    return plan.hasFailover ? failOver(thread, plan, message) : fail(fault.code, explain(fault));
  }
  const again: Fact = { type: 'retry', reason: message, waitMs: 0, counts: 'repair' };
  if (strikes.repair >= MAX_REPAIRS) return fail(fault.code, explain(fault));
  const facts = repair(thread, plan, fault);
  if (facts.length > 0) return record(again, ...facts);
  const tooLarge = cure === 'distill' || cure === 'bytes';
  return (tooLarge && shrink(thread, plan, message, strikes.repair, again)) || fail(fault.code, explain(fault));
}

const figureIn = (text: string, pattern: RegExp): number => Number(pattern.exec(text)?.[1]?.replaceAll(',', ''));

/** A 429 for a prompt that is larger than a whole minute's allowance. */
function neverFits(thread: Thread, plan: Plan, message: string): boolean {
  return (
    Math.max(thread.measured ?? 0, sizeOf(thread, plan).likely / 2) >
    figureIn(message, /([\d,]+) input tokens per minute/)
  );
}

/** Distils though the estimate saw no need: keeping recent rounds, then the latest alone, then none. */
export function shrink(thread: Thread, plan: Plan, message: string, tries: number, again: Fact): Action | undefined {
  const most =
    figureIn(message, /> ([\d,]+)( maximum|\W*$|, decrease)/) || figureIn(message, /([\d,]+) input tokens per minute/);
  const { window } = windowOf(thread, plan);
  if (most < window && !/bytes/.test(message)) return record({ type: 'adjust', window: most });
  const size = figureIn(message, /([\d,]+) tokens >/) || undefined;
  const told = notice('history_repaired', `The context did not fit, so it is distilled: ${message}`);
  for (const keep of (['recent', 'latest', 'none'] as const).slice(Math.min(tries, 2))) {
    const cut = cutFor(thread, plan, keep, size);
    if (cut.frees > 0) return { type: 'distill', cut, next: [told, again] };
  }
  return undefined;
}

function repair(thread: Thread, plan: Plan, { cure, message }: Fault): Fact[] {
  const { messages, task } = thread;
  const media = mediaIn(messages);
  switch (cure) {
    case 'thinking':
      return dropThinking(thread, `the API rejected it: ${message}`);
    case 'container':
      return thread.container ? dropContainer(thread) : [];
    case 'media':
      return dropMedia(plan, rejectedMedia(media, message, task.strikes.repair), 'the API rejected it');
    case 'bytes': {
      const oldest = media.slice(0, task.strikes.repair < 2 ? Math.ceil(media.length / 2) : undefined);
      return dropMedia(plan, oldest, 'the request was too large');
    }
    case 'history': {
      const declared = new Set(plan.target.tools.map(nameOf));
      const sound = withoutStaleReferences(repairWithin(messages, plan.target.media).messages, (name) =>
        declared.has(name),
      );
      const facts = splice(thread, plan, sound);
      const told = notice('history_repaired', `The history was repaired, because the API rejected it: ${message}`);
      return facts.length > 0 ? [...facts, told] : [];
    }
    case 'distill': {
      // Older models count `max_tokens` against the window, so output gets the part of it above the threshold.
      const window = figureIn(message, /\d \+ \d+ > (\d+)/);
      const maxOutput = Math.max(1024, Math.floor(window * (1 - plan.context.distillAt)));
      const fits = figureIn(message, /(\d+) \+ \d+ >/) + maxOutput <= window && task.learned.maxOutput === undefined;
      const told = notice(
        'unsupported',
        `max_tokens was lowered to ${maxOutput}, to fit in the window beside the input.`,
      );
      return fits ? [{ type: 'adjust', window, maxOutput }, told] : [];
    }
    case 'max_tokens': {
      const maxOutput = figureIn(message, /max_tokens: \d+ > (\d+)/);
      const told = notice(
        'unsupported',
        `max_tokens was lowered to ${maxOutput}, which is the most that this model takes.`,
      );
      return maxOutput < (task.learned.maxOutput ?? Infinity) ? [{ type: 'adjust', maxOutput }, told] : [];
    }
    case 'task_budget':
    case 'format':
    case 'cache': {
      const budgeted = plan.budgets[0].limits.taskTokens < Infinity;
      const sent = { task_budget: budgeted, format: usesGrammar(thread, plan), cache: true }[cure];
      const told = notice(
        'unsupported',
        `The request is sent again without its ${cure}, which the API rejected: ${message}`,
      );
      return sent && !lacks(thread, plan, cure) ? [{ type: 'adjust', off: cure }, told] : [];
    }
    default:
      return [];
  }
}

/** The block that the message names. If it names none, those of the last message that has any; after that, all. */
function rejectedMedia(media: readonly PlacedMedia[], message: string, tries: number): PlacedMedia[] {
  const path = /messages\.(\d+)\.content\.(\d+)(?:\.tool_result)?(?:\.content\.(\d+))?/.exec(message)?.slice(1) ?? [];
  const named = media.filter(
    (placed) => path.length > 0 && path.every((step, i) => !step || Number(step) === placed.path[i]),
  );
  if (tries >= MAX_REPAIRS - 1) return [...media];
  return named.length > 0 ? named : media.filter((placed) => placed.path[0] === media.at(-1)?.path[0]);
}
