// Holds recorded runs to a candidate agent, with no request and no tool.
import { agentOf } from '../agent.js';
import { createRun } from '../journal/own.js';
import type { Config } from '../run/agent/config.js';
import { agentsAlong, keyOf } from '../run/agent/graph.js';
import { codeOf } from '../stores/failures.js';
import { memoryStore } from '../stores/memory.js';
import type { ToolSpec } from '../tools/tool.js';
import { defined } from '../util/json.js';
import { check } from '../util/rules.js';
import { Scope } from '../util/scope.js';
import { describe } from '../util/text.js';
import { editOf } from '../view/calls.js';
import type { Call } from '../view/turns.js';
import type { AnyAgent, SourceOptions } from './options.js';
import {
  configFor,
  depsFor,
  idsOf,
  isMissingOrUnreadable,
  type Recording,
  ranItsCourse,
  readRecording,
  SOURCE,
  toolFor,
  wasPutForApproval,
} from './recording.js';
import { withStandIns } from './stand-ins.js';

export type CheckRunsOptions = SourceOptions;

/** Something that the candidate would treat in another way than it was treated. */
export interface Finding {
  runId: string;
  /** Absent when it is about the whole run. */
  callId?: string;
  /** Later releases may add codes. A run that cannot be read or resumed has the code of that error, such as `wrong_agent`. */
  code:
    | 'unknown_tool'
    | 'invalid_input'
    | 'approval_removed'
    | 'approval_added'
    | 'key_changed'
    | 'key_collision'
    | 'effect_lowered'
    | 'check_failed'
    | 'handoff_removed'
    | (string & {});
  message: string;
}

type Found = [code: Finding['code'], message: string];

/** The loop's own tools come and go with its options. */
const BUILT_IN = ['recall', 'tool_search'];

/**
 * Passes each recorded call through the candidate's schemas, approvals and keys, and checks that it could resume each
 * unfinished run. It sends no request and runs no tool. An empty list means that it found nothing.
 */
export async function checkRuns(candidate: AnyAgent, options: CheckRunsOptions): Promise<Finding[]> {
  check(options, SOURCE, 'checkRuns()');
  const agent = configFor(candidate, 'The candidate');
  const findings: Finding[] = [];
  for await (const runId of idsOf(options)) {
    options.signal?.throwIfAborted();
    const report = ([code, message]: Found, callId?: string): void => {
      findings.push({ runId, ...defined({ callId }), code, message });
    };
    const recording = await readRecording(options.store, runId).catch((error) =>
      isMissingOrUnreadable(error) ? report([String(codeOf(error)), describe(error)]) : Promise.reject(error),
    );
    if (!recording) continue;
    const deps = await depsFor(options, recording);
    const run: Run = { runId, deps, signal: options.signal, keys: new Map() };
    for (const call of recording.tasks.flatMap(({ calls }) => calls))
      for (const found of await checkCall(agent, call, run)) report(found, call.id);
    for (const found of await checkResume(agent, recording, deps)) report(found);
  }
  return findings;
}

interface Run {
  runId: string;
  deps: unknown;
  signal: AbortSignal | undefined;
  /** For each of the candidate's tools, the calls that ran, by the key that they would now have. */
  keys: Map<ToolSpec, Map<string, Call>>;
}

