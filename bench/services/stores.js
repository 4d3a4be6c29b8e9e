// What each store adds to a turn, and what a turn adds to PostgreSQL.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { encrypted, memoryStore } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { postgresStore } from 'stopwise/postgres';
import { agentOn, completed, median, model, TURNS, table, task, timed } from './workload.js';

const [WARM_UP, ROUNDS, RUNS] = [10, 60, 300];

export async function latency(pool) {
  const dir = mkdtempSync(join(tmpdir(), 'stopwise-bench-'));
  const stores = { None: undefined, Memory: memoryStore(), Files: fileStore(dir), PostgreSQL: postgresStore(pool) };
  const keys = [randomBytes(32).toString('base64')];
  for (const name of ['Memory', 'Files', 'PostgreSQL'])
    stores[`${name}, encrypted`] = encrypted(stores[name], { keys });
  const client = model().client();
  const cases = Object.entries(stores).map(([name, store]) => ({ name, agent: agentOn(client, { store }), ms: [] }));
  // The stores take turns, so that a change in the machine's load falls on all alike.
  for (let round = 0; round < WARM_UP + ROUNDS; round++) {
    for (const { agent, ms } of cases) ms.push((await timed(() => agent.run(task()).then(completed))) / TURNS);
  }
  rmSync(dir, { recursive: true });
  const times = cases.map(({ ms }) => median(ms.slice(WARM_UP)));
  table(
    `One run at a time, median of ${ROUNDS}`,
    ['Store', 'ms a turn', 'Added', 'Ratio'],
    times.map((ms, index) => [cases[index].name, ...[ms, ms - times[0], ms / times[0]].map((n) => n.toFixed(2))]),
  );
}

export async function footprint(pool) {
  let statements = 0;
  const store = postgresStore({
    query(text, values) {
      statements++;
      return pool.query(text, values);
    },
  });
  await store.read('creates the tables');
  await pool.query('TRUNCATE stopwise_runs CASCADE');
  const [{ lsn }] = (await pool.query('SELECT pg_current_wal_lsn() AS lsn')).rows;
  statements = 0;
  const agent = agentOn(model().client(), { store });
  for (let run = 0; run < RUNS; run++) completed(await agent.run(task()));
  const { rows } = await pool.query(
    `SELECT count(*) AS "Rows", sum(octet_length(entry)) AS "Bytes of entries",
      pg_total_relation_size('stopwise_entries') + pg_total_relation_size('stopwise_runs') AS "Bytes on disk, with indexes",
      pg_current_wal_lsn() - $1 AS "Bytes of write-ahead log"
    FROM stopwise_entries`,
    [lsn],
  );
  const totals = Object.entries({ Statements: statements, ...rows[0] });
  table(
    `PostgreSQL, over ${RUNS} runs`,
    ['', 'A turn'],
    totals.map(([name, total]) => [name, (total / RUNS / TURNS).toFixed(name.startsWith('Bytes') ? 0 : 1)]),
  );
}
