export { type CheckRunsOptions, checkRuns, type Finding } from './check.js';
export type { Agreement, Attempt, Progress, Rehearsal, RehearsedTask, RehearseOptions, Write } from './options.js';
export { rehearse } from './rehearse.js';
