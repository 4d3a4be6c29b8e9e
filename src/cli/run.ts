// `run` and `resume`.
import { randomBytes } from 'node:crypto';
import type { Agent, Decision, Limits, Outcome, Pending, ResumeOptions, StoredRun } from '../index.js';
import { codeOf } from '../stores/failures.js';
import { defined, omit } from '../util/json.js';
import { isBlank } from '../util/text.js';
import { prompter } from './approve.js';
import { EXIT, UsageError } from './exit.js';
import { readText } from './input.js';
import { jsonView, TextView } from './live.js';
import { printEnding } from './next-steps.js';
import { combine, flagsOf, metadataOf, prepare, type Setup, setupOf, storedSetup } from './setup.js';
import { findRun, type Runs, readIfThere, withRuns } from './store.js';
import { brief, err } from './terminal.js';

interface TaskFlags extends Setup {
  store?: string;
  json?: boolean;
  maxTurns?: number;
  maxTokens?: number;
  maxUsd?: number;
  timeout?: number;
}

export interface RunFlags extends TaskFlags {
  id?: string;
}

export interface ResumeFlags extends TaskFlags {
  approve?: string[];
  deny?: string[];
  reason?: string;
  result?: string[];
  notRun?: string[];
}

export async function run(words: string[], flags: RunFlags): Promise<number> {
  const task = await taskOf(words);
  return withRuns(flags.store, async (runs) => {
    const earlier = flags.id === undefined ? undefined : await readIfThere(runs, flags.id);
    const id = flags.id ?? randomBytes(6).toString('hex');
    const given = setupOf(flags);
    // Consent was given for one task, and not for the conversation.
    const setup = combine(earlier ? omit(storedSetup(earlier, given), 'yes') : {}, given);
    const job = { id, setup, runs, flags, heading: earlier ? 'continuing run' : 'run', again: runs.flags };
    return drive(job, (agent, options) => agent.run(task, { ...options, id, metadata: metadataOf(setup) }));
  });
}

export function resume(id: string, flags: ResumeFlags): Promise<number> {
  return withRuns(flags.store, async (runs) => {
    const stored = await findRun(runs, id);
    const given = setupOf(flags);
    const remembered = storedSetup(stored, given);
    const decisions = decisionsOf(flags, stored);
    const [setup, again] = [combine(remembered, given), [...flagsOf(given), ...runs.flags]];
    const job = { id, setup, runs, flags, heading: 'resuming run', again, spent: stored.usage.usd };
    return drive(job, (agent, options) => agent.resume(id, { ...options, decisions }));
  });
}

async function taskOf(words: string[]): Promise<string> {
  const given = words.join(' ');
  const piped = given === '-' || (words.length === 0 && !process.stdin.isTTY);
  const task = piped ? (await readText('-')).replace(/\r\n?/g, '\n').trim() : given;
  if (!isBlank(task)) return task;
  throw new UsageError(
    'There is no task. Give one as an argument or on standard input: stopwise run "Summarise README.md"',
  );
}

