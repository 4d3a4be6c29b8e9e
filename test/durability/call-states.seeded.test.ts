// Visits every state that one call, or two that share a key, can reach. The real fold and scheduler decide each step.
// This file stands in for `run/` and for the world: every step may end in every way, and may be cut off at any point.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { afterAttempt, CAN_BECOME, hasStarted, isUndecided } from '../../src/loop/call.js';
import { onCommand } from '../../src/loop/command.js';
import { ownAnswer, refusalAnswer } from '../../src/loop/decide/results.js';
import { Schedule } from '../../src/loop/decide/schedule.js';
import { apply } from '../../src/loop/fold/apply.js';
import { holderOf } from '../../src/loop/keys.js';
import { newCall, newRound, newState, resultOf } from '../../src/loop/state.js';
import { deferredOf, pendingOf } from '../../src/loop/views.js';
import { inFull, sampleOf } from '../support/sample.js';

const KEY = { value: 'k', tool: 't' };
const DECISIONS = [['approve'], ['deny', 'skipped'], ['result', 'ok'], ['result', 'error'], ['not_run', 'skipped']];
const ENDINGS = ['succeeded', 'failed', 'unknown', 'deferred'];

function product(choices) {
  return Object.entries(choices).reduce(
    (rows, [name, values]) => rows.flatMap((row) => values.map((value) => ({ ...row, [name]: value }))),
    [{}],
  );
}

/** One moment: the loop's state, what its process is doing, and what has truly happened to each call. */
class World {
  constructor(setting, ids, seen) {
    Object.assign(this, { setting, seen, effect: setting.effect, state: newState(), doing: {}, inspected: {} });
    this.calls = ids.map((id) => newCall({ type: 'tool_use', id, name: 'pay', input: {} }, [], 1));
    this.truth = Object.fromEntries(ids.map((id) => [id, {}]));
    this.state.callIds = new Set(ids);
    this.state.header = { createdAt: 0 };
    this.state.root.round = newRound([...this.calls]);
    this.state.root.task.meter.running = true;
  }

  fork() {
    const next = new World(this.setting, [], this.seen);
    const { root, overdue, callIds } = this.state;
    const { round, task } = root;
    const copies = new Map(
      [...(round?.calls ?? []), ...this.calls].map((call) => [call, { ...call, wait: call.wait && { ...call.wait } }]),
    );
    const copied = (calls) => [...calls].map((call) => copies.get(call));
    const byId = (calls) => new Map(copied(calls).map((call) => [call.id, call]));
    next.calls = copied(this.calls);
    Object.assign(next, { effect: this.effect, doing: { ...this.doing }, inspected: { ...this.inspected } });
    next.truth = Object.fromEntries(Object.entries(this.truth).map(([id, truth]) => [id, { ...truth }]));
    next.state.root.round = round && {
      ...round,
      calls: copied(round.calls),
      open: byId(round.open.values()),
      active: new Set(copied(round.active)),
    };
    Object.assign(next.state, { callIds, overdue: byId(overdue.values()) });
    next.state.root.task.meter.running = task.meter.running;
    next.state.keys.set(
      KEY.value,
      next.calls.filter(({ key }) => key).map((call) => ({ id: call.id, call })),
    );
    return next;
  }

  /** Two moments with one name have the same future. */
  get name() {
    const { round, task } = this.state.root;
    const calls = this.calls.map(({ id, state, key, late, superseded, wait }) => {
      const { mayHaveLanded, approved, deferred, isRepeat, ranAs } = this.truth[id];
      if (state.is === 'answered') return [state.result.kind, !key, !mayHaveLanded].join();
      const doing = this.doing[id]?.do;
      const truth = [!mayHaveLanded, !approved, !deferred, doing === 'run' && isRepeat, ranAs];
      return [JSON.stringify(state), !key, doing, this.inspected[id], late, superseded, wait?.expiresAt, truth].join();
    });
    return [calls.join(' | '), this.effect, !round, task.meter.running].join();
  }

  get running() {
    return this.state.root.task.meter.running;
  }

  call(id) {
    return this.calls.find((call) => call.id === id);
  }

  record(fact) {
    const before = this.calls.map(({ state }) => state.is);
    apply(this.state, { ...fact, at: 0 });
    // A kept call that is approved goes on as a copy.
    this.calls = this.calls.map((call) => this.state.root.round?.open.get(call.id) ?? call);
    this.calls.forEach(({ state }, i) => {
      if (state.is !== before[i]) this.seen.add(`${before[i]} --> ${state.is}`);
    });
  }

  answer(id, kind, more) {
    const type = this.state.overdue.has(id) ? { type: 'late', message: [] } : { type: 'result' };
    this.record({ ...type, call: id, content: '', kind, ...more });
  }

