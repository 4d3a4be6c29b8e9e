// Streams written by hand, for what a gateway does and the mock, which keeps to the protocol, will not.
import { Anthropic } from '@anthropic-ai/sdk';
import { createAgent } from 'stopwise';
import { MODEL } from './agents.js';

export const start = (usage = { input_tokens: 50, output_tokens: 1 }, more = {}) => ({
  type: 'message_start',
  message: { id: 'msg_1', type: 'message', role: 'assistant', model: MODEL, content: [], usage, ...more },
});
export const open = (index, content_block) => ({ type: 'content_block_start', index, content_block });
export const openText = (index) => open(index, { type: 'text', text: '' });
export const openCall = (index, name, more) =>
  open(index, { type: 'tool_use', id: `c${index}`, name, input: {}, ...more });
export const addText = (index, text) => ({ type: 'content_block_delta', index, delta: { type: 'text_delta', text } });
export const addJson = (index, partial_json) => ({
  type: 'content_block_delta',
  index,
  delta: { type: 'input_json_delta', partial_json },
});
export const addThought = (index, thinking) => ({
  type: 'content_block_delta',
  index,
  delta: { type: 'thinking_delta', thinking },
});
export const close = (index) => ({ type: 'content_block_stop', index });
export const stopFor = (stop_reason, usage = { output_tokens: 20 }, more = {}) => ({
  type: 'message_delta',
  delta: { stop_reason, ...more },
  usage,
});
export const end = { type: 'message_stop' };

export const says = (index, text) => [openText(index), addText(index, text), close(index)];
export const calls = (index, name, json) => [openCall(index, name), addJson(index, json), close(index)];
export const answer = (text) => [start(), ...says(0, text), stopFor('end_turn'), end];

/** An event may be given as its JSON, to hold a number that JavaScript cannot. */
export function sse(events) {
  const frame = (data) => `event: ${JSON.parse(data).type}\ndata: ${data}\n\n`;
  return events.map((event) => frame(typeof event === 'string' ? event : JSON.stringify(event))).join('');
}

/** An agent whose requests get these answers in turn: each a list of events, or a function that makes a Response. */
export function onStreams(answers, { client: clientOptions, ...options } = {}) {
  const bodies = [];
  const events = [];
  async function fetch(url, init) {
    if (String(url).includes('count_tokens')) return Response.json({}, { status: 404 });
    const next = answers[Math.min(bodies.push(JSON.parse(init.body)), answers.length) - 1];
    if (typeof next === 'function') return next();
    return new Response(sse(next), { headers: { 'content-type': 'text/event-stream' } });
  }
  const client = new Anthropic({ apiKey: 'dummy', baseURL: 'https://mock-claude.invalid', fetch, ...clientOptions });
  const agent = createAgent({ client, model: MODEL, ...options, retry: { backoffMs: 0, ...options.retry } });
  return { bodies, events, agent, run: () => agent.run('Go.', { onEvent: (event) => events.push(event) }) };
}
