import { type Agent, configOf } from '../agent.js';
import { invalidOption } from '../errors.js';
import type { FinalCall } from '../outcome.js';
import type { Store } from '../stores/store.js';

/** What a worker and its clients must agree on. */
export interface Shared<Output, Deps, Final = FinalCall> {
  /** A task queue serves one agent, and those that it hands over to. The agent's own `store` is not used. */
  agent: Agent<Output, Deps, Final>;
  /** Every worker and client must reach it, so it is usually a `postgresStore`. */
  store: Store;
  taskQueue: string;
}

export function checkShared(
  name: string,
  options: { agent: unknown; store: Store; taskQueue: string; deps?: unknown },
): void {
  if (!configOf(options?.agent)) throw invalidOption(`${name} needs an agent, from createAgent.`);
  if (typeof options.store?.open !== 'function') {
    throw invalidOption(`${name} needs a store that every worker and client can reach, such as postgresStore(pool).`);
  }
  if (typeof options.taskQueue !== 'string' || options.taskQueue === '') {
    throw invalidOption(`${name} needs the name of a taskQueue, the same for the agent's workers and clients.`);
  }
  if (options.deps !== undefined && typeof options.deps !== 'function') {
    throw invalidOption(`${name}'s deps must be a function of the run's id, such as () => ({ db }).`);
  }
}
