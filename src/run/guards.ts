// The one gate for text from outside. `beforeInput` sees what users say, and `afterTool` all that comes of a call.
// Only an answer that is `Passed` can be recorded as a result.
import { invalidOption } from '../errors.js';
import { type Answer, asJson, isFailure, type Passed, passed, uncapped } from '../loop/decide/results.js';
import { type Fact, notice } from '../loop/entries.js';
import type { Call } from '../loop/state.js';
import { WITHHELD } from '../loop/words.js';
import type { Hooks, Input, InputKind, ResultKind } from '../options.js';
import type { Decision } from '../outcome.js';
import { content, isContent } from '../tools/results.js';
import {
  type Block,
  blocksOf,
  isCall,
  type Message,
  type ResultContent,
  type ToolUse,
  textBlock,
  withBlocks,
} from '../util/api.js';
import { copy, defined, isObject, type Json, parse, same, stringify } from '../util/json.js';
import { Interrupt } from '../util/scope.js';
import { isBlank } from '../util/text.js';
import type { Config } from './agent/config.js';
import { agentGraphOf } from './agent/graph.js';
import type { Session } from './session.js';
import { typeOf } from './tracing.js';
import type { UserCode } from './user-code.js';

export type User = Pick<UserCode, 'call' | 'context'> & Partial<Pick<UserCode, 'lacksDeps'>>;

/** The guards that apply to some text. */
export interface Gate {
  /** Innermost first, so the last is the run's first agent. */
  agents: readonly Config[];
  user: User;
  /** An agent whose guard should see the text cannot be found, so nothing passes. */
  isLost?: boolean;
}

/** A function that two agents share runs once. */
function guardsOf<Name extends keyof Hooks>(agents: readonly Config[], name: Name): NonNullable<Hooks[Name]>[] {
  return [...new Set(agents.map(({ hooks }) => hooks[name]))].filter((hook) => hook !== undefined);
}

const NO_DEPS = 'A guard reads deps, and this run was resumed with none. Pass resume() the deps that run() had.';
export const isWithoutDeps = (error: unknown): boolean => error instanceof Error && error.message === NO_DEPS;

/** Without the `deps` that it expects, a guard could let through what it would have stopped. */
export async function askGuard<Context extends object>(
  user: User,
  guard: (context: Context) => unknown,
  context: Context,
  name?: string,
): Promise<unknown> {
  if (!user.lacksDeps) return user.call(() => guard(context), name);
  let wasRead = false;
  const get = (): undefined => {
    wasRead = true;
  };
  return user
    .call(() => guard(Object.defineProperty(context, 'deps', { get })), name)
    .finally(() => (wasRead ? Promise.reject(invalidOption(NO_DEPS)) : undefined));
}

export type Screened = { input: Input; rejected?: undefined } | { rejected: string };

export async function screenInput(
  agents: readonly Config[],
  user: User,
  given: Input,
  kind: InputKind = 'input',
): Promise<Screened> {
  let input = given;
  for (const guard of guardsOf(agents, 'beforeInput')) {
    const verdict = await askGuard(user, guard, user.context({ input: copy(input), kind }), 'hooks.beforeInput');
    if (verdict === undefined || verdict === null) continue;
    const { reject, replace } = isObject(verdict) ? verdict : ({} as Record<string, unknown>);
    if (typeof reject === 'string') return { rejected: reject.toWellFormed() };
    // A guard that answers in another shape meant to do something, so its input is not let through.
    if (reject !== undefined || !(Array.isArray(replace) || (typeof replace === 'string' && !isBlank(replace))))
      throw invalidOption('hooks.beforeInput must return { replace: input }, { reject: reason } or nothing.');
    input = replace;
  }
  return { input };
}

/** Stored blocks, as a guard expects them: text that was given alone is text again. */
export function asInput(blocks: readonly Block[]): Input {
  const [only] = blocks;
  return blocks.length === 1 && only?.type === 'text' && Object.keys(only).length === 2 ? only.text : blocks;
}

