// What most tests need: an agent on a scripted mock, and tools that say what they were asked.
import { createAgent, tool } from 'stopwise';
import { mockClaude } from 'stopwise/testing';
import { expect, onTestFinished } from 'vitest';
import { sleep } from './waiting.js';

export { gate, never, sleep } from './waiting.js';

export const MODEL = 'claude-sonnet-5-6';

/** Unless `rejects` is set, the test fails if the mock rejects any request. */
export function setup(script, { mock: mockOptions, rejects, ...options } = {}) {
  const mock = mockClaude(script, mockOptions);
  const agent = createAgent({
    client: mock.client(),
    model: MODEL,
    ...options,
    retry: { backoffMs: 1, ...options.retry },
  });
  const events = [];
  const onEvent = (event) => events.push(event);
  if (!rejects) onTestFinished(() => expect(mock.rejected.map(({ rejection }) => rejection)).toEqual([]));
  return {
    mock,
    agent,
    events,
    run: (input = 'Do the task.', more = {}) => agent.run(input, { onEvent, ...more }),
    resume: (id, more = {}) => agent.resume(id, { onEvent, ...more }),
    of: (type) => events.filter((event) => event.type === type),
    notices: () => events.flatMap((event) => (event.type === 'notice' ? [event.code] : [])),
    /** The body of a request for a turn; a negative index counts from the last. */
    sent: (index = -1) => mock.requests.filter(({ kind }) => kind === 'turn').at(index).body,
  };
}

/** A tool that takes any object, and lists the inputs it ran with in `calls`. */
export function spy(name, { run = () => `${name} done`, ...options } = {}) {
  const calls = [];
  const made = tool({
    name,
    description: `The ${name} tool.`,
    input: { type: 'object' },
    ...options,
    run(input, context) {
      calls.push(input);
      return run(input, context);
    },
  });
  return Object.assign(made, { calls });
}

/** A tool named `read` that takes `ms`. `most()` says how many of its calls ran at once. */
export function slowRead(ms) {
  let [running, most] = [0, 0];
  const run = async () => {
    most = Math.max(most, ++running);
    await sleep(ms);
    running--;
  };
  return { read: spy('read', { effect: 'read', run, timeoutMs: Infinity }), most: () => most };
}

export const blocks = (message) =>
  typeof message.content === 'string' ? [{ type: 'text', text: message.content }] : message.content;

/** The tool results in the last message. */
export const results = ({ messages }) =>
  blocks(messages.findLast(({ role }) => role !== 'system')).filter(({ type }) => type === 'tool_result');

/** All the tokens in a usage or a bill, as `limits.tokens` counts them. */
export const tokensOf = (usage) =>
  usage.inputTokens + usage.outputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;

export const json = (value) => JSON.stringify(value);
export const unmarked = (value) =>
  JSON.parse(JSON.stringify(value, (key, field) => (key === 'cache_control' ? undefined : field)));

/** The header of a PNG of this size, padded to `bytes`, as an image block. */
export function image(width = 8, height = width, bytes = 64, media_type = 'image/png') {
  const data = Buffer.alloc(bytes);
  Buffer.from('89504e470d0a1a0a0000000d49484452', 'hex').copy(data);
  data.writeUInt32BE(width, 16);
  data.writeUInt32BE(height, 20);
  return { type: 'image', source: { type: 'base64', media_type, data: data.toString('base64') } };
}