async function checkCall(agent: Config, call: Call, run: Run): Promise<Found[]> {
  const { name, turn, effect } = call;
  const spec = toolFor(agent, call);
  // A call that was refused then is no news now, and nor is one inside a sub-agent that has been reported as gone.
  if (call.result?.invalid || spec?.builtIn || (!spec && BUILT_IN.includes(name))) return [];
  if (!spec && turn.thread.parent && !toolFor(agent, turn.thread.parent)?.agent) return [];
  if (!spec) return [['unknown_tool', `The agent has no tool ${name}.`]];
  const edited = editOf(call)?.input;
  const checked = await spec.check(edited ?? call.input);
  if (checked.problems !== undefined)
    return [['invalid_input', `${name} now refuses this input:\n${checked.problems}`]];

  const found: Found[] = [];
  if (spec.effect === 'read' && !spec.agent && (effect === 'write' || effect === 'idempotent'))
    found.push(['effect_lowered', `${name} ran with effects, and is now a read, which may be repeated.`]);
  if (spec.effect === 'idempotent' && effect === 'write')
    found.push(['effect_lowered', `${name} ran at most once, and is now idempotent, which may be repeated.`]);
  if (call.tries.length === 0 && !wasPutForApproval(call) && !call.result?.shared) return found;
  if (!spec.key && typeof spec.approval !== 'function')
    return [...found, ...keyChange(spec, call, undefined, run), ...approvalChange(call, spec.approval)];

  const scope = new Scope().stopOn(run.signal).expireIn(spec.timeoutMs);
  try {
    const key = keyOf(name, await scope.race(Promise.resolve(spec.key?.(checked.value))));
    found.push(...keyChange(spec, call, key, run));
    // It was the model's own input, before any edit, that was put for approval.
    const asked = edited === undefined ? checked : await spec.check(call.input);
    const context = { callId: call.id, runId: run.runId, deps: run.deps, signal: scope.signal, progress() {} };
    const { approval } = spec;
    if (asked.problems !== undefined) return found;
    const needs =
      typeof approval === 'function' ? await scope.race(Promise.resolve(approval(asked.value, context))) : approval;
    return [...found, ...approvalChange(call, needs)];
  } catch (error) {
    run.signal?.throwIfAborted();
    return [...found, ['check_failed', `The key or the approval of ${name} threw: ${describe(error)}`]];
  } finally {
    scope.close();
  }
}

function approvalChange(call: Call, needsApproval: unknown): Found[] {
  if (wasPutForApproval(call))
    return needsApproval ? [] : [['approval_removed', `This call to ${call.name} needed approval, and now would not.`]];
  // A call that was approved before it was asked about, or that never ran, shows nothing of the old rule.
  const ranUnasked = call.tries.length > 0 && !call.decisions.some(({ decision }) => decision === 'approve');
  return ranUnasked && needsApproval
    ? [['approval_added', `This call to ${call.name} would now wait for approval.`]]
    : [];
}

function keyChange(spec: ToolSpec, call: Call, key: string | undefined, { keys }: Run): Found[] {
  const found: Found[] = [];
  // A sub-agent's key is its session's, and a key is taken afresh once an approver's edit has run.
  const isComparable = call.key !== undefined && !spec.agent && (call.tries.length > 0 || !editOf(call));
  if (isComparable && key !== call.key)
    found.push([
      'key_changed',
      `This call to ${call.name} would have ${key ? 'another' : 'no'} key, so a repeat of it in this run would run again.`,
    ]);
  if (key === undefined || call.tries.length === 0) return found;
  const holders = keys.get(spec) ?? new Map<string, Call>();
  const holder = holders.get(key);
  if (holder)
    found.push([
      'key_collision',
      `This call to ${call.name} ran, and now would not, since ${holder.id} has the same key.`,
    ]);
  else if ((call.late ?? call.result)?.kind === 'ok') keys.set(spec, holders.set(key, call));
  return found;
}

/** The loop itself is asked: a copy of the run is resumed with a signal that has aborted, so it does no more than check. */
async function checkResume(agent: Config, { id, lines, story, tasks }: Recording, deps: unknown): Promise<Found[]> {
  const { pending, deferred, overdue, handoffs = [] } = story.run;
  const last = tasks.at(-1);
  if (!last || (ranItsCourse(last) && pending.length + deferred.length + overdue.length === 0)) return [];
  const gone = handoffs[agentsAlong(agent, handoffs).length - 1];
  if (gone) return [['handoff_removed', `The run was handed over through ${gone}, which the agent no longer has.`]];
  const store = memoryStore();
  await createRun(store, id, lines);
  const copy = { ...withStandIns(agent, store, () => undefined), rehearses: undefined, budget: agent.budget };
  try {
    await agentOf(copy).resume(id, { deps, signal: AbortSignal.abort() });
    return [];
  } catch (error) {
    return [[codeOf(error) ?? 'check_failed', `The agent could not resume it. ${describe(error)}`]];
  }
}
