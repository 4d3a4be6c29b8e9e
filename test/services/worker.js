// A worker process for the tests to kill, freeze and shut down.
import '../support/no-credentials.js';
import Anthropic from '@anthropic-ai/sdk';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import pg from 'pg';
import { postgresStore } from 'stopwise/postgres';
import { temporalWorker } from 'stopwise/temporal';
import { AGENTS } from './payments.js';

const { database, address, codePath, baseURL, agent, ledger, dieAfter, ...options } = JSON.parse(process.argv[2]);
Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: 'error' } } });

const pool = new pg.Pool({ connectionString: database, max: 10 });
const connection = await NativeConnection.connect({ address });
const worker = await temporalWorker({
  agent: AGENTS[agent](new Anthropic({ baseURL, apiKey: 'dummy' }), ledger, dieAfter),
  store: postgresStore(pool),
  connection,
  workflowBundle: { codePath },
  ...options,
});
process.on('disconnect', () => process.exit(1));
process.channel.unref();
process.send('ready');
await worker.run();
await Promise.all([connection.close(), pool.end()]);
