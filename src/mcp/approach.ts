// The ways into a server, in the order that they are tried. Most servers take the first.
//
// 1. `initialize`, the handshake of every revision before 2026-07-28.
// 2. `server/discover`, for a server that speaks only the newer revisions and so has no handshake.
// 3. HTTP+SSE, for a server that predates Streamable HTTP.
import { isError } from '../util/json.js';
import { statusOf } from './client.js';
import type { Target } from './target.js';

export interface Approach {
  target: Target;
  /** Whether to begin with `server/discover`. */
  probe: boolean;
}

/** How an HTTP server turns down a request that it does not know. */
const NOT_UNDERSTOOD: unknown[] = [400, 404, 405];
/** The JSON-RPC error codes that revision 2026-07-28 added. They arrive in the body of a 400. */
const NEW_REVISION_ERROR = /"code"\s*:\s*-3202[0-2]\b/;

export const firstApproach = (target: Target): Approach => ({ target, probe: false });

/** What to try after a handshake failed with this error, or nothing if another way would not help. */
export function nextApproach({ target, probe }: Approach, error: unknown): Approach | undefined {
  if (!isError(error) || target.type === 'sse') return undefined;
  const notUnderstood = target.type === 'http' && NOT_UNDERSTOOD.includes(statusOf(error));
  // A server without `initialize` may refuse it with any JSON-RPC code at all.
  if (!probe) return notUnderstood || error.name === 'ProtocolError' ? { target, probe: true } : undefined;
  if (!notUnderstood || NEW_REVISION_ERROR.test(error.message)) return undefined;
  return { target: { ...target, type: 'sse' }, probe: false };
}