/** The user's side of an imported history, which is its words and its tool results. */
export async function screenHistory(
  gate: Gate,
  history: readonly Message[],
): Promise<{ history: Message[]; rejected?: undefined } | { rejected: string }> {
  const uses = new Map(
    history
      .flatMap(blocksOf)
      .filter(isCall)
      .map((use) => [use.id, use as ToolUse]),
  );
  const messages: Message[] = [];
  for (const message of history) {
    const blocks = message.role === 'user' ? blocksOf(message) : [];
    const screened: Block[] = [];
    for (const block of blocks) {
      if (block.type !== 'tool_result') continue;
      // A repaired history has the call of every result.
      const use = uses.get(block.tool_use_id) as ToolUse;
      const { content: said = '', is_error } = block;
      const value = typeof said === 'string' ? said : content(said);
      const call = { use, input: use.input };
      const [answer] = await screenResult(gate, call, { kind: is_error ? 'error' : 'ok', value }, 'history');
      screened.push(answer.value === value ? block : { ...block, content: shownTo(gate, call, answer) });
    }
    const words = blocks.filter(({ type }) => type !== 'tool_result');
    const seen =
      words.length > 0 ? await screenInput(gate.agents, gate.user, asInput(words), 'history') : { input: [] };
    if (seen.rejected !== undefined) return seen;
    screened.push(...(typeof seen.input === 'string' ? [textBlock(seen.input)] : seen.input));
    messages.push(same(screened, blocks) ? message : withBlocks(message, screened));
  }
  return { history: messages };
}

/** Those of the call's own agent, and of every agent that will get what comes of it. */
export function gateFor(
  session: Pick<Session, 'agents' | 'user' | 'state' | 'reach'>,
  call: Pick<Call, 'owner'>,
): Gate {
  const { agent, guards } = session.reach(call.owner);
  const { agents, user, state } = session;
  // Release 0.2 did not store whether a run had guards.
  const isLost = !agent && (!state.agent || state.agent.guarded === true);
  return { agents: guards.filter((each) => !agents.includes(each)).concat(agents), user, isLost };
}

export const screensResults = ({ agents, isLost = false }: Gate): boolean =>
  isLost || agents.some(({ hooks }) => hooks.afterTool);

type Subject = Pick<Call, 'use' | 'input'>;

/** The answer as the guards leave it, and a notice if one of them failed. It rejects only when the run is stopped. */
export async function screenResult(
  gate: Gate,
  call: Subject,
  given: Answer,
  kind: ResultKind,
): Promise<[Passed, Fact[]]> {
  try {
    return [passed(await withData(gate, call, given, kind)), []];
  } catch (error) {
    // A history has had no effect yet, and can be given again.
    if (error instanceof Interrupt || (kind === 'history' && isWithoutDeps(error))) throw error;
    return [withheld(given), [withheldNotice(call, error)]];
  }
}

export const withheld = (answer: Answer): Passed => passed({ ...answer, value: WITHHELD });

const LOST = new Error('Its agent is gone, with its guards.');

function withheldNotice({ use }: Subject, error: unknown): Fact {
  // What it threw may quote the result.
  const failure = `hooks.afterTool threw ${typeOf(error)}, or returned something other than { replace }.`;
  const why = error === LOST ? LOST.message : isWithoutDeps(error) ? NO_DEPS : failure;
  return notice('result_withheld', `What came of ${use.name} (${use.id}) is withheld. ${why}`);
}

/** A guard that looks only at a result's text must not leave its `data` unseen. */
async function withData(gate: Gate, call: Subject, given: Answer, kind: ResultKind): Promise<Answer> {
  const answer = await throughGuards(gate, call, given, kind);
  const { value } = answer;
  if (value !== given.value || !isContent(value) || value.data === undefined) return answer;
  const data = await valueThroughGuards(gate, call, value.data, 'data');
  return { ...answer, value: content(value.text ?? value.blocks, { ...value, data }) };
}

async function throughGuards(gate: Gate, call: Subject, given: Answer, kind: ResultKind): Promise<Answer> {
  if (gate.isLost) throw LOST;
  let answer = given;
  for (const guard of guardsOf(gate.agents, 'afterTool')) {
    const result = shownTo(gate, call, answer);
    const data = isContent(answer.value) ? answer.value.data : undefined;
    const seen = { callId: call.use.id, name: call.use.name, kind, isError: answer.kind !== 'ok', data };
    const verdict = await askGuard(
      gate.user,
      guard,
      gate.user.context({ ...seen, input: copy(call.input), result: copy(result) }),
    );
    if (verdict === undefined || verdict === null) continue;
    if (!isObject(verdict) || !('replace' in verdict)) throw invalidOption('It must return { replace }, or nothing.');
    answer = { ...answer, value: replaced(answer.value, result, verdict.replace) };
  }
  return answer;
}

