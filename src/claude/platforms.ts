// What each platform takes. Checked against Anthropic's documentation on 2026-12-25.
import { type MediaLimits, WIDEST } from '../history/media.js';
import type { Platform } from './client.js';

/** What the loop itself adds to a request, and can do without. */
export type Feature = 'task_budget' | 'format' | 'cache';

export interface Abilities extends Omit<MediaLimits, 'count'> {
  lacks: readonly Feature[];
  /** Parameters, and prefixes of server tool types, that it rejects. */
  noParams: readonly string[];
  noTools: readonly string[];
}

const FULL: Abilities = { ...WIDEST, lacks: [], noParams: [], noTools: [] };
const RESOLD: Abilities = {
  imageBytes: 5 * 2 ** 20,
  requestBytes: 30e6,
  lacks: ['task_budget'],
  noParams: ['container', 'mcp_servers', 'inference_geo', 'fallbacks', 'speed', 'betas'],
  noTools: ['web_fetch', 'code_execution', 'mcp_toolset'],
};
const BEDROCK: Abilities = { ...RESOLD, requestBytes: 20e6, noTools: [...RESOLD.noTools, 'web_search'] };

export const ABILITIES: Record<Platform, Abilities> = {
  anthropic: FULL,
  aws: { ...FULL, noParams: ['fallbacks'] },
  bedrock: BEDROCK,
  mantle: { ...BEDROCK, lacks: ['task_budget', 'format'] },
  vertex: RESOLD,
  foundry: { ...FULL, lacks: ['task_budget'], noParams: ['fallbacks'] },
};
