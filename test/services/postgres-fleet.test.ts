import { readFileSync } from 'node:fs';
import pg from 'pg';
import { listRuns } from 'stopwise';
import { postgresStore, schemaSql } from 'stopwise/postgres';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { spendTogether } from '../../bench/services/fleet.js';
import { expectShopToOpen } from '../durability/release-0.2.js';
import * as old from '../fixtures/stores/postgres-1.js';
import { fleetCases } from '../fleet/cases.js';
import { all } from '../fleet/support.js';
import { withCode, write } from '../stores/support.js';
import { plansOf } from '../support/query-plans.js';
import { startPostgres } from '../support/services.js';

let server: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  server = await startPostgres();
});
afterAll(() => server?.stop());

function poolAt(connectionString) {
  const pool = new pg.Pool({ connectionString, max: 10 });
  onTestFinished(() => pool.end());
  return pool;
}

/** A pool on a new database, which has the tables of the first release if `sql` is left out. */
async function database(sql = old.MIGRATE) {
  const name = `test_${crypto.randomUUID().slice(0, 8)}`;
  await poolAt(server.url).query(`CREATE DATABASE ${name}`);
  const url = Object.assign(new URL(server.url), { pathname: name }).href;
  const pool = poolAt(url);
  await pool.query(sql);
  return { pool, url };
}

/** Opens a run as a worker of the first release does, with the check that it makes when it starts. */
async function openAsOldWorker(pool, id) {
  expect((await pool.query(old.VERSION)).rows).toEqual([{ version: old.SCHEMA_VERSION }]);
  const owner = crypto.randomUUID();
  let [{ run, length }] = (await pool.query(old.OPEN, [id, owner, 60_000])).rows;
  return {
    async append(entries) {
      expect((await pool.query(old.APPEND, [run, owner, 60_000, length, entries])).rowCount).toBe(1);
      length += entries.length;
    },
    close: () => pool.query(old.CLOSE, [run, owner]),
  };
}

describe('on PostgreSQL', () => {
  fleetCases(async () => {
    const { pool, url } = await database();
    return [postgresStore(pool), postgresStore(poolAt(url))];
  });
});

test('50 runs in 3 processes, one of them killed, use most of a budget and never pass it', async () => {
  const { pool, url } = await database();
  const { billed, spent, endings } = await spendTogether({ store: postgresStore(pool), where: url }, 0.5);
  expect(endings).toEqual(Array(33).fill('usd'));
  expect(billed).toBeGreaterThan(0.35);
  expect(billed).toBeLessThanOrEqual(spent);
  expect(spent).toBeLessThanOrEqual(0.5);
});

test('listRuns uses indexes among 100,000 runs, reads no journal, and pages through runs of one millisecond', async () => {
  const { pool } = await database(schemaSql);
  await pool.query(`
    INSERT INTO stopwise_runs (key, id, length, listed_length, detailed_length, lease_until, status, updated_at, usage,
      metadata, tags, agent, waits, details)
    SELECT sha256(n::text::bytea), n, 1, 1, 1, now(), CASE WHEN n % 100 = 0 THEN 'waiting' ELSE 'completed' END,
      n / 30000, '{}', '{}', ARRAY[md5(n::text)], 'agent-' || n % 3, n % 100 = 0, '{"total":{}}'
    FROM generate_series(1, 100000) n;
    ANALYZE stopwise_runs`);
  const filters = [{}, { status: 'waiting' }, { status: 'aborted' }, { metadata: { team: 'a' } }, { updatedBefore: 1 }];
  for (const filter of [...filters, { waiting: true }, { agent: 'agent-1' }, { updatedAfter: 2 }, { error: true }]) {
    const plans = (await plansOf(pool, { ...filter, limit: 50 })).join('\n');
    expect(plans).toMatch(/stopwise_runs_by_/);
    expect(plans).not.toMatch(/Seq Scan|stopwise_entries/);
  }
  const waiting = await all(listRuns(postgresStore(pool), { status: 'waiting' }));
  expect(waiting.map(({ id }) => Number(id))).toEqual(Array.from({ length: 1000 }, (_, i) => 100_000 - 100 * i));
});

