// What each platform takes. Checked against Anthropic's documentation on 2026-12-26. A feature that the documentation
// does not list for a platform counts as missing there.
import { type MediaLimits, WIDEST } from '../history/media.js';
import type { AnyPlatform } from './client.js';

/** What the loop itself adds to a request, and can do without. */
export type Feature =
  | 'task_budget'
  /** Structured output, and `strict` tools. */
  | 'format'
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
  lacks: readonly Feature[];
  /** The parameters that it rejects. */
  noParams: readonly string[];
  /** Prefixes of the types of the tools that it rejects. */
  noTools: readonly string[];
}

const FULL: Abilities = { ...WIDEST, lacks: [], noParams: [], noTools: [] };
/** Bedrock and Vertex run the models themselves, and have few of Anthropic's server tools. */
const RESOLD: Abilities = {
  imageBytes: 5 * 2 ** 20,
  requestBytes: 30e6,
  lacks: ['task_budget', 'inline_tools', 'diagnostics'],
  noParams: ['container', 'mcp_servers', 'inference_geo', 'fallbacks', 'speed', 'betas', 'diagnostics'],
  noTools: ['web_fetch', 'code_execution', 'mcp_toolset', 'advisor'],
};
const BEDROCK: Abilities = { ...RESOLD, requestBytes: 20e6, noTools: [...RESOLD.noTools, 'web_search', 'wait_'] };

export const ABILITIES: Record<AnyPlatform, Abilities> = {
  anthropic: FULL,
  aws: { ...FULL, lacks: [...SYSTEM_MESSAGE_FEATURES, 'diagnostics'], noParams: ['fallbacks', 'diagnostics'] },
  google: { ...FULL, lacks: ['task_budget', 'inline_tools'], noParams: ['fallbacks'] },
  bedrock: BEDROCK,
  mantle: { ...BEDROCK, lacks: [...BEDROCK.lacks, 'format'] },
  vertex: RESOLD,
  foundry: {
    ...FULL,
    lacks: ['task_budget', ...SYSTEM_MESSAGE_FEATURES, 'diagnostics'],
    noParams: ['fallbacks', 'diagnostics'],
  },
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
