// Plays a scenario: the people around one run make their moves, and everything is checked after each.
import { checkHistory, memoryStore, readRun, sharedBudget } from 'stopwise';
import { uiMessages } from 'stopwise/ui';
import { PADDING } from '../fleet/checkpoints.js';
import { sleep } from '../support/agents.js';
import { dying } from '../support/dying-store.js';
import { platformClient } from '../support/platforms.js';
import { deploy, MINUTE, toolNames } from './agents.js';
import { faultsIn } from './checks.js';
import { mocksOf } from './model.js';
import { mark, newWorld, secretsOf } from './world.js';

export const ID = 'r';
/** In dollars: a full window written to the cache, and a full reply. */
const MOST_PER_REQUEST = 0.07;
const IMPORTED = [
  { role: 'user', content: `Last week I gave you ${secretsOf('front')}.` },
  { role: 'assistant', content: 'So you did.' },
];

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const storedRun = (store) =>
  readRun(store, ID).catch((error) => (error.code === 'run_not_found' ? undefined : Promise.reject(error)));

function inputOf({ number, attaches }) {
  const text = `This is ${mark('message', number)}, with ${mark('CARD', number)} and ${mark('IBAN', number)}.`;
  const source = { type: 'url', url: `https://files.invalid/${attaches}-${number}.pdf` };
  return attaches
    ? [
        { type: 'document', source },
        { type: 'text', text },
      ]
    : text;
}

/** The person who decides sees only what `readRun` shows, but has looked, and so knows whether a write happened. */
function decide(world, { pending, deferred, overdue }, choice) {
  const decisionOn = (waiting) => {
    const { callId, reason, input, parsedInput = input } = waiting;
    const { ref, agent, conversation } = world.calls.get(input.ref);
    const result = { type: 'result', value: `${mark('answer', ref)} ${secretsOf(agent)}` };
    if (overdue.includes(waiting)) world.late.push({ text: mark('answer', ref), conversation });
    if (reason === 'unknown_outcome')
      return world.writes.some((write) => write.ref === ref && write.landed) ? result : { type: 'not_run' };
    if (reason !== 'approval' || choice === 'result') return result;
    if (choice === 'deny') return { type: 'deny', reason: `Not with ${secretsOf(agent)}.` };
    const amended = choice === 'amend' ? { ...parsedInput, to: 'another account' } : undefined;
    world.approved.set(callId, amended ?? parsedInput);
    return { type: 'approve', input: amended };
  };
  const waiting = [...pending, ...deferred, ...overdue];
  return Object.fromEntries(waiting.map((each) => [each.callId, { ...decisionOn(each), by: 'ada' }]));
}

function begin({ world, scenario, agent, budget, before }, { does, pick, attaches, decision }, number) {
  // Only a message names the customer's budget. A resume must remember it.
  if (before?.task && does === 'resume') return agent.start({ resume: ID });
  if (before?.task && does === 'decide')
    return agent.start({ resume: ID }, { decisions: decide(world, before, decision) });
  if (does === 'rude') return agent.start(`Something RUDE, with ${secretsOf('front')}.`, { id: ID, budget });

  const edited = does === 'edit' ? world.messages[pick % world.messages.length] : undefined;
  const repeated = does === 'again' ? world.messages.at(-1) : undefined;
  const message = repeated ?? { number, attaches, replaces: edited?.number };
  if (!repeated) world.messages.push(message);
  world.current = message.number;
  return agent.start(inputOf(message), {
    id: ID,
    inputId: `m${message.number}`,
    replaces: message.replaces && `m${message.replaces}`,
    history: scenario.imports && !before ? IMPORTED : undefined,
    metadata: number % 3 ? undefined : { padding: PADDING },
    budget,
  });
}

/** After a crash, the people look at the store to learn which of their words arrived. */
function forgetWhatWasLost(world, entries) {
  const stored = entries.join();
  world.messages = world.messages.filter(
    ({ number }) => stored.includes(`"m${number}"`) && stored.includes(`This is ${mark('message', number)}`),
  );
  world.current = world.messages.at(-1)?.number;
  world.late = world.late.filter(({ text }) => stored.includes(text));
}

