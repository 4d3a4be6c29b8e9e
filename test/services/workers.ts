// Temporal workers in the test's own process, so that its tools and its mock can be closures.
import { Client } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { createAgent, readRun, tool } from 'stopwise';
import { temporalClient, temporalWorker } from 'stopwise/temporal';
import { mockClaude } from 'stopwise/testing';
import { expect, onTestFinished } from 'vitest';
import { z } from 'zod';
import { gate } from '../support/waiting.js';
import { useCluster } from './cluster.js';

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: 'error' } } });

export function useWorkers() {
  const cluster = useCluster();

  /** An agent on a task queue of its own, and a worker unless `idle`. `more` are tools beside the usual three. */
  async function setUp(script, options = {}) {
    const { idle = false, namespace = 'default', worker: workerOptions, more = [], ...agentOptions } = options;
    const { store = cluster.store } = options;
    const mock = mockClaude(script);
    const paid: number[] = [];
    const [started, finish] = [gate(), gate()];
    const payment = {
      description: 'Pay.',
      input: z.object({ cents: z.number().default(1), note: z.string().optional() }),
      run: ({ cents }) => `payment ${paid.push(cents)}`,
    };
    const tools = [
      tool({ ...payment, name: 'pay' }),
      tool({ ...payment, name: 'refund', approval: true }),
      tool({ ...payment, name: 'slow', run: () => Promise.resolve(started.open()).then(() => finish) }),
      ...more,
    ];
    const agent = createAgent({ client: mock.client(), model: 'claude-sonnet-5-6', tools, ...agentOptions });
    const [id, taskQueue] = [crypto.randomUUID(), crypto.randomUUID()];
    const shared = { agent, store, taskQueue };
    const client = new Client({ connection: cluster.client.connection, namespace });

    async function work(options = {}) {
      const connection = await NativeConnection.connect({ address: cluster.address });
      const light = {
        workflowBundle: { codePath: cluster.codePath },
        // This runs workflows on the test's thread, so a worker starts ten times sooner. Forked workers run as usual.
        debugMode: true,
        maxConcurrentWorkflowTaskPolls: 2,
        maxConcurrentActivityTaskPolls: 1,
      };
      const worker = await temporalWorker({ ...shared, connection, namespace, ...light, ...workerOptions, ...options });
      const running = worker.run().finally(() => connection.close());
      function stop() {
        if (worker.getState() === 'RUNNING') worker.shutdown();
        return running;
      }
      onTestFinished(() => Promise.resolve(finish.open()).then(stop));
      return { stop };
    }
    onTestFinished(() => expect(mock.rejected).toEqual([]));

    return {
      ...{ id, agent, shared, mock, paid, work, started, finish: finish.open },
      worker: idle ? undefined : await work(),
      runs: temporalClient({ ...shared, client }),
      workflow: client.workflow.getHandle(`${taskQueue}/${id}`),
      events: async (type: string) => (await readRun(store, id)).events.filter((event) => event.type === type),
    };
  }

  return { cluster, setUp };
}
