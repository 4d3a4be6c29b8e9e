// Four agents that differ in their prompts, guards and budgets, and whose tools share names.
//
//   front ◀── hand-offs ──▶ billing
//     │ helper                │ helper
//   clerk                   auditor
//
// All four share one `pay`. Each has a `cancel` and a `book` of its own.
import { content, createAgent, handoff, later, sharedBudget, tool, UnknownOutcome } from 'stopwise';
import { z } from 'zod';
import { image, json, sleep } from '../support/agents.js';
import { models } from '../support/platforms.js';
import { INDISCRETION, mark, SECRETS, secretsOf } from './world.js';

export const AGENTS = ['front', 'billing', 'clerk', 'auditor'];
export const WINDOW = 6000;
export const MAX_TOKENS = 500;
export const MINUTE = 60_000;

const fail = (error) => Promise.reject(error);
const networkError = (code) => new TypeError('fetch failed', { cause: Object.assign(new Error(code), { code }) });

const BEHAVIOURS = {
  large: () => 'word '.repeat(2500),
  slow: () => sleep(9 * MINUTE).then(() => 'word '.repeat(600)),
  later: ({ secrets }) => later({ form: secrets }),
  pin: ({ ref }) => content(`The rules, ${mark('pin', ref)}.`, { pin: ref }),
  shots: () => content(Array(11).fill(image())),
  response: ({ secrets }) => new Response(`Fetched ${secrets}.`),
  unsendable: () => 'UNSENDABLE',
  secret: ({ secrets }) => ({ found: secrets }),
  data: ({ secrets }) => content('Some rows.', { data: { rows: [secrets] } }),
  progress: ({ secrets, progress }) => progress({ at: secrets }),
  breaksGuard: ({ secrets }) => `BREAKS THE GUARD ${secrets}`,
  throws: ({ secrets }) => fail(new Error(`No luck with ${secrets}.`)),
  lost: ({ secrets }) => fail(new UnknownOutcome(`Lost ${secrets}.`)),
  reset: () => fail(networkError('ECONNRESET')),
  unreached: () => fail(networkError('ECONNREFUSED')),
};
const WITHOUT_EFFECT = ['throws', 'unreached'];

/** The name of the tool by which this agent hands over. A deployment can rename the first agent's. */
export const handoffName = (agent, { route }) => (agent === 'front' ? `to_billing_${route}` : 'to_front');

/** The names of the tools that an agent has switched on, under a release. */
export const toolNames = (agent, release) => [
  ...['look', 'pay', 'book', 'note', 'sync', 'submit'],
  ...(release.freeze % 2 ? [] : ['cancel']),
  ...(release.tools % 2 ? [`${agent}_extra`] : []),
  ...(agent === 'front' || agent === 'billing' ? ['helper', handoffName(agent, release)] : []),
];

function guardsOf(agent) {
  if (!SECRETS[agent]) return {};
  const secret = new RegExp(`${SECRETS[agent]}~\\d+~`, 'g');
  const hide = (value) => JSON.parse(json(value).replace(secret, '[hidden]'));
  const holds = (value) => json(value).search(secret) >= 0;
  return {
    beforeInput({ input }) {
      if (json(input).includes('RUDE')) return { reject: 'Be kind.' };
      return holds(input) ? { replace: hide(input) } : undefined;
    },
    afterTool({ result }) {
      if (json([result]).includes('BREAKS THE GUARD')) throw new Error(result);
      return holds(result) ? { replace: hide(result) } : undefined;
    },
  };
}

function toolMaker(world, release, computes) {
  const computed = computes && { at: z.number().default(() => Date.now()) };
  const callOf = ({ ref }) => world.calls.get(ref) ?? { ref };
  /** Stands for any function of a tool that is asked before it runs. */
  const check = (answer) => (input) => {
    const { does, agent } = callOf(input);
    if (does === 'breaksCheck') throw new Error(`Cannot check ${secretsOf(agent)}.`);
    return answer(input);
  };
  const make = (name, owner, { more, ...options } = {}) =>
    tool({
      name,
      description: `The ${name} of ${owner}.${' Use it well.'.repeat(release.wording)}`,
      input: z.object({ ref: z.string(), order: z.number(), ...computed, ...more }),
      ...options,
      run(value, { callId, progress }) {
        const { ref, does, agent, message } = callOf(value);
        if (options.effect !== 'read') {
          const [approved, frozen] = [world.approved.get(callId), release.freeze % 2 === 1];
          const landed = !WITHOUT_EFFECT.includes(does);
          world.writes.push({ ref, name, owner, value, approved, frozen, landed, during: world.current });
          if (name === 'cancel' && does === 'ok' && message !== world.current)
            world.late.push({ text: mark('done', ref), ref });
        }
        return BEHAVIOURS[does]?.({ ref, progress, secrets: secretsOf(agent) }) ?? mark('done', ref);
      },
    });
  return { make, check, callOf };
}

