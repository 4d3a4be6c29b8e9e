import type { Agent } from '../agent.js';
import { invalidOption } from '../errors.js';
import type { Store } from '../stores/store.js';

/** What a worker and its clients must agree on. */
export interface Shared<Output, Deps> {
  /** One agent a task queue. Its own `store`, if it has one, is not used. */
  agent: Agent<Output, Deps>;
  /** Every worker and client must reach it, so it is usually a `postgresStore`. */
  store: Store;
  taskQueue: string;
}

export function checkShared(
  name: string,
  options: { agent: { with: unknown }; store: Store; taskQueue: string },
): void {
  if (typeof options?.agent?.with !== 'function') throw invalidOption(`${name} needs an agent, from createAgent.`);
  if (typeof options.store?.open !== 'function') {
    throw invalidOption(`${name} needs a store that every worker and client can reach, such as postgresStore(pool).`);
  }
  if (typeof options.taskQueue !== 'string' || options.taskQueue === '') {
    throw invalidOption(`${name} needs the name of a taskQueue, the same for the agent's workers and clients.`);
  }
}
