/** Sends statements through the user's pool, and retries those that fail for a transient reason. */
import { StopwiseError } from '../../errors.js';
import { now } from '../../util/clock.js';
import { codeOf, messageOf } from '../failures.js';

/** The part of a `pg` pool that the store uses. */
export interface PostgresPool {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
  on?(event: 'error', listener: () => void): unknown;
}

/** Sends a statement that is safe to repeat, retrying for `retryMs`. Rejects with `store_failed`. */
export type Query = <Row>(text: string, values?: unknown[], retryMs?: number) => Promise<Row[]>;

const READ_ONLY = '25006';
// Connection failures, a server stopping, starting, full or read-only, serialisation failures and deadlocks.
const TRANSIENT_SQLSTATE = /^(08...|57P0[1235]|53300|25006|40001|40P01)$/;
const TRANSIENT_SYSTEM = /^E(CONN(REFUSED|RESET|ABORTED)|PIPE|TIMEDOUT|NOENT|AI_AGAIN|(HOST|NET)UNREACH)$/;

const watched = new WeakSet<PostgresPool>();

export function connect(pool: PostgresPool, defaultRetryMs: number): Query {
  // A restart breaks idle connections. The pool drops them and emits 'error', which ends the process if nothing listens.
  if (!watched.has(pool)) pool.on?.('error', () => {});
  watched.add(pool);

  return async <Row>(text: string, values?: unknown[], retryMs = defaultRetryMs) => {
    let deadline: number | undefined;
    let staleConnections: number | undefined;
    for (let waitMs = 25; ; ) {
      try {
        return (await pool.query(text, values)).rows as Row[];
      } catch (error) {
        // After a failover, every pooled connection may lead to the old primary. The pool closes a connection whose
        // statement fails, so trying again at once works through them, and then makes a new one.
        if (codeOf(error) === READ_ONLY) {
          staleConnections ??= ((pool as { totalCount?: number }).totalCount ?? 0) + 1;
          if (staleConnections-- > 0) continue;
        }
        deadline ??= now() + retryMs;
        if (!isTransient(error) || now() >= deadline) throw failed(error, pool);
        await new Promise((resolve) => setTimeout(resolve, waitMs * (0.5 + Math.random() / 2)));
        waitMs = Math.min(waitMs * 2, 1000);
      }
    }
  };
}

function isTransient(error: unknown): boolean {
  const code = codeOf(error);
  const message = messageOf(error);
  // pg gives its own errors no code, and PgBouncer gives all of its errors the same one.
  if (code === undefined) return /connection (terminated|error)|timeout/i.test(message);
  if (/authentication failed|no such (database|user)/i.test(message)) return false;
  return TRANSIENT_SQLSTATE.test(code) || TRANSIENT_SYSTEM.test(code);
}

// The cause is a copy of the message and code alone: pg's errors can carry the client, the URL or a row's content.
function failed(error: unknown, pool: PostgresPool): StopwiseError {
  const reason = passwordsOf(pool)
    .reduce((text, password) => text.replaceAll(password, '***'), messageOf(error))
    .replace(/(:\/\/[^\s:/]*:)\S*@/g, '$1***@');
  const cause = Object.assign(new Error(reason), { code: codeOf(error) });
  const message = `PostgreSQL failed: ${reason}. Check the database and the pool's settings, then resume the run.`;
  return new StopwiseError('store_failed', message, { cause });
}

function passwordsOf(pool: PostgresPool): string[] {
  const { options } = pool as { options?: { password?: unknown; connectionString?: string } };
  const url = options?.connectionString ?? '';
  const found = [options?.password, /:\/\/[^:/]*:(.*)@/.exec(url)?.[1], /password=([^&\s]*)/.exec(url)?.[1]];
  return found.filter((password): password is string => typeof password === 'string' && password !== '');
}

/** The SQLSTATE behind what a `Query` rejected with. */
export function sqlStateOf(error: unknown): string | undefined {
  return error instanceof Error ? codeOf(error.cause) : undefined;
}
