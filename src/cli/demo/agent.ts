// The demo's agent. The loop, the SDK, the store and the tools are real, and only the model is scripted.
import { appendFile, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Agent, createAgent, type Store, type Tool, tool } from '../../index.js';
import { fileStore } from '../../node.js';
import { broken, call, cutCall, type MockRequest, mockClaude, reply, type Step } from '../../testing/index.js';
import { blocksOf, textOf } from '../../util/api.js';
import { defaultModel } from '../client.js';
import { toolset } from '../toolset.js';

export const RUN_ID = 'demo';
export const TASK = 'Add up the invoices in this folder, and pay Acme the total.';
/** It stands for the bank: a line for each payment that was made. */
export const LEDGER = 'ledger.txt';

export const INVOICES = {
  'october.csv': 'item,dollars\nkettle,49\ntoaster,35\n',
  'november.csv': 'item,dollars\nblender,120\nscales,18\n',
};

export const storeIn = (dir: string): Store => fileStore(join(dir, 'runs'));

const resultsIn = ({ body }: MockRequest): string[] =>
  body.messages.flatMap(blocksOf).flatMap((block) => (block.type === 'tool_result' ? textOf(block.content ?? '') : []));

/** It comes from what the tools returned, so the answer is wrong if they are. */
function totalIn(request: MockRequest): number {
  const amounts = [
    ...resultsIn(request)
      .join('\n')
      .matchAll(/,(\d+)$/gm),
  ];
  return amounts.reduce((sum, [, amount]) => sum + Number(amount), 0);
}

const paced = (...content: Parameters<typeof reply>[0][]): Step => reply(content.flat(), { delayMs: 100 });

export const SCRIPT: Step[] = [
  paced('I will look for the invoices first.', call('glob', { pattern: '*.csv' })),
  broken(paced('There are two of them, and I will read both at the same time, to save a turn.'), 'drop'),
  paced('There are two. I will read both.', ...Object.keys(INVOICES).map((file_path) => call('read', { file_path }))),
  paced('Now the payment.', cutCall('pay', '{"to":"Acme","dollars":2')),
  (request) =>
    paced('That call was cut off, so I will make it again.', call('pay', { to: 'Acme', dollars: totalIn(request) })),
  (request) => paced(`The invoices come to $${totalIn(request)}. ${resultsIn(request).at(-1)}`),
];

export interface Moments {
  /** The money has moved, and the tool has not yet returned. */
  paid?(): Promise<void>;
  recovered?(): void;
}

function payTool(ledger: string, moments: Moments): Tool {
  return tool({
    name: 'pay',
    description: 'Pays a supplier.',
    input: {
      type: 'object',
      properties: { to: { type: 'string' }, dollars: { type: 'number' } },
      required: ['to', 'dollars'],
    },
    async run({ to, dollars }, { callId }) {
      const receipt = `Paid $${dollars} to ${to}.`;
      await appendFile(ledger, `${callId} ${receipt}\n`);
      await moments.paid?.();
      return receipt;
    },
    async recover(_input, { callId }) {
      const payment = (await readFile(ledger, 'utf8')).split('\n').find((line) => line.startsWith(`${callId} `));
      if (!payment) return { type: 'not_run' };
      moments.recovered?.();
      return { type: 'result', value: payment.slice(callId.length + 1) };
    },
  });
}

/** `url` is where the scripted model listens. It outlives the kill, with its cache, as the real API would. */
export async function demoAgent(dir: string, url: string, moments: Moments): Promise<Agent> {
  const tools = [...(await toolset({ dir })).tools, payTool(join(dir, LEDGER), moments)];
  // A mock's client takes no key or header from the environment.
  const client = mockClaude([]).client().withOptions({ baseURL: url, fetch });
  return createAgent({ client, model: defaultModel('anthropic'), tools, store: storeIn(dir) });
}
