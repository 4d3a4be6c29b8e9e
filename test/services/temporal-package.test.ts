// The example, run against the package as an application would have it in node_modules.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { call, mockClaude } from 'stopwise/testing';
import { expect, onTestFinished, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { tempDir } from '../stores/support.js';
import { useCluster } from './cluster.js';

const run = promisify(execFile);
const root = fileURLToPath(new URL('../..', import.meta.url));
const PEERS = ['pg', 'zod', ...['client', 'worker', 'activity', 'workflow'].map((name) => `@temporalio/${name}`)];

const cluster = useCluster();

/** A folder with the published files in its node_modules, beside links to these packages and no others. */
function application(peers: string[]): string {
  const cwd = tempDir();
  const home = join(cwd, 'node_modules/stopwise');
  for (const path of ['package.json', 'dist']) cpSync(join(root, path), join(home, path), { recursive: true });
  for (const name of [...Object.keys(manifest.dependencies), '@anthropic-ai/sdk', ...peers]) {
    const link = join(cwd, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(root, 'node_modules', name), link);
  }
  writeFileSync(join(cwd, 'package.json'), '{ "type": "module" }');
  cpSync(join(root, 'examples/temporal'), cwd, { recursive: true });
  return cwd;
}

async function evaluate(cwd: string, program: string): Promise<string> {
  writeFileSync(join(cwd, 'program.js'), program);
  return (await run(process.execPath, ['program.js'], { cwd })).stdout;
}

test("the example's refund waits for approval, outlives its worker, and is paid once", async () => {
  const mock = mockClaude([
    call('find_order', { orderId: 'A-17' }),
    call('refund', { orderId: 'A-17', cents: 7900 }),
    'Your kettle is refunded.',
  ]);
  const api = await mock.listen();
  onTestFinished(api.close);
  const cwd = application(PEERS);
  const env = {
    ...process.env,
    ANTHROPIC_BASE_URL: api.url,
    DATABASE_URL: cluster.postgres.url,
    TEMPORAL_ADDRESS: cluster.address,
  };
  let printed = '';
  function startWorker() {
    const options = { cwd, env: { ...env, ANTHROPIC_API_KEY: 'dummy' } };
    const child = spawn(process.execPath, ['worker.js'], { ...options, stdio: ['ignore', 'pipe', 'ignore'] });
    child.stdout.on('data', (text) => {
      printed += text;
    });
    onTestFinished(() => void child.kill('SIGKILL'));
    const closed = once(child, 'close');
    return (signal: NodeJS.Signals) => child.kill(signal) && closed;
  }
  const client = async (...args: string[]) =>
    JSON.parse((await run(process.execPath, ['client.js', ...args], { cwd, env })).stdout);

  const stopFirst = startWorker();
  const { status, pending } = await client('start', 'ticket-881', 'Order A-17 arrived broken.');
  expect({ status, pending }).toMatchObject({ status: 'waiting', pending: [{ name: 'refund', reason: 'approval' }] });
  await stopFirst('SIGKILL');

  const stopSecond = startWorker();
  for (const _ of [1, 2]) {
    const outcome = await client('approve', 'ticket-881', pending[0].callId);
    expect(outcome).toEqual({ status: 'completed', text: 'Your kettle is refunded.' });
  }
  expect(await stopSecond('SIGTERM')).toEqual([0, null]);
  expect(printed.match(/^Refunded.*/gm)).toEqual(['Refunded 7900 cents on order "A-17".']);
  expect(mock.rejected).toEqual([]);
});

test("the workflow can be exported from an application's own workflows file, beside its own activities", async () => {
  const cwd = application(PEERS);
  writeFileSync(
    join(cwd, 'workflows.js'),
    `import { proxyActivities } from '@temporalio/workflow';
    export * from 'stopwise/temporal/workflow';
    export const greet = () => proxyActivities({ startToCloseTimeout: '1m' }).hello();`,
  );
  const printed = await evaluate(
    cwd,
    `import { Client } from '@temporalio/client';
    import { NativeConnection } from '@temporalio/worker';
    import { createAgent, memoryStore } from 'stopwise';
    import { temporalClient, temporalWorker } from 'stopwise/temporal';
    import { mockClaude } from 'stopwise/testing';
    const agent = createAgent({ client: mockClaude(['Theirs.']).client(), model: 'claude-sonnet-5-6' });
    const shared = { agent, store: memoryStore(), taskQueue: 'mixed' };
    const connection = await NativeConnection.connect({ address: '${cluster.address}' });
    const own = { workflowsPath: process.cwd() + '/workflows.js', activities: { hello: async () => 'Ours.' } };
    const worker = await temporalWorker({ ...shared, ...own, connection });
    const client = new Client({ connection });
    const runs = temporalClient({ ...shared, client });
    await worker.runUntil(async () => {
      const { output } = await runs.outcome((await runs.start('Go.')).id);
      console.log(output, await client.workflow.execute('greet', { taskQueue: 'mixed', workflowId: 'greet' }));
    });
    await connection.close();`,
  );
  expect(printed).toContain('Theirs. Ours.');
});

test('without @temporalio/worker, the error says to install it', async () => {
  const printed = await evaluate(
    application(['@temporalio/client']),
    `import { createAgent, memoryStore } from 'stopwise';
    import { mockClaude } from 'stopwise/testing';
    const agent = createAgent({ client: mockClaude([]).client(), model: 'claude-sonnet-5-6' });
    await import('stopwise/temporal')
      .then(({ temporalWorker }) => temporalWorker({ agent, store: memoryStore(), taskQueue: 'q' }))
      .catch((error) => console.log(error.code, error.message));`,
  );
  expect(printed).toMatch(/^missing_peer stopwise\/temporal .* npm install @temporalio\/worker\n$/);
});
