// Real PostgreSQL and Temporal for one test file, and real worker processes on them.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Client, Connection } from '@temporalio/client';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import pg from 'pg';
import { postgresStore } from 'stopwise/postgres';
import type { MockRequest } from 'stopwise/testing';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { startPostgres, startTemporal } from '../support/services.js';

export const PATIENTLY = { timeout: 90_000, interval: 100 };

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

async function start(settings: Record<string, unknown>, stops: (() => unknown)[]) {
  const postgres = await startPostgres();
  stops.push(postgres.stop);
  const temporal = await startTemporal(settings);
  stops.push(temporal.stop);
  const pool = new pg.Pool({ connectionString: postgres.url });
  stops.push(() => pool.end());
  const connection = await Connection.connect({ address: temporal.address });
  stops.push(() => connection.close());

  // Bundled once, since that takes seconds and the tests start many workers.
  const dir = mkdtempSync(join(tmpdir(), 'stopwise-bundle-'));
  stops.push(() => rmSync(dir, { recursive: true }));
  const workflowsPath = here('../../dist/temporal/workflow.js');
  const { code } = await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger('ERROR') });
  const codePath = join(dir, 'workflow.js');
  writeFileSync(codePath, code);
  return { postgres, temporal, codePath, store: postgresStore(pool), client: new Client({ connection }) };
}

export type Cluster = Awaited<ReturnType<typeof start>>;

/** The object is filled in before the file's first test. */
export function useCluster(settings: Record<string, unknown> = {}): Cluster {
  const cluster = {} as Cluster;
  const stops: (() => unknown)[] = [];
  beforeAll(async () => void Object.assign(cluster, await start(settings, stops)));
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
  { postgres, temporal, codePath }: Cluster,
  options: { taskQueue: string; baseURL: string; ledger: string; [option: string]: unknown },
): Promise<WorkerProcess> {
  const settings = { database: postgres.url, address: temporal.address, codePath, ...options };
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
