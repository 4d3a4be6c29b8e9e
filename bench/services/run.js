// Prints the tables of docs/internals/scaling.md. It starts and stops its own PostgreSQL and Temporal.
import '../../test/support/no-credentials.js';
import { availableParallelism, cpus } from 'node:os';
import { Client, Connection } from '@temporalio/client';
import pg from 'pg';
import { postgresStore } from 'stopwise/postgres';
import { startPostgres, startTemporal } from '../../test/support/services.js';
import { footprint, latency } from './stores.js';
import { overheads, throughput } from './temporal.js';

const stops = [];
try {
  const postgres = await startPostgres();
  stops.push(postgres.stop);
  const pool = new pg.Pool({ connectionString: postgres.url, max: 10 });
  stops.push(() => pool.end());
  const [{ server_version: version }] = (await pool.query('SHOW server_version')).rows;
  const machine = `${availableParallelism()} cores of ${cpus()[0].model}`;
  console.log(`${machine}; Node ${process.version}; PostgreSQL ${version}`);
  await latency(pool);
  await footprint(pool);

  const { address, stop } = await startTemporal();
  stops.push(stop);
  const connection = await Connection.connect({ address });
  stops.push(() => connection.close());
  const services = { client: new Client({ connection }), store: postgresStore(pool), database: postgres.url, address };
  await throughput(services);
  await overheads(services);
} finally {
  for (const stop of stops.reverse()) await stop();
}
