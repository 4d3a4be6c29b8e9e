// Starts a call, and records how that try ended.
import { invalidOption } from '../../errors.js';
import { afterAttempt, isWriting } from '../../loop/call.js';
import type { Fact } from '../../loop/entries.js';
import { type Answer, asJson } from '../../loop/results.js';
import { effectOf } from '../../loop/schedule.js';
import type { Call } from '../../loop/state.js';
import { RAN_CUT, VETOED } from '../../loop/words.js';
import { isLater } from '../../tools/later.js';
import type { ToolSpec } from '../../tools/tool.js';
import { specFor } from '../../tools/toolbox.js';
import { defined } from '../../util/json.js';
import { agentAt, pathAfter } from '../family.js';
import { screenResult, screensResults, withheld } from '../guards.js';
import type { Session } from '../session.js';
import { delegate } from './delegate.js';
import type { EarlyRead } from './early-reads.js';
import type { Inspected } from './inspect.js';
import { invoke, type Job, runTool, type Tried } from './invoke.js';
import { lookUp } from './look-up.js';

/** The driver, for a sub-agent. It is passed in because it is also what calls this. */
export type Drive = (session: Session) => Promise<void>;

interface Starting {
  inspected: Inspected;
  early: EarlyRead | undefined;
  drive: Drive;
  /** Records a result, after the facts that go with it. */
  answer(call: Call, answer: Answer, before: readonly Fact[]): Promise<void>;
}

export async function start(session: Session, call: Call, starting: Starting): Promise<void> {
  const { log, scope, plan } = session;
  const { inspected, early, drive } = starting;
  const spec = specFor(plan.toolbox, call.use) as ToolSpec;
  const job: Job = { spec, use: call.use, input: inspected.input, scope };
  const fact: Fact<'start'> = { type: 'start', call: call.id, effect: effectOf(spec) };
  if (inspected.session !== undefined) fact.session = inspected.session;
  if (early) fact.since = early.since;
  if (early) log.record(fact);
  const tried =
    (early && (await early.tried)) ??
    (await invoke(session, job, async (span) => {
      await startDurably(session, fact);
      if (spec.builtIn) return lookUp(session, job);
      return spec.agent ? delegate(session, call, job, span, drive) : runTool(session, job, span);
    }));

  // A hook that threw before the tool ran has left the call as it was.
  const next = tried.thrown && tried.ending === 'vetoed' ? undefined : afterAttempt(call.state, tried.ending);
  if (next === 'result') await answerWith(session, call, spec, tried, starting);
  else if (next === 'defer') {
    if (!plan.hasStore)
      throw invalidOption(
        `The tool ${call.use.name} returned later(), which needs somewhere to wait. Give the agent a store.`,
      );
    const data = isLater(tried.value) ? asJson(tried.value.data) : undefined;
    // A hook may defer a call in the tool's place.
    await log.commit(...(call.state.is === 'started' ? [] : [fact]), {
      type: 'defer',
      call: call.id,
      ...defined({ data }),
    });
  } else if (next) log.record({ type: next, call: call.id });
  if (tried.thrown) throw tried.thrown.error;
}

/** Once the start is durable, this process is known still to own the run. Only then may the tool do anything. */
async function startDurably(
  { log, brake, scope }: Pick<Session, 'log' | 'brake' | 'scope'>,
  fact: Fact<'start'>,
): Promise<void> {
  log.record(fact);
  try {
    await log.flush();
    if (!brake.applied) return;
  } catch (error) {
    log.record({ type: 'unstart', call: fact.call });
    throw error;
  }
  log.record({ type: 'unstart', call: fact.call });
  await brake.hold(scope);
}

async function answerWith(
  session: Session,
  call: Call,
  spec: ToolSpec,
  tried: Tried,
  { answer }: Starting,
): Promise<void> {
  const { ending, value, isError, until } = tried;
  if (ending === 'vetoed' && value === undefined) return answer(call, { kind: 'skipped', value: VETOED }, []);
  const given: Answer = { kind: isError ? 'error' : 'ok', value };
  if (ending === 'vetoed') Object.assign(given, { kind: isError ? 'skipped' : 'ok', vetoed: true });
  else {
    if (call.flaw) given.note = RAN_CUT;
    if (spec.polls) given.polls = true;
    if (until !== undefined) given.until = until;
    if (spec.handoff && !isError) given.handoff = handoffBy(session, call);
  }
  // A tool search gives only the names of the application's own tools, and a guard that rewrote them would load none.
  if (!screensResults(session.agents) || spec.builtIn === 'toolSearch') return answer(call, given, []);
  const screened = await screenResult(session, call, given).catch((stopped): [Answer, Fact[]] => {
    // The write is known to have happened. To leave it open would put that in doubt.
    if (isWriting(call.state)) return [withheld(given), []];
    throw stopped;
  });
  return answer(call, ...screened);
}

function handoffBy(
  { firstAgent, thread }: Pick<Session, 'firstAgent' | 'thread'>,
  { use }: Call,
): Fact<'result'>['handoff'] {
  const path = pathAfter(firstAgent, thread.handoffs, use.name);
  return { path, model: agentAt(firstAgent, path).targets[0].model };
}
