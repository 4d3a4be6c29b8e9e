// What a decision needs besides the state: the agent's settings, and the sizes that follow from them.
import type { Ttl } from '../../claude/cache.js';
import type { Feature } from '../../claude/platforms.js';
import type { Target } from '../../claude/target.js';
import type { Cut } from '../../context/cut.js';
import { type DeferredWeights, exactly, sum, type Weight, weigh, weighReferences } from '../../context/size.js';
import type { JsonSchema } from '../../tools/schema.js';
import type { Toolbox } from '../../tools/toolbox.js';
import type { Fact, Prompt } from '../entries.js';
import type { Budget } from '../limits/limits.js';
import type { Thread } from '../state.js';

export interface Plan {
  /** Where the next request goes. Its `system` and `tools` are what that request's own fields hold. */
  target: Target;
  /** The size of those two. */
  prefix: Weight;
  /** The tools that are no part of that size until a reference loads them. */
  deferred: DeferredWeights;
  /** The model of the agent, or of its failover. It differs from the target's when `beforeRequest` chose another. */
  ownModel: string;
  /** The agent's system prompt, and all its tools. */
  prompt: Prompt;
  /** The model takes no system messages, so the loop's own stay in the history and are left out of its requests. */
  hidesSystemMessages: boolean;
  toolbox: Toolbox;
  /** The names of the tools that `enabled` has turned off. */
  switchedOff: string[];
  /** Those that cannot be called now: the same, and `recall` until it is offered. */
  disabled: string[];
  runsCutCalls: boolean;
  hasApprover: boolean;
  hasStore: boolean;
  hasFailover: boolean;
  /** The application has a say before each try, through `enabled` or `beforeRequest`. */
  prepares: boolean;
  reminds: boolean;
  /** The agent's own, then its ancestors'. */
  budgets: [Budget, ...Budget[]];
  attempts: number;
  /** An object is `'auto'`. */
  cache: Ttl | false | { keepWarmMs: number };
  context: {
    window?: number | undefined;
    distillAt: number;
    count: 'auto' | 'always' | 'never';
    maxResultChars?: number | undefined;
    /** Set if the application writes the summaries. */
    summarize?: unknown;
    recall?: boolean | 'auto' | undefined;
    keepImages?: number | undefined;
  };
  /** The schema of the final answer, and its form for the API if it has one. */
  output: { schema: JsonSchema; grammar: JsonSchema | undefined } | undefined;
  secrets: readonly string[];
}

export type Action =
  | { type: 'record'; facts: Fact[] }
  | { type: 'calls' | 'prepare' | 'remind' | 'count' | 'request' | 'collect' | 'finish' }
  | { type: 'wait'; ms: number; reason: string }
  /** `next` is recorded with the distillation. An `early` one is not needed yet, so it is dropped if it gets no summary. */
  | { type: 'distill'; cut: Cut; next: Fact[]; early?: true };

export const record = (...facts: Fact[]): Action => ({ type: 'record', facts });

export const lacks = ({ task }: Thread, { target }: Pick<Plan, 'target'>, feature: Feature): boolean =>
  target.lacks.includes(feature) || task.route.learned.off.includes(feature);

export const usesGrammar = (thread: Thread, plan: Plan): boolean =>
  plan.output?.grammar !== undefined && !lacks(thread, plan, 'format');

/** The size of the next prompt: what the API last measured, and an estimate of all that has come since. */
export function sizeOf({ measured, fresh, counted, messages }: Thread, { prefix, deferred }: Plan): Weight {
  const size = sum(measured === undefined ? prefix : exactly(measured), fresh);
  if (deferred.size === 0 || (measured !== undefined && counted)) return size;
  const unmeasured = measured === undefined ? 0 : messages.findLastIndex(({ role }) => role === 'assistant') + 1;
  return sum(size, weighReferences(messages.slice(unmeasured), deferred));
}

/** Every turn pays for the whole context, and the middle of a long one is read least. */
const USUAL_WINDOW = 200_000;
/** In tokens. It allows for the instruction that asks for the summary, and for an error in the estimate. */
const BELOW_PRICE_STEP = 2000;

export function windowOf(
  { task }: Thread,
  { context, target, prefix, cache }: Plan,
): { window: number; threshold: number } {
  const needed = 2 * (prefix.likely + weigh(task.brief.pinned).likely);
  const chosen = context.window ?? Math.min(target.window, Math.max(USUAL_WINDOW, needed));
  const window = Math.min(chosen, task.route.learned.window ?? Infinity);
  const threshold = Math.floor(window * context.distillAt);
  // Past this size every token of a request costs several times as much, so `'auto'` distils before it.
  const step = target.longPromptTokens - BELOW_PRICE_STEP;
  const avoidsStep = typeof cache === 'object' && context.window === undefined && !target.ownPrices && needed < step;
  return { window, threshold: avoidsStep ? Math.min(threshold, step) : threshold };
}
