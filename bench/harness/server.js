// The mock's process. It serves one job at a time, each from a new `mockClaude` with an empty cache and bill.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { mockClaude } from 'stopwise/testing';
import { scriptOf } from './script.js';
import { withThreads } from './threads.js';

async function relay(fetch, blockMs, request, response) {
  const { method, headers } = request;
  const answer = await fetch(`http://127.0.0.1${request.url}`, { method, headers, body: await text(request) });
  response.writeHead(answer.status, Object.fromEntries(answer.headers));
  const write = (bytes) => new Promise((written) => response.write(bytes, written));
  for await (const chunk of answer.body) {
    // A model spends its time inside a call, and `delayMs` pauses between blocks. That would hold back a loop which
    // starts a call when the next block opens.
    const inside = blockMs ? Buffer.from(chunk).indexOf('event: content_block_delta') : -1;
    if (inside > 0 && Buffer.from(chunk).includes('"type":"tool_use"')) {
      await write(chunk.subarray(0, inside));
      await sleep(blockMs);
      await write(chunk.subarray(inside));
    } else {
      await write(chunk);
    }
  }
  response.end();
}

let current;

async function open(job) {
  // No model writes megabytes in one reply, so for a large input a token stands for more characters.
  const charsPerToken = Math.max(4, job.inputChars / 20_000);
  const mock = mockClaude(scriptOf(job), { record: false, charsPerToken });
  const fetch = withThreads(mock.fetch);
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    relay(fetch, job.blockMs, request, response).catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  current = { mock, server };
  return `http://127.0.0.1:${server.address().port}`;
}

function close() {
  const { mock, server } = current;
  server.close().closeAllConnections();
  return { bill: mock.bill, rejections: mock.rejected.map(({ rejection }) => rejection) };
}

process.on('message', async ({ job }) => process.send(job ? await open(job) : close()));
process.on('disconnect', () => process.exit());
