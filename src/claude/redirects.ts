// Node's `fetch` copies a request's body, in case it is redirected. Promising that it will not be saves about a sixth
// of a turn's CPU time. The API never redirects, so only a client behind a gateway that does pays for the copy.
import type { Anthropic } from '@anthropic-ai/sdk';
import type { Client } from './client.js';

const NO_REDIRECT = { redirect: 'error', window: null } as const;
const IN_NODE = Boolean(globalThis.process?.versions?.undici);
const redirected = new WeakSet<Client>();

export function fetchOptionsFor(client: Client): typeof NO_REDIRECT | undefined {
  return IN_NODE && !redirected.has(client) && !(client as Anthropic).fetchOptions?.redirect ? NO_REDIRECT : undefined;
}

/** Whether the promise is what failed the request. If so it is not made again for this client. */
export function wasRedirected(client: Client, error: unknown): boolean {
  let cause = error;
  for (let depth = 0; depth < 3 && cause instanceof Error; depth++) {
    cause = cause.cause;
    if (cause instanceof Error && /redirect/i.test(cause.message)) return Boolean(redirected.add(client));
  }
  return false;
}
