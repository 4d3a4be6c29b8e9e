import { mockClaude } from 'stopwise/testing';
import { onTestFinished } from 'vitest';
import { platformClient } from '../support/platforms.js';

export const user = (content) => ({ role: 'user', content });
export const assistant = (content) => ({ role: 'assistant', content });
export const use = (id, fields = {}) => ({ type: 'tool_use', id, name: 'look', input: {}, ...fields });
export const result = (id, fields = {}) => ({ type: 'tool_result', tool_use_id: id, content: 'ok', ...fields });
export const tool = (name, fields = {}) => ({ name, input_schema: { type: 'object' }, ...fields });

export const hello = { model: 'claude-opus-5-6', max_tokens: 2000, messages: [user('Hi')] };

/** Text that the mock counts as this many tokens. */
export const tokens = (count, letter = 'x') => letter.repeat(count * 4);

export const marked = (text, ttl?) => ({ type: 'text', text, cache_control: { type: 'ephemeral', ttl } });

/** A PNG header of this size, padded to this many bytes. */
export function image(width = 1, height = 1, bytes = 33, media_type = 'image/png') {
  const png = Buffer.alloc(bytes);
  png.write('\x89PNG\r\n\x1a\n\0\0\0\rIHDR', 'latin1');
  png.writeUInt32BE(width, 16);
  png.writeUInt32BE(height, 20);
  return { type: 'image', source: { type: 'base64', media_type, data: png.toString('base64') } };
}

export function pdf(pages) {
  const data = btoa(`%PDF-1.4\n${'<< /Type /Page >>\n'.repeat(pages)}`);
  return { type: 'document', source: { type: 'base64', media_type: 'application/pdf', data } };
}

/** A mock, and ways to ask it through a real client that does not retry. `params` go on top of `hello`. */
export function setUp(script = () => 'OK', options = {}) {
  const mock = mockClaude(script, options);
  return { mock, ...askers(mock.client().withOptions({ maxRetries: 0 })) };
}

/** The same on any platform, over `fetch` or a loopback `server`. */
export async function connect(mock, { platform = 'anthropic', over = 'fetch', model = hello.model, ...options } = {}) {
  const server = over === 'server' ? await mock.listen() : undefined;
  if (server) onTestFinished(server.close);
  const target = server ? { url: server.url } : { fetch: mock.fetch };
  return askers(platformClient(platform, { ...target, maxRetries: 0, ...options }), model);
}

function askers(client, model = hello.model) {
  const { messages } = client.beta;
  const body = (params) => ({ ...hello, model, ...params });
  return {
    client,
    ask: (params = {}, options = {}) => messages.create(body(params), { timeout: 60_000, ...options }),
    stream: (params = {}, options = {}) => messages.stream(body(params), options).finalMessage(),
    count: (params = {}) => messages.countTokens({ model, messages: hello.messages, ...params }),
    /** The raw events of a stream, and the error that ended it. */
    async watch(params = {}, options = {}) {
      const events = [];
      let error: unknown;
      try {
        for await (const event of await messages.create({ ...body(params), stream: true }, options)) events.push(event);
      } catch (caught) {
        error = caught;
      }
      const deltas = (field) => events.map(({ delta }) => delta?.[field] ?? '').join('');
      return {
        events,
        error,
        types: events.map(({ type }) => type),
        text: deltas('text'),
        json: deltas('partial_json'),
      };
    },
  };
}

/** Matches the SDK's error for a response with this status whose message holds `fragment`. */
export const refusal =
  (fragment, status = 400) =>
  (error) =>
    error.status === status && (error.error.error ?? error.error).message.includes(fragment);
