// Starts the built studio on a store of its own, and talks to it as its pages do.
import { request } from 'node:http';
import { pathToFileURL } from 'node:url';
import { built, eventually, workspace } from '../cli/support.js';

/** Each message is the JSON of the calls to make, as `[name, input, id]`. Each write adds a line to the file `ledger`. */
const SHOP = `import { appendFileSync, writeFileSync } from 'node:fs';
import { createAgent, later, tool, UnknownOutcome } from '${built('index.js')}';
import { broken, call, mockClaude } from '${built('testing/index.js')}';
const here = (name) => new URL(name, import.meta.url);
writeFileSync(here('loaded'), '');
const define = (name, run, options) => tool({ name, description: 'A tool.', input: { type: 'object' }, run, ...options });
function refund(input, { deps }) {
  if (input.fails) throw new Error('The card was closed.');
  if (input.drops) throw new UnknownOutcome('The bank did not answer.');
  appendFileSync(here('ledger'), JSON.stringify(input) + ' for ' + deps?.customer + '\\n');
  return 'Paid.';
}
function model({ body: { messages } }) {
  const { text = '' } = messages.at(-1).content.at(-1);
  if (text === 'Stall.') return broken('Hello there.', 'stall');
  return text.startsWith('[[') ? JSON.parse(text).map(([name, input, id]) => call(name, input, { id })) : 'Done.';
}
export const deps = (id, metadata) => ({ customer: metadata?.customer });
export default createAgent({
  name: 'shop',
  client: mockClaude(model).client(),
  model: 'claude-sonnet-5-6',
  tools: [
    define('refund', refund, { approval: true }),
    define('lapse', refund, { approval: true, expiresMs: 1 }),
    define('pay', refund),
    define('ask', () => later('desk 4')),
  ],
});`;

export async function shop() {
  const space = await workspace([], { 'shop.mjs': SHOP });
  const agent = (await import(pathToFileURL(`${space.dir}/shop.mjs`).href)).default.with({ store: space.store });
  return {
    ...space,
    agent,
    /** Starts the run `id`, in which the model makes one call, whose id is the run's. */
    ask: (id, name, input = {}, options = {}) =>
      agent.run(JSON.stringify([[name, input, `call_${id}`]]), { id, ...options }),
    ledger: () => (space.has('ledger') ? space.read('ledger').trim().split('\n') : []),
    studio: (flags = ['--agent', 'shop.mjs'], options = {}) => launch(space, flags, options),
  };
}

export async function launch({ start }, flags, options) {
  const process = start(['studio', '--by', 'ada', ...flags], options);
  await eventually(() => {
    if (!process.seen.stdout.endsWith('\n')) throw new Error(`No address yet: ${process.seen.stderr}`);
  });
  const url = new URL(process.seen.stdout.trim());
  const href = (path) => `${url.origin}${path}${path.includes('?') ? '&' : '?'}${url.searchParams}`;

  /** `fetch` would not send a Host or an Origin of the test's choosing. */
  const send = (address, { method = 'GET', headers, body } = {}) =>
    new Promise((resolve, reject) => {
      request(address, { method, headers, agent: false }, async (response) => {
        const text = Buffer.concat(await response.toArray()).toString();
        resolve({ status: response.statusCode, headers: response.headers, text });
      })
        .on('error', reject)
        .end(body);
    });
  const post = async (path, { run, seen, ...fields }) => {
    const body = String(new URLSearchParams({ run: JSON.stringify(run), seen: JSON.stringify(seen), ...fields }));
    const { status, text } = await send(href(path), { method: 'POST', headers: { origin: url.origin }, body });
    return { status, ...JSON.parse(text) };
  };
  return {
    ...process,
    url,
    href,
    send,
    post,
    read: async (path) => (await send(href(path))).text.replace(/<[^>]*>/g, ' ').replace(/\s+/g, ' '),
    decide: (run, choice, seen = {}, fields = {}) =>
      post('/decide', { run, call: `call_${run}`, reason: 'approval', choice, seen, ...fields }),
  };
}
