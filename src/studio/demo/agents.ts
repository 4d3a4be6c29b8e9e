// The demo's agents. The loop and the tools are real, and only the model is scripted.
import { type Agent, createAgent, later, type Store, type Tool, tool, UnknownOutcome } from '../../index.js';
import { type MockRequest, mockClaude, reply, type Step } from '../../testing/index.js';
import type { ToolOptions } from '../../tools/tool.js';
import { blocksOf, textOf } from '../../util/api.js';

/** The replies to one message, in order. After the last, the model reports the latest result. */
export type Plans = ReadonlyMap<string, readonly Step[]>;

const DAY_MS = 86_400_000;
const REFUNDED_ALREADY = 'A-0977';

/** It keeps no state, so a run can be decided, stopped and resumed in any order. */
function modelFor(plans: Plans): (request: MockRequest) => Step {
  return ({ body: { messages } }) => {
    const planIn = (index: number) =>
      messages[index]?.role === 'user'
        ? blocksOf(messages[index]).flatMap((block) => (block.type === 'text' && plans.get(block.text)) || [])
        : [];
    const start = messages.findLastIndex((_, index) => planIn(index).length > 0);
    const step = planIn(start)[messages.slice(start).filter(({ role }) => role === 'assistant').length];
    const result = messages.flatMap(blocksOf).findLast((block) => block.type === 'tool_result');
    return (
      step ?? reply(`${result?.is_error ? 'I could not do that.' : 'That is done.'} ${textOf(result?.content ?? '')}`)
    );
  };
}

type Fields = Record<string, string | number>;
type Policy = Pick<ToolOptions, 'effect' | 'expiresMs'> & { approval?: boolean; run(input: Fields): unknown };

function define(name: string, description: string, fields: string[], { run, ...policy }: Policy): Tool {
  const properties = Object.fromEntries(
    fields.map((field) => [field, { type: /dollars|page/.test(field) ? 'number' : 'string' }]),
  );
  const input = { type: 'object', properties, required: fields } as { type: 'object' };
  return tool({ name, description, input, ...policy, run: (given) => run(given as Fields) });
}

const SUPPORT = [
  define('find_order', 'Finds an order and its delivery.', ['order'], {
    effect: 'read',
    run: ({ order }) =>
      `Order ${order} was paid by card.\n${'Scanned at the depot, and out for delivery.\n'.repeat(60)}`,
  }),
  define('refund', 'Refunds an order to its card.', ['order', 'dollars', 'reason'], {
    approval: true,
    expiresMs: 2 * DAY_MS,
    run({ order, dollars }) {
      if (order === REFUNDED_ALREADY) throw new Error(`The card issuer says that ${order} was already refunded.`);
      return `Refunded $${dollars} for order ${order}.`;
    },
  }),
  define('ask_warehouse', 'Asks the warehouse, which answers later.', ['question'], {
    effect: 'read',
    run: () => later({ queue: 'Leeds, bay 4' }),
  }),
];

const BILLING = [
  define('read_invoices', 'Reads a page of invoices.', ['page'], {
    effect: 'read',
    run: ({ page }) => `Page ${page}\n${'INV-20417, Acme Ltd, 1,204.00 USD, paid\n'.repeat(40)}`,
  }),
  define('pay_supplier', 'Pays an invoice by bank transfer.', ['invoice', 'to', 'dollars'], {
    run() {
      throw new UnknownOutcome('The bank did not answer.');
    },
  }),
];

export function demoAgents(store: Store, plans: Plans): Record<'support' | 'billing', Agent<unknown>> {
  const client = mockClaude(modelFor(plans), { record: false }).client();
  const common = { client, store, model: 'claude-sonnet-5-6', retry: { attempts: 2, backoffMs: 1 } };
  const policy = 'Refund goods that arrive damaged, and ask before you promise anything else.\n';
  const rules = 'Pay an invoice only once, and only if it matches its order.\n';
  return {
    support: createAgent({
      ...common,
      name: 'support',
      system: `You answer a kitchen shop’s customers.\n${policy.repeat(120)}`,
      tools: SUPPORT,
    }),
    billing: createAgent({
      ...common,
      name: 'billing',
      system: `You keep a kitchen shop’s books.\n${rules.repeat(120)}`,
      tools: BILLING,
    }),
  };
}
