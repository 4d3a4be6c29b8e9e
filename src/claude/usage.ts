// The token counts that a stream reports, made safe against gateways that zero them or leave them out.
import { sum, weighMessages, weighText, weighTools } from '../context/size.js';
import { type Body, textOf } from '../util/api.js';
import { isObject } from '../util/json.js';
import { type ApiUsage, promptOf } from './cost.js';

const PROMPT_FIELDS = [
  'input_tokens',
  'cache_read_input_tokens',
  'cache_creation_input_tokens',
  'cache_creation',
] as const;

/** Counts are cumulative, so a later report replaces an earlier one. One that is lower is ignored, so that limits hold. */
export function mergeUsage(before: ApiUsage, report: unknown): ApiUsage {
  const after: Record<string, unknown> = Object.assign({}, before);
  if (isObject(report)) for (const name in report) if (isUsable(name, report[name])) after[name] = report[name];
  // A gateway may move tokens between the parts of the prompt, so the parts are taken or left together.
  if (promptOf(after) < promptOf(before)) for (const name of PROMPT_FIELDS) after[name] = before[name];
  if (Number(after.output_tokens) < (before.output_tokens ?? 0)) after.output_tokens = before.output_tokens;
  return after;
}

function isUsable(name: string, value: unknown): boolean {
  if (name.endsWith('_tokens')) return Number.isSafeInteger(value) && Number(value) >= 0;
  // Assigning to `__proto__` would set the prototype.
  if (name !== 'iterations') return value !== null && name !== '__proto__';
  return Array.isArray(value) && value.every(isObject) && value.some((entry) => promptOf(entry) > 0);
}

/** In tokens. A count of zero is believed if the estimate is below this, since an estimate can be out by as much. */
const NEGLIGIBLE = 20;

/** A gateway that does not count leaves the count out, or gives zero. Limits must hold all the same. */
export function withPrompt(usage: ApiUsage, { system = '', tools = [], messages }: Body): ApiUsage {
  if (promptOf(usage) > 0 || usage.iterations) return usage;
  const { likely } = [weighText(textOf(system)), weighTools(tools), weighMessages(messages)].reduce(sum);
  return usage.input_tokens === 0 && likely < NEGLIGIBLE ? usage : { ...usage, input_tokens: likely };
}

/** For a stream that never said how much it wrote. */
export function withOutput(usage: ApiUsage, { max_tokens }: Body, output: string): ApiUsage {
  const estimate = Math.min(max_tokens, weighText(output).likely);
  if (usage.output_tokens === 0 && estimate < NEGLIGIBLE) return usage;
  return { ...usage, output_tokens: Math.max(usage.output_tokens ?? 0, estimate) };
}