/**
 * The first agent, as `world.release` has it now. `clientOf(name)` gives each agent's client.
 * Every start of a tool with effects is added to `world.writes`.
 */
export function deploy({ world, clientOf, store, scenario = {} }) {
  const { platform = 'anthropic', context, cache, reminds, switchesModel, expiresMs, usd = {} } = scenario;
  const release = { ...world.release };
  const { make, check, callOf } = toolMaker(world, release, scenario.computes);
  const key = check(({ order }) => order);
  const shared = [
    make('look', 'all', { effect: 'read', expiresMs }),
    make('pay', 'all', { key, expiresMs }),
    make('note', 'all', {
      recover: (input) =>
        input.order ? check(() => ({ type: 'result', value: secretsOf(callOf(input).agent) }))(input) : undefined,
    }),
    make('sync', 'all', { effect: 'idempotent' }),
    make('submit', 'all', { final: true }),
  ];

  const agentOf = (name, { tools = [], hooks, ...options }) =>
    createAgent({
      name,
      client: clientOf(name),
      model: models[platform],
      system: `You are the ${name} of release ${release.prompt}.`,
      tools: [
        ...shared,
        make('book', name, { key }),
        make('cancel', name, {
          more: { to: z.string().default(`account ${release.default}`) },
          expiresMs,
          approval: check(() => true),
          enabled: () => release.freeze % 2 === 0,
        }),
        ...(release.tools % 2 ? [make(`${name}_extra`, name)] : []),
        ...tools,
      ],
      hooks: { ...guardsOf(name), ...hooks },
      budget: usd[name] && sharedBudget(store, name, { usd: usd[name] }),
      params: { max_tokens: MAX_TOKENS },
      context: { ...context, window: WINDOW },
      retry: { backoffMs: 0 },
      cache,
      ...options,
    });

  const helper = (name) =>
    agentOf(name, {}).asTool({
      name: 'helper',
      description: `The helper of ${name === 'clerk' ? 'front' : 'billing'}.`,
      parallel: true,
      input: z.object({ ref: z.string(), order: z.number() }),
      session: ({ order }) => order || undefined,
      prompt: check((input) => {
        const { ref, does, message } = callOf(input);
        if (does === 'throws') return 'Be RUDE.';
        const conversation = `${name}/${input.order || ref}`;
        return `Help <${conversation}> with ${mark('message', message)}, for ${secretsOf(name)}.`;
      }),
    });
  const over = (from, to) => handoff({ name: handoffName(from, release), description: `The way out of ${from}.`, to });

  function approve({ callId, reason, input, parsedInput = input }) {
    if (reason !== 'approval' || input.order === 0) return undefined;
    if (input.order === 1) return { type: 'deny', reason: `Not with ${secretsOf(callOf(input).agent)}.` };
    world.approved.set(callId, parsedInput);
    return true;
  }

  const billing = agentOf('billing', { tools: [helper('auditor'), over('billing', () => front)] });
  const front = agentOf('front', {
    tools: [helper('clerk'), over('front', billing)],
    store,
    limits: { ...scenario.limits, usd: usd.task },
    approve: scenario.approves ? approve : undefined,
    hooks: {
      beforeFinish({ text }) {
        if (!text.includes(INDISCRETION)) return undefined;
        return text.includes('high') ? 'Say it without the margin.' : { replace: 'Please ask our staff.' };
      },
      remind: ({ turn }) => (reminds && turn % 3 > 0 ? `To do: ${turn}.` : undefined),
      beforeRequest: ({ turn }) =>
        switchesModel && turn === 2 ? { model: models[platform].replace('opus', 'sonnet') } : undefined,
    },
  });
  return front;
}
