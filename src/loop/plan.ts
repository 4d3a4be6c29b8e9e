// What a decision needs besides the state: the agent's settings, and the sizes that follow from them.
import type { Ttl } from '../claude/cache.js';
import type { Feature } from '../claude/platforms.js';
import type { Target } from '../claude/target.js';
import { type Cut, cutOf } from '../context/cut.js';
import { exactly, sum, type Weight, weigh } from '../context/size.js';
import type { JsonSchema } from '../tools/schema.js';
import type { Fact } from './entries.js';
import type { Budget } from './limits.js';
import type { Thread } from './state.js';

export interface Plan {
  target: Target;
  /** The size of `system` and `tools`. */
  prefix: Weight;
  hasFailover: boolean;
  /** The agent's own, then its ancestors'. */
  budgets: [Budget, ...Budget[]];
  attempts: number;
  cache: Ttl | false;
  context: { window?: number | undefined; distillAt: number; count: 'auto' | 'always' | 'never' };
  /** The schema of the final answer, and its form for the API if it has one. */
  output: { schema: JsonSchema; grammar: JsonSchema | undefined } | undefined;
}

export type Action =
  | { type: 'record'; facts: Fact[] }
  | { type: 'calls' | 'count' | 'request' | 'finish' }
  | { type: 'wait'; ms: number; reason: string }
  /** `next` is recorded with the distillation. */
  | { type: 'distill'; cut: Cut; next: Fact[] };

export const record = (...facts: Fact[]): Action => ({ type: 'record', facts });

export const lacks = ({ task }: Thread, { target }: Plan, feature: Feature): boolean =>
  target.lacks.includes(feature) || task.learned.off.includes(feature);

export const usesGrammar = (thread: Thread, plan: Plan): boolean =>
  plan.output?.grammar !== undefined && !lacks(thread, plan, 'format');

export function sizeOf({ measured, fresh }: Thread, { prefix }: Plan): Weight {
  return sum(measured === undefined ? prefix : exactly(measured), fresh);
}

/** Every turn pays for the whole context, and the middle of a long one is read least. */
const USUAL_WINDOW = 200_000;

export function windowOf({ task }: Thread, { context, target, prefix }: Plan): { window: number; threshold: number } {
  const needed = 2 * (prefix.likely + weigh(task.pinned).likely);
  const chosen = context.window ?? Math.min(target.window, Math.max(USUAL_WINDOW, needed));
  const window = Math.min(chosen, task.learned.window ?? Infinity);
  return { window, threshold: Math.floor(window * context.distillAt) };
}

/** Keeps a fifth of the threshold in recent rounds, so that the next distillation is many turns away. */
export function cutFor(thread: Thread, plan: Plan, keep: 'recent' | 'latest' | 'none', size?: number): Cut {
  const { window, threshold } = windowOf(thread, plan);
  const total = size ?? sizeOf(thread, plan).likely;
  // The prefix is a cautious estimate too, so it takes no more than its share of a measured size.
  const prefix = Math.min(plan.prefix.likely, total / 2);
  const pinned = thread.summary ? [...thread.task.pinned, thread.summary.block] : thread.task.pinned;
  const room = {
    size: total - prefix,
    keep: keep === 'recent' ? threshold / 5 : 0,
    most: keep === 'none' ? -1 : 0.9 * window - prefix,
  };
  return cutOf(thread.messages, pinned, room);
}