  due() {
    const { approval, approver, key, recover, store, parallel } = this.setting;
    const { effect } = this;
    const spec = { effect, parallel, recover: recover || undefined, agent: effect === 'agent' };
    const toolbox = { specs: new Map([['pay', spec]]) };
    return new Schedule({
      state: this.state,
      thread: this.state.root,
      plan: { toolbox, disabled: [], hasApprover: approver, hasStore: store },
      ownerOf: () => ({ toolbox }),
      isRival: () => true,
      busy: new Set(this.calls.filter(({ id }) => this.doing[id])),
      inspectionOf: ({ id, state }) =>
        ({
          valid: { key: key ? KEY : undefined, needsApproval: approval && isUndecided(state, effect) },
          changed: { key: key ? KEY : undefined, differs: true },
          invalid: { refusal: { as: 'invalid', text: '' } },
        })[this.inspected[id]],
    }).next();
  }

  perform(id, step) {
    if (step.do === 'record' || step.do === 'consult') this.record(step.fact);
    // The approver now sees the call as it has become.
    if (this.inspected[id] === 'changed' && this.call(id).state.is === 'awaiting_approval') {
      this.inspected[id] = 'valid';
      this.truth[id].approved = false;
    }
    if (step.do === 'refuse') this.answer(id, refusalAnswer(this.call(id), step.refusal).kind);
    else if (step.do === 'answer') this.answer(id, ownAnswer(this.call(id), step.with).kind);
    else if (step.do === 'share') this.answer(id, resultOf(this.call(step.holder)).kind === 'ok' ? 'ok' : 'skipped');
    else if (step.do !== 'record') this.doing[id] = step;
  }

  decide(id, [type, kind]) {
    const { state, key } = this.call(id);
    if (onCommand(this.state, { type: 'decide', callId: id, decision: { type }, at: 0 }).done) return;
    if (type === 'approve') {
      this.truth[id].approved = true;
      return this.record({ type, call: id });
    }
    const claims = type === 'result' && this.setting.key && !key && !hasStarted(state) && !resultOf({ state });
    if (claims && !holderOf(this.state, KEY.value, () => true))
      this.record({ type: 'claim', call: id, key: KEY.value });
    // The person has looked, and so is right.
    if (kind !== 'ok') this.truth[id].mayHaveLanded = false;
    this.answer(id, kind, { by: type });
  }

  /** The tool's code is about to run. Here the promises are either kept or broken. */
  run(id) {
    const truth = this.truth[id];
    const { approval, key } = this.setting;
    const hasEffects = this.effect === 'write' || this.effect === 'idempotent';
    if (truth.ranAs === 'write') throw new Error('a write started twice');
    if (truth.ranAs === 'idempotent' && this.effect !== 'idempotent') throw new Error('a call was repeated unsafely');
    if (approval && !truth.approved) throw new Error('a call started unapproved');
    if (this.inspected[id] === 'changed') throw new Error('a call started with a value that nobody approved');
    if (truth.deferred) throw new Error('a deferred call started again');
    const rival = Object.entries(this.truth).some(([other, its]) => other !== id && its.mayHaveLanded);
    if (key && hasEffects && rival) throw new Error('two calls with one key may both have landed');
    truth.isRepeat = Boolean(truth.mayHaveLanded);
    if (hasEffects) Object.assign(truth, { ranAs: this.effect, mayHaveLanded: true });
    this.doing[id] = { do: 'run' };
  }

  end(id, ending) {
    const truth = this.truth[id];
    if (ending === 'failed' && !truth.isRepeat) truth.mayHaveLanded = false;
    truth.deferred = ending === 'deferred';
    const type = afterAttempt(this.call(id).state, ending);
    if (type === 'result') this.answer(id, { succeeded: 'ok', vetoed: 'skipped' }[ending] ?? 'error');
    else this.record({ type, call: id });
  }

  /** By an ending, or without one, as after a crash or a hook that throws. */
  stop(status) {
    if (status) this.record({ type: 'end', status });
    this.state.root.task.meter.running = false;
    Object.assign(this, { doing: {}, inspected: {} });
  }

  /** Each way in which the step under way for a call can go on. */
  outcomesOf(id, step) {
    const otherwise = (world) => world.perform(id, step.otherwise);
    const deciding = (decisions) => decisions.map((decision) => (world) => world.decide(id, decision));
    const endings = this.effect === 'agent' ? ['succeeded', 'failed', 'suspended'] : ENDINGS;
    return {
      inspect: [
        'valid',
        'invalid',
        ...(this.truth[id].approved && !this.truth[id].mayHaveLanded ? ['changed'] : []),
      ].map((found) => (world) => {
        world.inspected[id] = found;
      }),
      consult: [otherwise, ...deciding(DECISIONS)],
      recover: [otherwise, ...deciding(DECISIONS.slice(2))],
      start: [
        (world) => world.end(id, 'vetoed'),
        (world) => {
          world.record({ type: 'start', call: id, effect: step.effect });
          world.doing[id] = { do: 'flush' };
        },
      ],
      flush: [
        (world) => world.run(id),
        (world) => {
          world.record({ type: 'unstart', call: id });
          world.stop('aborted');
        },
      ],
      run: endings
        .filter((ending) => this.setting.store || ENDINGS.indexOf(ending) < 3)
        .map((ending) => (world) => world.end(id, ending)),
    }[step.do].map((go) => (world) => {
      delete world.doing[id];
      go(world);
    });
  }

