import { encrypted, memoryStore } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { storeSuite } from 'stopwise/testing';
import { describe, test } from 'vitest';
import { plainStore } from '../fleet/support.js';
import { expireOwners, KEYS, tempDir } from '../stores/support.js';
import { operationsCases } from './cases.js';

describe.each([
  ['files', () => fileStore(tempDir())],
  ['encrypted files', () => encrypted(fileStore(tempDir()), { keys: KEYS })],
  ['a store with only the required methods, and stops', () => withStops(memoryStore())],
])('on %s', (_, create) => operationsCases(create));

describe('the store suite, on encrypted files', () => {
  let dir: string;
  function create() {
    dir = tempDir();
    return encrypted(fileStore(dir), { keys: KEYS });
  }
  for (const { name, run } of storeSuite(create, { expire: () => expireOwners(dir) })) test(name, run);
});

function withStops(inner) {
  return { ...plainStore(inner), requestStop: inner.requestStop, onStop: inner.onStop };
}
