// Stored runs worth a report. Each takes a store and an id, and goes through the real loop.
import { createAgent, tool } from 'stopwise';
import { broken, call, httpError, mockClaude, reply, thinking } from 'stopwise/testing';
import { gate, sleep } from '../support/waiting.js';

const model = 'claude-sonnet-5-6';
const define = (name, run, options = { effect: 'read' }) =>
  tool({ name, description: `The ${name} tool.`, input: { type: 'object' }, run, ...options });

/** Overlapping reads, a retry, a sub-agent and an approval. `pace` is a typical wait, in milliseconds. */
export async function shortRun(store, id, pace = 30) {
  const paced = (...content) => reply(content, { delayMs: pace });
  const slow = (turns, value) => () => sleep(pace * turns).then(() => value);
  // One read waits for the other to start, so that they overlap however long the machine stalls between them.
  const tracking = gate();
  const policy = createAgent({
    model,
    client: mockClaude([
      paced(call('search_policy', { query: 'damaged in transit' })),
      paced('Goods damaged in transit are refunded in full within 30 days.'),
    ]).client(),
    tools: [define('search_policy', slow(2, 'Section 4: damage in transit. Full refund within 30 days.'))],
  });
  const agent = createAgent({
    model,
    store,
    system: 'You are a careful support agent. '.repeat(300),
    retry: { backoffMs: pace * 3 },
    client: mockClaude([
      paced(
        thinking('The order and its delivery can be looked up together.'),
        'I will look up the order and its delivery.',
        call('find_order', { orderId: 'A-1042' }),
        call('track_parcel', { orderId: 'A-1042' }),
      ),
      broken(paced('The parcel was damaged, so I will check the policy.'), 'error'),
      paced('The parcel was damaged, so I will check the policy.', call('policy', { task: 'Is a refund due?' })),
      paced(call('refund', { orderId: 'A-1042', cents: 7900 }, { id: 'toolu_refund' })),
      paced('I refunded $79.00 for order A-1042. The kettle was damaged in transit, which the policy covers in full.'),
    ]).client(),
    tools: [
      define('find_order', () => tracking.then(slow(4, { item: 'Kettle', cents: 7900 }))),
      define('track_parcel', () => {
        tracking.open();
        return tracking.then(slow(5, 'Delivered. The driver noted a crushed box.'));
      }),
      define('refund', slow(2, 'Refund re_881 was paid.'), { approval: true }),
      policy.asTool({ name: 'policy', description: 'Answers questions on the refund policy.' }),
    ],
  });
  await agent.run('Ticket 881: the kettle arrived broken.', { id });
  await sleep(pace * 4);
  return agent.resume(id, { decisions: { toolu_refund: { type: 'approve' } } });
}

export function failedRun(store, id, pace = 5) {
  const overloaded = httpError(529, { message: 'Overloaded' });
  const script = [
    reply(['I will read the ledger.', call('query', { sql: 'select * from ledger' })], { delayMs: pace }),
  ];
  return createAgent({
    model,
    store,
    retry: { attempts: 3, backoffMs: pace },
    client: mockClaude([...script, overloaded, overloaded, overloaded]).client(),
    tools: [define('query', () => sleep(pace).then(() => Promise.reject(new Error('The table ledger is locked.'))))],
  }).run('Reconcile the November ledger.', { id });
}

/** Long enough to be distilled. Each result has about `resultChars` characters, and its page's own mark. */
export function longRun(store, id, { turns = 300, resultChars = 3000, pace = 0 } = {}) {
  let turn = 0;
  let stumbled = 0;
  const script = () => {
    if (turn % 70 === 69 && stumbled < turn) {
      stumbled = turn;
      return httpError(529, { message: 'Overloaded' });
    }
    if (++turn === turns) return `I audited ${turns - 1} pages of invoices, and found three that were paid twice.`;
    const pages = turn % 9 === 0 ? [turn, -turn] : [turn];
    const notes = `Page ${turn - 1} is in order. ${'Its totals match the ledger. '.repeat((turn * 7) % 23)}`;
    return reply([notes, ...pages.map((page) => call('read_invoices', { page }))], { delayMs: pace });
  };
  const read = async ({ page }) => {
    if (pace) await sleep(pace * (1 + (Math.abs(page) % 5)));
    const rows = (resultChars / 40) * (0.5 + ((Math.abs(page) * 37) % 100) / 100);
    return `mark-${page}-end\n${'INV-20417, Acme Ltd, 1,204.00 USD, paid\n'.repeat(rows)}`;
  };
  return createAgent({
    model,
    store,
    limits: { turns },
    retry: { backoffMs: 1 + pace * 20 },
    context: { window: 100_000 },
    client: mockClaude(script, { record: false, deltaChars: 1000 }).client(),
    tools: [define('read_invoices', read)],
  }).run('Audit last year’s invoices, and list any that were paid twice.', { id });
}
