// One agent's try at one recorded task. The journal is copied up to the task's input, and the loop carries on from there.
import { agentOf, type Run } from '../agent.js';
import type { Job } from '../bulk/job.js';
import type { RunEvent } from '../events.js';
import { deleteRun } from '../journal/delete.js';
import { createRun, ownBriefly } from '../journal/own.js';
import type { Limits, RunOptions, SharedBudget } from '../options.js';
import type { Outcome, Usage } from '../outcome.js';
import type { Config } from '../run/agent/config.js';
import { codeOf } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import { isCall } from '../util/api.js';
import { defined } from '../util/json.js';
import { describe, fingerprint } from '../util/text.js';
import type { Call } from '../view/turns.js';
import { Answers } from './answers.js';
import { grade, writeOf } from './grade.js';
import type { Attempt, RehearseOptions } from './options.js';
import { type RecordedTask, type Recording, readRecording, wasPutForApproval } from './recording.js';
import { withStandIns } from './stand-ins.js';

export const NO_USAGE: Usage = {
  turns: 0,
  inputTokens: 0,
  outputTokens: 0,
  cacheReadTokens: 0,
  cacheWriteTokens: 0,
  usd: 0,
};

/** The failures that are the agent's own doing. Any other is taken for an outage. */
const OWN_FAILURES: readonly unknown[] = ['invalid_output', 'unusable_reply', 'unreadable_input'];

/** A turn and a call each add about two blocks, so this many of them stay within the 20 that a marker looks back. */
const NEARBY = 8;

/** What all the attempts of a rehearsal share. */
export interface Stage {
  options: RehearseOptions;
  /** Where its own runs are. */
  store: Store;
  budget: SharedBudget;
  /** Only with `batch`. A job caches in its own way, so without one the costs are those of production. */
  job: Job | undefined;
  /** Tells this rehearsal's runs from those of another in the same store. */
  name: string;
}

export interface Part {
  agent: Config;
  role: 'candidate' | 'baseline';
  trial: number;
  deps: unknown;
}

export interface Tried extends Attempt {
  /** An earlier call had finished it. */
  reused?: boolean;
  /** The ceiling or the signal reached it, so the rehearsal can be carried on. */
  stopped?: boolean;
}

export function notRun(runId: string, task: RecordedTask | undefined, reason: string): Tried {
  const name = { runId, ...defined({ inputId: task?.input.inputId }), number: task?.number ?? 0 };
  const lists = { recorded: [], made: [], missing: [], extra: [], approvals: [] };
  return { ...name, status: 'not_run', reason, ...lists, text: '', usage: NO_USAGE };
}

export async function attempt(stage: Stage, part: Part, recording: Recording, task: RecordedTask): Promise<Tried> {
  const { options, store } = stage;
  const answers = new Answers(recording, task, options);
  const gradeOf = (own: RecordedTask | undefined) =>
    grade(part.agent, task, own, options, (read) => answers.lacks(read));
  const skipped = (reason: string): Tried => ({
    ...notRun(recording.id, task, reason),
    recorded: gradeOf(undefined).recorded,
  });
  if (task.turns.length === 0) return skipped('The model never answered it, so there is nothing to compare with.');

  const id = idFor(stage, part, recording, task);
  const ownTask = async (): Promise<RecordedTask | undefined> =>
    (
      await readRecording(store, id).catch((error) =>
        codeOf(error) === 'run_not_found' ? undefined : Promise.reject(error),
      )
    )?.tasks[task.number - 1];
  let own = options.into && !options.fresh ? await ownTask() : undefined;
  const reused = own !== undefined && whyUnfinished(own) === undefined;
  let outcome: Outcome<unknown> | undefined;
  let thrown: string | undefined;
  if (!reused && !options.signal?.aborted && !stage.job?.isStopped) {
    if (!own) await fork(stage, part.agent, id, recording, task);
    for (const call of own?.calls ?? []) if (call.result) answers.take(call, call.effect === 'read');
    try {
      outcome = await perform(stage, part, { id, recording, task, answers, isBegun: own !== undefined });
    } catch (error) {
      if (['store_failed', 'run_busy', 'run_lost'].includes(String(codeOf(error)))) throw error;
      thrown = `It could not be run: ${describe(error)}`;
    }
    own = await ownTask();
    if (!options.into || !own) await deleteRun(store, id);
  }

  const about = {
    text: outcome?.text ?? own?.text ?? '',
    usage: own?.usage ?? NO_USAGE,
    ...(own && options.into && { rehearsalId: id }),
  };
  const isRejected = !own && outcome?.status === 'refused';
  const unfinished = thrown ?? (isRejected ? undefined : whyUnfinished(own));
  if (unfinished !== undefined)
    return { ...skipped(unfinished), ...about, stopped: [STOPPED, WAITING, SPENT].includes(unfinished) };
  const { reason: _, ...base } = notRun(recording.id, task, '');
  const approvals = (own?.calls ?? []).filter(wasPutForApproval).map(writeOf);
  const reason = isRejected ? `A guard rejected its input: ${outcome?.text}` : endingOf(own);
  return { ...base, ...defined({ reason }), ...gradeOf(own), ...about, approvals, reused };
}

