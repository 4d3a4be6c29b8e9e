// A chat that goes on for thousands of messages, each with an answer of 400 characters.
import { randomBytes } from 'node:crypto';
import Anthropic from '@anthropic-ai/sdk';
import { createAgent } from 'stopwise';

const model = 'claude-sonnet-5-6';

/** The context is distilled every hundred turns or so, and so is as large at 1,000 turns as at 10,000. */
export const chatAgent = (client, store, hooks) =>
  createAgent({ client, model, store, hooks, context: { window: 20_000 } });

/** The start of a PNG of 1280 by 800, and then noise, which makes 500 KB of base64 and about 1,400 tokens. */
export function screenshot() {
  const bytes = randomBytes(375_000);
  bytes.write('89504e470d0a1a0a0000000d494844520000050000000320', 'hex');
  return { type: 'image', source: { type: 'base64', media_type: 'image/png', data: bytes.toString('base64') } };
}
export const SCREENSHOT_CHARS_PER_TOKEN = 350;

/** Lighter than the mock, which checks and bills every request, so that the time measured is the loop's own. */
export function chatClient(charsPerToken = 4) {
  async function fetch(url, { body }) {
    const input_tokens = Math.round(body.length / charsPerToken);
    if (String(url).includes('count_tokens')) return Response.json({ input_tokens });
    const events = [
      { type: 'message_start', message: { model, content: [], usage: { input_tokens, output_tokens: 1 } } },
      { type: 'content_block_start', index: 0, content_block: { type: 'text', text: 'An answer. '.repeat(36) } },
      { type: 'content_block_stop', index: 0 },
      { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { output_tokens: 100 } },
      { type: 'message_stop' },
    ];
    const text = events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join('');
    return new Response(text, { headers: { 'content-type': 'text/event-stream' } });
  }
  return new Anthropic({ apiKey: 'dummy', authToken: null, baseURL: 'https://mock-claude.invalid', fetch });
}
