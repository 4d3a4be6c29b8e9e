// Runs a small agent against the mock, and prints V8's record of the functions that it called. See eager.js.
import { Session } from 'node:inspector/promises';
import { z } from 'zod';

const session = new Session();
session.connect();
await session.post('Profiler.enable');
await session.post('Profiler.startPreciseCoverage');

const { createAgent, tool } = await import('../dist/index.js');
const { call, mockClaude } = await import('../dist/testing/index.js');

const input = z.object({ id: z.string() });
const find = tool({ name: 'find', description: 'Finds an order.', input, effect: 'read', run: ({ id }) => ({ id }) });
const script = [['Looking.', call('find', { id: '1' })], [call('find', { id: '2' })], 'Both have shipped.'];
const client = mockClaude(script).client();
await createAgent({ client, model: 'claude-sonnet-5-6', tools: [find] }).run('Have my orders shipped?', {
  onEvent() {},
});

const dist = new URL('../dist/', import.meta.url).href;
const { result } = await session.post('Profiler.takePreciseCoverage');
console.log(JSON.stringify(result.filter(({ url }) => url.startsWith(dist))));
