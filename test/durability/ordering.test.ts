// Promises that hold only because of the order in which things happen. Breaking one changes no ordinary outcome.
import { memoryStore, UnknownOutcome } from 'stopwise';
import { call, httpError, reply } from 'stopwise/testing';
import { beforeEach, describe, expect, test } from 'vitest';
import { json, never, setup, sleep, slowRead, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

beforeEach(skipWaits);

/** A reply that goes on streaming for a while after its last call is whole. */
const slowly = (...calls) => reply([...calls, 'One moment.', 'Nearly there.'], { delayMs: 1000 });

/** What a process that died now would leave behind. */
async function copyOf(store, id) {
  const copy = memoryStore();
  const writer = await copy.open(id);
  await writer.append((await store.read(id)).entries);
  await writer.close();
  return copy;
}

describe('while a reply streams', () => {
  test('a plain read starts', async () => {
    const seen = [];
    const look = spy('look', { effect: 'read', run: () => seen.push(json(of('text'))) });
    const { run, of } = setup([slowly(call('look')), 'Done.'], { tools: [look] });
    await run();
    expect(seen).toEqual([expect.not.stringContaining('Nearly')]);
    expect(json(of('text'))).toContain('Nearly');
  });

  test('no more reads start than may overlap', async () => {
    const { read, most } = slowRead(60_000);
    const calls = Array.from({ length: 12 }, (_, n) => call('read', { n }));
    await setup([slowly(...calls), 'Done.'], { tools: [read] }).run();
    expect([most(), read.calls.length]).toEqual([10, 12]);
  });

  test('a read whose key is taken does not start', async () => {
    const look = spy('look', { effect: 'read', key: () => 1 });
    await setup([slowly(call('look')), slowly(call('look')), 'Done.'], { tools: [look] }).run();
    expect(look.calls).toHaveLength(1);
  });

  describe.each([
    ['always', true],
    ['for this input', ({ secret }) => secret],
    ['after a slow check', () => sleep(5000).then(() => true)],
  ])('a read that needs approval %s', (_, approval) => {
    const asking = (options) => {
      const look = spy('look', { effect: 'read', approval });
      return {
        look,
        ...setup([slowly(call('look', { secret: true }, { id: 'a' })), 'Done.'], { tools: [look], ...options }),
      };
    };

    test('starts only once it is approved', async () => {
      const { look, run, resume } = asking({ store: memoryStore() });
      expect([(await run('Go.', { id: 'r' })).status, look.calls]).toEqual(['waiting', []]);
      await resume('r', { decisions: { a: { type: 'approve' } } });
      expect(look.calls).toHaveLength(1);
    });

    test('never starts if it is denied', async () => {
      const { look, run } = asking({ approve: () => false });
      expect([(await run()).status, look.calls]).toEqual(['completed', []]);
    });
  });

  test.each([
    ['a write', 'write', []],
    ['an idempotent call', 'idempotent', []],
    ['a write that follows an early read', 'write', [call('look', { first: true })]],
  ])('a read does not overtake %s', async (_, effect, before) => {
    let balance = 0;
    const seen = [];
    const pay = spy('pay', { effect, run: () => sleep(10).then(() => ++balance) });
    const look = spy('look', { effect: 'read', run: () => seen.push(balance) });
    await setup([slowly(...before, call('pay'), call('look')), 'Done.'], { tools: [pay, look] }).run();
    expect(seen).toEqual([...before.map(() => 0), 1]);
  });
});

test.each(['an abort', 'a crash'])(
  'a write is not repeated after %s, though its tool is now idempotent',
  async (how) => {
    const controller = new AbortController();
    const store = memoryStore();
    let crashed = null;
    const write = spy('pay', {
      async run() {
        crashed = await copyOf(store, 'r');
        return never(controller.abort());
      },
    });
    const { run, agent } = setup([call('pay', {}, { id: 'a' }), 'Done.'], { tools: [write], store });
    await run('Go.', { id: 'r', signal: controller.signal });

    const relabelled = spy('pay', { effect: 'idempotent' });
    const outcome = await agent.with({ tools: [relabelled], store: how === 'a crash' ? crashed : store }).resume('r');
    expect(relabelled.calls).toEqual([]);
    expect(outcome).toMatchObject({ status: 'waiting', pending: [{ callId: 'a', reason: 'unknown_outcome' }] });
  },
);

describe('a result is durable before it is announced', () => {
  const RECEIPT = 'Receipt 4711';
  const lost = () => Promise.reject(new UnknownOutcome('The connection dropped.'));

  test.each([
    ['of a write', { run: () => RECEIPT }],
    ['of a write that failed', { run: () => Promise.reject(new Error(RECEIPT)) }],
    ['of an idempotent call', { effect: 'idempotent', run: () => RECEIPT }],
    ['that recover found', { run: lost, recover: () => ({ type: 'result', value: RECEIPT }) }],
  ])('the result %s', async (_, options) => {
    const order = [];
    const memory = memoryStore();
    async function open(id) {
      const writer = await memory.open(id);
      async function append(entries) {
        await sleep(100);
        await writer.append(entries);
        if (entries.some((entry) => entry.includes(RECEIPT))) order.push('durable');
      }
      return { ...writer, append };
    }
    const { run } = setup([call('pay'), 'Done.'], { tools: [spy('pay', options)], store: { ...memory, open } });
    await run('Go.', { onEvent: ({ type }) => type === 'tool_result' && order.push('announced') });
    expect(order.slice(0, 2)).toEqual(['durable', 'announced']);
  });
});

describe.each([
  ['an overloaded API', () => httpError(529), { retry: { attempts: 4 } }],
  ['empty replies', () => reply([]), {}],
  ['an unenforced schema', () => reply('{', { stop: 'schema_enforcement_failed' }), {}],
])('the tries spent on %s', (_, answer, options) => {
  /** Runs to the end, and keeps what a crash during each request would have left. */
  async function failing() {
    const store = memoryStore();
    const crashes = [];
    const step = async () => {
      crashes.push(await copyOf(store, 'r'));
      return answer();
    };
    const { run, resume, mock } = setup(step, { store, ...options });
    expect((await run('Go.', { id: 'r' })).status).toBe('failed');
    expect(crashes.length).toBeGreaterThan(1);
    return { crashes, resume, mock };
  }

  test('still count after a crash', async () => {
    const { crashes } = await failing();
    for (const [spent, store] of crashes.entries()) {
      const { resume, mock } = setup(answer, { store, ...options });
      expect([(await resume('r')).status, mock.requests.length]).toEqual(['failed', crashes.length - spent]);
    }
  });

  test('do not stop a person from resuming the failed run', async () => {
    const { resume, mock } = await failing();
    const first = mock.requests.length;
    await resume('r');
    expect(mock.requests.length).toBeGreaterThan(first);
  });
});
