// Gives a call its result, once everything that it may have done is accounted for.
import { type Fact, notice } from '../../loop/entries.js';
import { type Call, isInterrupted, openCalls, treeOf } from '../../loop/state.js';
import { alreadyDid, UNKNOWN } from '../../loop/words.js';
import type { Decision } from '../../outcome.js';
import type { ToolSpec } from '../../tools/tool.js';
import { specFor } from '../../tools/toolbox.js';
import { Scope } from '../../util/scope.js';
import { describe, redact } from '../../util/text.js';
import type { Config } from '../config.js';
import { Session } from '../session.js';
import { type Answer, answerFacts, decisionFacts } from './answer.js';
import { contextOf } from './invoke.js';

export async function answer(session: Session, call: Call, given: Answer): Promise<void> {
  if (call.child) {
    await accountWithin(session, call);
    const threads = treeOf(call.child);
    if (threads.flatMap(openCalls).some(isInterrupted))
      return session.record({ type: 'ask', call: call.use.id, reason: 'other' });
    // A parent that is told only of a failure would delegate the same writes again.
    const writes = given.kind === 'ok' ? [] : threads.flatMap(({ writes }) => writes.latest);
    if (writes.length > 0) given.note = alreadyDid(writes);
  }
  const facts = answerFacts(session, session.thread, call, given);
  return call.start && call.start.effect !== 'read' ? commit(session, facts) : session.record(...facts);
}

/** A sub-agent that has ended, as at its own deadline, may have left writes interrupted at any depth. */
async function accountWithin(parent: Session, { child, use }: Call): Promise<void> {
  if (!child) return;
  const agent = specFor(parent.config.toolbox, use)?.agent as Config | undefined;
  const session = new Session(parent.shared, agent ?? parent.config, child, parent.scope, parent);
  try {
    for (const call of openCalls(child)) {
      if (isInterrupted(call) && !call.parked) await account(session, call, agent && specFor(agent.toolbox, call.use));
      else await accountWithin(session, call);
    }
  } finally {
    session.scope.close();
  }
}

/** No watcher hears of a write's result before it is durable. */
export async function commit(session: Session, facts: Fact[]): Promise<void> {
  const events = session.add(session.thread, facts);
  try {
    await session.barrier();
  } finally {
    session.publish(events);
  }
}

/** An interrupted write goes to `recover`, else to a person. Telling the model instead would let it pay twice. */
export async function account(session: Session, call: Call, spec: ToolSpec | undefined): Promise<void> {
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
