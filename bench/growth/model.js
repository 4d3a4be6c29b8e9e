// A model that costs almost no CPU. The mock checks every request in full, which would hide how the loop's work grows.
import Anthropic from '@anthropic-ai/sdk';
import { createAgent, tool } from 'stopwise';
import { MODEL } from '../contenders/index.js';

let serial = 0;

export const call = (name, input = {}) => ({ type: 'tool_use', id: `call_${++serial}`, name, input });
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
export const toolOf = (name, options) =>
  tool({ name, description: `The ${name} tool.`, input: { type: 'object' }, run: () => 'Done.', ...options });

function eventsOf(block, index) {
  const [content_block, delta] =
    typeof block === 'string'
      ? [
          { type: 'text', text: '' },
          { type: 'text_delta', text: block },
        ]
      : [
          { ...block, input: {} },
          { type: 'input_json_delta', partial_json: JSON.stringify(block.input) },
        ];
  return [
    { type: 'content_block_start', index, content_block },
    { type: 'content_block_delta', index, delta },
    { type: 'content_block_stop', index },
  ];
}

function responseOf(blocks, inputTokens) {
  const usage = { input_tokens: inputTokens, output_tokens: 10 * blocks.length };
  const stop_reason = blocks.some((block) => block.type === 'tool_use') ? 'tool_use' : 'end_turn';
  const events = [
    { type: 'message_start', message: { id: 'msg', role: 'assistant', model: MODEL, content: [], usage } },
    ...blocks.flatMap(eventsOf),
    { type: 'message_delta', delta: { stop_reason }, usage },
    { type: 'message_stop' },
  ];
  const body = events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join('');
  return new Response(body, { headers: { 'content-type': 'text/event-stream' } });
}

/** An agent whose model takes each reply, a list of blocks, from `replies`, and says "Done." when there is none. */
export function agentOn(replies, options = {}) {
  async function fetch(url, { body, headers }) {
    const input_tokens = Math.ceil(body.length / 4);
    if (String(url).includes('count_tokens')) return Response.json({ input_tokens });
    const isTurn = !new Headers(headers).has('x-stopwise-request');
    return responseOf((isTurn && replies.shift()) || ['Done.'], input_tokens);
  }
  const client = new Anthropic({ fetch, apiKey: 'dummy', authToken: null, baseURL: 'https://mock-claude.invalid' });
  const limits = { turns: Infinity, repeats: Infinity };
  return createAgent({ client, model: MODEL, limits, ...options });
}
