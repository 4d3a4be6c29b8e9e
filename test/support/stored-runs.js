// The application whose runs release 0.2 stored in test/fixtures, and the way in which each stored run is carried on.
// That release ran this same code to make test/fixtures/carried-on, so a change to its prompts or tools fails the tests.
import { createHash } from 'node:crypto';
import { createAgent, handoff, later, readRun, sharedBudget, tool } from 'stopwise';
import { mockClaude } from 'stopwise/testing';
import { openAgent } from './open-run.js';

export const SHOP_WINDOW = 6000;

/** `effect(what)` is called for each write. */
export function shopAgent({ client, store, effect }) {
  const input = { type: 'object', properties: { order: { type: 'integer' } }, required: ['order'] };
  const write = (name, options, result = `Did ${name}.`) =>
    tool({
      name,
      description: `The ${name} tool.`,
      input,
      ...options,
      async run({ order }) {
        await effect(`${name} ${order}`);
        return result;
      },
    });
  const pay = write('pay', { key: ({ order }) => order });
  const refund = write('refund', { approval: true, key: ({ order }) => order });
  const look = tool({
    name: 'look',
    description: 'Reads an order.',
    input,
    effect: 'read',
    run: ({ order }) => `Order ${order}.${' More.'.repeat(order)}`,
  });
  const common = { client, model: 'claude-sonnet-5-6', params: { max_tokens: 500 }, retry: { backoffMs: 0 } };
  const clerk = createAgent({ ...common, system: 'You keep the books.', tools: [pay, refund] }).asTool({
    name: 'clerk',
    description: 'Asks the clerk.',
    session: () => 'books',
  });
  const billing = createAgent({ ...common, system: 'You bill.', tools: [pay, refund] });
  const toBilling = handoff({ name: 'to_billing', description: 'Hands over.', to: billing });
  return createAgent({
    ...common,
    system: 'You run a shop.',
    tools: [look, pay, refund, write('ship', {}, later({ carrier: 'post' })), clerk, toBilling],
    context: { window: SHOP_WINDOW },
    budget: sharedBudget(store, 'shop', { usd: 10 }),
    store,
  });
}

function formatOneAgent({ client, store, effect }) {
  const run = ({ order }) => effect(`pay ${order}`) && 'Paid.';
  const pay = tool({ name: 'pay', description: 'Pays.', input: { type: 'object' }, run });
  const payer = createAgent({ client, model: 'claude-sonnet-5-6', tools: [pay] });
  return payer.with({ tools: [pay, payer.asTool({ name: 'helper', description: 'Helps.' })], store });
}

const agentOf = (name) => (name.startsWith('1-') ? formatOneAgent : name.includes('shop') ? shopAgent : openAgent);

/** Later releases add entries and events, so only those that make up a conversation are compared. */
const ENTRIES = ['input', 'request', 'reply', 'ask', 'approve', 'start', 'result', 'late', 'distilled', 'end'];
const EVENTS = ['turn_start', 'turn_end', 'tool_call', 'tool_result', 'late_result', 'decision', 'final', 'end'];
const only = (types, all) => all.flatMap(({ type }) => (types.includes(type) ? type : [])).join(' ');

function digestOf(value) {
  const text = JSON.stringify(value ?? null, (key, field) => (key === 'cache_control' ? undefined : field));
  return createHash('sha256').update(text).digest('hex').slice(0, 6);
}

/** Decides all that waits, finishes the task, and sends one more message. Gives what was sent, stored and emitted. */
export async function carryOn(name, store, id = 'r') {
  const [mock, writes, events] = [mockClaude(() => 'Done.'), [], []];
  const agent = agentOf(name)({ client: mock.client(), store, effect: (what) => writes.push(what) });
  const onEvent = (event) => events.push(event);
  const stored = (await store.read(id)).entries.length;

  let resumed = await agent.resume(id, { onEvent });
  const { pending, deferred, overdue } = await readRun(store, id);
  const decisions = [...pending, ...deferred, ...overdue].map(({ callId, reason }) => [
    callId,
    reason === 'approval' ? { type: 'approve' } : { type: 'result', value: 'It is done.' },
  ]);
  if (decisions.length > 0) resumed = await agent.resume(id, { onEvent, decisions: Object.fromEntries(decisions) });
  const next = await agent.run('And now?', { id, onEvent });

  const added = (await store.read(id)).entries.slice(stored).map((entry) => JSON.parse(entry));
  return {
    statuses: [resumed.status, next.status],
    writes,
    rejected: mock.rejected.length,
    requests: mock.requests.map(({ body: { system, messages } }) => [system, ...messages].map(digestOf).join(' ')),
    entries: only(ENTRIES, added),
    events: only(EVENTS, events),
  };
}
