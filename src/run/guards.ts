// `beforeInput` and `afterTool`, which see text before it is stored. An agent's guards cover its sub-agents too.
import { invalidOption } from '../errors.js';
import { type Fact, notice } from '../loop/entries.js';
import { type Answer, uncapped } from '../loop/results.js';
import type { Call } from '../loop/state.js';
import { WITHHELD } from '../loop/words.js';
import type { Input } from '../options.js';
import { content, isContent } from '../tools/results.js';
import type { ResultContent } from '../util/api.js';
import { copy, isObject, parse, same } from '../util/json.js';
import { isBlank } from '../util/text.js';
import type { Config } from './config.js';
import type { Session } from './session.js';
import { typeOf } from './tracing.js';
import type { UserCode } from './user-code.js';

export type Screened = { input: Input; rejected?: undefined } | { rejected: string };

/** `agents` are the one that gets the input, then those above it. */
export async function screenInput(
  agents: readonly Config[],
  user: Pick<UserCode, 'call' | 'context'>,
  given: Input,
): Promise<Screened> {
  let input = given;
  for (const beforeInput of agents.flatMap(({ hooks }) => hooks.beforeInput ?? [])) {
    const verdict = await user.call<unknown>(() => beforeInput(user.context({ input: copy(input) })));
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

export const screensResults = (agents: readonly Config[]): boolean => agents.some(({ hooks }) => hooks.afterTool);

/** The answer as the guards leave it, and a notice if one of them failed. It rejects only when the run is stopped. */
export async function screenResult(
  { agents, user, plan, scope }: Pick<Session, 'agents' | 'user' | 'plan' | 'scope'>,
  call: Call,
  given: Answer,
): Promise<[Answer, Fact[]]> {
  let answer = given;
  for (const afterTool of agents.flatMap(({ hooks }) => hooks.afterTool ?? [])) {
    const result = uncapped(plan, call, answer);
    const data = isContent(answer.value) ? answer.value.data : undefined;
    const seen = { callId: call.id, name: call.use.name, isError: answer.kind !== 'ok', data };
    try {
      const verdict = await user.call<unknown>(() =>
        afterTool(user.context({ ...seen, input: copy(call.input), result: copy(result) })),
      );
      if (verdict === undefined || verdict === null) continue;
      if (!isObject(verdict) || !('replace' in verdict)) throw invalidOption('It must return { replace }, or nothing.');
      answer = { ...answer, value: replaced(answer.value, result, verdict.replace) };
    } catch (error) {
      scope.check();
      // What it threw may quote the result.
      const message = `hooks.afterTool threw ${typeOf(error)}, or returned something other than { replace }, so the result of ${seen.name} (${seen.callId}) is withheld.`;
      return [withheld(given), [notice('result_withheld', message)]];
    }
  }
  return [answer, []];
}

export const withheld = (answer: Answer): Answer => ({ ...answer, value: WITHHELD });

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
