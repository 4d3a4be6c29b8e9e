// Temporal stores every request in a workflow's history. So that `beforeInput` still sees an input before anything
// stores it, the client runs that guard, and sends the worker what it let through.

import { look } from '../journal/look.js';
import type { Input } from '../options.js';
import type { Config } from '../run/config.js';
import type { Screening } from '../run/dispatch.js';
import { agentAt, familyOf } from '../run/family.js';
import { screenInput } from '../run/guards.js';
import type { Store } from '../stores/store.js';

/** Sent in the place of an input that was rejected. The worker records the rejection, and never reads this. */
const REJECTED = '(rejected)';

const NEEDS_DEPS =
  "hooks.beforeInput reads deps, and this temporalClient has none. Inputs are screened on the worker, after Temporal has stored them in a workflow's history. To screen them first, give temporalClient deps.";

export type Screen = (runId: string, input: Input) => Promise<{ input: Input; screening?: Screening }>;

/** An input that comes back with no `screening` has not been seen by a guard. */
export function screener(first: Config, store: Store, makeDeps: ((runId: string) => unknown) | undefined): Screen {
  let warned = false;
  return async (runId, input) => {
    if (!familyOf(first).agents.some(({ hooks }) => hooks.beforeInput)) return { input };
    const handoffs = (await look(store, runId))?.state.root.handoffs ?? [];
    const agent = agentAt(first, handoffs);
    if (!agent.hooks.beforeInput) return { input };

    const deps = await makeDeps?.(runId);
    let lacksDeps = false;
    const context = <More extends object>(more: More) => ({
      runId,
      signal: new AbortController().signal,
      ...more,
      // Without the deps that it expects, a guard could let through what it would have stopped.
      get deps(): unknown {
        lacksDeps = !makeDeps;
        if (lacksDeps) throw new Error(NEEDS_DEPS);
        return deps;
      },
    });
    const screened = await screenInput([agent], { call: async (work) => work(), context }, input).catch((error) =>
      lacksDeps ? undefined : Promise.reject(error),
    );
    if (!screened || lacksDeps) {
      if (!warned) process.emitWarning(NEEDS_DEPS, 'StopwiseWarning');
      warned = true;
      return { input };
    }
    const { rejected } = screened;
    return { input: rejected === undefined ? screened.input : REJECTED, screening: { handoffs, rejected } };
  };
}
