// One model on one client, with everything about it that is known before a run.
import { invalidOption } from '../errors.js';
import type { MediaLimits } from '../history/media.js';
import type { Params, TextBlock, ToolDefinition } from '../util/api.js';
import { defined } from '../util/json.js';
import { fingerprint } from '../util/text.js';
import { type Client, type ModelInfo, type Platform, platformOf, regionOf } from './client.js';
import { fitParams, fitTool, type Receiver } from './fit.js';
import { findModel, type Model, type Prices, UNKNOWN } from './models.js';
import { ABILITIES, type Feature } from './platforms.js';

export interface Target extends Model {
  client: Client;
  model: string;
  platform: Platform;
  /** The prices from `modelInfo`. They apply even if a fallback model answers. */
  ownPrices: Prices | undefined;
  /** Whether the endpoint is a regional one, which costs a tenth more. */
  regional: boolean;
  /** Whether its platform serves the Message Batches API. */
  batches: boolean;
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
  platform?: Platform | undefined;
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
  const { imageBytes, requestBytes, batches, lacks } = ABILITIES[platform];
  const notices: Target['notices'] = [];
  if (!row?.prices && !modelInfo) {
    const message = `The table lacks ${model}, so its price is unknown and its window is taken as ${facts.window} tokens. Set modelInfo.`;
    notices.push({ code: 'unknown_model', message });
  }
  const notify: Receiver['notify'] = (what, instead) => {
    const result = instead ? `${instead} is used` : 'it is left out';
    notices.push({ code: 'unsupported', message: `${model} on ${platform} does not take ${what}, so ${result}.` });
  };
  const receiver = { ...facts, model, platform, lacks: [...new Set([...facts.lacks, ...lacks])], notify };
  const tools = prompt.tools.flatMap((definition) => fitTool(definition, receiver));
  const prefix = JSON.stringify([prompt.system, tools], (key, value) => (key === 'cache_control' ? undefined : value));
  return {
    ...facts,
    client,
    model,
    platform,
    ownPrices,
    regional: isRegional(platform, model, client),
    batches,
    media: { imageBytes, requestBytes, count: facts.window > 200_000 ? 600 : 100 },
    lacks: receiver.lacks,
    params: fitParams(inherited, defined(options.params), receiver),
    system: prompt.system,
    tools,
    prefixId: fingerprint(prefix),
    notices,
  };
}

function isRegional(platform: Platform, model: string, client: Client): boolean {
  if (platform === 'vertex') return (regionOf(client) ?? 'global') !== 'global';
  return (platform === 'bedrock' || platform === 'mantle') && /(^|\/)(?!global\.)[a-z-]+\.anthropic\./.test(model);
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