/** A recorded task that has moved on since, as when its approval was decided, is another task. */
function idFor({ name }: Stage, { role, trial }: Part, { id }: Recording, task: RecordedTask): string {
  const state = JSON.stringify([
    name,
    task.input.at,
    task.calls.filter((call) => call.late ?? call.result).length,
    task.turns.length,
  ]);
  return `${id}.${task.number}.${role}${trial > 1 ? `-${trial}` : ''}.${fingerprint(state).slice(0, 10)}`;
}

async function fork(
  { store, job }: Stage,
  { cache }: Config,
  id: string,
  recording: Recording,
  task: RecordedTask,
): Promise<void> {
  const lines = recording.lines.slice(0, task.start);
  // The last attempt cached the history up to its own input. The API looks back only 20 blocks for that, so after a long
  // task the place needs a marker.
  const previous = recording.tasks[task.number - 2];
  if (previous && cache !== false && previous.turns.length + previous.calls.length > NEARBY) {
    const entry = JSON.parse(lines[previous.start] as string);
    entry.content.at(-1).cache_control ??= { type: 'ephemeral', ...((cache === '1h' || job) && { ttl: '1h' }) };
    lines[previous.start] = JSON.stringify(entry);
  }
  // A copy that a crash cut short may be there.
  await deleteRun(store, id);
  await createRun(store, id, lines);
  await ownBriefly(store, id, (journal) => journal.record({ type: 'fork', from: recording.id }));
}

interface Scene {
  id: string;
  recording: Recording;
  task: RecordedTask;
  answers: Answers;
  isBegun: boolean;
}

function perform({ store, budget, job, options }: Stage, part: Part, scene: Scene): Promise<Outcome<unknown>> {
  const { id, recording, task, answers, isBegun } = scene;
  const agent = agentOf(withStandIns(part.agent, store, answers.standIn));
  const { content, inputId, replaces, history, limits = {} } = task.input;
  let run: Run<unknown> | undefined;
  /** Steers are sent as many turns in as they were, or else as the agent is about to finish. Their ids stop repeats. */
  const steer = (turns: number): void => {
    for (const [i, { text, after }] of task.steers.entries())
      if (after <= turns) void run?.steer(text, `rehearsal-${task.number}-${i}`);
  };
  const onEvent = (event: RunEvent): void => {
    if (event.parentCallId) return;
    if (event.type === 'turn_start') steer(event.turn);
    if (event.type === 'turn_end' && !event.content.some(isCall)) steer(Infinity);
  };
  const common = {
    budget,
    deps: part.deps,
    adopt: true,
    ...(task.steers.length > 0 && { onEvent }),
  };
  const opening: RunOptions = {
    id,
    inputId,
    replaces,
    history,
    waiting: keptBy(recording, task),
    limits: Object.fromEntries(Object.entries(limits).map(([name, value]) => [name, value ?? Infinity])) as Limits,
    metadata: { rehearsal: { of: recording.id, task: task.number, role: part.role } },
  };
  const start = (more: object, again: boolean): Run<unknown> => {
    const shared = { ...common, ...more };
    run = isBegun || again ? agent.start({ resume: id }, shared) : agent.start(content, { ...opening, ...shared });
    steer(0);
    return run;
  };
  return job ? job.run(start) : start({ signal: options.signal }, false).outcome;
}

/** The calls that went on waiting for approval when the task began: those that it kept, and those kept before. */
function keptBy({ tasks }: Recording, { number }: RecordedTask): string[] {
  const sofar = tasks.slice(0, number);
  const kept = new Set(sofar.flatMap(({ input }) => input.keep ?? []));
  const began = tasks[number - 1]?.input.at ?? 0;
  const outlasted = ({ id, late }: Call): boolean => kept.has(id) && (!late || late.at > began);
  return [
    ...sofar.flatMap(({ calls }) => calls.filter(outlasted).map(({ id }) => id)),
    ...(sofar.at(-1)?.input.keep ?? []),
  ];
}

const STOPPED = 'The rehearsal was stopped.';
const WAITING = 'It waits for a batch, or for a call of an earlier task to a tool that this agent lacks.';
const SPENT = 'The rehearsal reached its ceiling.';

/** Nothing, if the attempt can be graded. */
function whyUnfinished(own: RecordedTask | undefined): string | undefined {
  const end = own?.end;
  if (!end || end.status === 'aborted') return STOPPED;
  if (end.status === 'limit' && end.shared) return SPENT;
  if (end.status === 'failed' && !OWN_FAILURES.includes(end.error?.code)) return `It failed: ${end.error?.message}`;
  if (end.status === 'waiting' && own.calls.every(({ result }) => result)) return WAITING;
  return undefined;
}

function endingOf(own: RecordedTask | undefined): string | undefined {
  const { status, limit, error } = own?.end ?? {};
  if (status === 'completed') return undefined;
  return status === 'limit' ? `It reached limits.${limit}.` : (error?.message ?? `It ended as ${status}.`);
}
