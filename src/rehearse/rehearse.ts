// Asks a candidate agent each recorded task again, and says whether it would now do something else.
import { aBatchOption, Job } from '../bulk/job.js';
import { roundUsd } from '../claude/cost.js';
import { invalidOption } from '../errors.js';
import type { Usage } from '../outcome.js';
import type { Config } from '../run/agent/config.js';
import { agentGraphOf, checkPrices } from '../run/agent/graph.js';
import { sharedBudget } from '../run/request/shared-budget.js';
import { sealedLike } from '../stores/encrypted/store.js';
import { memoryStore } from '../stores/memory.js';
import { isObject, omit } from '../util/json.js';
import {
  aFunction,
  anObject,
  anything,
  aString,
  check,
  oneOf,
  type Rule,
  type Rules,
  required,
} from '../util/rules.js';
import { describe, fingerprint } from '../util/text.js';
import { addUsage } from '../view/story.js';
import { agreementOf, type Pair, verdictOf } from './agreement.js';
import { attempt, NO_USAGE, notRun, type Part, type Stage, type Tried } from './attempt.js';
import type { AnyAgent, Attempt, Progress, Rehearsal, RehearsedTask, RehearseOptions } from './options.js';
import {
  configFor,
  depsFor,
  idsOf,
  isMissingOrUnreadable,
  type RecordedTask,
  readRecording,
  SOURCE,
} from './recording.js';
import { checkServerTools } from './stand-ins.js';

const CONCURRENCY = 8;
/** How many runs may have a task in a batch at once. Each is held in memory meanwhile. */
const RUNS_IN_BATCHES = 2000;

const aCount: Rule = ['a whole number, 1 or more', (value) => Number.isInteger(value) && Number(value) >= 1];

const OPTIONS: Rules<RehearseOptions> = {
  ...SOURCE,
  usd: required(['the most to spend, in US dollars', (value) => Number.isFinite(value) && Number(value) >= 0]),
  baseline: anything,
  fakes: anObject,
  liveReads: oneOf(true, false),
  compare: [
    'functions, by the name of their tool',
    (value) => isObject(value) && Object.values(value).every((each) => !each || aFunction[1](each)),
  ],
  ignore: ["an array of tools' names", (value) => Array.isArray(value) && value.every(aString[1])],
  score: aFunction,
  margin: ['a share, from 0 to 1', (value) => typeof value === 'number' && value >= 0 && value <= 1],
  trials: aCount,
  concurrency: aCount,
  batch: aBatchOption,
  into: [SOURCE.store[0], SOURCE.store[1]],
  name: aString,
  fresh: oneOf(true, false),
  onProgress: aFunction,
};

/** From the least to the most telling. */
const STATUSES: readonly Attempt['status'][] = ['not_run', 'same', 'diverged', 'changed'];

/** Every attempt at one task. */
interface Judged {
  task: RehearsedTask;
  /** Absent if the task does not count towards the agreement. */
  pair: Pair | undefined;
  tries: Tried[];
}

/**
 * Asks `candidate` each task of the recorded runs, on the history that the task really had, and grades its writes and
 * its typed output against the recording. No call with effects ever runs, and `store` is only read.
 */
