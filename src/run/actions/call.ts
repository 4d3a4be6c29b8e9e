// One call, one step at a time, until it has a result or must wait. This is where "at most once" is kept.
import { type Fact, notice } from '../../loop/entries.js';
import { type Call, isInterrupted, openCalls, treeOf } from '../../loop/state.js';
import { RAN_CUT, SAME_KEY, UNKNOWN, VETOED } from '../../loop/words.js';
import type { Decision } from '../../outcome.js';
import { content } from '../../tools/results.js';
import type { ToolSpec } from '../../tools/tool.js';
import { specFor } from '../../tools/toolbox.js';
import { same } from '../../util/json.js';
import { Scope } from '../../util/scope.js';
import { describe, redact } from '../../util/text.js';
import type { Invoked, Session } from '../session.js';
import { type Answer, answerFacts, decisionFacts } from './answer.js';
import { delegate } from './delegate.js';
import { askApprover, holderOf, type Vetted, vet } from './gates.js';
import { contextOf, invoke, runTool } from './invoke.js';

type Ready = Exclude<Vetted, { refusal: string }>;

/** Resolves with the call open and not waiting only when its sub-agent has reached a shared limit. */
export async function runCall(session: Session, call: Call): Promise<void> {
  const spec = specFor(session.config.toolbox, call.use);
  session.announce(call.use, call.input);
  const eager = session.eager.get(call.use.id);
  if (eager) {
    session.record({ type: 'start', call: call.use.id, effect: 'read', since: eager.since });
    const done = await eager.done;
    session.eager.delete(call.use.id);
    if (done) return conclude(session, call, done, done.until);
  }
  // An idempotent call gets one repeat in each process, and none once a person has been asked about it.
  const mayRepeat = call.start?.effect !== 'write' && spec?.effect === 'idempotent' && call.asked !== 'unknown_outcome';
  const mostStarts = call.starts + (isInterrupted(call) ? 1 : 2);
  while (!call.result && !call.parked) {
    session.scope.check();
    if (isInterrupted(call) && !(mayRepeat && call.starts < mostStarts)) return account(session, call, spec);
    const vetted = await vet(session, call);
    if (vetted.refusal === undefined) await pass(session, call, vetted);
    else if (isInterrupted(call)) return account(session, call, undefined);
    else {
      const told =
        call.flaw === 'cut'
          ? [notice('call_cut', `A call to ${call.use.name} was cut short, and is asked for again.`)]
          : [];
      session.record(...told);
      await answer(session, call, { kind: 'error', value: vetted.refusal });
    }
    if (call.child) return;
  }
}

async function pass(session: Session, call: Call, job: Ready): Promise<void> {
  const { journal, claims, stored } = session.shared;
  const { key, spec } = job;
  const isTwin = ({ use, input }: Call): boolean => use.name === call.use.name && same(input, call.input);
  if (!call.start && journal.state.unsure.some(isTwin))
    return answer(session, call, { kind: 'skipped', value: UNKNOWN });
  const holder = key === undefined ? undefined : await holderOf(session, call, key);
  if (holder && !holder.result) return session.record({ type: 'ask', call: call.use.id, reason: 'other' });
  if (holder?.result) {
    const { kind, content: said } = holder.result;
    const value = typeof said === 'string' ? said : content(said);
    return answer(session, call, kind === 'ok' ? { kind, value, note: SAME_KEY } : { kind: 'skipped', value });
  }
  try {
    if (job.needsApproval) {
      const decision = (await askApprover(session, call)) ?? (stored ? undefined : { type: 'deny' });
      if (decision) return await commit(session, decisionFacts(session, session.thread, call, decision));
      return session.record({ type: 'ask', call: call.use.id, reason: 'approval' });
    }
    const invoked = await invoke(session, job, async (span) => {
      await start(session, call, job);
      return spec.agent ? delegate(session, call, job, span) : runTool(session, job, span);
    });
    if (!invoked.ran && !invoked.thrown && isInterrupted(call)) return await account(session, call, spec);
    await conclude(session, call, invoked);
  } finally {
    if (key !== undefined && claims.get(key) === call) claims.delete(key);
    journal.wake();
  }
}

