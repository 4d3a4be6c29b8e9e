// Which call of a round moves next. Neighbouring parallel calls overlap, and any other runs alone, in the model's order.
// This gathers what bears on each call into its `Policy`, and call.ts decides.
import type { ToolSpec } from '../tools/tool.js';
import { specFor } from '../tools/toolbox.js';
import { isFromCode, type ToolUse } from '../util/api.js';
import { same } from '../util/json.js';
import { hasStarted, type Inspection, isInDoubt, nextStep, type Policy, type Refusal, type Step } from './call.js';
import type { Reached, StartedAs } from './entries.js';
import { holderOf } from './keys.js';
import type { Plan } from './plan.js';
import { type Call, newCall, openCalls, resultOf, type State, type Thread, treeOf } from './state.js';
import { AFTER_FAILURE, disabledTool, FLAWS, REPEATED, SECOND_HANDOFF, UNKNOWN, unknownTool } from './words.js';

/** The most calls of one round that run at once. */
export const MAX_OVERLAP = 10;

/** What this process knows of a round, beyond the journal. */
export interface Bench {
  state: State;
  thread: Thread;
  plan: Plan;
  /** The calls that have a step under way. */
  busy: ReadonlySet<Call>;
  inspectionOf(call: Call): Inspection | undefined;
}

export interface Due {
  call: Call;
  step: Exclude<Step, { do: 'wait' }>;
  inTurn: boolean;
}

export const effectOf = (spec: ToolSpec): StartedAs => (spec.agent ? 'agent' : spec.effect);

const overlaps = (plan: Plan, use: ToolUse): boolean =>
  specFor(plan.toolbox, use)?.parallel !== false && !use.toolset_name;

/** The next step to take. With none, the round is over once no step is under way. */
export function nextDue(bench: Bench): Due | undefined {
  const { thread, plan, busy } = bench;
  if (busy.size >= MAX_OVERLAP) return undefined;
  const behind: Call[] = [];
  let first = true;
  let blocked = false;
  for (const call of openCalls(thread)) {
    const parallel = overlaps(plan, call.use);
    blocked ||= !first && !parallel;
    // A call that has begun, or has taken a key, has had its turn. To hold it back could leave others waiting for it.
    const inTurn = !blocked || hasStarted(call.state) || call.key !== undefined || call.state.is === 'awaiting_key';
    blocked ||= !parallel;
    first = false;
    if (busy.has(call)) continue;
    // A new input declines a call wherever it stands.
    if (!inTurn && !thread.round?.superseded) behind.push(call);
    else {
      const step = nextStep(call, policyOf(bench, call, inTurn));
      if (step.do !== 'wait') return { call, step, inTurn };
    }
  }
  // A call that is behind others is looked at only once nothing else can move.
  if (busy.size > 0 || behind.length === 0) return undefined;
  for (const call of behind) {
    const step = nextStep(call, policyOf(bench, call, false));
    if (step.do !== 'wait') return { call, step, inTurn: false };
  }
  return undefined;
}

function policyOf(bench: Omit<Bench, 'busy'>, call: Call, inTurn: boolean): Policy {
  const { state, thread, plan } = bench;
  const spec = specFor(plan.toolbox, call.use);
  const inspection = bench.inspectionOf(call);
  const key = inspection?.key;
  return {
    effect: spec && effectOf(spec),
    canRecover: spec?.recover !== undefined,
    inspection,
    refusal: refusalOf(bench, call, spec),
    inTurn,
    holder: key && (call.key?.value === key.value ? call : holderOf(state, key.value, plan.namesakesOf(key.tool))),
    superseded: thread.round?.superseded ?? false,
    closing: !thread.task.meter.running,
    agent: call.child && (canMove(state, call.child) ? 'can_move' : 'stuck'),
    hasApprover: plan.hasApprover,
    hasStore: plan.hasStore,
  };
}