describe('the tables of the first release', () => {
  test('are revised under an old worker, which goes on writing, reading and deleting', async () => {
    const { pool } = await database();
    const worker = await openAsOldWorker(pool, 'run');
    await worker.append(['a']);
    const store = postgresStore(pool);
    expect(await store.readBudget('team')).toBeUndefined();
    await worker.append(['b']);
    await worker.close();

    const writer = await store.open('run', { fromCheckpoint: true });
    expect(writer.entries).toEqual(['a', 'b']);
    await writer.saveCheckpoint('a and b');
    await writer.close();
    await pool.query(old.MIGRATE);
    const restarted = await openAsOldWorker(pool, 'run');
    await restarted.append(['c']);
    await restarted.close();
    expect((await pool.query(old.READ, ['run'])).rows.map(({ entry }) => entry)).toEqual(['a', 'b', 'c']);
    expect(await store.read('run', { fromCheckpoint: true })).toEqual({
      checkpoint: 'a and b',
      entries: ['c'],
      held: false,
    });
    await pool.query(old.DELETE, ['run']);
    expect((await pool.query('SELECT FROM stopwise_checkpoints')).rowCount).toBe(0);
  });

  test('let a stop lapse once an old worker has carried the run on', async () => {
    const { pool } = await database();
    const store = postgresStore(pool);
    const writer = await store.open('run');
    await writer.append(['a']);
    await store.requestStop('run');
    await writer.close();
    await (await openAsOldWorker(pool, 'run')).append(['b']);
    expect(await store.read('run')).toEqual({ entries: ['a', 'b'], held: true });
  });

  test.each([
    ['migrate is false', async (url) => postgresStore(poolAt(url), { migrate: false })],
    [
      'the role may not alter them',
      async (url) => {
        await poolAt(url).query(`CREATE ROLE app LOGIN PASSWORD 'app-secret';
          GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app;
          ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO app`);
        return postgresStore(poolAt(Object.assign(new URL(url), { username: 'app', password: 'app-secret' }).href));
      },
    ],
  ])('are refused with the remedy when %s, until they are revised', async (_, create) => {
    const { pool, url } = await database();
    const store = await create(url);
    for (const use of [() => store.open('run'), () => store.read('run'), () => store.readBudget('team')])
      await expect(use()).rejects.toThrow(/lacks stopwise schema 1, revision 2.*Run schemaSql/);
    await pool.query(schemaSql);
    await write(store, 'run', ['a']);
    expect(await store.read('run')).toEqual({ entries: ['a'], held: false });
  });

  test('are refused while a long transaction is in the way of the migration, and revised afterwards', async () => {
    const { pool } = await database();
    const backup = await pool.connect();
    await backup.query('BEGIN; SELECT FROM stopwise_runs');
    const store = postgresStore(pool);
    await expect(store.open('run')).rejects.toThrow(/A long transaction.*Try again/);
    await backup.query('COMMIT').finally(() => backup.release());
    expect(await store.readBudget('team')).toBeUndefined();
  });
});

test('the runs and the budget in a database of release 0.2 are listed, and carried on as it would have', async () => {
  const { pool } = await database(
    readFileSync(new URL('../fixtures/stores/postgres-0.2.sql', import.meta.url), 'utf8'),
  );
  await expectShopToOpen(postgresStore(pool));
});

test.each([
  ['altered', "UPDATE stopwise_checkpoints SET checkpoint = 'forged'"],
  ['moved in its journal', 'UPDATE stopwise_checkpoints SET length = 1'],
  ["another run's", 'UPDATE stopwise_checkpoints SET run = run + 1'],
  ['in a table that is gone', 'DROP TABLE stopwise_checkpoints'],
])('a checkpoint that is %s is ignored', async (_, harm) => {
  const { pool } = await database();
  const store = postgresStore(pool);
  const writer = await store.open('run', { fromCheckpoint: true });
  await writer.append(['a', 'b']);
  await writer.saveCheckpoint('a and b');
  await writer.close();
  await write(store, 'other', ['a', 'b']);
  await pool.query(harm);
  for (const id of ['run', 'other'])
    expect(await store.read(id, { fromCheckpoint: true })).toEqual({ entries: ['a', 'b'], held: false });
});

describe('after a failover', () => {
  /** Fills the pool with connections that refuse writes, as those to a demoted primary do. */
  async function demote(pool) {
    const clients = await Promise.all(Array.from({ length: 10 }, () => pool.connect()));
    for (const client of clients) await client.query('SET default_transaction_read_only = on');
    for (const client of clients) client.release();
  }

  test('an append works through the connections to the old primary, and needs no time to retry in', async () => {
    const { pool } = await database();
    const store = postgresStore(pool, { retryMs: 0 });
    const writer = await store.open('run');
    await writer.append(['a']);
    await demote(pool);
    await writer.append(['b']);
    await writer.close();
    expect(await store.read('run')).toEqual({ entries: ['a', 'b'], held: false });
  });

  test('a server that stays read-only fails the statement once retryMs has passed', async () => {
    const { pool, url } = await database(schemaSql);
    await pool.query(`ALTER DATABASE ${new URL(url).pathname.slice(1)} SET default_transaction_read_only = on`);
    await expect(postgresStore(poolAt(url), { retryMs: 100 }).open('run')).rejects.toMatchObject({
      ...withCode('store_failed'),
      cause: { code: '25006' },
    });
  });
});
