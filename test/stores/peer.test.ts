import { expect, test } from 'vitest';
import { loadPeer } from '../../src/util/peer.js';

test('a peer that is installed but broken reports its own error', async () => {
  const message = "Cannot find package 'pg-types' imported from /app/node_modules/pg/index.js";
  const error = Object.assign(new Error(message), { code: 'ERR_MODULE_NOT_FOUND' });
  await expect(loadPeer(() => Promise.reject(error), 'pg', 'stopwise/postgres')).rejects.toBe(error);
});
