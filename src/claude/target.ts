// One model on one client, with everything about it that is known before a run.
import { invalidOption } from '../errors.js';
import type { MediaLimits } from '../history/media.js';
import type { Params, TextBlock, ToolDefinition } from '../util/api.js';
import { defined, omit } from '../util/json.js';
import { fingerprint } from '../util/text.js';
import { type AnyPlatform, type Client, type ModelInfo, platformOf, regionOf } from './client.js';
import { findModel, type Model, type Prices, UNKNOWN } from './models.js';
import { ABILITIES, BASIC_WEB_SEARCH, type Feature } from './platforms.js';

export interface Target extends Model {
  client: Client;
  model: string;
  platform: AnyPlatform;
  /** The prices from `modelInfo`. They apply even if a fallback model answers. */
  ownPrices: Prices | undefined;
  /** Whether the endpoint is a regional one, which costs a tenth more. */
  regional: boolean;
  media: MediaLimits;
  /** What the model lacks, and what the platform does. */
  lacks: readonly Feature[];
  params: Params;
  system: string | TextBlock[] | undefined;
  tools: ToolDefinition[];
  /** A fingerprint of `system` and `tools`, to notice a change. */
  prefixId: string;
  /** What a run is told when it first uses this target. */
  notices: { code: 'unknown_model' | 'unsupported'; message: string }[];
}

export interface TargetOptions {
  client: Client;
  model: string;
  platform?: AnyPlatform | undefined;
  modelInfo?: ModelInfo | undefined;
  params?: Params | undefined;
}

type Prompt = Pick<Target, 'system' | 'tools'>;

/** `inherited` are the agent's parameters, which a failover target takes only as far as it can. */
export function targetOf(options: TargetOptions, prompt: Prompt, inherited: Params = {}): Target {
  const { client, model, modelInfo, platform = platformOf(client) } = options;
  const { prices, ...sizes } = modelInfo ?? {};
  const row = findModel(model);
  const ownPrices = prices && { ...prices, cacheRead: prices.cacheRead ?? prices.input / 10 };
  const facts: Model = { ...(row ?? UNKNOWN), ...(defined(sizes) as Partial<Model>), prices: ownPrices ?? row?.prices };
  const { imageBytes, requestBytes, lacks } = ABILITIES[platform];
  const notices: Target['notices'] = [];
  if (!row?.prices && !modelInfo) {
    const message = `The table lacks ${model}, so its price is unknown and its window is taken as ${facts.window} tokens. Set modelInfo.`;
    notices.push({ code: 'unknown_model', message });
  }
  const notify: Notify = (what, instead) => {
    const result = instead ? `${instead} is used` : 'it is left out';
    notices.push({ code: 'unsupported', message: `${model} on ${platform} does not take ${what}, so ${result}.` });
  };
  const tools = prompt.tools.flatMap((definition) => fitTool(definition, facts, platform, notify));
  const prefix = JSON.stringify([prompt.system, tools], (key, value) => (key === 'cache_control' ? undefined : value));
  return {
    ...facts,
    client,
    model,
    platform,
    ownPrices,
    regional: isRegional(platform, model, client),
    media: { imageBytes, requestBytes, count: facts.window > 200_000 ? 600 : 100 },
    lacks: [...new Set([...facts.lacks, ...lacks])],
    params: { ...fitParams(inherited, facts, platform, notify), ...defined(options.params) },
    system: prompt.system,
    tools,
    prefixId: fingerprint(prefix),
    notices,
  };
}

function isRegional(platform: AnyPlatform, model: string, client: Client): boolean {
  if (platform === 'vertex') return (regionOf(client) ?? 'global') !== 'global';
  return (platform === 'bedrock' || platform === 'mantle') && /(^|\/)(?!global\.)[a-z-]+\.anthropic\./.test(model);
}

type Notify = (what: string, instead?: string) => void;

/** A tool as this model and platform take it, or nothing if they cannot. */
function fitTool(definition: ToolDefinition, model: Model, platform: AnyPlatform, notify: Notify): ToolDefinition[] {
  const { noTools, lacks } = ABILITIES[platform];
  const type = definition.type ?? 'custom';
  if (noTools.some((prefix) => type.startsWith(prefix))) {
    notify(`the server tool ${type}`);
    return [];
  }
  if (platform === 'vertex' && type.startsWith('web_search') && type !== BASIC_WEB_SEARCH.type) {
    notify(`the server tool ${type}`, BASIC_WEB_SEARCH.type);
    const kept = Object.entries(definition).filter(([field]) => BASIC_WEB_SEARCH.fields.includes(field));
    return [{ type: BASIC_WEB_SEARCH.type, ...Object.fromEntries(kept) } as ToolDefinition];
  }
  // Dropping `strict` is safe, since input is validated here whether or not the API enforces its schema.
  const noStrict = lacks.includes('format') || (platform === 'bedrock' && model.onBedrock.noStrict);
  const unfit = [...(noStrict ? ['strict'] : []), ...(noTools.includes('code_execution') ? ['allowed_callers'] : [])];
  const set = unfit.filter((field) => field in definition);
  if (set.length > 0 && 'name' in definition) notify(`${set.join(' or ')} on the tool ${definition.name}`);
  return [set.length > 0 ? (omit(definition, ...set) as ToolDefinition) : definition];
}

function fitParams(given: Params, model: Model, platform: AnyPlatform, notify: Notify): Params {
  const { thinking, tool_choice, output_config, max_tokens } = given;
  const unfit = ABILITIES[platform].noParams.filter((name) => name in given);
  if (thinking && model.rejects.includes(thinking.type)) unfit.push('thinking');
  if (model.binds && (tool_choice?.type === 'any' || tool_choice?.type === 'tool')) unfit.push('tool_choice');
  for (const name of unfit) notify(`the agent's params.${name}`);
  const params: Params = omit(given, ...unfit);
  if (max_tokens) params.max_tokens = Math.min(max_tokens, model.maxOutput);
  if (!output_config) return params;
  // Only models with adaptive thinking take an effort, and only those that reject manual thinking take `xhigh`.
  const noEffort = model.rejects.includes('adaptive');
  const effort = output_config.effort === 'xhigh' && !model.rejects.includes('enabled') ? 'high' : output_config.effort;
  const noBudget = [...model.lacks, ...ABILITIES[platform].lacks].includes('task_budget');
  const kept = omit(
    { ...output_config, effort },
    ...(noEffort ? ['effort'] : []),
    ...(noBudget ? ['task_budget'] : []),
  );
  return { ...params, output_config: defined(kept) };
}

const RESERVED = ['model', 'messages', 'system', 'tools', 'stream', 'thread', 'compaction', 'resumption'];

export function checkParams(params: Params | undefined, owner: string): void {
  const reserved = RESERVED.find((name) => name in defined(params));
  if (reserved) throw invalidOption(`${owner} cannot set ${reserved}, which the loop owns. Remove it.`);
  const { max_tokens = 1 } = params ?? {};
  if (!Number.isInteger(max_tokens) || max_tokens < 1) {
    throw invalidOption(`${owner}.max_tokens must be a whole number, 1 or more.`);
  }
}
