// A back end for the AI SDK's useChat, for a shop's clerk. Refunds over $50 wait for their approval, even across a restart.
//
//   node examples/chat-server.js
//   curl -N 127.0.0.1:3000/api/chat --json \
//     '{"id":"demo","messages":[{"id":"1","role":"user","parts":[{"type":"text","text":"Refund order A-1"}]}]}'
//
// It has no sign-in, so it listens on this machine alone. docs/ui.md has the React side.
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import Anthropic from '@anthropic-ai/sdk';
import { createAgent, tool } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { chatResponse } from 'stopwise/ui';
import { z } from 'zod';

const MAX_BODY_BYTES = 10e6;
const orders = new Map([['A-1', { item: 'kettle', cents: 7900 }]]);

const findOrder = tool({
  name: 'find_order',
  description: 'Look up an order.',
  input: z.object({ orderId: z.string() }),
  effect: 'read',
  run: ({ orderId }) => orders.get(orderId) ?? 'There is no such order.',
});

const refund = tool({
  name: 'refund',
  description: 'Refund an order.',
  input: z.object({ orderId: z.string(), cents: z.number().int().positive() }),
  approval: ({ cents }) => cents > 5000,
  run({ orderId, cents }) {
    console.log(`Refunded ${cents} cents on ${JSON.stringify(orderId)}.`);
    return { refunded: cents };
  },
});

const store = fileStore('.stopwise');
const agent = createAgent({
  client: new Anthropic(),
  model: 'claude-sonnet-5-6',
  system: "You help a shop's clerk. Look an order up before you refund it.",
  tools: [findOrder, refund],
  limits: { turns: 10, usd: 0.5 },
  store,
});

async function route(request) {
  if (request.method !== 'POST' || request.url !== '/api/chat') return new Response('Not found.', { status: 404 });
  // Another site can make a browser post a form here, but not JSON.
  if (!request.headers['content-type']?.startsWith('application/json'))
    return new Response('Send JSON.', { status: 415 });
  if (!(Number(request.headers['content-length']) <= MAX_BODY_BYTES)) {
    return new Response('Send a Content-Length of at most 10 MB.', { status: 413 });
  }
  const body = await json(request).catch(() => undefined);
  if (!/^[\w-]{1,64}$/.test(body?.id ?? '')) return new Response("Send JSON with the chat's id.", { status: 400 });
  // Whoever names a run can read it, so the user's id comes first. Here that user is the shop's own clerk, who may approve.
  return chatResponse(agent, body, { store, id: `clerk/${body.id}`, canApprove: () => true });
}

const server = createServer(async (request, response) => {
  const answer = await route(request);
  response.writeHead(answer.status, Object.fromEntries(answer.headers));
  // When the client goes away, pipeline cancels the body, which pauses the run. Without fromWeb, it would do so only
  // at the next chunk.
  await pipeline(answer.body ? Readable.fromWeb(answer.body) : [], response).catch(() => {});
});

server.listen(Number(process.env.PORT ?? 3000), '127.0.0.1', () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}/api/chat`);
});
