// Run by Jest in a CommonJS project that has installed the package. Each case needs something that the ES build loads
// with `import()` or from a package with no CommonJS build, or meets a value from outside Jest's realm.
const { mkdtempSync, readFileSync } = require('node:fs');
const Anthropic = require('@anthropic-ai/sdk');
const { content, createAgent, memoryStore, readRun, StopwiseError, tool, unwrap } = require('stopwise');
const { connectMcp } = require('stopwise/mcp');
const { fileStore } = require('stopwise/node');
const { call, mockClaude, storeSuite } = require('stopwise/testing');
const { uiMessages } = require('stopwise/ui');

const model = 'claude-sonnet-5-6';
const toolOf = (name, run) => tool({ name, description: name, input: { type: 'object', required: ['n'] }, run });
const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

test("validates JSON Schema, reads an image, and gives the model the message of Node's own error", async () => {
  const tools = [
    toolOf('draw', () =>
      content([{ type: 'image', source: { type: 'base64', media_type: 'image/gif', data: PIXEL } }]),
    ),
    toolOf('open', () => readFileSync('missing.txt')),
  ];
  const mock = mockClaude([[call('draw', {}), call('draw', { n: 1 }), call('open', { n: 1 })], 'Done.']);
  const { url, close } = await mock.listen();
  const client = new Anthropic({ baseURL: url, apiKey: 'dummy' });
  const { messages } = await createAgent({ client, model, tools }).run('Go.').finally(close);
  expect(messages[2].content).toMatchObject([
    { is_error: true, content: expect.stringContaining('"n"') },
    { content: [{ source: { media_type: 'image/png' } }] },
    { is_error: true, content: expect.stringContaining('no such file or directory') },
  ]);
});

test('keeps a chat in files, with a checkpoint', async () => {
  const dir = mkdtempSync('runs-');
  const store = fileStore(dir);
  const agent = createAgent({ client: mockClaude(['One.', 'Two.']).client(), model, store });
  await agent.run('word '.repeat(60_000), { id: 'a' });
  expect((await store.read('a', { fromCheckpoint: true })).checkpoint).toBeDefined();
  expect(unwrap(await agent.run('Again.', { id: 'a' }))).toBe('Two.');
  expect(await uiMessages(store, 'a')).toHaveLength(4);
  await expect(readRun(store, 'b')).rejects.toThrow(StopwiseError);
  await expect(store.open(7)).rejects.toThrow(StopwiseError);
});

test('says which peer is missing', async () => {
  await expect(connectMcp({ mcpServers: { a: { command: 'node' } } })).rejects.toThrow('npm install @modelcontext');
});

for (const { name, run } of storeSuite(memoryStore)) test(name, run);