/**
 * Stops at the first move after which a check fails. Gives its `faults`, the kinds of thing `seen` on the way, and the
 * `store`, `world` and `mocks` to look into. `spans()` gives those that have ended.
 */
export async function play(scenario, { spans = () => [], afterMove } = {}) {
  const [world, store, seen] = [newWorld(), memoryStore(), new Set()];
  const mocks = mocksOf(world, scenario.steps);
  const clientOf = (agent) => platformClient(scenario.platform, mocks[agent]);
  const bill = (...agents) => sum(agents.map((agent) => mocks[agent].bill.usd));
  const budgetOf = (name, on = store) => sharedBudget(on, name, { usd: scenario.usd[name] });
  const PAYS_FOR = { customer: Object.keys(mocks), billing: ['billing', 'auditor'], clerk: ['clerk'] };
  let [faults, billedBeforeTask] = [[], 0];

  for (const [index, move] of scenario.moves.entries()) {
    await sleep(move.afterMinutes * MINUTE);
    if (move.redeploy) world.release[move.redeploy]++;
    const { by, at } = move.upset ?? {};
    if (by && by !== 'steer') world.cutOff += 3;
    const on = by === 'crash' ? dying(store, at, at % 2) : store;
    const agent = deploy({ world, clientOf, store: on, scenario });
    const [before, previous, billedBefore] = [await storedRun(store), world.current, bill(...PAYS_FOR.customer)];
    const run = begin({ world, scenario, agent, budget: budgetOf('customer', on), before }, move, index + 1);

    const events = [];
    let [outcome, thrown] = [];
    try {
      for await (const event of run) {
        if (events.push(event) === at && by !== 'crash') run[by](`Use ${secretsOf('front')}.`);
      }
      outcome = await run.outcome;
    } catch (error) {
      thrown = error;
    }
    const { entries = [] } = (await store.read(ID)) ?? {};
    forgetWhatWasLost(world, entries);
    if (world.current !== previous) billedBeforeTask = billedBefore;

    const after = await storedRun(store);
    const page = after && (await uiMessages(store, ID));
    const billed = bill(...PAYS_FOR.customer);
    const money = [
      { name: 'the task', ceiling: scenario.usd.task, billed: billed - billedBeforeTask },
      { name: 'the run', billed, counted: sum((after?.events ?? []).map(({ usage }) => usage?.usd ?? 0)) },
    ];
    for (const [name, agents] of Object.entries(PAYS_FOR))
      money.push({ name, ceiling: scenario.usd[name], billed: bill(...agents), counted: await budgetOf(name).spent() });
    const requests = Object.values(mocks).flatMap((mock) => [...mock.requests, ...mock.counts, ...mock.refreshes]);
    faults = faultsIn({
      world,
      outcome: move.does === 'rude' ? undefined : outcome,
      toolNames,
      outputs: { requests, entries, events, spans: spans(), page, errors: [thrown?.message, outcome?.error?.message] },
      answers: { outcome: [outcome?.text, outcome?.output], 'stored run': after?.text, page },
      money,
      mostPerRequest: MOST_PER_REQUEST,
    });

    const fault = (kind, details) => faults.push({ check: 'sanity', kind, details });
    if (thrown && !(by === 'crash' && thrown.code === 'store_failed')) fault(`threw ${thrown.code}`, thrown.stack);
    for (const { rejection } of Object.values(mocks).flatMap((mock) => mock.rejected))
      fault('the API rejected a request', rejection);
    for (const problem of checkHistory(outcome?.messages ?? [])) fault('a history is poisoned', problem.message);
    if (outcome?.status === 'waiting' && outcome.pending.length + (outcome.deferred?.length ?? 0) === 0)
      fault('waits for nothing');
    if (
      outcome?.error &&
      !['invalid_request', 'request_too_large', 'unreadable_input', 'overloaded'].includes(outcome.error.code)
    )
      fault(`failed as ${outcome.error.code}`, outcome.error.message);

    for (const { type, code } of after?.events ?? []) seen.add(type === 'notice' ? code : type);
    seen.add(outcome?.status);
    await afterMove?.({ store, seen, move, outcome, thrown, faults });
    if (faults.length > 0) break;
  }
  return { faults, seen, store, world, mocks };
}
