// Checks the arguments of `run` and `resume`, and makes the entries with which a task begins.
import { invalidOption } from '../errors.js';
import { cleanBlock } from '../history/blocks.js';
import { hasThinking, withoutThinking } from '../history/edits.js';
import type { HistoryProblem } from '../history/problems.js';
import { type Repaired, repairWithin } from '../history/repair.js';
import { withdrawal } from '../loop/decide.js';
import { type Fact, FORMAT, notice } from '../loop/entries.js';
import type { State } from '../loop/state.js';
import { unhandledVerdict } from '../loop/task.js';
import type { Input, ResumeOptions, RunOptions } from '../options.js';
import { type Block, textBlock } from '../util/api.js';
import { adopt, copy, defined, type Json } from '../util/json.js';
import {
  aFunction,
  aName,
  anArray,
  anObject,
  anything,
  aSignal,
  check,
  type Rules,
  zeroOrMore,
} from '../util/rules.js';
import { describe, isBlank } from '../util/text.js';
import { type Config, storedLimits } from './config.js';
import { checkDecision } from './decisions.js';
import { aBudget } from './shared-budget.js';

const CALL: Rules<RunOptions | ResumeOptions> = {
  signal: aSignal,
  waitMs: zeroOrMore,
  limits: anObject,
  budget: aBudget,
  deps: anything,
  onEvent: aFunction,
};
const RUN: Rules<RunOptions> = {
  ...CALL,
  id: aName,
  inputId: aName,
  replaces: aName,
  metadata: anything,
  data: anything,
  history: anArray,
};
const RESUME: Rules<ResumeOptions> = { ...CALL, decisions: anObject };

export function checkResume(id: unknown, options: ResumeOptions): void {
  if (!aName[1](id)) throw invalidOption('resume() needs the id of a run.');
  check(options, RESUME, 'resume()');
  for (const [callId, decision] of Object.entries(options.decisions ?? {}))
    checkDecision(decision, `The decision on ${callId}`);
}

/** An input as the API takes it, with a notice for each image or document that had to go. */
export function contentOf({ targets }: Config, input: unknown): { content: Block[]; notices: Fact[] } {
  if (typeof input !== 'string' && !Array.isArray(input))
    throw invalidOption('The input must be text, or content blocks.');
  const notices: Fact[] = [];
  const report = (rule: string, message: string): void => {
    if (rule === 'bad_media') notices.push(notice('media_dropped', `In the input: ${message}`));
  };
  const blocks = typeof input === 'string' ? [textBlock(input)] : input;
  const content = asOption('The input', () =>
    blocks.flatMap((block) => cleanBlock(block, 'user', targets[0].media, report) ?? []),
  ).filter((block) => block.type !== 'text' || !isBlank(block.text));
  if (content.length === 0) throw invalidOption('The input is empty. Give the model a task.');
  if (content.some(({ type }) => type === 'tool_result'))
    throw invalidOption('The input cannot hold tool results. Put them in history.');
  return { content, notices };
}

/** A new task, checked and copied before the run is opened, so that nothing the caller does later can change it. */
export interface NewTask {
  /** As it was given, for the guards. */
  given: Input;
  fact: Fact<'input'>;
  notices: Fact[];
}

/** Thinking is bound to the prompt and tools that it was made with, and a history does not say which those were. */
const changesSetup = ({ toolbox }: Config): boolean =>
  toolbox.switchable.length > 0 || [...toolbox.specs.values()].some(({ handoff }) => handoff);

const SETUP_UNKNOWN =
  "The history's thinking was dropped, because this agent's tools may have changed since. Use a store to keep it.";

const NO_HISTORY: Repaired = { messages: [], repairs: [] };

export function newTaskOf(agent: Config, input: unknown, options: RunOptions): NewTask {
  check(options, RUN, 'run()');
  const { inputId, replaces } = options;
  if (replaces !== undefined && replaces === inputId)
    throw invalidOption(
      'An input cannot replace itself, since a repeated inputId is taken as a redelivery. Give it a new inputId.',
    );
  const { content, notices } = contentOf(agent, input);
  const { media, binds } = agent.targets[0];
  const given = options.history;
  const { messages, repairs } = given ? asOption('history', () => repairWithin(given, media)) : NO_HISTORY;
  // A hand-off or `beforeRequest` may lead to a model that binds its thinking, though the agent's own does not.
  const unbinds = changesSetup(agent) && hasThinking(messages);
  const history = copy(unbinds || (repairs.length > 0 && binds) ? withoutThinking(messages) : messages);
  if (unbinds) notices.push(notice('thinking_dropped', SETUP_UNKNOWN));
  if (repairs.length > 0) notices.push(notice('history_repaired', summaryOf(repairs)));
  const metadata = asOption('metadata', () => adopt(options.metadata)) as Json | undefined;
  const data = asOption('data', () => adopt(options.data)) as Json | undefined;
  const fields = defined({ inputId, replaces, limits: storedLimits(options.limits), metadata, data });
  const fact: Fact<'input'> = { type: 'input', content, ...fields, ...(history.length > 0 && { history }) };
  return { given: typeof input === 'string' ? input : content, fact, notices };
}

/** Throws if the task cannot be added to the run as it is stored. */
export function checkFits({ header, inputIds }: State, { history, replaces }: Fact<'input'>): void {
  if (history && header)
    throw invalidOption('history opens a new conversation, and this id has one. Leave one of them out.');
  if (replaces !== undefined && !inputIds.has(replaces))
    throw invalidOption(
      `The run has no input ${JSON.stringify(replaces)} to replace. Give the inputId that it was run with, under the same id.`,
    );
}

export function openingFacts({ header, root, tasks }: State, task: Omit<NewTask, 'given'>): Fact[] {
  const { notices } = task;
  const fact = { ...task.fact, task: tasks + 1 };
  if (!header) return [{ type: 'run', format: FORMAT, ...defined({ metadata: fact.metadata }) }, fact, ...notices];
  // A crash came between a refusal and the end that would have removed its cause.
  return [...(unhandledVerdict(root.task) === 'refused' ? [withdrawal()] : []), fact, ...notices];
}

function asOption<T>(name: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw invalidOption(`${name} must be plain JSON: ${describe(cause)}`, cause);
  }
}

function summaryOf(repairs: readonly HistoryProblem[]): string {
  const first = repairs.slice(0, 3).map(({ path, message }) => `${path}: ${message}`);
  return `The history needed ${repairs.length === 1 ? 'a repair' : `${repairs.length} repairs`}. ${first.join(' ')}`;
}