function decisionsOf(flags: ResumeFlags, { events, pending }: StoredRun): Record<string, Decision> {
  const { approve = [], deny = [], result = [], notRun = [], reason } = flags;
  if (reason !== undefined && deny.length === 0) throw new UsageError('--reason explains a denial. Add --deny CALL.');
  const given = [
    ...approve.map((call): [string, Decision] => [call, { type: 'approve' }]),
    ...deny.map((call): [string, Decision] => [call, { type: 'deny', ...defined({ reason }) }]),
    ...notRun.map((call): [string, Decision] => [call, { type: 'not_run' }]),
    ...result.map((pair): [string, Decision] => {
      const at = pair.indexOf('=');
      if (at < 1) throw new UsageError('--result takes CALL=VALUE, such as --result toolu_01="Refund 881 was paid".');
      return [pair.slice(0, at), { type: 'result', value: pair.slice(at + 1) }];
    }),
  ];
  const known = new Set(events.flatMap((event) => (event.type === 'tool_call' ? event.callId : [])));
  const decisions = new Map<string, Decision>();
  for (const [call, decision] of given) {
    const waits = pending.map(({ callId, name }) => `${callId} (${name})`).join(', ') || 'no call';
    if (!known.has(call)) throw new UsageError(`The run has no call "${call}". It waits for ${waits}.`);
    if (decisions.has(call)) throw new UsageError(`The call ${call} has two decisions. Give one.`);
    const unsure = pending.some(({ callId, reason }) => callId === call && reason === 'unknown_outcome');
    if (unsure && (decision.type === 'approve' || decision.type === 'deny')) {
      throw new UsageError(`The call ${call} has already started. Say what became of it, with --result or --not-run.`);
    }
    // The loop ignores a late decision, and its author must not think that a denial stopped the call.
    if (events.some((event) => event.type === 'tool_result' && event.callId === call)) {
      err.line(
        `${err.paint('yellow', '!')} The call ${brief(call)} already has its result, so this decision changes nothing.`,
      );
    }
    decisions.set(call, decision);
  }
  return Object.fromEntries(decisions);
}

interface Job {
  id: string;
  setup: Setup;
  runs: Runs;
  flags: TaskFlags;
  heading: string;
  /** The flags that the store will not remember for the next command. */
  again: string[];
  spent?: number;
}

type Begin = (agent: Agent<unknown>, options: ResumeOptions) => Promise<Outcome<unknown>>;

async function drive({ id, setup, runs, flags, heading, again, spent }: Job, begin: Begin): Promise<number> {
  const signal = interruption();
  const ready = await prepare(setup, runs, signal).catch((error) =>
    signal.aborted ? undefined : Promise.reject(error),
  );
  if (!ready) return EXIT.aborted;
  try {
    const view = flags.json ? jsonView : new TextView(spent);
    const approve = approver(setup, () => view.hush());
    const { maxTurns: turns, maxTokens: tokens, maxUsd: usd, timeout: timeMs } = flags;
    const limits: Limits = defined({ turns, tokens, usd, timeMs });
    const parts = [`${heading} ${id}`, setup.model, setup.agent ?? setup.dir, setup.yes && 'every call approved'];
    if (!flags.json) err.line(err.paint('dim', brief(parts.filter(Boolean).join(' · '))));

    const options: ResumeOptions = { signal, limits, deps: ready.deps, onEvent: (event) => view.show(event) };
    const outcome = await begin(approve ? ready.agent.with({ approve }) : ready.agent, options);
    printEnding(err, id, outcome, again);
    return EXIT[outcome.status];
  } catch (error) {
    // The library's remedy is an option that only the user's own agent can set.
    if (setup.agent || codeOf(error) !== 'unknown_price') throw error;
    throw new UsageError(
      `--max-usd needs the price of ${setup.model}, which is unknown. Use another --model, or --max-tokens in its place.`,
    );
  } finally {
    await ready.close();
  }
}

type Approve = (call: Pending & { signal: AbortSignal }) => Promise<Decision | undefined>;

/** With none, a call waits in the store. */
function approver({ yes }: Setup, hush: () => () => void): Approve | undefined {
  if (yes) return async () => ({ type: 'approve' });
  return process.stdin.isTTY && err.isTerminal ? prompter(hush) : undefined;
}

/** npm passes on a Ctrl-C that the terminal has already delivered, so only a later one means "now". */
const INSIST_AFTER_MS = 1000;

function interruption(): AbortSignal {
  const controller = new AbortController();
  let firstAt: number | undefined;
  const stop = (): void => {
    firstAt ??= performance.now();
    if (performance.now() - firstAt > INSIST_AFTER_MS) process.exit(EXIT.aborted);
    controller.abort();
  };
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, stop);
  // Nobody reads on, as after `| head`, so there is no reason to spend more.
  process.stdout.on('error', () => controller.abort());
  return controller.signal;
}