export async function rehearse(candidate: AnyAgent, options: RehearseOptions): Promise<Rehearsal> {
  check(options, OPTIONS, 'rehearse()');
  const { store, into, trials = 1, concurrency = CONCURRENCY, margin = 0.1, batch, signal } = options;
  if (into === store)
    throw invalidOption('rehearse().into must be another store, since the recorded runs are only read.');
  const agents = [configFor(candidate, 'The candidate')];
  if (options.baseline !== undefined) agents.push(configFor(options.baseline, 'rehearse().baseline'));
  for (const agent of agents) {
    checkServerTools(agent);
    checkPrices(agentGraphOf(agent).agents);
  }
  const name = nameOf(agents, options);
  const own = into ? sealedLike(store, into) : memoryStore();
  const budget = sharedBudget(own, `rehearsal ${name}`, { usd: options.usd });
  const parts = agents.flatMap((agent, i) =>
    Array.from(
      { length: trials },
      (_, n) => ({ agent, role: i === 0 ? 'candidate' : 'baseline', trial: n + 1 }) as const,
    ),
  );

  if (options.fresh) await budget.delete();
  const { plan, progress } = await planOf(options);
  const report = (): void => options.onProgress?.({ ...progress, usd: roundUsd(progress.usd) });
  report();
  const results: Judged[][] = [];
  let isStopped = false;
  const job = batch ? new Job({ concurrency, batch, signal, isTemporary: !into }) : undefined;
  const stage: Stage = { options, name, store: own, budget, job };
  const width = job ? RUNS_IN_BATCHES : Math.max(1, Math.floor(concurrency / parts.length));
  await inParallel(plan, width, async (run, index) => {
    const judged: Judged[] = [];
    results[index] = judged;
    for await (const each of rehearseRun(stage, parts, run)) {
      judged.push(each);
      isStopped ||= each.tries.some(({ stopped }) => stopped);
      progress.done++;
      progress.reused += Number(each.tries.every(({ reused }) => reused));
      progress.usd += addUsage(each.tries.map(({ usage }) => usage)).usd ?? 0;
      report();
    }
  }).finally(() => job?.close());
  // A rehearsal that is over leaves its ceiling whole for the next. One that was cut short goes on under the same.
  if (!isStopped) await budget.delete();
  return summaryOf(results.flat(), options.baseline === undefined ? undefined : margin, options);
}

/** Two rehearsals have one name only if all that can be seen of their agents and answers is the same. */
function nameOf(agents: readonly Config[], { name, fakes, liveReads }: RehearseOptions): string {
  const described = agents.flatMap((first) =>
    agentGraphOf(first).agents.map(({ targets, toolbox, output, limits, context, hooks }) => [
      targets.map(({ model, platform, prefixId, params, client }) => [
        model,
        platform,
        prefixId,
        params,
        (client as { baseURL?: string }).baseURL,
      ]),
      [
        [...toolbox.specs.values()].map((spec) => omit(spec, 'definition', 'agent', 'successor')),
        output?.schema,
        limits,
        context,
        hooks,
      ],
    ]),
  );
  const withSources = (_: string, value: unknown): unknown =>
    typeof value === 'function' || typeof value === 'bigint' ? String(value) : value;
  return fingerprint(JSON.stringify([name, fakes, liveReads, described], withSources));
}

interface Planned {
  id: string;
  /** How many tasks it had then. A live run may gain more, which are left out. */
  tasks: number;
}

/** Reads each run once beforehand, to say how much there is to do. It keeps none, so that memory stays flat. */
async function planOf(options: RehearseOptions): Promise<{ plan: Planned[]; progress: Progress }> {
  const plan: Planned[] = [];
  const progress = { done: 0, total: 0, reused: 0, usd: 0, recordedUsd: 0 };
  for await (const id of idsOf(options)) {
    const recording = await readRecording(options.store, id).catch((error) =>
      isMissingOrUnreadable(error) ? undefined : Promise.reject(error),
    );
    plan.push({ id, tasks: recording?.tasks.length ?? 1 });
    progress.total += recording?.tasks.length ?? 1;
    progress.recordedUsd = roundUsd(progress.recordedUsd + (recording?.story.usage.usd ?? 0));
  }
  return { plan, progress };
}

/** Once one item has failed no other begins, and the error is thrown when those under way have ended. */
async function inParallel<T>(
  items: readonly T[],
  width: number,
  work: (item: T, index: number) => Promise<void>,
): Promise<void> {
  const queue = items.entries();
  const errors: unknown[] = [];
  const worker = async (): Promise<void> => {
    for (const [index, item] of queue)
      if (errors.length === 0) await work(item, index).catch((error) => errors.push(error));
  };
  await Promise.all(Array.from({ length: Math.min(width, items.length) }, worker));
  if (errors.length > 0) throw errors[0];
}

