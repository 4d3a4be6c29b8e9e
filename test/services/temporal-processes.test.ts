import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readRun } from 'stopwise';
import { temporalClient } from 'stopwise/temporal';
import { call, mockClaude, reply } from 'stopwise/testing';
import { expect, onTestFinished, test } from 'vitest';
import { tempDir } from '../stores/support.js';
import { CARD, OPEN_INPUTS, OPEN_WRITES, openDecisions, openModel } from '../support/open-run.js';
import { forkWorker, PATIENTLY, results, said, useCluster } from './cluster.js';
import { AGENTS, readLedger } from './payments.js';

const cluster = useCluster();

async function setUp(script, agent = 'payments') {
  const mock = mockClaude(script, { record: false });
  const api = await mock.listen();
  onTestFinished(api.close);
  onTestFinished(() => expect(mock.rejected).toEqual([]));
  const [ledger, taskQueue] = [join(tempDir(), 'ledger'), crypto.randomUUID()];
  const { client, store } = cluster;
  return {
    id: crypto.randomUUID(),
    runs: temporalClient({ agent: AGENTS[agent](mock.client(), ledger), client, store, taskQueue }),
    work: (options = {}) => forkWorker(cluster, { agent, taskQueue, ledger, baseURL: api.url, ...options }),
    paid: () => readLedger(ledger),
  };
}

test("a killed worker's run moves on within 15 seconds, and its write goes to recover", async () => {
  let askedAgain = 0;
  const finish = () => {
    askedAgain = performance.now();
    return 'Done.';
  };
  const { id, runs, work, paid } = await setUp([call('pay_traceably', { invoice: 1, afterMs: 500_000 }), finish]);
  const workers = await Promise.all([work(), work()]);
  await runs.start('Pay.', { id });
  await expect.poll(paid, PATIENTLY).toHaveLength(1);
  const killed = performance.now();
  await workers.find(({ child }) => child.pid === paid()[0].pid).stop('SIGKILL');
  expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
  expect(paid()).toHaveLength(1);
  // The sum of fixed timeouts, and not a measure of speed.
  expect(askedAgain - killed).toBeLessThan(15_000);
});

test('an approval that is given while every worker is dead is carried out by the next', async () => {
  const { id, runs, work, paid } = await setUp([call('pay_with_approval', { invoice: 1 }), 'Done.']);
  const workers = await Promise.all([work(), work()]);
  await runs.start('Pay.', { id });
  await runs.outcome(id);
  await Promise.all(workers.map((worker) => worker.stop('SIGKILL')));
  const { pending } = await runs.status(id);
  await runs.decide(id, { [pending[0].callId]: { type: 'approve' } });
  expect(paid()).toEqual([]);
  await work();
  expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
  expect(paid()).toHaveLength(1);
});

test('SIGTERM in the midst of a write lets it finish, and the run goes on elsewhere', async () => {
  const script = [call('pay', { invoice: 1, afterMs: 2000 }), call('pay', { invoice: 2 }), 'Done.'];
  const { id, runs, work, paid } = await setUp(script);
  const first = await work();
  await runs.start('Pay.', { id });
  await expect.poll(paid, PATIENTLY).toHaveLength(1);
  expect(await first.stop('SIGTERM')).toBe(0);
  const second = await work();
  expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
  expect(paid().map(({ pid }) => pid)).toEqual([first.child.pid, second.child.pid]);
});

test('a run with every feature makes each write once, though workers die in the midst of two', async () => {
  const { id, runs, work, paid } = await setUp(openModel, 'open');
  const written = () => paid().map(({ name }) => name);
  // The first of these writes is a sub-agent's, and the second comes after a hand-off.
  const dieAfter = ['first note', 'refund'];
  const staffed = (async () => {
    for (const name of dieAfter) await once((await work({ dieAfter: name })).child, 'exit');
    await work();
  })();

  const unknown = [];
  let outcome;
  for (const [input, options] of OPEN_INPUTS) {
    await runs.start(input, { id, ...options });
    for (outcome = await runs.outcome(id); outcome.status === 'waiting'; outcome = await runs.outcome(id)) {
      unknown.push(...outcome.pending.map(({ input }) => input.name));
      await runs.decide(id, openDecisions(outcome, written()));
    }
  }
  await staffed;
  expect(outcome).toMatchObject({ status: 'completed', final: { name: 'submit', value: 'submitted' } });
  expect([written().sort(), unknown]).toEqual([OPEN_WRITES, dieAfter]);
  const { handoffs, events } = await readRun(cluster.store, id);
  expect(handoffs).toEqual(['to_billing']);
  expect(events.map(({ type }) => type)).toEqual(expect.arrayContaining(['reminder', 'deferred', 'rewind']));
  expect((await cluster.store.read(id)).entries.join()).not.toContain(CARD);
});

