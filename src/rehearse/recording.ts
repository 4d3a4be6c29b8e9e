// Stored runs as a rehearsal reads them, both the recorded ones and its own.
import { configOf } from '../agent.js';
import { invalidOption } from '../errors.js';
import { decode, notFound } from '../journal/codec.js';
import { listRuns } from '../journal/list.js';
import { linesOf } from '../journal/look.js';
import { runIds } from '../journal/store-calls.js';
import { hasFinished } from '../outcome.js';
import type { Config } from '../run/agent/config.js';
import { agentAt } from '../run/agent/graph.js';
import { codeOf, isUnreadable } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import type { ToolSpec } from '../tools/tool.js';
import { textOf } from '../util/api.js';
import { isObject } from '../util/json.js';
import { anything, aSignal, type Rules, required } from '../util/rules.js';
import { readStory } from '../view/story.js';
import type { Call, Story, TaskRecord, Turn } from '../view/turns.js';
import type { SourceOptions } from './options.js';

export const SOURCE: Rules<SourceOptions> = {
  store: required(['a store, such as fileStore(dir)', (value) => isObject(value) && typeof value.read === 'function']),
  runs: [
    'a list of ids, or a filter of listRuns',
    (value) => isObject(value) || (Array.isArray(value) && value.every((id) => typeof id === 'string')),
  ],
  deps: anything,
  signal: aSignal,
};

export interface Recording {
  id: string;
  /** The journal, as it is stored. */
  lines: readonly string[];
  story: Story;
  tasks: RecordedTask[];
  /** By call: the whole of each result that a cap cut. */
  uncut: Map<string, string>;
}

export interface RecordedTask extends TaskRecord {
  /** From 1. */
  number: number;
  /** Those of the run's own agent that had a reply. */
  turns: Turn[];
  /** Those of client tools, in sub-agents too, in the order that they were made. */
  calls: Call[];
  /** Each was sent once `after` turns had begun. */
  steers: { text: string; after: number }[];
}

export function configFor(agent: unknown, what: string): Config {
  const config = configOf(agent);
  if (!config) throw invalidOption(`${what} must be an agent, from createAgent().`);
  return config;
}

export async function* idsOf({ store, runs = {} }: SourceOptions): AsyncIterable<string> {
  if (Array.isArray(runs)) yield* new Set(runs);
  // A listing leaves out the runs that cannot be read, and with no filter those must be reported too.
  else if (Object.values(runs).every((value) => value === undefined)) yield* runIds(store);
  else for await (const { id } of listRuns(store, runs as Exclude<typeof runs, readonly string[]>)) yield id;
}

export const depsFor = async ({ deps }: SourceOptions, { id, story }: Recording): Promise<unknown> =>
  typeof deps === 'function' ? deps(id, story.run.metadata) : deps;

/** Whether an error is about one run, and so leaves the others to be read. */
export const isMissingOrUnreadable = (error: unknown): boolean =>
  codeOf(error) === 'run_not_found' || isUnreadable(error);

export async function readRecording(store: Store, id: string): Promise<Recording> {
  const lines = await linesOf(store, id);
  const entries = decode(id, lines);
  const story = await readStory(entries, id);
  if (!story) throw notFound(id);
  const tasks = story.records.map(
    (record, i): RecordedTask => ({ ...record, number: i + 1, turns: [], calls: [], steers: [] }),
  );
  for (const item of story.thread.items) {
    const task = item.type === 'turn' || item.type === 'input' ? tasks[item.task - 1] : undefined;
    if (item.type === 'turn' && item.reply) task?.turns.push(item);
    if (item.type === 'input' && item.from === 'steer')
      task?.steers.push({ text: textOf(item.content, '\n'), after: task.turns.length });
  }
  for (const call of story.calls.values()) if (!call.server) tasks[call.turn.task - 1]?.calls.push(call);
  const uncut = new Map(entries.flatMap((entry) => (entry.type === 'uncut' ? [[entry.call, entry.text]] : [])));
  return { id, lines, story, tasks, uncut };
}

/** Whether the model had done all that it meant to. Otherwise the task shows only how it began. */
export const ranItsCourse = ({ end }: RecordedTask): boolean => hasFinished(end?.status);

/** The tool of `first`, or of an agent that it leads to, that would take this call. */
export function toolFor(first: Config, call: Call): ToolSpec | undefined {
  const { thread, handoffs } = call.turn;
  const owner = thread.parent ? (toolFor(first, thread.parent)?.agent?.config as Config | undefined) : first;
  const use = call.turn.reply?.content.find((block) => block.type === 'tool_use' && block.id === call.id);
  const toolset = use && 'toolset_name' in use ? use.toolset_name : undefined;
  return owner && agentAt(owner, handoffs).toolbox.specs.get(toolset ?? call.name);
}

export const wasPutForApproval = ({ waits }: Call): boolean => waits.some(({ reason }) => reason === 'approval');
