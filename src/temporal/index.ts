import { loadPeer } from '../util/peer.js';

export { type TemporalClient, type TemporalClientOptions, temporalClient } from './client.js';
export { type TemporalWorkerOptions, temporalWorker } from './worker.js';

// The caller makes the client, so this is loaded only to say early and plainly that it is missing.
await loadPeer(() => import('@temporalio/client'), '@temporalio/client', 'stopwise/temporal');
