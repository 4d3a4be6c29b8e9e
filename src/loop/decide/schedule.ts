// Which call of a round moves next. Neighbouring parallel calls overlap, and any other runs alone, in the model's order.
// This gathers what bears on each call into its `Policy`, and call.ts decides.
import type { ToolSpec } from '../../tools/tool.js';
import { specFor } from '../../tools/toolbox.js';
import { isFromCode, type ToolUse } from '../../util/api.js';
import { same } from '../../util/json.js';
import { hasStarted, type Inspection, isInDoubt, nextStep, type Policy, type Refusal, type Step } from '../call.js';
import type { Reached, StartedAs } from '../entries.js';
import { holderOf } from '../keys.js';
import type { Plan } from '../request/plan.js';
import {
  addressOf,
  type Call,
  type Holder,
  openCalls,
  type Round,
  resultOf,
  type State,
  type Thread,
  treeOf,
} from '../state.js';
import * as words from '../words.js';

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
  /** The agent whose tool a call names, as this process has it. There is none if a deployment has removed it. */
  ownerOf(call: Call): Pick<Plan, 'toolbox'> | undefined;
  /** Whether the holder of a key is a call to the same tool as this one, and not to a namesake. */
  isRival(holder: Holder, call: Call): boolean;
}

export interface Due {
  call: Call;
  step: Exclude<Step, { do: 'wait' }>;
  inTurn: boolean;
}

export const effectOf = (spec: ToolSpec): StartedAs => (spec.agent ? 'agent' : spec.effect);

const overlaps = (plan: Plan, use: ToolUse): boolean =>
  specFor(plan.toolbox, use)?.parallel !== false && !use.toolset_name;

/** To hold back a call that has begun, or has taken a key, could leave others waiting for it. */
const hasHadItsTurn = ({ state, key, late, superseded }: Call): boolean =>
  hasStarted(state) || key !== undefined || state.is === 'awaiting_key' || late || superseded !== undefined;

/** One process's pass over a round. It remembers how far it has come, so a step costs the same in a round of any size. */
export class Schedule {
  readonly #bench: Bench;
  readonly #round: Round | undefined;
  /** The calls whose turn has come. One that waits for a person or a result is dropped, as only a resume can move it. */
  readonly #inTurn = new Set<Call>();
  /** Places in the round: the first call that is open, the first whose turn has not come, and the first not asked about. */
  #front = 0;
  #next = 0;
  #unasked = 0;

