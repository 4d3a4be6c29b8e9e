// Fits tools and parameters to a model and a platform that they were not written for, as in a failover.
// What the receiver would reject is left out, with a notice. What restricts a request is never left out, but refused.
import { invalidOption } from '../errors.js';
import type { Params, ToolDefinition } from '../util/api.js';
import { defined, omit } from '../util/json.js';
import type { Platform } from './client.js';
import type { Model } from './models.js';
import { ABILITIES, BASIC_WEB_SEARCH } from './platforms.js';

/** A model on a platform. Its `lacks` covers both. */
export interface Receiver extends Model {
  model: string;
  platform: Platform;
  /** Reports that it does not take `what`. */
  notify(what: string, instead?: string): void;
}

/** A tool as the receiver takes it, or nothing if it cannot. */
export function fitTool(definition: ToolDefinition, receiver: Receiver): ToolDefinition[] {
  const { platform, lacks, onBedrock, notify } = receiver;
  const { noTools } = ABILITIES[platform];
  const type = definition.type ?? 'custom';
  if (type.startsWith('wait_')) {
    throw invalidOption(
      `tools cannot hold ${type}, because the loop does not use the API's async tools. For a result that comes later, return later() from the tool.`,
    );
  }
  if (noTools.some((prefix) => type.startsWith(prefix))) {
    notify(`the server tool ${type}`);
    return [];
  }
  if (platform === 'vertex' && type.startsWith('web_search') && type !== BASIC_WEB_SEARCH.type) {
    notify(`the server tool ${type}`, BASIC_WEB_SEARCH.type);
    const kept = Object.entries(definition).filter(([field]) => BASIC_WEB_SEARCH.fields.includes(field));
    return [{ type: BASIC_WEB_SEARCH.type, ...Object.fromEntries(kept) } as ToolDefinition];
  }
  const noStrict = lacks.includes('strict') || (platform === 'bedrock' && onBedrock.noStrict);
  const unfit = [...(noStrict ? ['strict'] : []), ...(noTools.includes('code_execution') ? ['allowed_callers'] : [])];
  const set = unfit.filter((field) => field in definition);
  if (set.length > 0 && 'name' in definition) notify(`${set.join(' or ')} on the tool ${definition.name}`);
  return [set.length > 0 ? (omit(definition, ...set) as ToolDefinition) : definition];
}

/** The agent's parameters as far as the receiver takes them, under the receiver's `own`, which are sent as they are. */
export function fitParams(agents: Params, own: Params, receiver: Receiver): Params {
  const inherited: Params = omit(defined(agents), ...Object.keys(own));
  const unfit = Object.keys(inherited).filter((name) => isRejected(name, inherited, receiver));
  const { inference_geo: geo } = inherited;
  if (unfit.includes('inference_geo') && geo && geo !== 'global') {
    throw invalidOption(
      `${receiver.model} on ${receiver.platform} does not take inference_geo, so its requests could leave "${geo}". Choose another model, or allow this one as a failover with params: { inference_geo: null }.`,
    );
  }
  for (const name of unfit) receiver.notify(`the agent's params.${name}`);
  const params: Params = omit(inherited, ...unfit);
  const { max_tokens, thinking, tool_choice, output_config, betas } = inherited;
  if (max_tokens) params.max_tokens = Math.min(max_tokens, receiver.maxOutput);
  if (params.thinking?.type === 'enabled' && params.thinking.budget_tokens >= receiver.maxOutput) {
    params.thinking = { ...params.thinking, budget_tokens: Math.floor(receiver.maxOutput / 2) };
  }
  if (unfit.includes('tool_choice') && tool_choice?.type !== 'none' && tool_choice?.disable_parallel_tool_use) {
    params.tool_choice = { type: 'auto', disable_parallel_tool_use: true };
  }
  const sentThinking = own.thinking ?? (params.thinking && thinking);
  if (output_config) params.output_config = fitOutputConfig(output_config, sentThinking, receiver);
  if (betas) params.betas = betas.filter((beta) => takesBeta(beta, receiver));
  if (params.betas?.length === 0) delete params.betas;
  // A platform that has no such parameter rejects even `null`.
  return { ...params, ...(own.inference_geo === null ? omit(own, 'inference_geo') : own) };
}

function isRejected(name: string, { thinking, tool_choice, fallbacks }: Params, receiver: Receiver): boolean {
  const { rejects, platform } = receiver;
  if (ABILITIES[platform].noParams.includes(name)) return true;
  switch (name) {
    case 'thinking':
      return rejects.some((setting) => setting === `thinking.${thinking?.type}`);
    case 'tool_choice':
      return rejects.includes('forced_tool') && (tool_choice?.type === 'any' || tool_choice?.type === 'tool');
    case 'fallbacks':
      return rejects.includes(name) && Array.isArray(fallbacks);
    default:
      return (name === 'speed' || name === 'inference_geo') && rejects.includes(name);
  }
}

type OutputConfig = NonNullable<Params['output_config']>;

function fitOutputConfig(given: OutputConfig, thinking: Params['thinking'], receiver: Receiver): OutputConfig {
  const { rejects, lacks, notify } = receiver;
  const missing: readonly string[] = [...rejects, ...lacks];
  const unfit = Object.keys(defined(given)).filter((name) => missing.includes(name));
  for (const name of unfit) notify(`the agent's params.output_config.${name}`);
  const kept: OutputConfig = omit(given, ...unfit);
  // The two highest levels need thinking.
  const thinks = thinking?.type !== 'disabled' && thinking?.type !== 'between_tools';
  const tooHigh =
    kept.effort === 'xhigh' ? !thinks || rejects.includes('effort.xhigh') : kept.effort === 'max' && !thinks;
  return tooHigh ? { ...kept, effort: 'high' } : kept;
}

/** A beta is kept wherever it is taken, since the fields that it unlocks are rejected without it. */
function takesBeta(beta: string, { platform, lacks, rejects }: Receiver): boolean {
  const { betas, noParams } = ABILITIES[platform];
  if (beta.startsWith('task-budgets-')) return !lacks.includes('task_budget');
  if (beta.startsWith('server-side-fallback-')) return !noParams.includes('fallbacks');
  if (beta.startsWith('fast-mode-')) return !noParams.includes('speed') && !rejects.includes('speed');
  return betas?.test(beta) ?? true;
}
