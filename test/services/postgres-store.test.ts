import { inspect } from 'node:util';
import pg from 'pg';
import { encrypted } from 'stopwise';
import { type PostgresPool, postgresStore, schemaSql } from 'stopwise/postgres';
import { storeSuite } from 'stopwise/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { toLine } from '../../src/stores/line.js';
import { KEYS, listed, startOwner, withCode, write } from '../stores/support.js';
import { startPgbouncer, startPostgres } from '../support/services.js';

const PATIENTLY = { timeout: 60_000 };

let server: Awaited<ReturnType<typeof startPostgres>>;
let bouncer: Awaited<ReturnType<typeof startPgbouncer>>;

beforeAll(async () => {
  server = await startPostgres();
  bouncer = await startPgbouncer(server.url);
});
afterAll(async () => {
  await bouncer?.stop();
  await server?.stop();
});

function poolAt(connectionString: string, config: pg.PoolConfig = {}): pg.Pool {
  const pool = new pg.Pool({ connectionString, max: 10, ...config });
  onTestFinished(() => pool.end());
  return pool;
}

/** The URL of a new, empty database. */
async function database(through = server.url): Promise<string> {
  const name = `test_${crypto.randomUUID().slice(0, 8)}`;
  const admin = new pg.Pool({ connectionString: server.url });
  await admin.query(`CREATE DATABASE ${name}`).finally(() => admin.end());
  return Object.assign(new URL(through), { pathname: name }).href;
}

/** Passes statements on, but loses the answer to those that `lose` picks. */
function lossy(pool: pg.Pool, lose: (text: string) => boolean): PostgresPool {
  return {
    async query(text, values) {
      const result = await pool.query(text, values);
      if (lose(text)) throw new Error('Connection terminated unexpectedly');
      return result;
    },
  };
}

describe.each([
  ['directly', () => server.url],
  ['behind PgBouncer in transaction mode', () => bouncer.url],
])('%s', (_, url) => {
  let pool: pg.Pool;
  const create = () => {
    pool = poolAt(url());
    return postgresStore(pool, { leaseMs: 600_000 });
  };
  const expire = (id: string) => pool.query('UPDATE stopwise_runs SET lease_until = now() WHERE id = $1', [toLine(id)]);
  for (const { name, run } of storeSuite(create, { expire })) test(name, run);
  if (_ === 'directly') {
    const createEncrypted = () => encrypted(create(), { keys: KEYS });
    for (const { name, run } of storeSuite(createEncrypted, { expire })) test(`encrypted: ${name}`, run);
  }

  test('twenty workers create the schema at once', async () => {
    const empty = await database(url());
    const stores = Array.from({ length: 20 }, () => postgresStore(poolAt(empty, { max: 1 }), { retryMs: 0 }));
    await Promise.all(stores.map((store, index) => write(store, `${index}`, ['a'])));
    expect(await listed(stores[0])).toHaveLength(20);
  });

  test('200 runs share a pool of 10, and hold no connection between appends', async () => {
    const shared = poolAt(await database(url()));
    const store = postgresStore(shared, { leaseMs: 600_000 });
    const writers = await Promise.all(Array.from({ length: 200 }, (_, index) => store.open(`${index}`)));
    for (const turn of 'abc') {
      await Promise.all(writers.map((writer, index) => writer.append([`${turn}${index}`])));
      expect(shared.idleCount).toBe(shared.totalCount);
    }
    await Promise.all(writers.map((writer) => writer.close()));
    for (const index of writers.keys()) {
      expect(await store.read(`${index}`)).toEqual({ entries: [`a${index}`, `b${index}`, `c${index}`], held: false });
    }
  });
});

