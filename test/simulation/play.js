// Plays a scenario, move by move, and after each gathers all that has left the loop, for the checks.
import { checkHistory, encrypted, listRuns, memoryStore, readRun, sharedBudget } from 'stopwise';
import { uiMessages } from 'stopwise/ui';
import { all } from '../fleet/support.js';
import { sleep } from '../support/agents.js';
import { dying } from '../support/dying-store.js';
import { platformClient } from '../support/platforms.js';
import { deploy, MINUTE, toolNames } from './agents.js';
import { faultsIn } from './checks.js';
import { BATCH_MS, mocksOf } from './model.js';
import { ID, makeMove, openingOf } from './people.js';
import { newWorld } from './world.js';

export { ID };

const KEYS = [Buffer.alloc(32, 7).toString('base64')];
/** By shared budget, the agents whose bills it must cover. */
const PAYS_FOR = {
  customer: ['front', 'billing', 'clerk', 'auditor'],
  billing: ['billing', 'auditor'],
  clerk: ['clerk'],
};
/** The failures that the model's troubles can cause. */
const FAILURES = ['invalid_request', 'request_too_large', 'unreadable_input', 'overloaded'];

const calmly = (does) => ({ does, door: 'library', decision: 'approve', afterMinutes: 0, isCalm: true });
const LAST_MESSAGE = calmly('say');
/** A call can be approved, be put to its approver again and then be in doubt, and so can each call behind it. */
const MOST_DECISIONS = 12;

