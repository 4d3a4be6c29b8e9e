// Starts a call, and records how that try ended. With loop/call.ts, which allows a write no second start, and the
// store's fence, `startOnce` is the whole proof that a write never runs twice.
import { invalidOption } from '../../errors.js';
import { afterAttempt, isWriting } from '../../loop/call.js';
import { type Answer, ownAnswer, type Passed, passed } from '../../loop/decide/results.js';
import { effectOf } from '../../loop/decide/schedule.js';
import type { Fact } from '../../loop/entries.js';
import type { Call } from '../../loop/state.js';
import { RAN_CUT } from '../../loop/words.js';
import { isLater } from '../../tools/later.js';
import type { ToolSpec } from '../../tools/tool.js';
import { defined } from '../../util/json.js';
import { gateFor, screenResult, screensResults, screenValue, withheld } from '../guards.js';
import type { Session } from '../session.js';
import { delegate } from './delegate.js';
import type { EarlyRead } from './early-reads.js';
import type { Inspected } from './inspect.js';
import { invoke, type Job, type Ran, runTool, type Tried } from './invoke.js';
import { lookUp } from './look-up.js';
import { takeOver } from './take-over.js';

/** The driver, for a sub-agent. It is passed in because it is also what calls this. */
export type Drive = (session: Session) => Promise<void>;

interface Starting {
  inspected: Inspected;
  early: EarlyRead | undefined;
  drive: Drive;
  /** Records a result, after the facts that go with it. */
  answer(call: Call, answer: Passed, before: readonly Fact[], spec?: ToolSpec): Promise<void>;
}

export async function start(session: Session, call: Call, starting: Starting): Promise<void> {
  const { log, scope } = session;
  const { inspected, early, drive } = starting;
  const spec = session.specOf(call) as ToolSpec;
  const job: Job = { spec, call, input: inspected.input, scope };
  const fact: Fact<'start'> = { type: 'start', call: call.id, effect: effectOf(spec) };
  if (inspected.session !== undefined) fact.session = inspected.session;
  if (early) fact.since = early.since;
  if (early) log.record(fact);
  const tried =
    (early && (await early.tried)) ??
    (await invoke(session, job, (span) =>
      startOnce(session, fact, () => {
        if (spec.builtIn) return lookUp(session, job);
        return spec.agent ? delegate(session, call, job, span, drive) : runTool(session, job, span);
      }),
    ));

  // A hook that threw before the tool ran has left the call as it was.
  const next = tried.thrown && tried.ending === 'vetoed' ? undefined : afterAttempt(call.state, tried.ending);
  if (next === 'result') await answerWith(session, call, spec, tried, starting);
  else if (next === 'defer') await defer(session, job, fact, tried);
  else if (next) log.record({ type: next, call: call.id });
  if (tried.thrown) throw tried.thrown.error;
}

async function defer(session: Session, { spec, call }: Job, started: Fact<'start'>, { value }: Tried): Promise<void> {
  if (!session.plan.hasStore)
    throw invalidOption(
      `The tool ${call.use.name} returned later(), which needs somewhere to wait. Give the agent a store.`,
    );
  const given = isLater(value) ? value.data : undefined;
  // The tool has run, so the call is deferred even if the run is stopped while the guards look.
  const [data, notices] = await screenValue(gateFor(session, call), call, given, 'later').catch(
    () => [undefined, []] as const,
  );
  const deferral: Fact = { type: 'defer', call: call.id, ...defined({ data, expiresMs: spec.expiresMs }) };
  // A hook may defer a call in the tool's place.
  await session.log.commit(...(call.state.is === 'started' ? [] : [started]), ...notices, deferral);
}

/** Once the start is durable, this process is known still to own the run. Only then may the tool do anything. */
async function startOnce(
  { log, pauseControl, scope }: Session,
  fact: Fact<'start'>,
  run: () => Promise<Ran>,
): Promise<Ran> {
  log.record(fact);
  const failure = await log.flush().then(
    () => undefined,
    (error: unknown) => ({ error }),
  );
  if (!failure && !pauseControl.isPausing) return run();
  log.record({ type: 'unstart', call: fact.call });
  if (!failure) await pauseControl.hold(scope);
  throw failure?.error;
}

async function answerWith(
  session: Session,
  call: Call,
  spec: ToolSpec,
  tried: Tried,
  { answer }: Starting,
): Promise<void> {
  const { ending, value, isError, until } = tried;
  const vetoed = ending === 'vetoed';
  if (vetoed && value === undefined) return answer(call, ownAnswer(call, 'vetoed'), []);
  let given: Answer = { kind: isError ? 'error' : 'ok', value };
  let before: Fact[] = [];
  if (vetoed && isError) Object.assign(given, { kind: 'skipped', unrun: true });
  if (!vetoed) {
    if (call.flaw) given.note = RAN_CUT;
    if (spec.polls) given.polls = true;
    if (until !== undefined) given.until = until;
    if (spec.handoff && !isError) [given, before] = await takeOver(session, call, given);
  }
  // A value that a hook gave in the tool's place completes no task.
  const from = vetoed ? undefined : spec;
  const gate = gateFor(session, call);
  // A tool search gives only the names of the application's own tools, and a guard that rewrote them would load none.
  if (!screensResults(gate) || spec.builtIn === 'toolSearch') return answer(call, passed(given), before, from);
  const [screened, notices] = await screenResult(gate, call, given, isError ? 'error' : 'result').catch(
    (stopped): [Passed, Fact[]] => {
      // The write is known to have happened. To leave it open would put that in doubt.
      if (isWriting(call.state)) return [withheld(given), []];
      throw stopped;
    },
  );
  return answer(call, screened, [...before, ...notices], from);
}
