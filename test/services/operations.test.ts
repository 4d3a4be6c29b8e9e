import { fork } from 'node:child_process';
import { join } from 'node:path';
import pg from 'pg';
import { deleteRuns, encrypted, listRuns, readRun, sharedBudget } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { postgresStore } from 'stopwise/postgres';
import { call, mockClaude } from 'stopwise/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { all } from '../fleet/support.js';
import { desk, idsIn, operationsCases } from '../operations/cases.js';
import { plantSecrets, SECRET } from '../stores/encryption.js';
import { KEYS, tempDir, withCode } from '../stores/support.js';
import { gate } from '../support/agents.js';
import { startPostgres } from '../support/services.js';
import { readLedger } from './payments.js';

const PATIENTLY = { timeout: 120_000, interval: 50 };

let server: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  server = await startPostgres();
});
afterAll(() => server?.stop());

/** A store on a schema of its own, with the statements that it has sent. */
async function database() {
  const schema = `test_${crypto.randomUUID().slice(0, 8)}`;
  const url = `${server.url}&options=${encodeURIComponent(`-c search_path=${schema}`)}`;
  const pool = new pg.Pool({ connectionString: url });
  onTestFinished(() => pool.end());
  await pool.query(`CREATE SCHEMA ${schema}`);
  const sent = [];
  const store = postgresStore({ query: (text, values) => sent.push([text, values]) && pool.query(text, values) });
  async function dump() {
    const tables = ['runs', 'entries', 'checkpoints', 'budgets'];
    const rowsOf = async (table) =>
      (await pool.query(`SELECT t::text FROM stopwise_${table} t`)).rows.map(({ t }) => t);
    return Object.fromEntries(await Promise.all(tables.map(async (table) => [table, await rowsOf(table)])));
  }
  const planOf = async ([text, values]) => JSON.stringify((await pool.query(`EXPLAIN ${text}`, values)).rows);
  return {
    store,
    pool,
    where: url,
    sent,
    dump,
    plans: async () => (await Promise.all(sent.splice(0).map(planOf))).join(),
  };
}

const sealed = (store) => encrypted(store, { keys: KEYS });

describe('on PostgreSQL', () => operationsCases(async () => (await database()).store));
describe('on encrypted PostgreSQL', () => operationsCases(async () => sealed((await database()).store)));

test('no column holds a word of an encrypted run, and no table a row of a deleted one', async () => {
  const holding = (tables) => Object.keys(tables).filter((table) => tables[table].join().includes(SECRET));
  for (const [wrap, expected] of [
    [(store) => store, ['runs', 'entries', 'checkpoints', 'budgets']],
    [sealed, []],
  ] as const) {
    const { store, dump } = await database();
    await plantSecrets(wrap(store));
    expect(holding(await dump())).toEqual(expected);
    const erase = (from) => deleteRuns(from, { metadata: { [SECRET]: SECRET } });
    if (wrap === sealed) await expect(erase(store)).rejects.toMatchObject(withCode('key_needed'));
    await erase(wrap(store));
    await sharedBudget(wrap(store), SECRET, { usd: 5 }).delete();
    expect(await dump()).toEqual({ runs: [], entries: [], checkpoints: [], budgets: [] });
  }
});

test('among 100,000 idle runs, a pass of tend and a search through encryption use indexes and read no journal', async () => {
  const { store, pool, sent, plans } = await database();
  const { agent, pass } = desk(sealed(store));
  await agent.run('Hi.', { id: 'first', metadata: { customer: 'ada' } });
  const columns = 'length, listed_length, detailed_length, lease_until, status, usage, agent, waits, due_at, details';
  await pool.query(`
    INSERT INTO stopwise_runs (key, id, updated_at, tags, ${columns})
    SELECT sha256(n::text::bytea), n, updated_at - n, ARRAY[md5(n::text)], ${columns}
    FROM stopwise_runs, generate_series(1, 100000) n;
    ANALYZE stopwise_runs`);
  sent.length = 0;
  await pass({ keepMs: 86_400_000 });
  expect(await idsIn(sealed(store), { metadata: { customer: 'ada' } })).toEqual(['first']);
  const used = await plans();
  expect(used).not.toMatch(/Seq Scan|stopwise_entries/);
  for (const index of ['due', 'tag']) expect(used).toContain(`stopwise_runs_by_${index}`);
});

