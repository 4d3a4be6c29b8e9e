// A run with parallel reads, writes, an approval, a sub-agent and a distillation. Its model keeps no state, so that it
// can be crashed and resumed anywhere: each step follows from the last results that it is shown.
import { createAgent, tool } from 'stopwise';
import { call, thinking } from 'stopwise/testing';

export const WINDOW = 8000;
export const WRITES = ['w1', 'w2', 'child', 'big', 'w3'];

const read = (step, n) => call('read', { step, n });
const write = (step, name) => call('write', { step, name });
const STEPS = [
  [read(0, 1), read(0, 2), write(0, 'w1'), write(0, 'w2')],
  [call('helper', { task: 'Write child.' })],
  [read(2, 3), write(2, 'big')],
  ...[3, 4, 5, 6].map((step) => [read(step, step + 1)]),
  [write(7, 'w3')],
];

export function richModel({ body: { messages, system } }) {
  const calls =
    messages.findLast(({ role }) => role === 'assistant')?.content.filter(({ type }) => type === 'tool_use') ?? [];
  const answers = messages.findLast(({ role }) => role === 'user').content.filter(({ type }) => type === 'tool_result');
  const again = calls
    .filter((_, i) => /did not take effect/.test(answers[i].content))
    .map(({ name, input }) => call(name, input));
  const next = system
    ? [[write(0, 'child')], 'Child done.'][calls.length]
    : STEPS[calls.length ? (calls[0].input.step ?? 1) + 1 : 0];
  return [thinking('Next.'), ...(again.length > 0 ? again : [next ?? 'All done.'].flat())];
}

/** `effect(name)` is called for each write, and `seen(callId)` for each run of any tool. */
export function richAgent({ client, store, effect, seen = () => {} }) {
  const input = { type: 'object' };
  const tools = [
    tool({
      name: 'read',
      description: 'Reads.',
      input,
      effect: 'read',
      run: ({ n }, { callId }) => seen(callId) ?? `page ${n}`.padEnd(3900, '.'),
    }),
    tool({
      name: 'write',
      description: 'Writes.',
      input,
      approval: ({ name }) => name === 'big',
      async run({ name }, { callId }) {
        seen(callId);
        await effect(name);
        return `wrote ${name}`;
      },
    }),
  ];
  const common = { client, model: 'claude-sonnet-5-6', retry: { backoffMs: 1 } };
  const helper = createAgent({ ...common, system: 'You help.', tools }).asTool({
    name: 'helper',
    description: 'Helps.',
  });
  return createAgent({
    ...common,
    tools: [...tools, helper],
    store,
    context: { window: WINDOW },
    limits: { turns: 500 },
  });
}

/** What an operator who can see the ledger would decide. */
export function decisionsFor(pending, ledger) {
  const decide = ({ reason, input }) => {
    if (reason === 'approval') return { type: 'approve' };
    return ledger.includes(input.name) ? { type: 'result', value: `wrote ${input.name}` } : { type: 'not_run' };
  };
  return Object.fromEntries(pending.map((call) => [call.callId, decide(call)]));
}

/** Delivers the input, perhaps again, and sees the task to its end. */
export async function finishRichRun(agent, id, ledger) {
  let outcome = await agent.run('Do all the steps.', { id, inputId: 'only' });
  while (outcome.status === 'waiting')
    outcome = await agent.resume(id, { decisions: decisionsFor(outcome.pending, ledger()) });
  return outcome;
}
