// The process that the demo kills. It starts the task, and tells its parent when the money has moved.
import { TextView } from '../live.js';
import { demoAgent, RUN_ID, TASK } from './agent.js';

// Listening keeps this process alive while it waits to be killed, and ends it if the demo goes first.
process.on('disconnect', () => process.exit(1));

const paid = (): Promise<void> => new Promise(() => process.stderr.write('', () => process.send?.('paid')));
const [dir = '', url = ''] = process.argv.slice(2);
const agent = await demoAgent(dir, url, { paid });
const view = new TextView();
await agent.run(TASK, { id: RUN_ID, onEvent: (event) => view.show(event) });
process.exit(1);
