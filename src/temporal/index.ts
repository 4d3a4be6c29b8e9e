export { type TemporalClient, type TemporalClientOptions, temporalClient } from './client.js';
export { type TemporalWorkerOptions, temporalWorker } from './worker.js';
