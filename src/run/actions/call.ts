// One call, one step at a time, until it has a result or must wait. This is where "at most once" is kept.
import { notice } from '../../loop/entries.js';
import { type Call, isInterrupted } from '../../loop/state.js';
import { RAN_CUT, SAME_KEY, UNKNOWN, VETOED } from '../../loop/words.js';
import { content } from '../../tools/results.js';
import { specFor } from '../../tools/toolbox.js';
import { defined, same } from '../../util/json.js';
import type { Invoked, Session } from '../session.js';
import { decisionFacts } from './answer.js';
import { delegate } from './delegate.js';
import { askApprover, holderOf, type Vetted, vet } from './gates.js';
import { invoke, runTool } from './invoke.js';
import { account, answer, commit } from './settle.js';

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
      if (call.flaw === 'cut') session.record(notice('call_cut', `A call to ${call.use.name} was cut short.`));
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
      if (decision) return await commit(session, decisionFacts(session, session.thread, call, decision, key));
      return session.record({ type: 'ask', call: call.use.id, reason: 'approval', ...defined({ key }) });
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
