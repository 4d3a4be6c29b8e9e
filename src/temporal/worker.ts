import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import type { Worker, WorkerOptions } from '@temporalio/worker';
import { invalidOption } from '../errors.js';
import { defined } from '../util/json.js';
import { loadPeer } from '../util/peer.js';
import { performStep, type Setup } from './activity.js';
import { checkShared } from './options.js';
import { ACTIVITY, type Step } from './protocol.js';

type DepsOption<Deps> = undefined extends Deps ? unknown : { deps: unknown };

/** Temporal's own `WorkerOptions`, with the agent and its store. */
export type TemporalWorkerOptions<Output = unknown, Deps = unknown> = WorkerOptions &
  Setup<Output, Deps> &
  DepsOption<Deps>;

/** The name is a variable so that bundlers leave the package alone: they cannot carry the worker's native code. */
const unbundled = <Module>(name: string): Promise<Module> =>
  loadPeer(() => import(/* webpackIgnore: true */ /* @vite-ignore */ name), name, 'stopwise/temporal');

/** Temporal reads the workflow from disk, where it is found by name. A CommonJS bundle has no `import.meta.url`. */
const workflowsPath = (): string =>
  createRequire(import.meta.url ?? resolve(process.argv[1] ?? 'index.js')).resolve('stopwise/temporal/workflow');

/** Creates a Temporal worker that runs `agent` for the clients of its task queue. Call its `run()`. */
export async function temporalWorker<Output, Deps>(options: TemporalWorkerOptions<Output, Deps>): Promise<Worker> {
  checkShared('temporalWorker', options);
  const { agent, store, deps, budget, onEvent, drainMs = 20_000, ...temporal } = options as TemporalWorkerOptions;
  if (!(drainMs >= 0 && drainMs < 2 ** 31)) {
    throw invalidOption(`drainMs must be a number of milliseconds from 0 to ${2 ** 31 - 1}, not ${drainMs}.`);
  }
  if (budget !== undefined && typeof budget !== 'function') {
    throw invalidOption(
      "temporalWorker's budget must be a function of the run's id and metadata. To give every run the same one, pass it to createAgent.",
    );
  }
  if (onEvent !== undefined && typeof onEvent !== 'function') {
    throw invalidOption("temporalWorker's onEvent must be a function.");
  }
  // Loaded here, so that a process with only a client needs neither of them, nor the worker's native code.
  const { Worker } = await unbundled<typeof import('@temporalio/worker')>('@temporalio/worker');
  const { Context } = await unbundled<typeof import('@temporalio/activity')>('@temporalio/activity');
  const { taskQueue } = temporal;
  const setup = { agent, store, taskQueue, deps, budget, onEvent, drainMs };

  return Worker.create({
    ...(!temporal.workflowBundle && !temporal.workflowsPath && { workflowsPath: workflowsPath() }),
    // By default Temporal may delay a heartbeat for 6.4 of the 8 seconds allowed, and waits 10 seconds for a dead worker
    // that had the workflow in its cache.
    maxHeartbeatThrottleInterval: '3 seconds',
    stickyQueueScheduleToStartTimeout: '2 seconds',
    ...defined(temporal),
    taskQueue,
    activities: { ...temporal.activities, [ACTIVITY]: (step: Step) => performStep(setup, Context.current(), step) },
  });
}