/** Whatever has happened, a run takes a new message once all that waits has been decided. */
async function* movesOf({ moves }, store) {
  yield* moves;
  for (let made = 0; made < MOST_DECISIONS; made++) {
    yield calmly('decide');
    const { pending = [], deferred = [] } = (await storedRun(store)) ?? {};
    if (pending.length + deferred.length === 0) break;
  }
  yield LAST_MESSAGE;
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const storedRun = (store) =>
  readRun(store, ID).catch((error) => (error.code === 'run_not_found' ? undefined : Promise.reject(error)));

/** A crash or a refusal can lose what somebody said, so they look in the store for their own words. */
function forgetWhatWasLost(world, entries) {
  const stored = entries.join();
  world.messages = world.messages.filter(({ number }) => stored.includes(openingOf(number)));
  world.current = world.messages.at(-1)?.number;
  world.late = world.late.filter(({ text }) => stored.includes(text));
}

/** Faults that need no check of their own to see. */
function* plainFaults({ move, outcome, errors, mocks, after, listed }) {
  const waiting = after && after.pending.length + after.deferred.length + after.overdue.length;
  if (after && (listed.status !== after.status || listed.waiting !== waiting))
    yield ['a listing is not the run', `${listed.status}, ${listed.waiting}; ${after.status}, ${waiting}`];
  for (const error of errors) {
    const isCrash = move.upset?.by === 'crash' && error.code === 'store_failed';
    if (!isCrash && !FAILURES.includes(error.code)) yield [`an error of ${error.code}`, error.stack];
  }
  for (const { rejection } of mocks.flatMap((mock) => mock.rejected)) yield ['the API rejected a request', rejection];
  for (const { message } of checkHistory(outcome?.messages ?? [])) yield ['a history is poisoned', message];
  if (outcome?.status === 'waiting' && outcome.pending.length + outcome.deferred.length === 0 && !outcome.batch)
    yield ['a task waits for nothing'];
}

/**
 * Stops at the first move after which a check fails. Gives its `faults`, the kinds of thing `seen` on the way, and the
 * `store`, `world` and `mocks` to look into. `spans()` gives those that have ended.
 */
export async function play(scenario, { spans = () => [], afterMove } = {}) {
  const [world, disk, seen] = [newWorld(), memoryStore(), new Set()];
  const store = scenario.encrypted ? encrypted(disk, { keys: KEYS }) : disk;
  const mocks = mocksOf(world, scenario.steps);
  const clientOf = (agent) => platformClient(scenario.platform, mocks[agent]);
  const billOf = (budget) => sum(PAYS_FOR[budget].map((agent) => mocks[agent].bill.usd));
  const budgetOf = (name, on = store) => sharedBudget(on, name, { usd: scenario.usd[name] });
  let [faults, number, billedBeforeTask, stoppedBy] = [[], 0, 0];

  for await (const move of movesOf(scenario, store)) {
    number++;
    world.isCalm = move.isCalm;
    await sleep(move.afterMinutes * MINUTE);
    if (move.redeploy) world.release[move.redeploy]++;
    const { by, at } = move.upset ?? {};
    // As many as three requests can be in flight, one for each sub-agent of a turn.
    if (by && by !== 'steer') world.cutOff += 3;
    const on = by === 'crash' ? dying(store, at, at % 2) : store;
    const [previous, billedBefore] = [world.current, billOf('customer')];
    const [before, turnsBefore] = [await storedRun(store), world.turns.length];
    const [events, streamed, logged] = [[], [], []];
    const outcome = await makeMove({
      ...{ world, scenario, move, number, events, streamed, logged },
      agent: deploy({ world, clientOf, store: on, scenario }),
      store: on,
      reader: store,
      budget: budgetOf('customer', on),
      before,
    }).catch((error) => void logged.push(error));
    // A task can outlast the page that began it, and a batch the job that sent it.
    while ((await disk.read(ID))?.held) await sleep(MINUTE);
    for (const mock of Object.values(mocks).filter(({ batches }) => batches.length > 0)) {
      await sleep(BATCH_MS);
      await mock.client().beta.messages.batches.list();
    }
    // A refresh that falls due at this very moment is billed before it is recorded, so let it end.
    await sleep(1);

    const { entries = [] } = (await store.read(ID)) ?? {};
    forgetWhatWasLost(world, entries);
    if (world.current !== previous) billedBeforeTask = billedBefore;
    const after = await storedRun(store);
    const [listed] = await all(listRuns(store));
    const page = [streamed, after && (await uiMessages(store, ID))];
    const billed = billOf('customer');
    const money = [
      { name: 'the task', ceiling: scenario.usd.task, billed: billed - billedBeforeTask },
      { name: 'the run', billed, counted: sum((after?.events ?? []).map(({ usage }) => usage?.usd ?? 0)) },
    ];
    for (const name of Object.keys(PAYS_FOR))
      money.push({
        name,
        ceiling: scenario.usd[name],
        billed: billOf(name),
        counted: await budgetOf(name).spent(),
        reserves: true,
      });
    const errors = [...logged, outcome?.error ?? []].flat();
    const requests = Object.values(mocks).flatMap((mock) => [...mock.requests, ...mock.counts, ...mock.refreshes]);

    faults = faultsIn({
      ...{ world, outcome, money, toolNames },
      outputs: { requests, entries, events, outcome, page, spans: spans(), errors: errors.map(String) },
      answers: { outcome: [outcome?.text, outcome?.output], 'stored run': after?.text, page },
      sealed: scenario.encrypted && [await disk.read(ID), await disk.read(ID, { fromCheckpoint: true })],
    });
    for (const [kind, details] of plainFaults({ move, outcome, errors, mocks: Object.values(mocks), after, listed }))
      faults.push({ kind, details });

    if (move === LAST_MESSAGE && !['completed', 'limit'].includes(outcome?.status))
      faults.push({ kind: 'the run is stuck', details: `${outcome?.status} ${outcome?.error?.message}` });
    const wasStopped = ['abort', 'stop'].includes(stoppedBy) && before.status === 'aborted';
    if (move.does === 'tend' && wasStopped && world.turns.length > turnsBefore)
      faults.push({ kind: 'tend resumed a stop' });
    if (outcome?.status === 'aborted' && after.updatedAt !== before?.updatedAt) stoppedBy = by;

    for (const { type, code } of after?.events ?? []) seen.add(type === 'notice' ? code : type);
    for (const kind of [outcome?.status, outcome?.error?.code, ...(outcome?.ignored ?? []).map(({ reason }) => reason)])
      seen.add(kind);
    if (mocks.front.batches.length > 0) seen.add('batch');
    if (move.does === 'tend' && number > 1 && outcome) seen.add('tended');
    if (after?.pending.some(({ laterMessages }) => laterMessages)) seen.add('kept');
    await afterMove?.({ store, seen, move, outcome, thrown: logged[0], faults });
    if (faults.length > 0) break;
  }
  return { faults, seen, store, world, mocks };
}
