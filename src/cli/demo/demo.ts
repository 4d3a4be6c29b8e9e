// `demo`: one process starts a task and is killed in the middle of a payment. Another resumes it, and does not pay again.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { readRun } from '../../index.js';
import { mockClaude } from '../../testing/index.js';
import { indent } from '../../view/escape.js';
import { count } from '../../view/format.js';
import { readStory } from '../../view/story.js';
import type { Story } from '../../view/turns.js';
import { printEnding } from '../ending.js';
import { EXIT } from '../exit.js';
import { TextView } from '../live.js';
import { writeReport } from '../show.js';
import { stopSignal } from '../signals.js';
import { err, PROGRAM } from '../terminal.js';
import { demoAgent, INVOICES, LEDGER, RUN_ID, SCRIPT, storeIn, TASK } from './agent.js';

const narrate = (text: string): void => err.line(err.paint('bold', text));

export async function demo({ html }: { html?: string }): Promise<number> {
  const signal = stopSignal();
  const api = await mockClaude(SCRIPT).listen();
  const dir = await realpath(await mkdtemp(join(tmpdir(), 'stopwise-demo-')));
  try {
    for (const [name, text] of Object.entries({ ...INVOICES, [LEDGER]: '' })) await writeFile(join(dir, name), text);
    narrate('A demo of stopwise, with a scripted model: it needs no key and costs nothing.');
    err.line('The loop, the tools, the files and the kill are real. Watch it survive a dropped stream, a cut call');
    err.line('and the death of its process, and pay once.\n');
    err.line(`${err.paint('bold', 'Task')} ${TASK}`);

    const pid = await startAndKill(dir, api.url, signal);
    if (signal.aborted) return EXIT.aborted;
    const { status, usage } = await readRun(storeIn(dir), RUN_ID);
    narrate(`\nProcess ${pid} was killed with SIGKILL after the money moved, and before it stored the result.`);
    err.line(`The run is ${status}. Running the call again would pay twice. Process ${process.pid} now resumes it.\n`);

    const recovered = (): void =>
      err.line("    The tool's recover function found the payment in the ledger, so it does not run again.");
    const [agent, view] = [await demoAgent(dir, api.url, { recovered }), new TextView(usage.usd)];
    const outcome = await agent.resume(RUN_ID, { signal, onEvent: (event) => view.show(event) });
    if (outcome.status === 'aborted') return EXIT.aborted;
    printEnding(err, RUN_ID, outcome, []);

    const ledger = (await readFile(join(dir, LEDGER), 'utf8')).trim();
    narrate(`\nThe ledger, read back from the disk, has ${count(ledger.split('\n').length, 'payment')}:`);
    err.line(`${indent(ledger, '  ')}\n`);
    if (html) await writeReport((await readStory(storeIn(dir), RUN_ID)) as Story, html);
    const command = process.env.npm_lifecycle_event === 'start' ? 'npm start --' : PROGRAM;
    if (!html) err.line(`To see this run as a report:         ${command} demo --html report.html`);
    err.line(`With ANTHROPIC_API_KEY, a real task: ${command} run "What does README.md say?"`);
    return EXIT[outcome.status];
  } finally {
    await api.close();
    await rm(dir, { recursive: true, force: true });
  }
}

/** Resolves to the id of the process, once it is dead. */
async function startAndKill(dir: string, url: string, signal: AbortSignal): Promise<number | undefined> {
  // All that it prints is progress, so its standard output goes to standard error too.
  const victim = fork(new URL('./victim.js', import.meta.url), [dir, url], { stdio: ['ignore', 2, 2, 'ipc'] });
  const kill = (): boolean => victim.kill('SIGKILL');
  victim.on('message', kill);
  signal.addEventListener('abort', kill);
  const [code] = await once(victim, 'exit');
  if (code !== null && !signal.aborted) throw new Error('The first process of the demo ended before its payment.');
  return victim.pid;
}
