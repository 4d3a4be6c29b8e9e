// `tend`: resumes runs that lost their process, ends waits that have expired, and deletes idle runs.
import type { Outcome } from '../index.js';
import { tend as tendStore } from '../operations/tend.js';
import { withoutPasswords } from '../util/secrets.js';
import { describe } from '../util/text.js';
import { brief, toJson } from '../view/escape.js';
import { count, toneOf, usageLine } from '../view/format.js';
import { sum } from '../view/turns.js';
import { loadAgents } from './agent-module.js';
import { EXIT, UsageError } from './exit.js';
import { stopSignal } from './signals.js';
import { withRuns } from './store.js';
import { err, out, warn } from './terminal.js';

export interface TendFlags {
  agent: string[];
  store?: string;
  once?: boolean;
  keep?: number;
  json?: boolean;
}

export function tend({ agent: paths, store: where, once, keep, json }: TendFlags): Promise<number> {
  return withRuns(where, async (runs) => {
    const { store } = runs;
    const modules = await loadAgents(paths, runs);
    const nameless = modules.findIndex(({ name }) => name === undefined);
    if (nameless >= 0)
      throw new UsageError(
        `The agent of ${paths[nameless]} has no name, by which to find its runs. Give createAgent a name.`,
      );
    if (!once)
      err.line(
        brief(`Tending the runs of ${modules.map(({ name }) => name).join(', ')} in ${runs.label}. Ctrl-C stops.`),
      );
    let code: number = EXIT.completed;
    const options = {
      store,
      signal: stopSignal(),
      once,
      keepMs: keep,
      onOutcome: (outcome: Outcome<unknown>) => out.line(json ? jsonOf(outcome) : lineOf(outcome)),
      onError(error: unknown, id?: string) {
        if (once) code = EXIT.failed;
        warn(`${id === undefined ? '' : `${id}: `}${withoutPasswords(describe(error))}`);
      },
    };
    // Each module has its own deps, or none, and a run that needs them must not be resumed without.
    const counts = await Promise.all(
      modules.map(({ agent, deps, depsFor }) =>
        tendStore({ ...options, agents: [agent], deps: deps === undefined ? undefined : depsFor }),
      ),
    );
    const total = (field: 'resumed' | 'deleted'): number => sum(counts.map((each) => each[field]));
    err.line(`Resumed ${count(total('resumed'), 'run')}, and deleted ${total('deleted')}.`);
    return code;
  });
}

const lineOf = (outcome: Outcome<unknown>): string =>
  `${brief(outcome.runId)}  ${out.paint(toneOf(outcome.status), outcome.status)}  ${usageLine(outcome.usage)}${outcome.status === 'failed' ? `  ${brief(outcome.error.message)}` : ''}`;

function jsonOf(outcome: Outcome<unknown>): string {
  const error = outcome.status === 'failed' ? { code: outcome.error.code, message: outcome.error.message } : undefined;
  return toJson({ id: outcome.runId, status: outcome.status, usage: outcome.usage, error });
}