test('100 runs pay no invoice twice, while workers are killed and frozen and PostgreSQL crashes', async () => {
  const [RUNS, INVOICES, FAULTS] = [100, 4, 8];
  let seed = 7;
  const random = (below: number) => {
    seed = (seed * 48271) % 2147483647;
    return seed % below;
  };
  // The model asks again for an invoice only when it has been told that the payment did not happen.
  const { runs, work, paid } = await setUp((request) => {
    const invoice = results(request).filter(({ is_error }) => !is_error).length;
    const payment = call(said(request)[0], { invoice, beforeMs: 400, afterMs: 400 });
    return reply(invoice < INVOICES ? payment : 'Done.', { delayMs: 400 });
  });
  const hire = () => work({ maxConcurrentActivityTaskExecutions: 6 });
  const workers = await Promise.all([hire(), hire(), hire()]);
  const ids = Array.from({ length: RUNS }, (_, index) => `chaos-${index}`);
  await Promise.all(ids.map((id, index) => runs.start(index % 2 ? 'pay' : 'pay_traceably', { id })));

  // Faults are spaced by progress, so that all of them land in the midst of the work on a machine of any speed.
  const harmed = new Set<number>();
  const recovering = workers.map(() => Promise.resolve());
  async function kill(slot: number) {
    await workers[slot].stop('SIGKILL');
    workers[slot] = await hire();
  }
  async function freeze(slot: number) {
    workers[slot].child.kill('SIGSTOP');
    await sleep(11_000);
    workers[slot].child.kill('SIGCONT');
  }
  for (let fault = 0; fault < FAULTS; fault++) {
    await expect.poll(() => paid().length, PATIENTLY).toBeGreaterThan(15 + fault * 30 + random(15));
    if (fault === FAULTS / 2) await cluster.postgres.restart();
    const slot = random(workers.length);
    await recovering[slot];
    harmed.add(workers[slot].child.pid);
    recovering[slot] = fault % 2 ? freeze(slot) : kill(slot);
  }
  await Promise.all(recovering);

  // One at a time, since the server allows few long polls.
  const outcomes = [];
  for (const id of ids) outcomes.push(await runs.outcome(id));
  // Once these have gone no payment can still land, so the ledger is the truth.
  await Promise.all(workers.map((worker) => worker.stop('SIGTERM')));
  const ledger = paid();
  const invoices = () => paid().map(({ runId, invoice }) => `${runId} ${invoice}`);
  expect(new Set(invoices()).size).toBe(ledger.length);

  const waiting = outcomes.filter(({ status }) => status !== 'completed');
  expect(waiting.length).toBeGreaterThan(0);
  for (const { runId, status, pending } of waiting) {
    expect({ status, pending }).toMatchObject({ status: 'waiting', pending: [{ reason: 'unknown_outcome' }] });
    // It is truly unknown: the call started, its worker was lost, and no result was ever stored.
    const [{ callId }] = pending;
    const { events } = await readRun(cluster.store, runId);
    const since = events.slice(events.findIndex((event) => event.type === 'tool_start' && event.callId === callId));
    expect(since.map(({ type }) => type).join(' ')).toMatch(/^tool_start( resume| end)* waiting( resume| end)* end$/);
    expect(since[1].type).toBe('resume');
    const payment = ledger.find((line) => line.callId === callId);
    if (payment) expect(harmed).toContain(payment.pid);
    await runs.decide(runId, { [callId]: payment ? { type: 'result', value: 'paid' } : { type: 'not_run' } });
  }

  await work();
  for (const id of ids) expect(await runs.outcome(id)).toMatchObject({ output: 'Done.' });
  const expected = ids.flatMap((id) => Array.from({ length: INVOICES }, (_, invoice) => `${id} ${invoice}`));
  expect(invoices().sort()).toEqual(expected.sort());
  console.info(`${waiting.length} of ${RUNS} runs waited on an unknown outcome.`);
});