  constructor(bench: Bench) {
    this.#bench = bench;
    this.#round = bench.thread.round;
    const open = openCalls(bench.thread);
    // They were approved before the round's own calls were looked at.
    if (this.#round?.hasLate) for (const call of open) if (call.late) this.#inTurn.add(call);
    this.#admit();
    for (const call of open) if (hasHadItsTurn(call)) this.#inTurn.add(call);
  }

  /** The next step to take. With none, the round is over once no step is under way. */
  next(): Due | undefined {
    const { busy } = this.#bench;
    if (!this.#round || busy.size >= MAX_OVERLAP) return undefined;
    this.#admit();
    for (const call of this.#inTurn) {
      // A kept call runs alone.
      if (call.late && busy.size > 0) return undefined;
      if (busy.has(call)) continue;
      const due = resultOf(call) ? undefined : this.#dueFor(call, true);
      if (due) return due;
      if (call.state.is !== 'awaiting_key' && call.state.is !== 'awaiting_agent') this.#inTurn.delete(call);
    }
    // A call that is behind others is looked at only once nothing else can move.
    if (busy.size > 0) return undefined;
    const { calls } = this.#round;
    for (this.#unasked = Math.max(this.#unasked, this.#next); this.#unasked < calls.length; this.#unasked++) {
      const call = calls[this.#unasked] as Call;
      const due = hasHadItsTurn(call) ? undefined : this.#dueFor(call, false);
      if (due) return due;
    }
    return undefined;
  }

  #admit(): void {
    const calls = this.#round?.calls ?? [];
    const isParallel = (index: number): boolean => overlaps(this.#bench.plan, (calls[index] as Call).use);
    while (this.#front < calls.length && resultOf(calls[this.#front] as Call)) this.#front++;
    for (; this.#next < calls.length; this.#next++) {
      const call = calls[this.#next] as Call;
      if (resultOf(call)) continue;
      if (this.#next > this.#front && !(isParallel(this.#front) && isParallel(this.#next))) return;
      this.#inTurn.add(call);
    }
  }

  #dueFor(call: Call, inTurn: boolean): Due | undefined {
    const step = nextStep(call, policyOf(this.#bench, call, inTurn));
    return step.do === 'wait' ? undefined : { call, step, inTurn };
  }
}

function policyOf(bench: Omit<Bench, 'busy'>, call: Call, inTurn: boolean): Policy {
  const { state, thread, plan } = bench;
  const owner = bench.ownerOf(call);
  const spec = owner && specFor(owner.toolbox, call.use);
  const inspection = bench.inspectionOf(call);
  return {
    effect: spec && effectOf(spec),
    canRecover: spec?.recover !== undefined,
    inspection,
    refusal: owner ? refusalOf(bench, call, spec) : { as: 'error', text: words.TOOL_GONE },
    inTurn,
    holder: inspection?.key && holderFor(bench, call, inspection.key.value),
    expired: hasExpired(call, thread.now),
    superseded: call.superseded,
    closing: !thread.task.meter.running,
    agent: call.child && (canMove(state, call.child) ? 'can_move' : 'stuck'),
    hasApprover: plan.hasApprover,
    hasStore: plan.hasStore,
  };
}

export const hasExpired = ({ wait }: Call, now: number): boolean => (wait?.expiresAt ?? Infinity) <= now;

function holderFor({ state, isRival }: Omit<Bench, 'busy'>, call: Call, key: string): Policy['holder'] {
  if (call.key?.value === key) return { id: call.id, is: 'open' };
  const holder = holderOf(state, key, (each) => isRival(each, call));
  if (!holder) return undefined;
  const { id, call: its } = holder;
  return { id, is: its?.state.is === 'kept' ? 'kept' : !its || resultOf(its) ? 'answered' : 'open' };
}

function refusalOf(
  { state, thread, plan }: Omit<Bench, 'busy'>,
  call: Call,
  spec: ToolSpec | undefined,
): Refusal | undefined {
  const { use, flaw, late } = call;
  const { round } = thread;
  const calls = round?.calls ?? [];
  const isNew = !hasStarted(call.state) && !late;
  if (round?.repeatsCycle && isNew) return { as: 'skipped', text: words.REPEATED };
  // The model's code would take the result as that of the call that it wrote, and could not read a warning beside it.
  const runsCut = flaw === 'cut' && plan.runsCutCalls && !isFromCode(use);
  if (flaw && !runsCut) return { as: 'invalid', text: words.FLAWS[flaw] };
  if (late && (!spec || (spec.handoff && !same(call.owner, addressOf(thread)))))
    return { as: 'error', text: words.TOOL_GONE };
  if (!spec) {
    const offered = [...plan.toolbox.specs.keys()].filter((name) => !plan.disabled.includes(name));
    return { as: 'invalid', text: words.unknownTool(use.name, offered) };
  }
  if (!late && plan.disabled.includes(use.toolset_name ?? use.name))
    return { as: 'invalid', text: words.disabledTool(use.name) };
  // A toolset's actions build on each other, so the first failure stops the rest.
  const failed = (other: Call): boolean =>
    other.use.toolset_name === use.toolset_name && (resultOf(other)?.kind ?? 'ok') !== 'ok';
  if (use.toolset_name && calls.slice(0, calls.indexOf(call)).some(failed))
    return { as: 'error', text: words.AFTER_FAILURE };
  if (spec.handoff && calls.some((other) => resultOf(other)?.handoff))
    return { as: 'skipped', text: words.SECOND_HANDOFF };
  if (!isNew) return undefined;
  // It could not complete the task, so the model would call it again, and its effect would be had twice.
  const willBeRefused = (other: Call): boolean =>
    other.flaw !== undefined && other.flaw !== 'duplicate' && !plan.runsCutCalls;
  if (spec.final && (round?.hasUnrun || calls.some(willBeRefused))) return { as: 'skipped', text: words.NOT_FINAL };
  const isTwin = (other: Call): boolean => other.use.name === use.name && same(other.input, call.input);
  if (state.unsure.some(isTwin)) return { as: 'skipped', text: words.UNKNOWN };
  for (const other of state.overdue.values())
    if (other.state.is === 'kept' && isTwin(other) && same(other.owner, call.owner))
      return { as: 'skipped', text: words.STILL_WAITS };
  return undefined;
}

/** Whether a sub-agent that stopped to wait has a call, at any depth, whose key has come free since. */
function canMove(state: State, thread: Thread): boolean {
  if (thread.task.end?.status !== 'waiting') return false;
  return openCalls(thread).some(({ state: own, child }) => {
    if (own.is !== 'awaiting_key')
      return own.is === 'awaiting_agent' && own.mayResume && child !== undefined && canMove(state, child);
    return !state.keys.get(own.key)?.some(({ id, call }) => id === own.behind && call && !resultOf(call));
  });
}

/**
 * Whether a call may start while its reply still streams. It must be one that would start at once if the reply ended
 * now, and it must be safe to throw away, since the reply may yet be retried. `earlier` calls have all started early.
 */
export function startsEarly(
  { state, thread, plan }: Pick<Bench, 'state' | 'thread' | 'plan'>,
  call: Call,
  index: number,
  earlier: number,
): boolean {
  const { use } = call;
  const spec = specFor(plan.toolbox, use);
  const { course, repeats } = thread.task;
  if (spec?.effect !== 'read' || index >= MAX_OVERLAP || course.wrapUp || repeats.warned) return false;
  // The loop's own tools read the conversation, which this reply has not joined yet.
  if (spec.builtIn || spec.final) return false;
  // `key` and `approval` are the user's code, which is not asked about a call that may never be made.
  const inspection: Inspection = { needsApproval: Boolean(spec.approval), key: spec.key && { value: '', tool: '' } };
  const bench = { state, thread, plan, inspectionOf: () => inspection, ownerOf: () => plan, isRival: () => false };
  const inTurn = index === earlier && overlaps(plan, use);
  return nextStep(call, policyOf(bench, call, inTurn)).do === 'start';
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
