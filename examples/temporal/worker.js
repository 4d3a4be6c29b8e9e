// Start as many of these as you like. Ctrl-C or SIGTERM hands its runs to the others.
import { NativeConnection } from '@temporalio/worker';
import { temporalWorker } from 'stopwise/temporal';
import { address, agent, pool, store, taskQueue } from './agent.js';

const connection = await NativeConnection.connect({ address });
const worker = await temporalWorker({ agent, store, taskQueue, connection });
await worker.run();
await Promise.all([connection.close(), pool.end()]);