  moves() {
    if (!this.state.root.round && this.state.overdue.size === 0) return [];
    if (!this.state.root.round && this.running) return [(world) => world.stop('aborted')];
    if (!this.running) return this.setting.store ? this.reopenings() : [];
    const stops = [(world) => world.stop('aborted'), (world) => world.stop()];
    const due = this.due();
    if (due) return [(world) => world.perform(due.call.id, due.step), ...stops];
    const underWay = Object.entries(this.doing).flatMap(([id, step]) => this.outcomesOf(id, step));
    if (underWay.length > 0) return [...underWay, ...stops];
    const { root } = this.state;
    const decidable = pendingOf(root).length + deferredOf(root).length > 0;
    if (!decidable && this.effect !== 'agent') throw new Error('the task waits, and there is nothing to decide');
    if (!this.setting.store && this.effect !== 'agent') throw new Error('the task waits, and has no store');
    return [(world) => world.stop('waiting')];
  }

  reopenings() {
    const open = (world) => world.record({ type: 'open' });
    const relabels = this.effect === 'agent' || this.calls.length > 1 ? [] : ['read', 'idempotent', 'write'];
    return [
      open,
      ...['decline', 'keep'].map((waiting) => (world) => {
        const { facts } = onCommand(world.state, {
          type: 'input',
          input: { type: 'input', content: [] },
          waiting,
          at: 0,
        });
        for (const fact of facts) world.record(fact);
      }),
      (world) => {
        for (const { state, wait } of world.calls)
          if (state.is === 'awaiting_approval' || state.is === 'deferred') wait.expiresAt = 0;
        open(world);
      },
      ...relabels.map((effect) => (world) => open(Object.assign(world, { effect }))),
      ...this.calls.flatMap(({ id }) =>
        DECISIONS.map((decision) => (world) => open(world) ?? world.decide(id, decision)),
      ),
    ];
  }
}

/** Returns how many states there are, and adds the transitions that it saw to `seen`. */
function explore(setting, ids, seen) {
  const first = new World(setting, ids, seen);
  const worlds = new Map([[first.name, { world: first, parents: [] }]]);
  const withWayOut = new Set();
  for (const [name, node] of worlds) {
    try {
      const moves = node.world.moves();
      if (moves.length === 0) withWayOut.add(node);
      for (const move of moves) {
        const world = node.world.fork();
        move(world);
        const next = world.name;
        if (!worlds.has(next)) worlds.set(next, { world, parents: [] });
        worlds.get(next).parents.push(node);
      }
    } catch (cause) {
      throw new Error(`With ${JSON.stringify(setting)}, from ${name}: ${cause.message}`, { cause });
    }
  }
  for (const node of withWayOut) for (const parent of node.parents) withWayOut.add(parent);
  expect(withWayOut.size, `states with a way out, with ${JSON.stringify(setting)}`).toBe(worlds.size);
  return worlds.size;
}

const settings = (more) =>
  product({
    effect: ['read', 'idempotent', 'write', 'agent'],
    approval: [false, true],
    approver: [false, true],
    recover: [false, true],
    store: [false, true],
    ...more,
  }).filter(({ approval, approver, effect, recover }) => (approval || !approver) && !(effect === 'agent' && recover));

const transitions = Object.entries(CAN_BECOME).flatMap(([from, all]) => all.map((to) => `${from} --> ${to}`));

test('no write starts twice, nothing starts unapproved, and every state has a way out', () => {
  const seen = new Set();
  const alone = sampleOf(settings({ key: [false, true], parallel: [false] })).map((setting) =>
    explore(setting, ['a'], seen),
  );
  const pairs = sampleOf(settings({ key: [true], parallel: [true, false] })).map((setting) =>
    explore(setting, ['a', 'b'], seen),
  );
  expect(Math.min(...alone, ...pairs)).toBeGreaterThan(5);
  expect([...seen].filter((transition) => !transitions.includes(transition))).toEqual([]);
  if (!inFull) return;
  // The rest need a sub-agent with calls of its own, or a tool that gains a key or an approval between two processes.
  expect(transitions.filter((transition) => !seen.has(transition))).toEqual([
    'awaiting_key --> awaiting_approval',
    'awaiting_key --> interrupted',
    'awaiting_approval --> awaiting_key',
    'interrupted --> awaiting_key',
    'interrupted --> awaiting_agent',
    'awaiting_agent --> started',
    'awaiting_agent --> answered',
  ]);
}, 120_000);

test('the diagram in the manual is the table', () => {
  const page = readFileSync(new URL('../../docs/architecture.md', import.meta.url), 'utf8');
  const lines = ['stateDiagram-v2', '[*] --> proposed', ...transitions];
  expect(/```mermaid\n([^`]*)\n```/.exec(page)?.[1]).toBe(lines.join('\n  '));
});