describe('leases', () => {
  test('are renewed while the owner is idle', async () => {
    const pool = poolAt(await database());
    const writer = await postgresStore(pool, { leaseMs: 400 }).open('run');
    const [{ first }] = (await pool.query('SELECT lease_until::text AS first FROM stopwise_runs')).rows;
    const renewed = "SELECT 1 FROM stopwise_runs WHERE lease_until > $1::timestamptz + interval '1 second'";
    await expect.poll(async () => (await pool.query(renewed, [first])).rowCount, PATIENTLY).toBe(1);
    await writer.close();
    expect((await pool.query('SELECT FROM stopwise_runs')).rowCount).toBe(0);
  });

  test("run on the database's clock, whatever a worker's says", async () => {
    const pool = poolAt(await database());
    vi.useFakeTimers({ toFake: ['Date'], now: new Date('2001-01-01') });
    onTestFinished(() => void vi.useRealTimers());
    const writer = await postgresStore(pool, { leaseMs: 600_000 }).open('run');
    vi.setSystemTime(new Date('2101-01-01'));
    await expect(postgresStore(pool).open('run')).rejects.toMatchObject(withCode('run_busy'));
    await writer.close();
  });

  test('end within eight seconds of a kill by default', async () => {
    const url = await database();
    const [pool, owner] = [poolAt(url), await startOwner(url)];
    const store = postgresStore(pool);
    expect([await owner.call('open', 'run'), await owner.call('append', ['a'])]).toEqual(['ok', 'ok']);
    await owner.kill();
    const soon = await pool.query("SELECT FROM stopwise_runs WHERE lease_until <= now() + interval '8 seconds'");
    expect(soon.rowCount).toBe(1);
    await expect.poll(() => store.read('run'), PATIENTLY).toEqual({ entries: ['a'], held: false });
  });

  test('fence a frozen owner that wakes up', async () => {
    const url = await database();
    const [store, owner] = [postgresStore(poolAt(url)), await startOwner(url, { leaseMs: 300 })];
    expect([await owner.call('open', 'run'), await owner.call('append', ['a'])]).toEqual(['ok', 'ok']);
    owner.child.kill('SIGSTOP');
    await expect.poll(async () => (await store.read('run'))?.held, PATIENTLY).toBe(false);
    const writer = await store.open('run');
    owner.child.kill('SIGCONT');
    expect([await owner.call('append', ['late']), await owner.call('close')]).toEqual(['run_lost', 'ok']);
    await writer.append(['b']);
    expect(await store.read('run')).toEqual({ entries: ['a', 'b'], held: true });
    await writer.close();
  });

  test.each(['read committed', 'serializable'])('keep six writers apart under %s isolation', async (level) => {
    const url = await database();
    await poolAt(url).query(
      `ALTER DATABASE ${new URL(url).pathname.slice(1)} SET default_transaction_isolation = '${level}'`,
    );
    const owners = await Promise.all(Array.from({ length: 6 }, () => startOwner(url)));
    const answers = await Promise.all(owners.map((owner) => owner.call('takeTurns', { id: 'run', turns: 10 })));
    expect(answers).toEqual(Array(6).fill('ok'));
    expect((await postgresStore(poolAt(url)).read('run'))?.entries).toEqual([...Array(30).keys()].map(String));
  });
});