function refusalOf(
  { state, thread, plan }: Omit<Bench, 'busy'>,
  call: Call,
  spec: ToolSpec | undefined,
): Refusal | undefined {
  const { use, flaw } = call;
  const calls = thread.round?.calls ?? [];
  if (thread.round?.repeatsCycle && !hasStarted(call.state)) return { as: 'skipped', text: REPEATED };
  // The model's code would take the result as that of the call that it wrote, and could not read a warning beside it.
  const runsCut = flaw === 'cut' && plan.runsCutCalls && !isFromCode(use);
  if (flaw && !runsCut) return { as: 'invalid', text: FLAWS[flaw] };
  if (!spec) {
    const offered = [...plan.toolbox.specs.keys()].filter((name) => !plan.disabled.includes(name));
    return { as: 'invalid', text: unknownTool(use.name, offered) };
  }
  if (plan.disabled.includes(use.toolset_name ?? use.name)) return { as: 'invalid', text: disabledTool(use.name) };
  // A toolset's actions build on each other, so the first failure stops the rest.
  const failed = (other: Call): boolean =>
    other.use.toolset_name === use.toolset_name && (resultOf(other)?.kind ?? 'ok') !== 'ok';
  if (use.toolset_name && calls.slice(0, calls.indexOf(call)).some(failed)) return { as: 'error', text: AFTER_FAILURE };
  if (spec.handoff && calls.some((other) => resultOf(other)?.handoff)) return { as: 'skipped', text: SECOND_HANDOFF };
  const isTwin = (other: Call): boolean => other.use.name === use.name && same(other.input, call.input);
  return !hasStarted(call.state) && state.unsure.some(isTwin) ? { as: 'skipped', text: UNKNOWN } : undefined;
}

/** Whether a sub-agent that stopped to wait has a call, at any depth, whose key has come free since. */
function canMove(state: State, thread: Thread): boolean {
  if (thread.task.end?.status !== 'waiting') return false;
  return openCalls(thread).some(({ state: own, child }) => {
    if (own.is !== 'awaiting_key')
      return own.is === 'awaiting_agent' && own.mayResume && child !== undefined && canMove(state, child);
    return !state.keys.get(own.key)?.some((holder) => holder.id === own.behind && !resultOf(holder));
  });
}

/**
 * Whether a call may start while its reply still streams. It must be one that would start at once if the reply ended
 * now, and it must be safe to throw away, since the reply may yet be retried. `earlier` calls have all started early.
 */
export function startsEarly(
  state: State,
  thread: Thread,
  plan: Plan,
  use: ToolUse,
  index: number,
  earlier: number,
): boolean {
  const spec = specFor(plan.toolbox, use);
  const { course, repeats } = thread.task;
  if (spec?.effect !== 'read' || index >= MAX_OVERLAP || course.wrapUp || repeats.warned) return false;
  // The loop's own tools read the conversation, which this reply has not joined yet.
  if (spec.builtIn) return false;
  // `key` and `approval` are the user's code, which is not asked about a call that may never be made.
  const inspection: Inspection = { needsApproval: Boolean(spec.approval), key: spec.key && { value: '', tool: '' } };
  const call = newCall(use);
  const inTurn = index === earlier && overlaps(plan, use);
  return nextStep(call, policyOf({ state, thread, plan, inspectionOf: () => inspection }, call, inTurn)).do === 'start';
}

/** A limit of this agent's, or an ancestor's, at which a call's sub-agent has stopped. */
export function sharedLimitOf(thread: Thread, plan: Plan, { child }: Call): Reached | undefined {
  const { limit, depth = Infinity, shared } = child?.task.end ?? {};
  if (!limit || depth > thread.depth) return undefined;
  // An agent that wraps up needs the call answered, to take its last turn.
  const wrapsUp = !shared && depth === thread.depth && plan.budgets[0].limits.wrapUp && limit !== 'timeMs';
  return wrapsUp ? undefined : { limit, depth, ...(shared && { shared }) };
}

/** A sub-agent that ended in any other way is resumed when its call starts again. */
export function hasEndedForGood({ task: { end }, depth }: Thread): boolean {
  return end !== undefined && end.status !== 'waiting' && (end.status !== 'limit' || end.depth === depth);
}

/** The call cannot be answered while something that its sub-agent did may or may not have happened. */
export const hasDoubtWithin = ({ child }: Call): boolean =>
  child !== undefined && treeOf(child).some((thread) => openCalls(thread).some(({ state }) => isInDoubt(state)));
