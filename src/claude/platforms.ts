// What each platform takes. Checked against Anthropic's documentation on 2027-01-01. A feature that the documentation
// does not list for a platform counts as missing there.
import type { MediaLimits } from '../history/media.js';
import type { Platform } from './client.js';

/** What the loop itself adds to a request, and can do without. */
export type Feature =
  | 'task_budget'
  /** Structured output. */
  | 'format'
  /** `strict` on a tool. Input is validated here whether or not the API enforces its schema. */
  | 'strict'
  | 'cache'
  /** The 1h lifetime, where `cache: 'auto'` has chosen it. */
  | 'long_cache'
  /** A system message inside `messages`. */
  | 'system_message'
  /** A system message that the API hides after the next user message. */
  | 'clear_at'
  /** `tool_addition` and `tool_removal`, which name a tool that the request declares. */
  | 'tool_changes'
  /** A `tool_addition` that carries the tool's whole definition. */
  | 'inline_tools'
  /** `defer_loading`, and with it any search for tools. */
  | 'tool_search'
  /** The API's account of why the cache missed. */
  | 'diagnostics';

/** These are sent inside system messages, so a model or platform that takes no such message lacks them all. */
export const SYSTEM_MESSAGE_FEATURES = ['system_message', 'clear_at', 'tool_changes', 'inline_tools'] as const;

export interface Abilities extends Omit<MediaLimits, 'count'> {
  /** Whether it serves the Message Batches API. */
  batches: boolean;
  lacks: readonly Feature[];
  /** The parameters that it rejects. */
  noParams: readonly string[];
  /** Prefixes of the types of the tools that it rejects. */
  noTools: readonly string[];
  /** The betas that it takes, where it keeps a list of its own. */
  betas?: RegExp;
}

/** Anthropic runs these, on its own account or inside a cloud. */
const HOSTED: Abilities = {
  imageBytes: 10 * 2 ** 20,
  requestBytes: 32e6,
  batches: false,
  lacks: [],
  noParams: [],
  noTools: [],
};
/** Bedrock and Vertex run the models themselves, and have few of Anthropic's server tools. */
const RESOLD: Abilities = {
  imageBytes: 5 * 2 ** 20,
  requestBytes: 30e6,
  batches: false,
  lacks: ['task_budget', 'inline_tools', 'diagnostics'],
  noParams: ['container', 'mcp_servers', 'inference_geo', 'fallbacks', 'speed', 'diagnostics'],
  noTools: ['web_fetch', 'code_execution', 'mcp_toolset', 'advisor'],
  betas:
    /^(compact-2026-01|computer-use|context-management|fine-grained-tool|interleaved-thinking|mid-conversation|thinking)-/,
};
const BEDROCK: Abilities = { ...RESOLD, requestBytes: 20e6, noTools: [...RESOLD.noTools, 'web_search'] };

export const ABILITIES: Record<Platform, Abilities> = {
  anthropic: { ...HOSTED, requestBytes: 128e6, batches: true },
  aws: { ...HOSTED, batches: true, lacks: ['diagnostics'], noParams: ['fallbacks', 'diagnostics'] },
  google: { ...HOSTED, lacks: ['task_budget'] },
  foundry: { ...HOSTED, lacks: ['task_budget', 'diagnostics'], noParams: ['fallbacks', 'speed', 'diagnostics'] },
  bedrock: BEDROCK,
  mantle: { ...BEDROCK, lacks: [...BEDROCK.lacks, 'format', 'strict'] },
  vertex: RESOLD,
};

/** The only version of web search on Vertex, and the fields that it takes. */
export const BASIC_WEB_SEARCH = {
  type: 'web_search_20250305',
  fields: [
    'name',
    'allowed_domains',
    'blocked_domains',
    'max_uses',
    'user_location',
    'cache_control',
    'defer_loading',
    'strict',
  ],
};