describe('failures', () => {
  test('nothing is doubled when every statement loses its first answer', async () => {
    const pool = poolAt(await database());
    const seen = new Set<string>();
    const store = postgresStore(lossy(pool, (text) => !seen.delete(text) && seen.add(text).has(text)));
    await write(store, 'run', ['a', 'b'], ['a', 'b']);
    await write(store, 'run', ['c']);
    expect(await store.read('run')).toEqual({ entries: ['a', 'b', 'a', 'b', 'c'], held: false });
  });

  test('an append that failed can be repeated, but not replaced by another', async () => {
    let losing = false;
    const pool = lossy(poolAt(await database()), () => losing);
    const store = postgresStore(pool, { retryMs: 0 });
    const writer = await store.open('run');
    losing = true;
    await expect(writer.append(['a'])).rejects.toMatchObject(withCode('store_failed'));
    losing = false;
    await expect(writer.append(['b'])).rejects.toMatchObject(withCode('store_failed'));
    await writer.append(['a']);
    await writer.append(['c']);
    await writer.close();
    expect((await store.read('run'))?.entries).toEqual(['a', 'c']);
  });

  test.each([
    ['directly', () => server.url],
    ['behind PgBouncer', () => bouncer.url],
  ])('appends ride out a crash of the server, %s', async (_, url) => {
    const store = postgresStore(poolAt(await database(url())), { retryMs: 120_000 });
    const writers = await Promise.all(['a', 'b', 'c', 'd', 'e'].map((id) => store.open(id)));
    let restarted = false;
    const counts = writers.map(async (writer) => {
      let count = 0;
      while (!restarted) await writer.append([`${count++}`]);
      await writer.close();
      return count;
    });
    await expect.poll(() => store.read('e'), PATIENTLY).toBeDefined();
    await server.restart();
    restarted = true;
    for (const [index, count] of (await Promise.all(counts)).entries()) {
      expect(await store.read('abcde'[index])).toEqual({ entries: [...Array(count).keys()].map(String), held: false });
    }
  });

  test('retries are bounded, and the store works again when the server does', async () => {
    const url = await database();
    const [used, unused] = [0, 1].map(() => postgresStore(poolAt(url), { retryMs: 100 }));
    const writer = await used.open('run');
    await writer.append(['a']);
    await server.restart(async () => {
      await expect(writer.append(['b'])).rejects.toMatchObject(withCode('store_failed'));
      await expect(unused.read('run')).rejects.toMatchObject({ code: 'store_failed', cause: { code: 'ECONNREFUSED' } });
      await writer.close();
    });
    expect((await unused.read('run'))?.entries).toEqual(['a']);
  });

  test('a missing row is reported as damage, and leaves the run free', async () => {
    const pool = poolAt(await database());
    const store = postgresStore(pool);
    await write(store, 'run', ['a', 'b', 'c']);
    await pool.query('DELETE FROM stopwise_entries WHERE position = 2');
    await expect(store.open('run')).rejects.toMatchObject(withCode('journal_damaged'));
    await store.delete('run');
    expect((await pool.query('SELECT FROM stopwise_entries')).rowCount).toBe(0);
  });

  test('no error holds the password, and a wrong one is not retried', async () => {
    const wrong = (url: string) => Object.assign(new URL(url), { password: 'open-sesame' }).href;
    const quoting: PostgresPool = { query: () => Promise.reject(new Error(`Bad URL ${wrong(server.url)}`)) };
    const urls = [wrong(server.url), wrong(bouncer.url), 'postgres://me:open-sesame@127.0.0.1:port/db'];
    for (const pool of [...urls.map((url) => new pg.Pool({ connectionString: url })), quoting]) {
      const store = postgresStore(pool, { retryMs: 2 ** 30 });
      const error = await store.read('run').catch((error) => error);
      expect(error).toMatchObject(withCode('store_failed'));
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain('sesame');
    }
  });

  test.each([{ leaseMs: 0 }, { leaseMs: Number.NaN }, { retryMs: -1 }])('the option %o is refused', (options) => {
    expect(() => postgresStore(poolAt(server.url), options)).toThrow(/must be a number of milliseconds/);
  });

  test('a mistyped option or id is refused', async () => {
    const pool = poolAt(server.url);
    expect(() => postgresStore(pool, { lease: 60_000 })).toThrow(/no option "lease"/);
    expect(() => postgresStore(pool, { migrate: 'false' })).toThrow(/migrate must be/);
    expect(() => postgresStore(pool, server.url)).toThrow(/^postgresStore's options must be an object[^@]*$/);
    for (const method of ['open', 'read', 'delete']) {
      await expect(postgresStore(pool)[method](881)).rejects.toMatchObject(withCode('invalid_option'));
    }
  });
});

describe('the schema', () => {
  test('can be created by a migration, and used by a role that cannot create tables', async () => {
    const url = await database();
    const admin = poolAt(url);
    await admin.query("CREATE ROLE app LOGIN PASSWORD 'app-secret'");
    const asApp = Object.assign(new URL(url), { username: 'app', password: 'app-secret' }).href;
    const store = postgresStore(poolAt(asApp), { migrate: false });
    await expect(store.open('run')).rejects.toThrow(/Run schemaSql/);
    await admin.query(schemaSql);
    await admin.query(schemaSql);
    await admin.query('GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app');
    await write(store, 'run', ['a']);
    expect((await postgresStore(poolAt(asApp)).read('run'))?.entries).toEqual(['a']);
  });

  test('is refused when it is newer than the library', async () => {
    const pool = poolAt(await database());
    await pool.query(`${schemaSql} INSERT INTO stopwise_schema VALUES (2)`);
    await expect(postgresStore(pool).open('run')).rejects.toMatchObject(withCode('journal_too_new'));
  });

  test('lists more runs than fit in a page', async () => {
    const store = postgresStore(poolAt(await database()));
    const ids = [...Array(1100).keys()].map(String).sort();
    await Promise.all(ids.map((id) => write(store, id, ['a'])));
    expect(await listed(store)).toEqual(ids);
  });
});
