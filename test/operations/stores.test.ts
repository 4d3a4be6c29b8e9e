import { encrypted, memoryStore } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { describe } from 'vitest';
import { plainStore } from '../fleet/support.js';
import { KEYS, tempDir } from '../stores/support.js';
import { operationsCases } from './cases.js';

describe.each([
  ['memory', memoryStore],
  ['encrypted files', () => encrypted(fileStore(tempDir()), { keys: KEYS })],
  ['a store with only the required methods, and stops', () => withStops(memoryStore())],
])('on %s', (_, create) => operationsCases(create));

function withStops(inner) {
  return { ...plainStore(inner), requestStop: inner.requestStop, onStop: inner.onStop };
}
