// A run with a pin, a tool that unlocks, a reminder, guards, a typed sub-agent with a session, a deferred call, a
// hand-off, a final tool, and an edit that makes the model ask for all of it again. Its model keeps no state, so that
// it can be crashed and resumed anywhere.
import { content, createAgent, handoff, later, tool } from 'stopwise';
import { call, thinking } from 'stopwise/testing';

export const CARD = '4111111111111111';
export const OPEN_WRITES = ['edit', 'first note', 'question', 'refund', 'second note'];

const STEPS = [
  [['skill']],
  [
    ['write', 'edit'],
    ['review', 'first note'],
  ],
  [['ask', 'question']],
  [['to_billing']],
  [
    ['write', 'refund'],
    ['review', 'second note'],
  ],
  [['submit']],
];

export function openModel({ body: { messages, system } }) {
  const answers = messages.findLast(({ role }) => role === 'user').content;
  const results = answers.filter(({ type }) => type === 'tool_result');
  const made = results.length === 0 ? [] : messages.findLast(({ role }) => role === 'assistant').content.slice(1);
  const again = made.filter((_, i) => /did not take effect/.test(results[i].content));
  if (again.length > 0) return [thinking('Again.'), ...again.map(({ name, input }) => call(name, input))];
  if (JSON.stringify(system).includes('You review.'))
    return [thinking('Next.'), made.length > 0 ? 'Reviewed.' : call('write', { name: answers.at(-1).text })];
  const step = made.length > 0 ? made[0].input.step + 1 : 0;
  return [thinking('Next.'), ...STEPS[step].map(([tool, name]) => call(tool, { step, name }))];
}

/** `effect(name)` is called for each write, and `seen(callId)` for each run of any tool. */
export function openAgent({ client, store, effect, seen = () => {} }) {
  const define = (name, run, options) =>
    tool({
      name,
      description: `The ${name} tool.`,
      input: { type: 'object' },
      ...options,
      run: (input, { callId }) => seen(callId) ?? run(input),
    });
  const writing =
    (result) =>
    async ({ name }) => {
      await effect(name);
      return result;
    };
  const key = ({ name }) => name;
  const write = (options) => define('write', writing(`Charged ${CARD}.`), { key, ...options });
  const common = { client, model: 'claude-sonnet-5-6', retry: { backoffMs: 1 } };
  const review = createAgent({ ...common, system: 'You review.', tools: [write()] }).asTool({
    name: 'review',
    description: 'Reviews.',
    input: { type: 'object' },
    prompt: key,
    session: () => 'reviewer',
  });
  const mask = (text) => ({ replace: text.replaceAll(CARD, '[card]') });
  const hooks = {
    beforeInput: ({ input }) => mask(input),
    afterTool: ({ result }) => (result.includes(CARD) ? mask(result) : undefined),
    remind: ({ turn }) => `This is turn ${turn}.`,
  };
  const submit = define('submit', () => 'submitted', { final: true, effect: 'idempotent' });
  const billing = createAgent({ ...common, system: 'You bill.', tools: [write(), review, submit], hooks });
  return createAgent({
    ...common,
    system: 'You plan.',
    tools: [
      define('skill', () => content('Be brief.', { pin: 'skill', data: { words: 2 } }), { effect: 'read' }),
      write({ enabled: ({ turn }) => turn > 1 }),
      define('ask', writing(later({ choices: 2 })), { key }),
      review,
      handoff({ name: 'to_billing', description: 'Hands over.', to: billing }),
    ],
    hooks,
    store,
  });
}

/** What an operator who can see the ledger would decide, and the answer to each question. */
export function openDecisions({ pending, deferred = [] }, ledger) {
  const decide = ({ input }) =>
    ledger.includes(input.name) ? { type: 'result', value: `Charged ${CARD}.`, by: 'operator' } : { type: 'not_run' };
  return Object.fromEntries([...pending, ...deferred].map((call) => [call.callId, decide(call)]));
}

export const OPEN_INPUTS = [
  [`Refund ${CARD}.`, { inputId: 'first' }],
  [`Please refund ${CARD}.`, { inputId: 'edited', replaces: 'first' }],
];

/** Delivers each input, perhaps again, and sees its task to the end. */
export async function finishOpenRun(agent, id, ledger) {
  let outcome;
  for (const [input, options] of OPEN_INPUTS) {
    outcome = await agent.run(input, { id, ...options });
    while (outcome.status === 'waiting')
      outcome = await agent.resume(id, { decisions: openDecisions(outcome, ledger()) });
  }
  return outcome;
}
