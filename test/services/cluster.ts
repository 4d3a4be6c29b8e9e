// Real PostgreSQL for one test file, the suite's Temporal server, and real workers on them.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { Client, Connection } from '@temporalio/client';
import pg from 'pg';
import { postgresStore } from 'stopwise/postgres';
import type { MockRequest } from 'stopwise/testing';
import { afterAll, beforeAll, inject, onTestFinished } from 'vitest';
import { startPostgres } from '../support/services.js';

export const PATIENTLY = { timeout: 90_000, interval: 100 };

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

async function start(stops: (() => unknown)[]) {
  const { address, codePath } = inject('temporal');
  const postgres = await startPostgres();
  stops.push(postgres.stop);
  const pool = new pg.Pool({ connectionString: postgres.url });
  stops.push(() => pool.end());
  const connection = await Connection.connect({ address });
  stops.push(() => connection.close());
  return { postgres, address, codePath, store: postgresStore(pool), client: new Client({ connection }) };
}

export type Cluster = Awaited<ReturnType<typeof start>>;

/** The object is filled in before the file's first test. */
export function useCluster(): Cluster {
  const cluster = {} as Cluster;
  const stops: (() => unknown)[] = [];
  beforeAll(async () => void Object.assign(cluster, await start(stops)));
  afterAll(async () => {
    for (const stop of stops.reverse()) await stop();
  });
  return cluster;
}

export interface WorkerProcess {
  child: ChildProcess;
  /** Resolves with the exit code. */
  stop(signal: NodeJS.Signals): Promise<number | null>;
}

/** Starts worker.js, and resolves once it polls. */
export async function forkWorker(
  { postgres, address, codePath }: Cluster,
  options: { taskQueue: string; baseURL: string; ledger: string; [option: string]: unknown },
): Promise<WorkerProcess> {
  const settings = { database: postgres.url, address, codePath, ...options };
  const child = fork(here('worker.js'), [JSON.stringify(settings)], { execArgv: [] });
  const exited = once(child, 'exit');
  async function stop(signal: NodeJS.Signals) {
    child.kill(signal);
    return (await exited)[0];
  }
  onTestFinished(async () => void (await stop('SIGKILL')));
  const [first] = await Promise.race([once(child, 'message'), exited]);
  if (first !== 'ready') throw new Error(`The worker exited with ${first}.`);
  return { child, stop };
}

const blocksOf = ({ body }: MockRequest) =>
  body.messages
    .filter(({ role }) => role === 'user')
    .flatMap(({ content }) => (typeof content === 'string' ? [{ type: 'text' as const, text: content }] : content));

/** The text that the user has sent, in order. */
export const said = (request: MockRequest) =>
  blocksOf(request).flatMap((block) => (block.type === 'text' ? block.text : []));

export const results = (request: MockRequest) => blocksOf(request).filter((block) => block.type === 'tool_result');
