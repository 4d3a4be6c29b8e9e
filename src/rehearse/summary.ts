// A rehearsal in words, for the terminal and the page: what differs, by tool and field, and what it costs.
import { isObject, same } from '../util/json.js';
import { figure } from '../util/text.js';
import { count, dollars } from '../view/format.js';
import type { Attempt, Rehearsal, RehearsedTask, RehearseOptions, Write } from './options.js';

type Compare = RehearseOptions['compare'];

/** One way in which tasks differ from their recordings. */
export interface Change {
  tool: string;
  /** A call was made with another value in `field`, or was not made, or was made where there was none. */
  kind: 'other' | 'missing' | 'extra';
  field?: string;
  tasks: RehearsedTask[];
  /** In how many tasks the baseline differs in the same way. */
  baseline?: number;
}

type Difference = Pick<Change, 'tool' | 'kind' | 'field'>;

/** The paths at which two values differ. An array counts as one value. */
function fieldsApart(a: unknown, b: unknown, path: string[] = []): string[] {
  if (same(a, b)) return [];
  if (!isObject(a) || !isObject(b)) return [path.join('.')];
  return Object.keys({ ...a, ...b }).flatMap((key) => fieldsApart(a[key], b[key], [...path, key]));
}

/** Each missing write is paired with the extra one to its tool that is most like it. */
function differencesIn({ status, missing, extra }: Attempt, compare: Compare = {}): Difference[] {
  if (status !== 'changed') return [];
  const partOf = ({ name, input }: Write): unknown => {
    const part = Object.hasOwn(compare, name) ? compare[name]?.(input as Record<string, unknown>) : undefined;
    return isObject(part) ? part : input;
  };
  const left = [...extra];
  const paired = missing.flatMap((write): Difference[] => {
    const tool = write.name;
    const [nearest] = left
      .flatMap((other) => (other.name === tool ? { other, fields: fieldsApart(partOf(write), partOf(other)) } : []))
      .sort((a, b) => a.fields.length - b.fields.length);
    if (!nearest) return [{ tool, kind: 'missing' }];
    left.splice(left.indexOf(nearest.other), 1);
    return nearest.fields.map((field) => ({ tool, kind: 'other', field }));
  });
  return [...paired, ...left.map(({ name }): Difference => ({ tool: name, kind: 'extra' }))];
}

/** Those that most exceed the baseline come first. */
export function changesIn({ tasks }: Rehearsal, compare?: Compare): Change[] {
  const changes = new Map<string, Change>();
  const byKey = (attempt: Attempt): Map<string, Difference> =>
    new Map(differencesIn(attempt, compare).map((each) => [JSON.stringify(each), each]));
  for (const task of tasks) {
    for (const [key, difference] of byKey(task)) {
      const change = changes.get(key) ?? { ...difference, tasks: [], ...(task.baseline && { baseline: 0 }) };
      change.tasks.push(task);
      changes.set(key, change);
    }
  }
  for (const { baseline } of tasks) {
    for (const key of baseline ? byKey(baseline).keys() : []) {
      const change = changes.get(key);
      if (change) change.baseline = (change.baseline ?? 0) + 1;
    }
  }
  const excess = (change: Change): number => change.tasks.length - (change.baseline ?? 0);
  return [...changes.values()].sort((a, b) => excess(b) - excess(a));
}

export const gradedIn = ({ tasks }: Rehearsal): RehearsedTask[] => tasks.filter(({ status }) => status !== 'not_run');

/** Such as "12 of 200 tasks now call refund with another amount". */
export function changeText({ tool, kind, field, tasks }: Change, total: number): string {
  const s = tasks.length === 1 ? 's' : '';
  const ways =
    tool === 'output'
      ? {
          other: `now give${s} another ${field ? `${field} as ` : ''}output`,
          missing: `no longer give${s} an output`,
          extra: `now give${s} an output`,
        }
      : {
          other: `now call${s} ${tool} with another ${field || 'input'}`,
          missing: `no longer make${s} a call to ${tool}`,
          extra: `now make${s} a new call to ${tool}`,
        };
  return `${figure(tasks.length)} of ${count(total, 'task')} ${ways[kind]}`;
}

/** The line to lead with when there is no change to name. */
export function quietText(rehearsal: Rehearsal): string {
  const graded = gradedIn(rehearsal);
  if (graded.length === 0) return 'No task could be rehearsed';
  const unchanged = graded.filter(({ status }) => status === 'same').length;
  return `${figure(unchanged)} of ${count(graded.length, 'task')} made the recorded writes`;
}

const percent = (share: number): string => `${Math.round(share * 100)}%`;
const points = (share: number): string => `${share > 0 ? '+' : ''}${(share * 100).toFixed(1)}`;

export function verdictText({ verdict, agreement, tasks }: Rehearsal): string {
  const { candidate = 0, baseline, interval } = agreement;
  if (!tasks.some((task) => task.baseline)) {
    if (verdict === 'same') return 'Every task made the recorded writes.';
    return tasks.some(({ status }) => status === 'changed' || status === 'diverged')
      ? "An agent differs from its own recordings by chance. To tell a change from that, give today's agent as the baseline."
      : 'Not every task could be rehearsed.';
  }
  if (baseline === undefined || !interval)
    return 'No task that both agents ran has a write or typed output to compare.';
  const rates = `Of ${count(agreement.tasks, 'task')} with a write or typed output, the candidate matched the recording in ${percent(candidate)} and the baseline in ${percent(baseline)}.`;
  const range = `The difference is between ${points(interval[0])} and ${points(interval[1])} points, with 95% confidence.`;
  return `${rates} ${range}${verdict === 'inconclusive' ? ' More runs or more trials would narrow that.' : ''}`;
}

/** The mean cost of a task, over those that both agents ran. */
export function costsOf(rehearsal: Rehearsal): [label: string, cost: string][] {
  const tasks = gradedIn(rehearsal).filter(({ baseline }) => baseline?.status !== 'not_run');
  if (tasks.length === 0) return [];
  const mean = (usdOf: (task: RehearsedTask) => number | undefined): number =>
    tasks.reduce((sum, task) => sum + (usdOf(task) ?? Number.NaN), 0) / tasks.length;
  const means = {
    candidate: mean(({ usage }) => usage.usd),
    baseline: mean(({ baseline }) => baseline?.usage.usd),
    recorded: mean(({ recordedUsage }) => recordedUsage.usd),
  };
  return Object.entries(means).flatMap(([label, usd]) => (Number.isNaN(usd) ? [] : [[label, dollars(usd)]]));
}

/** The tasks that prove little or nothing, counted by their reason, the commonest first. */
export function gapsIn({ tasks }: Rehearsal): string[] {
  const counts = new Map<string, number>();
  const add = (text: string): unknown => counts.set(text, (counts.get(text) ?? 0) + 1);
  for (const { status, reason, baseline } of tasks) {
    if (status === 'not_run' || status === 'diverged')
      add(`${status === 'diverged' ? 'diverged' : 'not run'}. ${reason}`);
    else if (baseline?.status === 'not_run') add(`not run by the baseline. ${baseline.reason}`);
  }
  return [...counts].sort((a, b) => b[1] - a[1]).map(([text, n]) => `${count(n, 'task')} ${text}`);
}

export const taskName = ({ runId, number }: Attempt): string => (number > 0 ? `${runId}, task ${number}` : runId);
