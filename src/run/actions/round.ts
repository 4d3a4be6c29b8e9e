// Performs the steps of a round's calls, as loop/schedule.ts hands them out. It decides nothing.
import { isInDoubt, type Step } from '../../loop/call.js';
import type { Fact } from '../../loop/entries.js';
import { type Answer, answerFor, resultFacts } from '../../loop/results.js';
import { type Due, hasDoubtWithin, nextDue } from '../../loop/schedule.js';
import { type Call, treeOf } from '../../loop/state.js';
import { Interrupt } from '../../util/scope.js';
import { recordDecision } from '../decisions.js';
import type { Session } from '../session.js';
import { askApprover, askRecover } from './ask.js';
import type { EarlyReads } from './early-reads.js';
import { type Inspected, inspect } from './inspect.js';
import { type Drive, start } from './start.js';

/** Resolves once the round is over, or no open call can move. */
export async function runRound(session: Session, drive: Drive, early?: EarlyReads): Promise<void> {
  const { state, thread, plan, log, scope, brake, changes } = session;
  const busy = new Set<Call>();
  const errors: unknown[] = [];
  /** Each is of one input, so an approver's edit calls for another. */
  const inspections = new Map<Call, { of: unknown; found: Inspected }>();
  const inspectionOf = (call: Call): Inspected | undefined => {
    const known = inspections.get(call);
    return known && known.of === call.input ? known.found : undefined;
  };

  /** Returns a promise unless the step is already done. */
  function perform(call: Call, step: Step): Promise<void> | undefined {
    switch (step.do) {
      case 'wait':
        return undefined;
      case 'record':
        return void log.record(step.fact);
      case 'inspect':
        return (early?.of(call)?.inspected ?? inspect(session, call)).then((found) => {
          inspections.set(call, { of: call.input, found });
        });
      case 'refuse':
      case 'answer':
      case 'share':
        return answer(call, answerFor(step));
      case 'consult':
        log.record(step.fact);
        return askApprover(session, call, step.fact.parsedInput).then((decision) =>
          decision ? recordDecision(session, call, decision) : perform(call, step.otherwise),
        );
      case 'recover':
        return askRecover(session, call).then((decision) =>
          decision ? recordDecision(session, call, decision) : perform(call, step.otherwise),
        );
      case 'start':
        return start(session, call, { inspected: inspectionOf(call) ?? {}, early: early?.of(call), drive, answer });
    }
  }

  async function answer(call: Call, given: Answer, before: readonly Fact[] = []): Promise<void> {
    // A sub-agent that has ended, as at its own deadline, may have left writes in doubt at any depth.
    if (call.child) for (const child of treeOf(call.child).toReversed()) await runRound(session.below(child), drive);
    if (hasDoubtWithin(call)) return log.record({ type: 'suspend', call: call.id });
    const facts = before.concat(resultFacts(thread, plan, call, given));
    return isInDoubt(call.state) || call.child ? log.commit(...facts) : log.record(...facts);
  }

  function begin({ call, step, inTurn }: Due): void {
    if (inTurn && step.do !== 'answer') log.announce(call.use, call.input);
    const work = perform(call, step);
    if (!work) return;
    busy.add(call);
    const settle = (): void => {
      busy.delete(call);
      changes.wake();
    };
    work.then(settle, (error) => {
      errors.push(error);
      if (!(error instanceof Interrupt)) brake.failure ??= { error };
      settle();
    });
  }

  // After a throw no more steps begin, but those under way finish, so that their results are recorded.
  const bench = { state, thread, plan, busy, inspectionOf };
  for (;;) {
    const due = errors.length > 0 || brake.failure || brake.applied || scope.reason ? undefined : nextDue(bench);
    if (due) begin(due);
    else if (busy.size > 0) await changes.changed();
    else break;
  }
  if (errors.length > 0) throw errors[0];
  if (brake.failure) throw brake.failure.error;
  if (brake.applied) await brake.hold(scope);
  scope.check();
}