/** The start is durable, and so this process is known still to own the run, before the tool does anything. */
async function start(session: Session, { use }: Call, { spec, key }: Ready): Promise<void> {
  session.record({
    type: 'start',
    call: use.id,
    effect: spec.agent ? 'agent' : spec.effect,
    ...(key !== undefined && { key }),
  });
  try {
    await session.barrier();
  } catch (error) {
    session.record({ type: 'unstart', call: use.id });
    throw error;
  }
}

async function conclude(session: Session, call: Call, { ran, veto, thrown }: Invoked, until?: number): Promise<void> {
  const spec = specFor(session.config.toolbox, call.use);
  const extras = { ...(spec?.polls && { polls: true as const }), ...(until && { until }), note: call.flaw && RAN_CUT };
  if (ran?.kind === 'ok') await answer(session, call, { kind: 'ok', value: ran.value, ...extras });
  else if (ran?.kind === 'error') await answer(session, call, { kind: 'error', value: ran.told, ...extras });
  else if (ran?.kind === 'shared' && call.child?.task.end?.status === 'waiting') {
    session.record({ type: 'ask', call: call.use.id, reason: 'other' });
  } else if (!ran && !thrown) {
    await answer(session, call, veto === undefined ? { kind: 'skipped', value: VETOED } : { kind: 'ok', value: veto });
  }
  if (thrown) throw thrown.error;
}

/** A sub-agent's result waits until every write that it left interrupted is accounted for. */
async function answer(session: Session, call: Call, given: Answer): Promise<void> {
  const stranded = treeOf(call.child).flatMap((thread) =>
    openCalls(thread)
      .filter(isInterrupted)
      .map(({ use }) => ({ thread, use })),
  );
  if (stranded.length > 0 && session.shared.stored) {
    for (const { thread, use } of stranded)
      session.add(thread, [{ type: 'ask', call: use.id, reason: 'unknown_outcome' }]);
    return session.record({ type: 'ask', call: call.use.id, reason: 'other' });
  }
  const warning = stranded.map(({ use }) => `Its call to ${use.name}: ${UNKNOWN}`).join('\n');
  const facts = answerFacts(
    session,
    session.thread,
    call,
    warning ? { ...given, kind: 'unknown', note: warning } : given,
  );
  return call.start && call.start.effect !== 'read' ? commit(session, facts) : session.record(...facts);
}

/** No watcher hears of a write's result before it is durable. */
async function commit(session: Session, facts: Fact[]): Promise<void> {
  const events = session.add(session.thread, facts);
  try {
    await session.barrier();
  } finally {
    session.publish(events);
  }
}

/** An interrupted write goes to `recover`, else to a person. Telling the model instead would let it pay twice. */
async function account(session: Session, call: Call, spec: ToolSpec | undefined): Promise<void> {
  const decision = spec?.recover && (await recover(session, call, spec));
  if (decision) return commit(session, decisionFacts(session, session.thread, call, decision));
  if (!session.shared.stored) return answer(session, call, { kind: 'unknown', value: UNKNOWN });
  session.record({ type: 'ask', call: call.use.id, reason: 'unknown_outcome' });
}

async function recover(session: Session, { use, input }: Call, spec: ToolSpec): Promise<Decision | undefined> {
  const scope = new Scope(session.scope).expireIn(spec.timeoutMs);
  const ask = async (): Promise<Decision | undefined> => {
    const checked = await spec.check(input);
    if (checked.problems !== undefined) throw new Error('the input no longer passes its schema');
    const found = await spec.recover?.(
      checked.value,
      contextOf(session, use, scope, () => scope.reason !== undefined),
    );
    return found && (found.type === 'result' || found.type === 'not_run') ? found : undefined;
  };
  try {
    return await scope.race(ask());
  } catch (error) {
    session.scope.check();
    session.record(
      notice(
        'recover_failed',
        `recover failed for ${use.name} (${use.id}): ${redact(describe(error), session.shared.secrets)}`,
      ),
    );
    return undefined;
  } finally {
    scope.close();
  }
}