test('the listings of release 0.2 are rebuilt once, and only for a search that needs what they lack', async () => {
  const { store, pool, sent } = await database();
  const { agent, pass } = desk(store);
  await agent.run('Hi.', { id: 'run' });
  await agent.run('refund', { id: 'run', metadata: { customer: 'ada' } });
  const listed = await all(listRuns(store));
  const readsJournal = async (work) => {
    sent.length = 0;
    await work();
    return sent.some(([text]) => text.includes('stopwise_entries'));
  };
  for (const filter of [{}, { waiting: true }, { metadata: { customer: 'ada' } }]) {
    await pool.query(`UPDATE stopwise_runs
      SET detailed_length = 0, agent = NULL, waits = NULL, details = NULL, metadata = NULL, tags = NULL`);
    const list = async () => expect(await all(listRuns(store, filter))).toEqual(listed);
    expect([await readsJournal(pass), await readsJournal(list), await readsJournal(list)]).toEqual([
      false,
      true,
      false,
    ]);
  }
});

test.each([
  ['files', async () => [tempDir()].map((where) => ({ where, store: fileStore(where) }))[0]],
  ['PostgreSQL', database],
])('on %s, two tends finish 200 runs of three processes, two of them killed, and pay none twice', async (_, create) => {
  const { store, where } = await create();
  // However late the kills come, each of the two processes then has one run in a write, and one in a request.
  const [inWrite, inRequest] = [/run-[01]\./, /run-[34]\./];
  const kills = gate();
  async function pay({ body: { messages } }) {
    const input = JSON.stringify(messages[0]);
    if (inRequest.test(input)) await kills;
    const afterMs = inWrite.test(input) ? PATIENTLY.timeout : Math.random() * 200;
    return messages.length < 5 ? call('pay', { invoice: messages.length, afterMs }) : 'Done.';
  }
  const api = await mockClaude(pay, { record: false }).listen();
  onTestFinished(api.close);
  const [ledger, errors] = [join(tempDir(), 'ledger'), []];
  function start(ids) {
    const settings = JSON.stringify({ where, baseURL: api.url, ledger, ids });
    const child = fork(new URL('payer.js', import.meta.url), [settings], { execArgv: [] });
    onTestFinished(() => void child.kill('SIGKILL'));
    return child.on('message', (error) => errors.push(error));
  }
  const ids = Array.from({ length: 200 }, (_, index) => `run-${index}`);
  const [first, second] = [0, 1, 2].map((part) => start(ids.filter((_, index) => index % 3 === part)));
  for (const _ of 'ab') start(undefined);
  // A process is killed once it has begun all of its runs, and has paid for a third of them.
  async function kill(child, part) {
    const paid = () => readLedger(ledger).filter(({ pid }) => pid === child.pid).length;
    await expect.poll(paid, PATIENTLY).toBeGreaterThan(20);
    for (const id of ids.filter((_, index) => index % 3 === part))
      await expect.poll(() => store.read(id), PATIENTLY).toBeDefined();
    await expect.poll(() => readLedger(ledger).some(({ runId }) => runId === ids[part]), PATIENTLY).toBe(true);
    child.kill('SIGKILL');
  }
  await Promise.all([first, second].map(kill));
  kills.open();
  await expect
    .poll(() => idsIn(store, { status: ['completed', 'waiting'] }), { ...PATIENTLY, interval: 300 })
    .toHaveLength(200);

  const payments = readLedger(ledger);
  expect(new Set(payments.map(({ runId, invoice }) => `${runId} ${invoice}`)).size).toBe(payments.length);
  const killed = [first.pid, second.pid];
  const runs = await Promise.all(ids.map((id) => readRun(store, id)));
  for (const [index, { id, status, pending }] of runs.entries()) {
    const own = payments.filter(({ runId }) => runId === id);
    if (status === 'completed') expect(own).toHaveLength(2);
    else
      expect([index % 3 < 2, pending, own.every(({ pid }) => killed.includes(pid))]).toMatchObject([
        true,
        [{ reason: 'unknown_outcome' }],
        true,
      ]);
  }
  expect([errors, new Set(payments.map(({ pid }) => pid)).size > 3]).toEqual([[], true]);
  expect(runs.some(({ status }) => status === 'waiting')).toBe(true);
});
