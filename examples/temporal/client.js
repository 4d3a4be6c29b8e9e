// Sends one request to a run, waits for a worker to deal with it, and prints how the task ended.
import { Client, Connection } from '@temporalio/client';
import { temporalClient } from 'stopwise/temporal';
import { address, agent, pool, store, taskQueue } from './agent.js';

const [command, id, argument] = process.argv.slice(2);
const commands = {
  start: (runs) => runs.start(argument, { id }),
  approve: (runs) => runs.decide(id, { [argument]: { type: 'approve' } }),
  deny: (runs) => runs.decide(id, { [argument]: { type: 'deny' } }),
  steer: (runs) => runs.steer(id, argument),
  pause: (runs) => runs.pause(id),
  resume: (runs) => runs.resume(id),
  cancel: (runs) => runs.cancel(id),
};
if (!Object.hasOwn(commands, command) || !id || (!['pause', 'resume', 'cancel'].includes(command) && !argument)) {
  console.error('Usage: client.js start|steer <run> <text> | approve|deny <run> <call> | pause|resume|cancel <run>');
  process.exit(2);
}

const connection = await Connection.connect({ address });
const runs = temporalClient({ agent, store, taskQueue, client: new Client({ connection }) });
try {
  await commands[command](runs);
  const { status, text, pending, error } = await runs.outcome(id);
  console.log(JSON.stringify({ status, text, pending, error: error?.message }, null, 2));
} finally {
  await Promise.all([connection.close(), pool.end()]);
}
