// Runs a tool's own code, inside its timeout, its span and the `aroundTool` hook.
import { timedOut } from '../../loop/words.js';
import { thrownValue } from '../../tools/results.js';
import type { ToolContext, ToolSpec } from '../../tools/tool.js';
import type { ToolUse } from '../../util/api.js';
import { Scope } from '../../util/scope.js';
import type { Invoked, Ran, Session } from '../session.js';
import { type Trace, typeOf, within } from '../tracing.js';

export interface Job {
  spec: ToolSpec;
  use: ToolUse;
  /** Validated. */
  input: unknown;
  scope: Scope;
}

export function contextOf(session: Session, { id, name }: ToolUse, scope: Scope, isOver: () => boolean): ToolContext {
  return {
    get signal(): AbortSignal {
      return scope.signal;
    },
    callId: id,
    runId: session.runId,
    deps: session.shared.deps,
    progress(data) {
      if (!isOver()) session.emit({ type: 'tool_progress', callId: id, name, data });
    },
  };
}

/** Rejects only when the job's scope stops. */
export async function runTool(
  session: Session,
  { spec, use, input, scope: outer }: Job,
  span: Trace | undefined,
): Promise<Ran> {
  const scope = new Scope(outer).expireIn(spec.timeoutMs);
  let over = false;
  try {
    const context = contextOf(session, use, scope, () => over);
    return { kind: 'ok', value: await scope.race(within(span, async () => spec.run(input, context, use))) };
  } catch (error) {
    if (error === outer.reason && outer.reason) throw error;
    const late = scope.reason !== undefined && error === scope.reason;
    // By name, since the class may come from another copy of this package.
    const unknown = late || (error instanceof Error && error.name === 'UnknownOutcome');
    if (unknown && spec.effect !== 'read') return { kind: 'unknown', error };
    return { kind: 'error', error, told: late ? timedOut(spec.timeoutMs) : thrownValue(error) };
  } finally {
    over = true;
    scope.close();
  }
}

/** Whatever the hook does, `work` runs at most once, and what it came to is reported. */
export async function invoke(
  session: Session,
  job: Job,
  work: (span: Trace | undefined) => Promise<Ran>,
): Promise<Invoked> {
  const { aroundTool } = session.config.hooks;
  job.scope.check();
  if (!aroundTool) return { ran: await traced(session, job, work) };
  let running: Promise<Ran> | undefined;
  let passed: Promise<unknown> | undefined;
  let closed = false;
  const next = (): Promise<unknown> => {
    if (!closed && !job.scope.reason) running ??= traced(session, job, work);
    passed ??= (running ?? Promise.reject(new Error('The call is already over.'))).then((ran) => {
      if (ran.kind === 'ok') return ran.value;
      throw ran.error;
    });
    passed.catch(() => undefined);
    return passed;
  };
  const call = {
    ...session.hookContext,
    callId: job.use.id,
    name: job.use.name,
    input: job.input,
    effect: job.spec.effect,
  };
  let returned: unknown;
  let thrown: Invoked['thrown'];
  try {
    returned = await job.scope.race((async () => aroundTool(call, next))());
  } catch (error) {
    thrown = { error };
  }
  closed = true;
  const ran = await running;
  // The tool's own error, passing through the hook, is no fault of the hook's.
  if (ran && ran.kind !== 'ok' && thrown?.error === ran.error) thrown = undefined;
  if (!ran) return { veto: returned, thrown };
  // No hook can know more about an unknown outcome than the loop does.
  const replaced = returned !== undefined && (ran.kind === 'ok' || ran.kind === 'error');
  return { ran: replaced ? { kind: 'ok', value: returned } : ran, thrown };
}

async function traced(
  session: Session,
  { spec, use, input }: Job,
  work: (span: Trace | undefined) => Promise<Ran>,
): Promise<Ran> {
  const span = session.trace?.tool(
    use,
    input,
    'description' in spec.definition ? spec.definition.description : undefined,
  );
  if (!span) return work(undefined);
  try {
    const ran = await work(span);
    span.endTool(
      ran.kind === 'ok' ? ran.value : undefined,
      ran.kind === 'error' || ran.kind === 'unknown' ? typeOf(ran.error) : undefined,
    );
    return ran;
  } catch (error) {
    span.endTool(undefined, typeOf(error));
    throw error;
  }
}
