// Runs a tool's own code, inside its timeout, its span and the `aroundTool` hook.
import type { TryEnding } from '../../loop/call.js';
import { isFailure } from '../../loop/decide/results.js';
import type { Call } from '../../loop/state.js';
import { timedOut, UNREAD } from '../../loop/words.js';
import { isLater } from '../../tools/later.js';
import { needsReading, readResult } from '../../tools/read-result.js';
import { thrownValue } from '../../tools/results.js';
import type { ToolContext, ToolSpec } from '../../tools/tool.js';
import { connectionBroke } from '../../util/connection.js';
import { Scope } from '../../util/scope.js';
import { gateFor, screensResults } from '../guards.js';
import type { Session } from '../session.js';
import { type Trace, typeOf, within } from '../tracing.js';
import { type Progress, progressOf } from './progress.js';

export interface Job {
  spec: ToolSpec;
  call: Call;
  /** Validated. */
  input: unknown;
  scope: Scope;
}

/** How a tool's work ended. */
export interface Ran {
  ending: Exclude<TryEnding, 'vetoed'>;
  /** What it returned, or what the model is told of its failure. */
  value: unknown;
  /** What `next()` rejects with, if it does. */
  failure?: { error: unknown };
}

/** The same, once `aroundTool` has had its say. */
export interface Tried {
  ending: TryEnding;
  value: unknown;
  isError: boolean;
  /** What the hook threw. */
  thrown?: { error: unknown } | undefined;
  /** When a read that began early ended. */
  until?: number;
}

type Work = (span: Trace | undefined) => Promise<Ran>;

export function contextOf({ user }: Session, { id }: Call, scope: Scope, progress: Progress): ToolContext {
  return {
    callId: id,
    runId: user.runId,
    deps: user.deps,
    progress: progress.send,
    get signal(): AbortSignal {
      return scope.signal;
    },
  };
}

/** Rejects only when the job's scope stops. */
export async function runTool(
  session: Session,
  { spec, call, input, scope: outer }: Job,
  span: Trace | undefined,
): Promise<Ran> {
  const scope = new Scope(outer).expireIn(spec.timeoutMs);
  const progress = progressOf(session, call);
  try {
    const context = contextOf(session, call, scope, progress);
    const value = await scope.race(within(span, async () => spec.run(input, context, call.use)));
    if (needsReading(value)) return await readWhole(spec, value, scope);
    return { ending: isLater(value) ? 'deferred' : isFailure(value) ? 'failed' : 'succeeded', value };
  } catch (error) {
    if (error === outer.reason && outer.reason) throw error;
    return failed(error, spec, scope);
  } finally {
    scope.close();
    const screening = progress.end();
    if (screening) await screening;
  }
}

function failed(error: unknown, { timeoutMs }: ToolSpec, scope: Scope): Ran {
  const late = scope.reason !== undefined && error === scope.reason;
  // By name, since the class may come from another copy of this package.
  const unknown = late || (error instanceof Error && error.name === 'UnknownOutcome') || connectionBroke(error);
  const value = late ? timedOut(timeoutMs) : thrownValue(error);
  return { ending: unknown ? 'unknown' : 'failed', value, failure: { error } };
}

async function readWhole({ effect }: ToolSpec, value: unknown, scope: Scope): Promise<Ran> {
  try {
    return { ending: 'succeeded', value: await readResult(value, scope) };
  } catch (error) {
    if (effect === 'read') throw error;
    // The tool returned, so it had its effect. An error would free its key.
    return { ending: 'succeeded', value: UNREAD };
  }
}

type AroundTool = NonNullable<Session['agent']['hooks']['aroundTool']>;

/** The hook of the call's own agent, inside that of the agent that handed over to it. */
function aroundToolFor(session: Session, { owner }: Call): AroundTool | undefined {
  const { agent, first } = session.reach(owner);
  const outer = first.hooks.aroundTool;
  const inner = agent?.hooks.aroundTool;
  return outer && inner && outer !== inner ? nested(outer, inner) : (outer ?? inner);
}

function nested(outer: AroundTool, inner: AroundTool): AroundTool {
  return async (call, next) => {
    let ran: Promise<unknown> | undefined;
    let returned: Promise<unknown> | undefined;
    const passOn = (): Promise<unknown> => {
      ran = next();
      return ran;
    };
    const throughInner = (): Promise<unknown> => {
      returned ??= (async () => inner(call, passOn))();
      const settled = returned.then((value) => (value === undefined ? ran : value));
      settled.catch(() => undefined);
      return settled;
    };
    const own = await outer(call, throughInner);
    return own === undefined ? returned : own;
  };
}

/** Whatever the hook does, `work` runs at most once, and what it came to is reported. */
export async function invoke(session: Session, job: Job, work: Work): Promise<Tried> {
  const aroundTool = aroundToolFor(session, job.call);
  job.scope.check();
  if (aroundTool) return invokeThrough(aroundTool, session, job, work);
  return reworded(await (session.trace ? traced(session, job, work) : work(undefined)), undefined);
}

async function invokeThrough(aroundTool: AroundTool, session: Session, job: Job, work: Work): Promise<Tried> {
  const { input, spec, scope } = job;
  const { use } = job.call;
  let running: Promise<Ran> | undefined;
  let passed: Promise<unknown> | undefined;
  let closed = false;
  const next = (): Promise<unknown> => {
    if (!closed && !scope.reason) running ??= traced(session, job, work);
    passed ??= (running ?? Promise.reject(new Error('The call is already over.'))).then(({ value, failure }) => {
      if (failure) throw failure.error;
      return value;
    });
    passed.catch(() => undefined);
    return passed;
  };
  const call = session.user.context({ callId: use.id, name: use.name, input, effect: spec.effect });
  let returned: unknown;
  let thrown: Tried['thrown'];
  try {
    returned = await scope.race((async () => aroundTool(call, next))());
  } catch (error) {
    thrown = { error };
    if (error !== scope.reason) session.user.thrown.set(error, 'hooks.aroundTool');
  }
  closed = true;
  const ran = await running;
  if (!ran)
    return { ending: isLater(returned) ? 'deferred' : 'vetoed', value: returned, isError: isFailure(returned), thrown };
  // The tool's own error, passing through the hook, is no fault of the hook's.
  return {
    ...reworded(ran, returned),
    thrown: ran.failure && thrown?.error === ran.failure.error ? undefined : thrown,
  };
}

/** A hook can change a result's words. It cannot make a success a failure, which would free the call's key. */
function reworded({ ending, value }: Ran, returned: unknown): Tried {
  if (isLater(returned) && ending !== 'unknown' && ending !== 'suspended')
    return { ending: 'deferred', value: returned, isError: false };
  if (returned === undefined || ending === 'deferred') return { ending, value, isError: ending !== 'succeeded' };
  return { ending, value: returned, isError: ending !== 'succeeded' && isFailure(returned) };
}

async function traced(session: Session, { spec, call, input }: Job, work: Work): Promise<Ran> {
  const span = session.trace?.tool(
    call.use,
    input,
    'description' in spec.definition ? spec.definition.description : undefined,
  );
  if (!span) return work(undefined);
  try {
    const ran = await work(span);
    const failed = ran.ending === 'failed' || ran.ending === 'unknown';
    // The guards have not seen this result yet, so where there are any it stays out of the span.
    const shown =
      ran.ending === 'succeeded' && !screensResults(gateFor(session, call)) ? { value: ran.value } : undefined;
    span.endTool(shown, failed ? typeOf(ran.failure?.error) : undefined);
    return ran;
  } catch (error) {
    span.endTool(undefined, typeOf(error));
    throw error;
  }
}
