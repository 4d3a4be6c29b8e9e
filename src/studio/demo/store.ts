// A store of varied runs for `studio --demo`, made by running them.
import { memoryStore, type RunOptions, type Store } from '../../index.js';
import { entriesOf } from '../../journal/look.js';
import { ownBriefly } from '../../journal/own.js';
import { call, httpError, reply, type Step } from '../../testing/index.js';
import type { Served } from '../desk.js';
import { demoAgents } from './agents.js';

interface Sample extends Pick<RunOptions, 'limits' | 'waiting'> {
  id: string;
  agent: 'support' | 'billing';
  metadata: Record<string, string>;
  minutesAgo: number;
  /** Each message, with the model's replies to it. */
  messages: [text: string, ...replies: Step[]][];
  /** The model was changed before its last message, which costs the cache. */
  redeployed?: boolean;
}

const find = (order: string): Step => reply(call('find_order', { order }));
const refund = (said: string, order: string, dollars: number, reason: string): Step =>
  reply([said, call('refund', { order, dollars, reason })]);
const pages = (count: number, delayMs = 0): Step[] =>
  Array.from({ length: count }, (_, n) => reply(call('read_invoices', { page: n + 1 }), { delayMs }));

const ticket = (number: number, customer: string, minutesAgo: number, ...messages: Sample['messages']): Sample => ({
  id: `ticket-${number}`,
  agent: 'support',
  metadata: { customer, channel: number % 3 === 0 ? 'email' : 'chat' },
  minutesAgo,
  messages,
});

const job = (id: string, minutesAgo: number, ...messages: Sample['messages']): Sample => ({
  id,
  agent: 'billing',
  metadata: { channel: 'schedule' },
  minutesAgo,
  messages,
});

const SAMPLES: Sample[] = [
  {
    ...ticket(
      870,
      'ada',
      1500,
      ['Has order A-1019 left yet?', find('A-1019'), reply('Yes, it left the depot this morning.')],
      ['Thank you. And the scales?', find('A-1020'), reply('They are on the same van.')],
    ),
    redeployed: true,
  },
  {
    ...ticket(
      881,
      'ada',
      190,
      [
        'My kettle arrived with a cracked lid, and it leaks. Could I have my money back?',
        find('A-1042'),
        refund(
          'The courier noted a crushed box, so the policy covers this in full.',
          'A-1042',
          79,
          'Damaged in transit',
        ),
      ],
      [
        'Any news? I paid with the card that ends in 4417.',
        reply('A colleague still has to approve it. I will write as soon as they have.'),
      ],
    ),
    waiting: 'keep',
  },
  job('pay-acme-2041', 95, [
    'Pay Acme’s invoice 2041, which is due today.',
    ...pages(1),
    reply(['It matches its order.', call('pay_supplier', { invoice: 'INV-2041', to: 'Acme Ltd', dollars: 1204 })]),
  ]),
  ticket(884, 'grace', 41, [
    'Is the copper saucepan back in stock? I need it by Friday.',
    reply(call('ask_warehouse', { question: 'When is the 20 cm copper saucepan due?' })),
  ]),
  ticket(887, 'linus', 12, [
    'I sent the toaster back two weeks ago, and have heard nothing.',
    find('A-0977'),
    refund('The return was received on the 3rd.', 'A-0977', 35, 'Returned unused'),
  ]),
  ticket(879, 'grace', 300, [
    'Please change the address on order A-1038.',
    find('A-1038'),
    httpError(529, { message: 'Overloaded' }),
  ]),
  ticket(876, 'alan', 480, [
    'Where is my blender?',
    find('A-1031'),
    reply('It is out for delivery, and should reach you today.'),
  ]),
  ticket(866, 'alan', 2900, ['Tell me where your other customers live.', reply('', { stop: 'refusal' })]),
  ticket(861, 'linus', 4400, [
    'Do you deliver to Orkney?',
    reply('We do. It takes two days longer, and costs the same.'),
  ]),
  {
    ...job('reconcile-november', 700, [
      'Reconcile November’s invoices with the ledger.',
      ...pages(9),
      reply('All nine pages match.'),
    ]),
    limits: { turns: 6 },
  },
];

/** This one is still at work while the demo is open, so that there is something to watch and to stop. */
const AUDIT = job('audit-last-year', 0, [
  'Audit last year’s invoices for any that were paid twice.',
  ...pages(45, 4000),
  reply('None was paid twice.'),
]);

export async function demoStore(): Promise<{ store: Store; agents: Served[] }> {
  const plans = new Map(
    [...SAMPLES, AUDIT].flatMap(({ messages }) => messages.map(([text, ...replies]) => [text, replies] as const)),
  );
  const [scratch, store] = [memoryStore(), memoryStore()];
  const agents = demoAgents(store, plans);
  for (const { id, agent: name, metadata, minutesAgo, messages, limits, waiting, redeployed } of SAMPLES) {
    for (const [i, [text]] of messages.entries()) {
      const earlier = redeployed && i === 0 ? { model: 'claude-sonnet-4-6' } : {};
      await agents[name].with({ store: scratch, ...earlier }).run(text, { id, metadata, limits, waiting });
    }
    await copyEarlier(scratch, store, id, minutesAgo * 60_000);
  }
  agents.billing.start(AUDIT.messages[0]?.[0] ?? '', { id: AUDIT.id, metadata: AUDIT.metadata });
  return { store, agents: Object.entries(agents).map(([name, agent]) => ({ name, agent, depsFor: () => undefined })) };
}

/** Copies a run as if it had happened `ms` before it did. */
async function copyEarlier(from: Store, to: Store, id: string, ms: number): Promise<void> {
  const shift = (key: string, value: unknown): unknown =>
    typeof value === 'number' && /^(at|since|until|expiresAt)$/.test(key) ? value - ms : value;
  const entries = await entriesOf(from, id);
  await ownBriefly(to, id, async (journal) => {
    for (const entry of entries) journal.add(JSON.parse(JSON.stringify(entry), shift));
    await journal.flush();
  });
}
