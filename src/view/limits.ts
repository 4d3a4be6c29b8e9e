// The limit at which a task stopped, with what had been counted against it.

import type { Entry } from '../loop/entries.js';
import { isClockRunning } from '../loop/fold/clock.js';
import { lineOf, type Thread } from '../loop/state.js';
import type { ReachedLimit } from './turns.js';

/** `thread` is as it stood just before `end`. */
export function reachedBy(end: Entry<'end'>, thread: Thread): ReachedLimit | undefined {
  const { limit: name, depth, shared, at } = end;
  if (!name) return undefined;
  // A sub-agent can stop at a limit of one of its parents.
  const owner = lineOf(thread).find((each) => each.depth === depth) ?? thread;
  const { meter, brief } = owner.task;
  const { turns, input, output, read, write, taskTokens, usd, ms } = meter.used;
  const timeMs = ms + (isClockRunning(owner) ? Math.max(0, at - owner.now) : 0);
  const used = { turns, tokens: input + output + read + write, taskTokens, usd, timeMs, repeats: undefined }[name];
  const ceiling = shared?.usd ?? end.ceiling ?? brief.limits[name] ?? undefined;
  const prompt = (thread.measured ?? 0) + thread.fresh.most;
  const next = name === 'tokens' ? prompt : name === 'usd' ? prompt * priceOfInput(thread) : 0;
  return { name, ceiling, used, next, budget: shared?.key };
}

/** In dollars a token, as the latest reply paid for what was not in the cache. */
function priceOfInput({ task }: Thread): number {
  const { input = 0, write = 0, usd } = task.turn.reply?.spend ?? {};
  return (usd?.[0] ?? 0) / (input + write || 1);
}
