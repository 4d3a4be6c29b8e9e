// One Temporal server and one bundle of the workflow for all the test files, since each takes seconds to make.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Connection } from '@temporalio/client';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { startTemporal } from '../support/services.js';

/** How many long polls each namespace allows. */
export const LONG_POLLS = 60;
/** The namespace for a test that uses all of them up. */
export const CROWDED = 'crowded';

export async function setup({ provide }) {
  const workflowsPath = fileURLToPath(new URL('../../dist/temporal/workflow.js', import.meta.url));
  const [{ address, stop }, { code }] = await Promise.all([
    startTemporal({ 'limit.historyCount.suggestContinueAsNew': 60, 'frontend.namespaceCount': LONG_POLLS }),
    bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger('ERROR') }),
  ]);
  const connection = await Connection.connect({ address });
  await connection.workflowService.registerNamespace({
    namespace: CROWDED,
    workflowExecutionRetentionPeriod: { seconds: 86_400 },
  });
  await connection.close();

  const dir = mkdtempSync(join(tmpdir(), 'stopwise-bundle-'));
  const codePath = join(dir, 'workflow.js');
  writeFileSync(codePath, code);
  provide('temporal', { address, codePath });
  return () => stop().then(() => rmSync(dir, { recursive: true }));
}
