// Refreshes the cache, or writes a summary from it, while the conversation stands still. It runs beside the driver,
// which never waits for it, and nothing that goes wrong here reaches the task.
import { dueAt, RETRY_MS, type Refresh, refreshIntervalOf } from '../../loop/cache/policy.js';
import { nextRefresh, refreshOrder } from '../../loop/cache/refresh.js';
import { entriesToKeep } from '../../loop/cache/schedule.js';
import { summaryIn, tidySummary } from '../../loop/context/summary.js';
import { defined } from '../../util/json.js';
import { inBackground, Scope } from '../../util/scope.js';
import type { Session } from '../session.js';
import { exchange } from './exchange.js';
import { paramsOf } from './prepare.js';
import { queueOf } from './queue.js';
import { unwatchedReply } from './summary.js';

export const nextRefreshOf = (session: Session): Refresh | undefined =>
  nextRefresh(session.thread, session.plan, paramsOf(session), Date.now());

/** Does each refresh as it falls due, until the function returned is called. That resolves once all is recorded. */
export function refreshWhileRunning(session: Session): () => Promise<void> | undefined {
  const { thread, changes } = session;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let working: { scope: Scope; done: Promise<void> } | undefined;
  let stopped = false;

  /** No turn from now on can need a refresh sooner than one interval, so turns need not touch the timer. */
  const sleep = (ms: number): void => {
    timer = inBackground(wake, Math.min(ms, refreshIntervalOf('5m')));
  };
  function wake(): void {
    timer = undefined;
    const refresh = stopped || thread.task.end ? undefined : nextRefreshOf(session);
    if (!refresh) return;
    if (refresh.at > Date.now()) sleep(refresh.at - Date.now());
    else begin(refresh);
  }
  function begin(refresh: Refresh): void {
    const scope = new Scope(session.scope);
    const done = performRefresh(session, refresh, scope).then((wasSent) => {
      scope.close();
      working = undefined;
      if (wasSent) wake();
      else if (!stopped) sleep(RETRY_MS);
    });
    working = { scope, done };
  }
  // Most tasks never stand still for long, so the policy is not asked until a refresh could be due.
  const look = (): void => {
    if (timer || working || entriesToKeep(thread).length === 0) return;
    sleep(Math.min(...entriesToKeep(thread).map(dueAt)) - Date.now());
  };
  const unwatch = changes.watch(look);
  look();
  return () => {
    stopped = true;
    unwatch();
    clearTimeout(timer);
    working?.scope.stop();
    return working?.done;
  };
}

/** Resolves to whether a request was sent, and never rejects. */
export async function performRefresh(session: Session, refresh: Refresh, scope: Scope): Promise<boolean> {
  const { thread, plan, log } = session;
  // Turns are waiting for the rate limit, and they come first.
  if (queueOf(session).pausedMs > 0) return false;
  const reply = unwatchedReply();
  // While a budget is asked, the conversation may move on, or the entry may expire.
  const compose = () =>
    nextRefreshOf(session)?.entry === refresh.entry
      ? refreshOrder(thread, plan, paramsOf(session), refresh)
      : undefined;
  try {
    const ending = await exchange(session, { compose, reply, background: scope });
    if (ending.type !== 'answered') return ending.type === 'failed';
    const text = reply.stop && summaryIn(reply.finish().content, reply.stop, ending.order.constrained ?? false);
    log.record({ type: 'refresh', spend: ending.spend, ...defined({ summary: tidySummary(thread, plan, text) }) });
    return true;
  } catch {
    // It is tried again. A store that goes on failing stops the task at its next request.
    return false;
  }
}
