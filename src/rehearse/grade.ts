// Whether an attempt made the recorded writes.
import type { Config } from '../run/agent/config.js';
import { agentAt } from '../run/agent/graph.js';
import { unfenced } from '../run/task/outcome.js';
import { copy, parse, same } from '../util/json.js';
import { type Call, outerTurn } from '../view/turns.js';
import type { Attempt, RehearseOptions, Write } from './options.js';
import { type RecordedTask, ranItsCourse, toolFor, wasPutForApproval } from './recording.js';

type Options = Pick<RehearseOptions, 'compare' | 'ignore'>;
export type Grade = Pick<Attempt, 'status' | 'reason' | 'recorded' | 'made' | 'missing' | 'extra'>;

export const writeOf = ({ name, input }: Write): Write => ({ name, input });

export function isSameWrite(a: Write, b: Write, compare: Options['compare'] = {}): boolean {
  if (a.name !== b.name) return false;
  const partOf = Object.hasOwn(compare, a.name) ? compare[a.name] : undefined;
  const part = ({ input }: Write): unknown => (partOf ? copy(partOf(copy(input) as Record<string, unknown>)) : input);
  return same(a.input, b.input) || same(part(a), part(b));
}

/** Those of `writes` that have no partner in `others`. Each of `others` is the partner of one at most. */
export function unmatched<T extends Write>(writes: readonly T[], others: readonly Write[], { compare }: Options): T[] {
  const left = [...others];
  return writes.filter((write) => {
    const at = left.findIndex((other) => isSameWrite(write, other, compare));
    if (at >= 0) left.splice(at, 1);
    return at < 0;
  });
}

/** A tool that the agent still has is judged as it is now, so that to mark one as a read changes no grade. */
function isGraded(agent: Config, call: Call): boolean {
  if (call.result?.invalid || call.result?.shared || call.thread || call.handoff) return false;
  const spec = toolFor(agent, call);
  if (spec?.agent || spec?.handoff) return false;
  const isFinal = (spec?.final ?? call.final) && !call.turn.thread.parent;
  const effect = spec?.effect ?? call.effect ?? 'write';
  return Boolean(isFinal) || effect === 'write' || effect === 'idempotent';
}

/** The model's choice is what is graded, so a call counts even if it then failed, or a person denied it. */
const wasMeant = (call: Call): boolean => call.tries.length > 0 || wasPutForApproval(call) || call.decisions.length > 0;

function outputOf(agent: Config, { end, text, turns, calls }: RecordedTask): Write[] {
  const last = turns.at(-1);
  const isTyped = agent.output ?? agentAt(agent, last?.handoffs ?? []).output;
  if (!isTyped || end?.status !== 'completed' || calls.some((call) => call.final && !call.turn.thread.parent))
    return [];
  const lastText = last?.reply?.content.findLast((block) => block.type === 'text')?.text ?? '';
  const input = parse(unfenced(end.answer ?? text)) ?? parse(unfenced(lastText));
  return input === undefined ? [] : [{ name: 'output', input }];
}

/** `attempt` is absent if a guard rejected the input. `lacks` says whether nothing could answer a read. */
export function grade(
  agent: Config,
  recording: RecordedTask,
  attempt: RecordedTask | undefined,
  options: Options,
  lacks: (read: Write) => boolean,
): Grade {
  const counts = ({ name }: Write): boolean => !options.ignore?.includes(name);
  const gradedIn = (task?: RecordedTask): Call[] =>
    (task?.calls ?? []).filter((call) => counts(call) && isGraded(agent, call));
  const all = gradedIn(recording);
  const meant = all.filter(wasMeant);
  let made: (Call | Write)[] = gradedIn(attempt).filter(wasMeant);
  const recorded: Write[] = [...meant];
  if (ranItsCourse(recording)) {
    recorded.push(...outputOf(agent, recording).filter(counts));
    if (attempt) made.push(...outputOf(agent, attempt).filter(counts));
  } else if (attempt) made = asFarAs(recording, meant.length, attempt, made as Call[]);
  // A recorded call that a hook vetoed, or that queued behind another, never started. Here it may, and that is no change.
  const spare = all.filter((call) => !wasMeant(call));
  const unused = unmatched(spare, unmatched(made, recorded, options), options);
  recorded.push(...spare.filter((call) => !unused.includes(call)));

  const [missing, extra] = [unmatched(recorded, made, options), unmatched(made, recorded, options)];
  const lists = {
    recorded: recorded.map(writeOf),
    made: made.map(writeOf),
    missing: missing.map(writeOf),
    extra: extra.map(writeOf),
  };
  if (missing.length + extra.length === 0) return { status: 'same', ...lists };
  const calls = attempt?.calls ?? [];
  const isGap = (call: Call): boolean => {
    const spec = toolFor(agent, call);
    const isPlainRead = spec?.effect === 'read' && !(spec.agent || spec.handoff || spec.builtIn || spec.final);
    return isPlainRead && call.tries.length > 0 && lacks(call);
  };
  const gap = calls.find(isGap);
  // A write in the same reply as the read, or before it, owes nothing to that read's error.
  const isIndependent = (write: Call | Write): boolean =>
    'turn' in write && gap !== undefined && (write.turn === gap.turn || calls.indexOf(write) < calls.indexOf(gap));
  if (!gap || extra.some(isIndependent)) return { status: 'changed', ...lists };
  return {
    status: 'diverged',
    reason: `Nothing could answer its call to ${gap.name}. Give a fake, or allow live reads.`,
    ...lists,
  };
}

/** A recording that stopped part way says nothing of what came next, so the attempt is graded only as far as that. */
function asFarAs(recording: RecordedTask, writes: number, attempt: RecordedTask, made: Call[]): Call[] {
  const turnOf = (call: Call | undefined): number => (call ? attempt.turns.indexOf(outerTurn(call.turn)) + 1 : 0);
  const lastTurn = Math.max(recording.turns.length, turnOf(made[Math.min(writes, made.length) - 1]));
  return made.filter((call) => turnOf(call) <= lastTurn);
}
