// `stopwise bulk`.
import { once } from 'node:events';
import { configOf } from '../agent.js';
import { type Item, type Progress, runAll, STATUSES } from '../bulk/run-all.js';
import type { Outcome, Status } from '../outcome.js';
import { sharedBudget } from '../run/request/shared-budget.js';
import { defined } from '../util/json.js';
import { figure } from '../util/text.js';
import { brief, shellWord, toJson } from '../view/escape.js';
import { count, dollars, duration } from '../view/format.js';
import { type AgentModule, loadAgents } from './agent-module.js';
import { openTaskFile } from './bulk-file.js';
import { EXIT, UsageError } from './exit.js';
import { stopSignal } from './signals.js';
import { prepareFolder, type Runs, withRuns } from './store.js';
import { err, PROGRAM, warn } from './terminal.js';

export interface BulkFlags {
  agent: string;
  batch?: boolean;
  maxUsd?: number;
  maxTurns?: number;
  concurrency?: number;
  retry?: Status[];
  store?: string;
}

export async function bulk(path: string, flags: BulkFlags): Promise<number> {
  const file = await openTaskFile(path);
  const { batch, concurrency, retry, maxUsd, maxTurns } = flags;
  return withRuns(flags.store, async (runs) => {
    const [{ agent, depsFor }] = (await loadAgents([flags.agent], runs)) as [AgentModule];
    if (maxUsd !== undefined && configOf(agent)?.budget)
      throw new UsageError(`${flags.agent} has a budget of its own, which --max-usd would lift. Use one or the other.`);
    const items = {
      size: file.total,
      async *[Symbol.asyncIterator](): AsyncIterator<Item> {
        for await (const item of file.items())
          yield { ...item, deps: item.deps ?? (await depsFor(item.id, item.metadata)) };
      },
    };
    await prepareFolder(runs);
    const { store } = runs;
    const signal = stopSignal();
    const bar = new ProgressBar(file.total);
    const budget = maxUsd === undefined ? undefined : sharedBudget(store, `bulk:${file.firstId}`, { usd: maxUsd });
    const options = { batch, concurrency, retry, budget, signal, limits: { turns: maxTurns }, onProgress: bar.show };
    const told = new Set<string>();
    try {
      for await (const { id, outcome } of runAll(agent, items, options)) {
        for (const message of warningsOf(outcome)) {
          if (told.size >= MOST_WARNINGS || told.has(message)) continue;
          told.add(message);
          bar.clear();
          warn(`${brief(id, 60)}: ${message}`);
        }
        if (process.stdout.isTTY) bar.clear();
        if (!process.stdout.write(`${toJson(lineOf(id, outcome))}\n`))
          await once(process.stdout, 'drain', { signal }).catch(() => undefined);
      }
    } finally {
      bar.end();
    }
    const { counts } = bar.latest ?? {};
    const present = STATUSES.filter((status) => counts?.[status]);
    printSummary(bar.latest, file.total);
    for (const line of adviceOn(
      present,
      signal.aborted,
      (more) => commandFor(path, { ...flags, ...more }, runs),
      flags,
    ))
      err.line(line);
    const [code = EXIT.completed] = present.flatMap((status) => EXIT[status] || []).sort((a, b) => a - b);
    return signal.aborted ? EXIT.aborted : code;
  });
}

const MOST_WARNINGS = 10;

const warningsOf = (outcome: Outcome<unknown>): string[] => [
  ...outcome.notices.flatMap(({ code, message }) => (code === 'unsupported' ? [message] : [])),
  ...(outcome.status === 'failed' ? [outcome.error.message] : []),
];

/** The conversation is left out, since the store has it. */
function lineOf(id: string, outcome: Outcome<unknown>): object {
  const { status, text, usage } = outcome;
  switch (outcome.status) {
    case 'completed':
      return { id, status, output: outcome.output, final: outcome.final, usage };
    case 'failed':
      return { id, status, error: { code: outcome.error.code, message: outcome.error.message }, usage };
    case 'limit':
      return { id, status, limit: outcome.limit, text, usage };
    case 'waiting':
      return { id, status, pending: outcome.pending, deferred: outcome.deferred, batch: outcome.batch, usage };
    default:
      return { id, status, text, usage };
  }
}

function printSummary(progress: Progress | undefined, total: number): void {
  const { counts, done = 0, usd = 0 } = progress ?? {};
  const parts = STATUSES.flatMap((status) => (counts?.[status] ? `${figure(counts[status])} ${status}` : []));
  if (done < total) parts.push(`${figure(total - done)} not started`);
  err.line(`${count(total, 'task')}: ${parts.join(', ')} · ${dollars(usd)}`);
}

function adviceOn(
  present: readonly Status[],
  wasStopped: boolean,
  command: (more: Partial<BulkFlags>) => string,
  { maxUsd }: BulkFlags,
): string[] {
  if (wasStopped) return ['To carry on, and to collect any batches:', `  ${command({})}`];
  const retry = present.filter((status) => ['failed', 'refused', 'truncated'].includes(status));
  const raised = maxUsd === undefined ? {} : { maxUsd: 2 * maxUsd };
  return [
    ...(retry.length > 0 ? ['To retry the failures:', `  ${command({ retry })}`] : []),
    ...(present.includes('limit')
      ? ['To carry on those at a limit, raise the one that they name:', `  ${command(raised)}`]
      : []),
    ...(present.includes('waiting') ? [`To see those that wait for a decision: ${PROGRAM} runs --status waiting`] : []),
  ];
}

function commandFor(
  path: string,
  { agent, batch, maxUsd, maxTurns, concurrency, retry }: BulkFlags,
  runs: Runs,
): string {
  const values = {
    '--max-usd': maxUsd,
    '--max-turns': maxTurns,
    '--concurrency': concurrency,
    '--retry': retry?.join(),
  };
  const options = Object.entries(defined(values)).flatMap(([flag, value]) => [flag, String(value)]);
  const words = [path, '--agent', agent, ...(batch ? ['--batch'] : []), ...options, ...runs.flags];
  return `${PROGRAM} bulk ${words.map(shellWord).join(' ')}`;
}

/** On a terminal it is redrawn in place. In a log it is a line now and then. */
class ProgressBar {
  latest: Progress | undefined;
  readonly #total: number;
  readonly #timer = setInterval(() => this.#draw(), err.isTerminal ? 100 : 30_000).unref();

  constructor(total: number) {
    this.#total = total;
  }

  readonly show = (progress: Progress): void => {
    this.latest = progress;
  };

  clear(): void {
    if (err.isTerminal) err.write('\r\x1b[K');
  }

  end(): void {
    clearInterval(this.#timer);
    this.clear();
  }

  #draw(): void {
    const { done = 0, usd = 0, inBatches = 0, remainingMs } = this.latest ?? {};
    const filled = Math.floor((20 * done) / this.#total);
    const parts = [
      `${'█'.repeat(filled)}${'░'.repeat(20 - filled)} ${figure(done)} of ${figure(this.#total)}`,
      dollars(usd),
      ...(inBatches > 0 ? [`${figure(inBatches)} in batches`] : []),
      ...(remainingMs ? [`${duration(remainingMs)} left`] : []),
    ];
    if (err.isTerminal) err.write(`\r${parts.join(' · ').slice(0, (process.stderr.columns || 80) - 1)}\x1b[K`);
    else err.line(parts.join(' · '));
  }
}
