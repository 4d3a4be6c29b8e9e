// The shapes that `encrypted` gives to a store. A reader with no keys knows them too, so that it can ask for a key.
import { isObject, type Json } from '../util/json.js';

/** To release 0.2 this is the start of an entry in a later format, so it refuses the run and does not call it damaged. */
export const ENTRY_START = '{"type":"upgrade","format":3,"sealed":"';
export const ENTRY_END = '"}';

export const isSealedEntry = (line: string): boolean => line.startsWith(ENTRY_START);

/** The metadata of every sealed listing has this field. */
export const SEALED_MARK = { 'stopwise:sealed': true } as const;

/** `box` holds the run's metadata, agent and error. `tags` has a keyed hash of each of the metadata's leaves. */
export type SealedMetadata = typeof SEALED_MARK & { box: string; tags: Record<string, true> };

export const isSealedMetadata = (metadata: unknown): metadata is SealedMetadata =>
  isObject(metadata) && metadata['stopwise:sealed'] === true && typeof metadata.box === 'string';

/**
 * What an index on metadata needs: each value with its path, as text. An array is given by its path alone, and is
 * compared once the run has been found.
 */
export function leavesOf(metadata: Json | undefined, path: string[] = []): string[] {
  if (metadata === undefined) return [];
  if (isObject(metadata)) return Object.entries(metadata).flatMap(([key, value]) => leavesOf(value, [...path, key]));
  return [JSON.stringify([path, Array.isArray(metadata) ? [] : metadata])];
}
