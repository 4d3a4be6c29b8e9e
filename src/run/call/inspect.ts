// Asks a tool's own code about a call: whether it is on, whether its input is valid, what its key is, and whether it
// needs approval. This is also the one check that what will run is what was approved.
import { type Inspection, isUndecided, type Question } from '../../loop/call.js';
import { asJson } from '../../loop/decide/results.js';
import { effectOf } from '../../loop/decide/schedule.js';
import { keyOf, lockOf } from '../../loop/keys.js';
import type { Call, Shown } from '../../loop/state.js';
import { disabledTool, FLAWS, invalidInput, unchecked } from '../../loop/words.js';
import { asShown } from '../../tools/approved-value.js';
import type { ToolSpec } from '../../tools/tool.js';
import { defined, same } from '../../util/json.js';
import { describe, fingerprint } from '../../util/text.js';
import { idOf } from '../agent/graph.js';
import type { Session } from '../session.js';
import { progressOf } from './progress.js';

export interface Inspected extends Inspection {
  /** The input as the schema gives it. */
  input?: unknown;
  /** For a sub-agent that keeps its conversation: the name of that conversation. */
  session?: string | undefined;
}

/** With `'key'`, the tool is asked for no more than that. */
export async function inspect(session: Session, call: Call, asks: 'all' | 'key' = 'all'): Promise<Inspected> {
  const { thread, scope } = session;
  const spec = session.specOf(call);
  if (!spec) return {};
  const isResumed = asks === 'all' && (call.late || thread.round?.reopened) && !call.child;
  if (spec.enabled && isResumed && !(await isEnabled(session, spec, call)))
    return { refusal: { as: 'invalid', text: disabledTool(call.use.name) } };
  const checked = await scope.race(spec.check(call.input));
  if (checked.problems !== undefined) {
    const refusal =
      call.flaw === 'cut' ? { text: FLAWS.cut } : { text: invalidInput(checked.problems), quotes: true as const };
    return { refusal: { as: 'invalid', ...refusal } };
  }
  const approved =
    call.shown && !call.child ? await scope.race(asApproved(session, spec, call, checked.value)) : checked;
  const found: Inspected = approved ? { input: approved.value } : { input: checked.value, differs: true };
  try {
    if (spec.key || spec.agent?.session) Object.assign(found, await keysOf(session, spec, call, found.input));
    if (spec.approval && asks === 'all' && isUndecided(call.state, effectOf(spec)))
      found.needsApproval = await needsApproval(session, spec, call, found.input);
  } catch (error) {
    scope.check();
    return { refusal: { as: 'error', text: unchecked(describe(error)), quotes: true } };
  }
  if (found.needsApproval || call.shown) found.question = questionOf(session, spec, call, found.input);
  return found;
}

/** It is asked about the turn that made the call, but with this process's `deps`. */
async function isEnabled(
  { user, thread }: Session,
  { enabled }: ToolSpec,
  { use, turn, late }: Call,
): Promise<boolean> {
  const context = user.turnContext({ turn }, late ? undefined : thread.messages.slice(0, -1));
  return Boolean(await user.call(() => enabled?.(context), `The enabled function of ${use.name}`));
}

async function needsApproval(session: Session, { approval }: ToolSpec, call: Call, input: unknown): Promise<boolean> {
  if (typeof approval !== 'function') return true;
  const { user } = session;
  const progress = progressOf(session, call);
  try {
    return Boolean(await user.call(() => approval(input, user.context({ callId: call.id, progress: progress.send }))));
  } finally {
    await progress.end();
  }
}

/** What an approval is for. A schema is left out, since a computed default is part of it, and the value is checked. */
function toolOf(session: Session, { definition }: ToolSpec, { owner, use }: Call): string {
  const description = 'description' in definition ? definition.description : undefined;
  return fingerprint(JSON.stringify([session.reach(owner).agent?.name, use.name, description]));
}

function questionOf(session: Session, spec: ToolSpec, call: Call, input: unknown): Question {
  // Someone may be looking at the call, so what it shows stays as it is until they have decided.
  const shown = call.state.is === 'awaiting_approval' ? call.shown : undefined;
  const value = shown ? shown.value : asJson(input);
  const tool = shown ? shown.tool : toolOf(session, spec, call);
  return defined({
    parsedInput: same(value, call.input) ? undefined : value,
    tool,
    expiresMs: spec.expiresMs,
  }) as Question;
}

/** The value to run with, or nothing if this process cannot run the tool and the value that the approver saw. */
async function asApproved(
  session: Session,
  spec: ToolSpec,
  call: Call,
  fresh: unknown,
): Promise<{ value: unknown } | undefined> {
  const shown = call.shown as Shown;
  if (shown.tool !== undefined && shown.tool !== toolOf(session, spec, call)) return undefined;
  const json = asJson(fresh);
  if (!same(shown.input, call.input)) {
    // An edit is read by the schema that the approver saw at work, or else must mean just what it says.
    const before = same(json, call.input) ? undefined : await spec.check(shown.input);
    const isKnown = !before || (before.problems === undefined && same(asJson(before.value), shown.value));
    return isKnown ? { value: fresh } : undefined;
  }
  if (same(json, shown.value)) return { value: fresh };
  const [then, now] = [await spec.check(shown.value), await spec.check(json)];
  const isNoLongerValid = then.problems !== undefined && now.problems === undefined;
  return isNoLongerValid ? undefined : asShown(fresh, shown.value, call.input, shown.again);
}

async function keysOf(
  { thread, user }: Session,
  spec: ToolSpec,
  { use, owner }: Call,
  input: unknown,
): Promise<Inspected> {
  const value = keyOf(use.name, await user.call(() => (spec.key ?? spec.agent?.session)?.(input)));
  if (value === undefined) return {};
  if (spec.key) return { key: { value, tool: idOf(spec) } };
  // A session belongs to one agent's tool. Release 0.2 named them all as the first agent's are, whoever had called.
  const path = owner.slice(thread.address.length);
  const plain = thread.sessions.get(value);
  const isPlain = plain ? same(plain.address, [...owner, use.name]) : path.length === 0;
  const session = isPlain ? value : JSON.stringify([path, value]);
  return { session, key: { value: lockOf(thread.callId, session), tool: idOf(spec) } };
}
