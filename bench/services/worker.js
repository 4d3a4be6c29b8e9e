// A worker process. It answers any message with the CPU time that it has used, in milliseconds.
import '../../test/support/no-credentials.js';
import Anthropic from '@anthropic-ai/sdk';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import pg from 'pg';
import { postgresStore } from 'stopwise/postgres';
import { temporalWorker } from 'stopwise/temporal';
import { agentOn } from './workload.js';

const { database, address, baseURL, taskQueue, slots } = JSON.parse(process.argv[2]);
Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: 'error' } } });
const worker = await temporalWorker({
  agent: agentOn(new Anthropic({ baseURL, apiKey: 'dummy' })),
  store: postgresStore(new pg.Pool({ connectionString: database, max: 10 })),
  connection: await NativeConnection.connect({ address }),
  taskQueue,
  maxConcurrentActivityTaskExecutions: slots,
});
process.on('message', () => {
  const { user, system } = process.cpuUsage();
  process.send((user + system) / 1000);
});
process.on('disconnect', () => process.exit());
process.send('ready');
await worker.run();
