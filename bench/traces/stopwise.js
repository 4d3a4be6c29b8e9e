// Plays a trace through the real stopwise, over the real SDK, to an API that answers as the trace says.
import Anthropic from '@anthropic-ai/sdk';
import { createAgent, memoryStore, tool } from 'stopwise';
import { toEvents } from '../../dist/testing/events.js';
import { API_KEY } from '../contenders/index.js';
import { Meter, MODEL, SUMMARY, tokensIn } from './meter.js';

const CHARS_A_TOKEN = 4;
const DAY = 86_400;

let texts = 0;
/** Text of this size, which its first word tells apart from any other. */
const filler = (tokens) => `${++texts} `.padEnd(Math.max(1, tokens) * CHARS_A_TOKEN, 'text ');

function blocksIn({ tools = [], system = [], messages }) {
  const listed = (content) => (typeof content === 'string' ? [{ text: content }] : content);
  return [...tools, ...listed(system), ...messages.flatMap(({ content }) => listed(content))].map((block) => {
    const text = block.text ?? block.description ?? listed(block.content ?? '')[0].text;
    return {
      label: `${block.id ?? ''} ${text.length} ${text.slice(0, 12)}`,
      tokens: Math.ceil(text.length / CHARS_A_TOKEN),
      ttl: block.cache_control && (block.cache_control.ttl ?? '5m'),
    };
  });
}

function responseOf({ stream }, content, stop_reason, usage) {
  const message = {
    id: `msg_${++texts}`,
    type: 'message',
    role: 'assistant',
    model: MODEL,
    content,
    stop_reason,
    usage,
  };
  if (!stream) return Response.json(message);
  const events = toEvents(message, Infinity).map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
  return new Response(events.join(''), { headers: { 'content-type': 'text/event-stream' } });
}

export async function playStopwise({ id, prefix, tools = 0, steps }, clock, cache) {
  const meter = new Meter();
  let [played, seen, reread, reported] = [0, 0, 0, 0];

  async function nextInput() {
    await clock.wait(steps[played].gap ?? 0);
    const text = filler(steps[played].in + reread);
    reread = 0;
    return text;
  }

  async function fetch(url, init) {
    const body = JSON.parse(await new Response(init.body).text());
    const blocks = blocksIn(body);
    if (String(url).endsWith('count_tokens')) return Response.json({ input_tokens: tokensIn(blocks) });
    const purpose = new Headers(init.headers).get('x-stopwise-request');
    if (purpose === 'refresh') return responseOf(body, [], 'max_tokens', meter.charge(blocks, body.max_tokens));
    const { out, dur = 0 } = purpose === 'summary' ? { out: SUMMARY.tokens } : steps[played++];
    const usage = meter.charge(blocks, out);
    const text = { type: 'text', text: filler(out) };
    if (purpose === 'summary') {
      reread = SUMMARY.reread;
      clock.skip(SUMMARY.seconds);
      return responseOf(body, [text], 'end_turn', usage);
    }
    seen += tokensIn(blocks);
    await clock.wait(dur);
    if (steps[played]?.user !== false) return responseOf(body, [text], 'end_turn', usage);
    const call = { type: 'tool_use', id: `toolu_${played}`, name: 'work', input: {} };
    return responseOf(body, [text, call], 'tool_use', usage);
  }

  const work = { name: 'work', description: filler(tools), input: { type: 'object' }, timeoutMs: Infinity };
  const agent = createAgent({
    client: new Anthropic({ baseURL: 'http://127.0.0.1:9', apiKey: API_KEY, fetch }),
    model: MODEL,
    system: filler(prefix - tools),
    tools: [tool({ ...work, run: nextInput })],
    limits: { turns: Infinity, repeats: Infinity },
    store: memoryStore(),
    cache,
  });
  while (played < steps.length) {
    const { status, error, usage } = await agent.run(await nextInput(), { id });
    if (status !== 'completed') throw new Error(`${id} ended as ${status} at step ${played}. ${error?.message ?? ''}`);
    reported += usage.usd;
  }
  if (Math.abs(reported - meter.usd) > 1e-6)
    throw new Error(`${id} reported $${reported}, and was billed $${meter.usd}.`);
  // A conversation that never comes back can still be spent on.
  await clock.wait(DAY);
  return { usd: meter.usd, seen };
}
