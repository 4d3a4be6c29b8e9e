import type { Model } from '../models.js';
import type { Served } from '../served.js';
import type { Body, Json, Located, Platform, Turn } from '../wire.js';

export interface Definition {
  tool: Json;
  path: string;
}

/** What a rule may look at. */
export interface Subject {
  body: Body;
  /** Every block of every message, in order. */
  blocks: Located[];
  turns: Turn[];
  /** Every tool's definition, in `tools` or in a system message that the model still reads. */
  definitions: Definition[];
  model: Model;
  platform: Platform;
  betas: string[];
  /** Whether it is a `count_tokens` request. */
  counting: boolean;
  /** Whether it is an item of a message batch. */
  batched: boolean;
  /** Whether it asks for API version 2026-10-21 or later, which is stricter than the ones before. */
  modern: boolean;
  served: Served;
}
