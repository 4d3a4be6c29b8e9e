// Performs the steps of a round's calls, as loop/decide/schedule.ts hands them out. It decides nothing.
import { isInDoubt, type Step } from '../../loop/call.js';
import {
  asJson,
  type Earlier,
  earlierIn,
  ownAnswer,
  type Passed,
  passed,
  refusalAnswer,
  resultFacts,
  sharedAnswer,
} from '../../loop/decide/results.js';
import { type Due, hasDoubtWithin, Schedule } from '../../loop/decide/schedule.js';
import type { Fact } from '../../loop/entries.js';
import { type Call, resultOf, treeOf } from '../../loop/state.js';
import type { Decision } from '../../outcome.js';
import type { ToolSpec } from '../../tools/tool.js';
import { same } from '../../util/json.js';
import { Interrupt } from '../../util/scope.js';
import { gateFor, screenResult } from '../guards.js';
import type { Session } from '../session.js';
import { askApprover, askRecover } from './ask.js';
import { recordDecision, screen } from './decisions.js';
import type { EarlyReads } from './early-reads.js';
import { type Inspected, inspect } from './inspect.js';
import { type Drive, start } from './start.js';

/** Resolves once the round is over, or no open call can move. */
export async function runRound(session: Session, drive: Drive, early?: EarlyReads): Promise<void> {
  const { state, thread, plan, log, scope, pauseControl, changes } = session;
  const busy = new Set<Call>();
  const errors: unknown[] = [];
  const inspections = new Map<Call, { of: Pick<Call, 'input' | 'state'>; found: Inspected }>();
  const inspectionOf = (call: Call): Inspected | undefined => {
    const { of, found } = inspections.get(call) ?? {};
    // An approver's edit calls for another, and so does each step in putting a changed call to them again.
    return of && of.input === call.input && (!found?.differs || of.state === call.state) ? found : undefined;
  };

  /** Returns a promise unless the step is already done. */
  function perform(call: Call, step: Step): Promise<void> | undefined {
    switch (step.do) {
      case 'wait':
        return undefined;
      case 'record':
        // Whoever hears that a call waits may decide it at once, from another process.
        return void (step.fact.type === 'ask' ? log.recordQuietly(step.fact) : log.record(step.fact));
      case 'inspect':
        return (early?.of(call)?.inspected ?? inspect(session, call)).then((found) => {
          inspections.set(call, { of: { input: call.input, state: call.state }, found });
        });
      case 'refuse': {
        const given = refusalAnswer(call, step.refusal);
        if (!step.refusal.quotes) return answer(call, passed(given));
        return screenResult(gateFor(session, call), call, given, 'error').then((screened) => answer(call, ...screened));
      }
      case 'answer':
        return answer(call, ownAnswer(call, step.with));
      case 'share':
        return share(session, call, step.holder, inspectionOf(call) ?? {}).then((given) =>
          answer(call, given, [], session.specOf(call)),
        );
      case 'consult':
        log.record(step.fact);
        return askApprover(session, call).then((decision) => follow(call, decision, step.otherwise));
      case 'recover':
        return askRecover(session, call).then((decision) => follow(call, decision, step.otherwise));
      case 'start':
        return start(session, call, { inspected: inspectionOf(call) ?? {}, early: early?.of(call), drive, answer });
    }
  }

  async function follow(call: Call, decision: Decision | 'expired' | undefined, otherwise: Step): Promise<void> {
    if (decision === undefined) return perform(call, otherwise);
    const ignored = decision !== 'expired' && (await recordDecision(session, await screen(session, call.id, decision)));
    if (ignored === undefined) return;
    return perform(call, !ignored || ignored.reason === 'too_late' ? { do: 'answer', with: 'lapsed' } : otherwise);
  }

  async function answer(call: Call, given: Passed, before: readonly Fact[] = [], spec?: ToolSpec): Promise<void> {
    // A sub-agent that has ended, as at its own deadline, may have left writes in doubt at any depth.
    if (call.child) for (const child of treeOf(call.child).toReversed()) await runRound(session.below(child), drive);
    if (hasDoubtWithin(call)) return log.record({ type: 'suspend', call: call.id });
    const facts = before.concat(resultFacts(thread, plan, call, given, spec));
    return isInDoubt(call.state) || call.child ? log.commit(...facts) : log.record(...facts);
  }

  function begin({ call, step, inTurn }: Due): void {
    if (inTurn && step.do !== 'answer' && !call.late) log.announce(call.use, call.input);
    const work = perform(call, step);
    if (!work) return;
    busy.add(call);
    const settle = (): void => {
      busy.delete(call);
      changes.wake();
    };
    work.then(settle, (error) => {
      errors.push(error);
      if (!(error instanceof Interrupt)) pauseControl.failure ??= { error };
      settle();
    });
  }

  // After a throw no more steps begin, but those under way finish, so that their results are recorded.
  const ownerOf = ({ owner }: Call): Session['agent'] | undefined => session.reach(owner).agent;
  const schedule = new Schedule({ state, thread, plan, busy, inspectionOf, ownerOf, isRival: session.isRival });
  for (;;) {
    const due =
      errors.length > 0 || pauseControl.failure || pauseControl.isPausing || scope.reason ? undefined : schedule.next();
    if (due) begin(due);
    else if (busy.size > 0) await changes.changed();
    else break;
  }
  if (errors.length > 0) throw errors[0];
  if (pauseControl.failure) throw pauseControl.failure.error;
  if (pauseControl.isPausing) await pauseControl.hold(scope);
  scope.check();
}

/** The answer for a call whose key `holderId` has kept. */
async function share(session: Session, call: Call, holderId: string, { key, input }: Inspected): Promise<Passed> {
  const { state, scope, shared } = session;
  const holder = state.keys.get(key?.value ?? '')?.find(({ id }) => id === holderId)?.call;
  const earlier = holder
    ? ({ input: holder.input, result: resultOf(holder) } as Earlier)
    : earlierIn(await scope.race(shared.journal.entries()), holderId);
  if (same(earlier.input, call.input)) return sharedAnswer(earlier, true);
  // One of the two may have spelt out a default.
  const checked = await scope.race((session.specOf(call) as ToolSpec).check(earlier.input));
  return sharedAnswer(earlier, checked.problems === undefined && same(asJson(checked.value), asJson(input)));
}
