// How soon the studio shows each screen of a large store, and another process's change. Needs Chromium and PostgreSQL.
import '../test/support/no-credentials.js';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { cpus, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { chromium } from 'playwright-core';
import { createAgent, tool } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { postgresStore } from 'stopwise/postgres';
import { call, mockClaude } from 'stopwise/testing';
import { startPostgres } from '../test/support/services.js';

const BINARY = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const GOALS_MS = { inbox: 1000, change: 2000 };
/** One run in this many waits for an approval. */
const WAITING = 50;

function agentOn(store) {
  const refund = tool({ name: 'refund', description: 'Refunds.', input: { type: 'object' }, approval: true, run() {} });
  const script = ({ body }) => (body.messages[0].content[0].text === 'Refund me.' ? call('refund') : 'Done.');
  const client = mockClaude(script, { record: false }).client();
  return createAgent({ name: 'support', client, model: 'claude-sonnet-5-6', tools: [refund], store });
}

async function fill(agent, runs) {
  for (let n = 0; n < runs; n++)
    await agent.run(n % WAITING === 0 ? 'Refund me.' : 'Hello.', { id: `r${n}`, metadata: { customer: `cus_${n}` } });
}

/** Copies every run, with its journal, until there are `times` as many. */
async function multiply(pool, times) {
  const { rows } = await pool.query(`SELECT column_name FROM information_schema.columns
    WHERE table_name = 'stopwise_runs' AND column_name NOT IN ('run', 'key', 'id', 'updated_at')`);
  const same = rows.map(({ column_name }) => column_name).join(', ');
  await pool.query(`CREATE TEMPORARY TABLE originals AS SELECT run, id FROM stopwise_runs;
    INSERT INTO stopwise_runs (key, id, updated_at, ${same})
      SELECT sha256(convert_to(id || '-' || n, 'UTF8')), id || '-' || n, updated_at - n * 60000, ${same}
      FROM stopwise_runs, generate_series(2, ${times}) n;
    INSERT INTO stopwise_entries SELECT copy.run, position, entry FROM stopwise_runs copy
      JOIN originals ON originals.id = split_part(copy.id, '-', 1) AND originals.run <> copy.run
      JOIN stopwise_entries entries ON entries.run = originals.run;
    ANALYZE`);
}

async function timed(work) {
  const started = performance.now();
  await work();
  return Math.round(performance.now() - started);
}

/** Each screen is timed the first time that a new studio shows it. */
async function measure(browser, where, agent) {
  const studio = spawn(process.execPath, [BINARY, 'studio', '--store', where], { stdio: ['ignore', 'pipe', 'ignore'] });
  const page = await browser.newPage();
  try {
    const url = new URL(String(await once(studio.stdout, 'data')).trim());
    // Starting the tab's processes is no work of the page's.
    await page.waitForTimeout(1000);
    const open = (path, shown) =>
      timed(async () => {
        await page.goto(new URL(path + url.search, url).href);
        await page.locator(shown).first().waitFor();
      });
    const inbox = await open('/', '.waiting');
    const line = await page.textContent('#summary');
    await agent.run('Refund me.', { id: 'new' });
    const change = await timed(() =>
      page.waitForFunction((was) => document.querySelector('#summary').textContent !== was, line),
    );
    return { inbox, change, runs: await open('/runs', '.run'), spend: await open('/spend', '#groups td') };
  } finally {
    await page.close();
    studio.kill();
  }
}

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}, load ${loadavg()[0].toFixed(1)}`);
const dir = mkdtempSync(join(tmpdir(), 'stopwise-bench-'));
const postgres = await startPostgres();
const pool = new pg.Pool({ connectionString: postgres.url });
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
try {
  const [onFiles, onPostgres] = [agentOn(fileStore(dir)), agentOn(postgresStore(pool))];
  await fill(onFiles, 2000);
  await fill(onPostgres, 200);
  await multiply(pool, 500);
  const rows = {
    '2,000 runs on files': await measure(browser, dir, onFiles),
    '100,000 runs on PostgreSQL': await measure(browser, postgres.url, onPostgres),
  };
  console.log('Milliseconds until each screen shows, and until the open inbox shows a new call');
  console.table(rows);
  if (Object.values(rows).some((row) => row.inbox >= GOALS_MS.inbox || row.change >= GOALS_MS.change))
    process.exitCode = 1;
} finally {
  await browser.close();
  await pool.end();
  await postgres.stop();
  rmSync(dir, { recursive: true, force: true });
}
