// A run that gives each of the report's questions an answer. `pass(ms)` moves the clock on.
import { content, createAgent, handoff, later, tool, UnknownOutcome } from 'stopwise';
import { call, httpError, mockClaude, thinking } from 'stopwise/testing';

const model = 'claude-sonnet-5-6';
const RULES = Array.from(
  { length: 120 },
  (_, n) => `${n + 1}. Check the order, the delivery and the policy before you promise the customer anything.`,
).join('\n');
export const LOG = '2026-03-02 09:14:07 depot=Leeds parcel=A-1042 scan=ok weight=1.4kg\n'.repeat(900);

const search = {
  type: 'server_tool_use',
  id: 'srvtoolu_1',
  name: 'web_search',
  input: { query: 'K200 kettle recall' },
};
const searched = {
  type: 'web_search_tool_result',
  tool_use_id: search.id,
  content: [{ type: 'web_search_result', url: 'https://example.com/k200', title: 'No recall', encrypted_content: 'x' }],
};
const named = (id, name, input) => call(name, input, { id: `toolu_${id}` });

/** It ends as `waiting`, for the approval of `toolu_email`. */
export async function incident(store, id, pass) {
  const takes = (ms, value) => () => {
    pass(ms);
    return typeof value === 'function' ? value() : value;
  };
  const define = (name, description, run, options = { effect: 'read' }) =>
    tool({ name, description, input: { type: 'object' }, run, ...options });
  const clientOf = (...steps) => mockClaude(steps.map((step, n) => takes(1800 + (n % 3) * 900, step))).client();

  const policy = createAgent({
    model,
    system: 'You answer questions on the refund policy.',
    client: clientOf(call('search_policy', { query: 'damaged in transit' }), 'It is refunded in full within 30 days.'),
    tools: [define('search_policy', 'Searches the policy.', takes(400, 'Section 4: full refund within 30 days.'))],
  });
  const client = clientOf(
    [
      thinking('The order comes first, then its delivery.'),
      'I will look up the order and its delivery.',
      named('order', 'find_order', { orderId: 'A-1042' }),
      named('log', 'courier_log', { orderId: 'A-1042' }),
    ],
    httpError(529, { message: 'Overloaded' }),
    [
      search,
      searched,
      'There is no recall. I will ask for a photo.',
      named('photo', 'ask_customer', { for: 'a photo' }),
    ],
    ['The box was crushed.', named('policy', 'policy', { task: 'Is a refund due for damage in transit?' })],
    named('billing', 'to_billing', {}),
    [named('refund', 'refund', { orderId: 'A-1042', cents: 9900 }), named('voucher', 'voucher', { cents: 5000 })],
    [
      'The refund is paid. I will tell the customer.',
      named('email', 'send_email', {
        to: 'sam@example.com',
        body: 'Hello Sam,\n\nWe have refunded $79.00 for the kettle.',
      }),
    ],
    'I refunded $79.00 for order A-1042, and told the customer.',
  );
  const timeout = () => Promise.reject(new UnknownOutcome('The bank did not answer.'));
  const billing = createAgent({
    client,
    model,
    cache: '5m',
    system: `You work in billing, and can move money.\n${RULES}`,
    tools: [
      define('refund', 'Refunds an order to the card that paid for it.', takes(3000, timeout), { approval: true }),
      define('voucher', 'Issues a voucher.', () => 'Issued.', { approval: true }),
      define('send_email', 'Sends the customer an email.', takes(300, 'Sent.'), { approval: true }),
    ],
  });
  const order = content('A K200 kettle, $79.00, delivered on 2 March.', { pin: 'order', data: { cents: 7900 } });
  const agent = createAgent({
    client,
    model,
    store,
    cache: '5m',
    retry: { backoffMs: 1 },
    system: `You are the first line of support.\n${RULES}`,
    tools: [
      define('find_order', 'Finds an order by its id.', takes(600, order)),
      define('courier_log', 'Gives every scan of a parcel.', takes(2400, LOG)),
      define('ask_customer', 'Asks the customer, who answers later.', () => later({ form: 'upload' })),
      policy.asTool({ name: 'policy', description: 'Answers questions on the refund policy.' }),
      handoff({ name: 'to_billing', description: 'Hands over to billing.', to: billing }),
      { type: 'web_search_20250305', name: 'web_search' },
    ],
  });

  const after = (ms, decisions) => takes(ms, () => agent.resume(id, { decisions }))();
  await agent.run('Ticket 881: the kettle arrived broken.', {
    id,
    metadata: { customer: 'cus_4417', queue: 'returns' },
  });
  await after(42 * 60_000, {
    toolu_photo: { type: 'result', value: 'The photo shows a crushed box.', by: 'the portal' },
  });
  await after(95_000, {
    toolu_refund: { type: 'approve', input: { orderId: 'A-1042', cents: 7900 }, by: 'alice' },
    toolu_voucher: { type: 'deny', reason: 'The refund is enough.', by: 'alice' },
  });
  await after(60_000, { toolu_refund: { type: 'result', value: 'Refund re_881 was paid.', by: 'bob' } });
  return agent;
}