function shownTo({ agents }: Gate, call: Subject, answer: Answer): ResultContent {
  const first = agents.at(-1) as Config;
  const { targets, context } = agents[0] ?? first;
  return uncapped({ target: targets[0], context, secrets: agentGraphOf(first).secrets }, call, answer);
}

async function valueThroughGuards(
  gate: Gate,
  call: Subject,
  given: unknown,
  kind: ResultKind,
): Promise<Json | undefined> {
  const { value } = await throughGuards(gate, call, { kind: 'ok', value: given }, kind);
  if (value === given) return asJson(given);
  const text = isContent(value) ? (value.text ?? value.blocks) : value;
  // A guard that only wraps what it is shown, as in tags that mark it as untrusted, has taken nothing out.
  const shown = typeof given === 'string' ? given : stringify(given);
  return asJson(typeof text === 'string' && text.includes(shown) ? given : text);
}

/** For what goes to the application and not to the model. If a guard fails, there is no value. */
export async function screenValue(
  gate: Gate,
  call: Subject,
  given: unknown,
  kind: ResultKind,
): Promise<[Json | undefined, Fact[]]> {
  if (given === undefined || !screensResults(gate)) return [asJson(given), []];
  try {
    return [await valueThroughGuards(gate, call, given, kind), []];
  } catch (error) {
    if (error instanceof Interrupt) throw error;
    return [undefined, [withheldNotice(call, error)]];
  }
}

/**
 * The decision as the guards leave it. There is none if they change an approver's edit, since exactly that must run.
 * It throws if a guard lacks its `deps`, so that the decision can be given again.
 */
export async function screenDecision(
  gate: Gate,
  call: Subject,
  decision: Decision,
  kind: ResultKind = 'decision',
): Promise<[Decision | undefined, Fact[]]> {
  if (!screensResults(gate)) return [decision, []];
  const isError = decision.type === 'result' && (Boolean(decision.isError) || isFailure(decision.value));
  try {
    if (decision.type === 'result') {
      const { value } = await withData(gate, call, { kind: isError ? 'error' : 'ok', value: decision.value }, kind);
      return [{ ...decision, value, isError }, []];
    }
    if (decision.type === 'deny' && decision.reason) {
      const reason = await valueThroughGuards(gate, call, decision.reason, 'decision');
      return [{ ...decision, reason: typeof reason === 'string' ? reason : stringify(reason ?? '') }, []];
    }
    if (decision.type !== 'approve' || decision.input === undefined || same(decision.input, call.input))
      return [decision, []];
    return [
      same(await valueThroughGuards(gate, call, decision.input, 'edit'), decision.input) ? decision : undefined,
      [],
    ];
  } catch (error) {
    if (error instanceof Interrupt || isWithoutDeps(error)) throw error;
    const notices = [withheldNotice(call, error)];
    if (decision.type === 'result') return [{ ...decision, value: WITHHELD, isError }, notices];
    return [
      decision.type === 'deny' ? { type: 'deny', ...defined({ by: decision.by, seen: decision.seen }) } : undefined,
      notices,
    ];
  }
}

/** The result's `data` goes once its text has been changed, since it is likely to hold what was taken out. */
function replaced(value: unknown, shown: ResultContent, replacement: unknown): unknown {
  if (same(replacement, shown)) return value;
  const pin = isContent(value) ? value.pin : undefined;
  if (isContent(replacement))
    return content(replacement.text ?? replacement.blocks, { pin: replacement.pin ?? pin, data: replacement.data });
  if (typeof shown !== 'string' && Array.isArray(replacement)) return content(replacement, { pin });
  if (typeof replacement !== 'string') return replacement;
  if (pin !== undefined) return content(replacement, { pin });
  // The guard was shown a value as JSON. A final tool's value stays a value if what came back is still JSON.
  const json = typeof value === 'object' && !isContent(value) ? parse(replacement) : undefined;
  return JSON.stringify(json) === replacement ? json : replacement;
}
