// `stopwise rehearse`.
import { access, constants, readFile, writeFile } from 'node:fs/promises';
import { dirname, resolve, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import {
  checkRuns,
  type Finding,
  type Progress,
  type Rehearsal,
  type RehearseOptions,
  rehearse,
} from '../rehearse/index.js';
import {
  type Change,
  changesIn,
  changeText,
  costsOf,
  gapsIn,
  gradedIn,
  quietText,
  taskName,
  verdictText,
} from '../rehearse/summary.js';
import { rehearsalPage } from '../report/rehearsal.js';
import { findingsJunit, rehearsalJunit } from '../report/rehearsal-junit.js';
import { anything, check } from '../util/rules.js';
import { figure, fingerprint } from '../util/text.js';
import { brief, shellWord, toJson } from '../view/escape.js';
import { count, dollars } from '../view/format.js';
import { loadAgent } from './agent-module.js';
import { cannot, EXIT, UsageError } from './exit.js';
import type { FilterFlags } from './flags.js';
import { selectRuns } from './select.js';
import { stopSignal } from './signals.js';
import { idsOf, prepareFolder, type Runs, withRuns } from './store.js';
import { err, out, PROGRAM } from './terminal.js';

/** Scripts depend on these for good. They differ from every code of `EXIT`, so that no verdict is taken for a crash. */
const VERDICTS = { same: 0, changed: 7, inconclusive: 8 } as const;
const COLOURS = { same: 'green', changed: 'red', inconclusive: 'yellow' } as const;
const MOST_LINES = 10;
const FILTERS = ['status', 'agentName', 'metadata', 'search', 'olderThan', 'newerThan', 'limit'] as const;

export interface RehearseFlags extends FilterFlags {
  store?: string;
  agent: string;
  baseline?: string;
  maxUsd?: number;
  check?: boolean;
  into: string;
  fresh?: boolean;
  trials?: number;
  concurrency?: number;
  margin?: number;
  ignore?: string[];
  liveReads?: boolean;
  batch?: boolean;
  html?: string;
  junit?: string;
  json?: boolean;
}

type Grading = Pick<RehearseOptions, 'fakes' | 'compare' | 'ignore' | 'score'>;

export async function rehearseCommand(flags: RehearseFlags): Promise<number> {
  if (!flags.check && flags.maxUsd === undefined)
    throw new UsageError(
      'A rehearsal asks the model, so give it a ceiling, such as --max-usd 20. --check costs nothing.',
    );
  // A path that cannot be written is better found before the money is spent.
  for (const file of [flags.html, flags.junit])
    if (file) await access(dirname(file), constants.W_OK).catch(cannot(`write ${file}`));
  return withRuns(flags.store, async (source) => {
    let ids: string[] = [];
    // A listing leaves out the runs that cannot be read, and with no filter those must be reported too.
    if (FILTERS.every((filter) => flags[filter] === undefined)) ids = (await idsOf(source)).sort();
    else for await (const { id } of selectRuns(source, flags)) ids.push(id);
    if (ids.length === 0)
      throw new UsageError(
        `No run in ${source.label} matches. See what it has with: ${[PROGRAM, 'runs', ...source.flags.map(shellWord)].join(' ')}`,
      );
    if (flags.check) return checkOnly(source, ids, flags);
    return withRuns(flags.into, (own) => rehearseInto(own, source, ids, flags));
  });
}

const save = (file: string, text: string): Promise<void> =>
  writeFile(file, text, { mode: 0o600 }).catch(cannot(`write ${file}`));

async function checkOnly({ store }: Runs, ids: string[], flags: RehearseFlags): Promise<number> {
  const { agent, deps } = await loadAgent(flags.agent);
  const findings = await checkRuns(agent, { store, runs: ids, deps: deps as RehearseOptions['deps'] });
  if (flags.json) out.line(toJson(findings, 2));
  else printFindings(findings, ids.length);
  if (flags.junit) await save(flags.junit, findingsJunit(findings));
  return findings.length > 0 ? VERDICTS.changed : VERDICTS.same;
}

function printFindings(findings: readonly Finding[], runs: number): void {
  const troubled = new Set(findings.map(({ runId }) => runId)).size;
  if (troubled === 0)
    out.line(
      `The agent takes every recorded call of ${count(runs, 'run')} as before, and can resume those that are unfinished.`,
    );
  else
    out.line(out.paint('bold', `${count(findings.length, 'finding')} in ${figure(troubled)} of ${count(runs, 'run')}`));
  for (const code of new Set(findings.map((finding) => finding.code))) {
    const some = findings.filter((finding) => finding.code === code);
    out.line(`\n${out.paint('yellow', code)} (${figure(some.length)})`);
    for (const { runId, message } of some.slice(0, MOST_LINES))
      out.line(`  ${brief(runId, 60)}  ${brief(message, 200)}`);
    if (some.length > MOST_LINES) out.line(`  and ${figure(some.length - MOST_LINES)} more, which --json lists`);
  }
}

async function rehearseInto(own: Runs, source: Runs, ids: string[], flags: RehearseFlags): Promise<number> {
  if (
    own.folder && source.folder
      ? `${own.folder}${sep}`.startsWith(`${source.folder}${sep}`)
      : own.label === source.label
  )
    throw new UsageError(
      `A rehearsal only reads ${source.label}, so its own runs cannot go there. Name another place with --into.`,
    );
  const { agent, deps } = await loadAgent(flags.agent);
  const baseline = flags.baseline === undefined ? undefined : await loadAgent(flags.baseline);
  const grading = await gradingIn(flags.agent);
  const sources = await Promise.all([flags.agent, flags.baseline].map((path) => path && readFile(path, 'utf8')));
  await prepareFolder(own);
  const signal = stopSignal();
  const { trials, concurrency, margin, liveReads, batch, fresh } = flags;
  const meter = progressMeter(ids.length, flags);
  const rehearsal = await rehearse(agent, {
    ...grading,
    ...{ trials, concurrency, margin, liveReads, batch, fresh, signal },
    store: source.store,
    into: own.store,
    runs: ids,
    name: fingerprint(JSON.stringify(sources)),
    baseline: baseline?.agent,
    deps: (deps ?? baseline?.deps) as RehearseOptions['deps'],
    usd: flags.maxUsd as number,
    ignore: [...(grading.ignore ?? []), ...(flags.ignore ?? [])],
    onProgress: meter.show,
  }).finally(meter.end);

  const changes = changesIn(rehearsal, grading.compare);
  if (flags.json) out.line(toJson(rehearsal, 2));
  else printRehearsal(rehearsal, changes);
  if (flags.junit) await save(flags.junit, rehearsalJunit(rehearsal));
  if (flags.html)
    await save(flags.html, await rehearsalPage(rehearsal, changes, { store: source.store, into: own.store }));
  if (flags.html) err.line(`\nWrote ${flags.html}.`);
  else if (changes.length > 0)
    err.line('\nTo see each changed task beside its recording, add --html rehearsal.html. No task is paid for twice.');
  err.line(`Its runs: ${PROGRAM} studio --store ${shellWord(own.label)}`);
  if (signal.aborted) err.line('It was interrupted. The same command carries on.');
  return signal.aborted ? EXIT.aborted : VERDICTS[rehearsal.verdict];
}

/** The candidate's module may export `rehearsal`, with the options that are functions. */
async function gradingIn(path: string): Promise<Grading> {
  const module = await import(pathToFileURL(resolve(path)).href);
  const grading = module.rehearsal ?? module.default?.rehearsal ?? {};
  check(
    grading,
    { fakes: anything, compare: anything, ignore: anything, score: anything },
    `The export rehearsal of ${path}`,
  );
  return grading;
}

function progressMeter(runs: number, { baseline, trials = 1, maxUsd = 0 }: RehearseFlags) {
  let latest: Progress | undefined;
  const tenthOf = ({ done, total }: Progress): number => Math.floor((done * 10) / total);
  return {
    show(progress: Progress): void {
      const { done, total, usd, recordedUsd } = progress;
      const line = `${figure(done)} of ${count(total, 'task')}, ${dollars(usd)} of ${dollars(maxUsd)}`;
      const times = trials * (baseline ? 2 : 1);
      if (!latest) {
        const asked = times === 1 ? 'once' : times === 2 ? 'twice' : `${times} times`;
        err.line(
          `${count(total, 'task')} in ${count(runs, 'run')} cost ${dollars(recordedUsd)} when they were recorded.`,
        );
        err.line(
          `Each is asked ${asked}, so expect about ${dollars(recordedUsd * times)}. The ceiling is ${dollars(maxUsd)}.`,
        );
      } else if (err.isTerminal) err.write(`\r\x1b[K${line}`);
      else if (tenthOf(progress) > tenthOf(latest)) err.line(line);
      latest = progress;
    },
    end(): void {
      if (err.isTerminal) err.write('\r\x1b[K');
      if (latest?.reused)
        err.line(`${count(latest.reused, 'task')} had been rehearsed already. To ask again, add --fresh.`);
      err.line();
    },
  };
}

function printRehearsal(rehearsal: Rehearsal, changes: readonly Change[]): void {
  const { verdict, usage, scores } = rehearsal;
  if (changes.length === 0) out.line(out.paint('bold', quietText(rehearsal)));
  for (const change of changes.slice(0, MOST_LINES)) {
    const chance = change.baseline === undefined ? '' : ` (the baseline: ${figure(change.baseline)})`;
    const names = change.tasks.slice(0, 3).map((task) => brief(taskName(task), 60));
    out.line(out.paint('bold', brief(changeText(change, gradedIn(rehearsal).length), 200)) + chance);
    out.line(out.paint('dim', `  ${names.join('; ')}${change.tasks.length > 3 ? '; …' : ''}`));
  }
  if (changes.length > MOST_LINES) out.line(`and ${count(changes.length - MOST_LINES, 'other change')}`);
  if (scores) out.line(`By your score, ${figure(scores.better)} better and ${figure(scores.worse)} worse`);
  const costs = costsOf(rehearsal).map(([label, cost]) => `${label} ${cost}`);
  out.line(
    `\n${costs.length > 0 ? `Cost for each task: ${costs.join(', ')}. ` : ''}The rehearsal cost ${dollars(usage.usd ?? 0)}.`,
  );
  for (const gap of gapsIn(rehearsal).slice(0, MOST_LINES)) out.line(out.paint('yellow', brief(gap, 300)));
  out.line(`\nVerdict: ${out.paint(COLOURS[verdict], verdict)}\n${verdictText(rehearsal)}`);
}
