// Prints the tables of docs/internals/scaling.md on budgets, stops, reopening and listing, or those that are named as arguments.
import '../../test/support/no-credentials.js';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { fileStore } from 'stopwise/node';
import { postgresStore } from 'stopwise/postgres';
import { plansOf } from '../../test/support/query-plans.js';
import { startPostgres } from '../../test/support/services.js';
import { budgets, deploying, listing, memory, reopening, stopping } from './fleet.js';

const tables = { budgets, deploying, stopping, listing, reopening, memory };
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(tables);
if (!chosen.every((name) => Object.hasOwn(tables, name))) {
  console.error(`Name any of these, or none for all: ${Object.keys(tables).join(', ')}.`);
  process.exit(2);
}

const postgres = await startPostgres();
const pool = new pg.Pool({ connectionString: postgres.url, max: 10 });
const dir = mkdtempSync(join(tmpdir(), 'stopwise-bench-'));
try {
  // `again` makes another store on the same data, as another process would. `runs` is how many to list.
  const places = [
    { name: 'Files', where: dir, again: () => fileStore(dir), runs: 2_000 },
    {
      name: 'PostgreSQL',
      where: postgres.url,
      again: () => postgresStore(pool),
      runs: 100_000,
      settle: () => pool.query('VACUUM ANALYZE stopwise_runs'),
      indexesFor: async (options) => (await plansOf(pool, options)).join().match(/stopwise_runs_\w+/g),
    },
  ].map((place) => ({ ...place, store: place.again() }));
  for (const name of chosen) await tables[name](places);
} finally {
  await pool.end();
  await postgres.stop();
  rmSync(dir, { recursive: true });
}