/** The tasks of a run go one after another, so that each reads the cache that the one before it wrote. */
async function* rehearseRun(
  stage: Stage,
  parts: readonly Omit<Part, 'deps'>[],
  { id, tasks }: Planned,
): AsyncIterable<Judged> {
  const { options } = stage;
  const recording = await readRecording(options.store, id).catch((error) =>
    isMissingOrUnreadable(error) ? describe(error) : Promise.reject(error),
  );
  if (typeof recording === 'string') {
    const tried = notRun(id, undefined, recording);
    yield { task: { ...tried, recordedUsage: NO_USAGE }, pair: undefined, tries: [tried] };
    return;
  }
  const deps = await depsFor(options, recording);
  for (const task of recording.tasks.slice(0, tasks)) {
    const tries: Tried[] = [];
    await inParallel(parts, stage.job ? Infinity : (options.concurrency ?? CONCURRENCY), async (part, i) => {
      tries[i] = await attempt(stage, { ...part, deps }, recording, task);
    });
    yield await judge(task, tries, options);
  }
}

async function judge(recorded: RecordedTask, tries: Tried[], { trials = 1, score }: RehearseOptions): Promise<Judged> {
  const attempts = tries.map((tried): Attempt => omit(tried, 'reused', 'stopped'));
  const [ours, theirs] = [attempts.slice(0, trials), attempts.slice(trials)];
  const shown = (some: Attempt[]): Attempt | undefined =>
    some.toSorted((a, b) => STATUSES.indexOf(b.status) - STATUSES.indexOf(a.status))[0];
  const [first, baseline] = [shown(ours) as Attempt, shown(theirs)];
  const task: RehearsedTask = { ...first, recordedUsage: recorded.usage, ...(baseline && { baseline }) };
  if (first.status === 'not_run' || baseline?.status === 'not_run') return { task, pair: undefined, tries };

  const average = async (some: Attempt[], measure: (attempt: Attempt) => unknown): Promise<number> => {
    const ran = some.filter(({ status }) => status !== 'not_run');
    const values = await Promise.all(ran.map(measure));
    return values.reduce<number>((sum, value) => sum + Number(value), 0) / (ran.length || 1);
  };
  if (score) {
    const { text, usage } = recorded;
    const asRecorded: Attempt = { ...first, status: 'same', made: first.recorded, missing: [], extra: [], text, usage };
    const gain = (await average(ours, score)) - (await average(baseline ? theirs : [asRecorded], score));
    if (Number.isNaN(gain)) throw invalidOption('rehearse().score must return a number, higher being better.');
    if (gain !== 0) task.scored = gain > 0 ? 'better' : 'worse';
  }
  const agrees = ({ status }: Attempt): boolean => status === 'same';
  const counts = attempts.some(({ recorded, made }) => recorded.length + made.length > 0);
  const pair = { runId: task.runId, candidate: await average(ours, agrees), baseline: await average(theirs, agrees) };
  return { task, pair: counts ? pair : undefined, tries };
}

/** `margin` is absent if there was no baseline. */
function summaryOf(judged: readonly Judged[], margin: number | undefined, { score }: RehearseOptions): Rehearsal {
  const tasks = judged.map(({ task }) => task);
  const usage: Usage = addUsage([NO_USAGE, ...judged.flatMap(({ tries }) => tries.map(({ usage }) => usage))]);
  const paired = agreementOf(judged.flatMap(({ pair }) => pair ?? []));
  const count = (scored: RehearsedTask['scored']): number => tasks.filter((task) => task.scored === scored).length;
  const rest = {
    tasks,
    usage: { ...usage, usd: roundUsd(usage.usd ?? 0) },
    ...(score && { scores: { better: count('better'), worse: count('worse') } }),
  };
  if (margin !== undefined) return { verdict: verdictOf(paired, margin), agreement: paired, ...rest };
  const isSame = tasks.length > 0 && tasks.every(({ status }) => status === 'same');
  return { verdict: isSame ? 'same' : 'inconclusive', agreement: omit(paired, 'baseline', 'interval'), ...rest };
}
