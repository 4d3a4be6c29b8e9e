// Checks the arguments of `run` and `resume`, and makes the entries with which a task begins.
import { invalidOption } from '../../errors.js';
import { cleanBlock } from '../../history/blocks.js';
import { hasThinking, withoutThinking } from '../../history/edits.js';
import { unreadableIn } from '../../history/media.js';
import type { HistoryProblem } from '../../history/problems.js';
import { repairWithin } from '../../history/repair.js';
import { type Fact, notice } from '../../loop/entries.js';
import type { Input, ResumeOptions, RunOptions } from '../../options.js';
import { type Block, type Message, textBlock } from '../../util/api.js';
import { adopt, copy, defined, type Json } from '../../util/json.js';
import {
  aFunction,
  aName,
  anArray,
  anObject,
  anything,
  aSignal,
  check,
  oneOf,
  type Rules,
  zeroOrMore,
} from '../../util/rules.js';
import { describe, isBlank } from '../../util/text.js';
import { type Config, storedLimits } from '../agent/config.js';
import { checkDecision, type Decisions } from '../call/decisions.js';
import { aBudget } from '../request/shared-budget.js';

const CALL: Rules<RunOptions | ResumeOptions> = {
  signal: aSignal,
  waitMs: zeroOrMore,
  adopt: oneOf(true, false),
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
  waiting: [
    '"decline", "keep" or a list of call ids',
    (value) => Array.isArray(value) || value === 'decline' || value === 'keep',
  ],
  metadata: anything,
  data: anything,
  history: anArray,
};
const RESUME: Rules<ResumeOptions> = { ...CALL, decisions: anObject };

/** Returns the decisions, with each edit copied. */
export function checkResume(id: unknown, options: ResumeOptions): Decisions {
  if (!aName[1](id)) throw invalidOption('resume() needs the id of a run.');
  check(options, RESUME, 'resume()');
  const decisions = Object.entries(options.decisions ?? {}).map(([callId, decision]) => {
    checkDecision(decision, `The decision on ${callId}`);
    return [
      callId,
      decision.type === 'approve' ? asOption(`The decision on ${callId}`, () => adopt(decision)) : decision,
    ];
  });
  return Object.fromEntries(decisions);
}

/** An input as the API takes it, with a notice for each image or document that had to go. */
export function contentOf(
  { targets }: Config,
  input: unknown,
): { content: Block[]; notices: Fact[]; unreadable: string | undefined } {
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
  return {
    content,
    notices,
    unreadable: typeof input === 'string' ? undefined : unreadableIn(blocks, targets[0].media),
  };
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

/** A history as the API takes it. What was changed is added to `notices`. It is `edited` if a guard has changed it. */
export function historyOf(
  agent: Config,
  given: NonNullable<RunOptions['history']>,
  notices: Fact[],
  edited = false,
): Message[] {
  const { media, binds } = agent.targets[0];
  const { messages, repairs } = asOption('history', () => repairWithin(given, media));
  // A hand-off or `beforeRequest` may lead to a model that binds its thinking, though the agent's own does not.
  const unbinds = changesSetup(agent) && hasThinking(messages);
  if (unbinds) notices.push(notice('thinking_dropped', SETUP_UNKNOWN));
  if (repairs.length > 0) notices.push(notice('history_repaired', summaryOf(repairs)));
  return copy(unbinds || edited || (repairs.length > 0 && binds) ? withoutThinking(messages) : messages);
}

export function newTaskOf(agent: Config, input: unknown, options: RunOptions): NewTask {
  check(options, RUN, 'run()');
  const { inputId, replaces } = options;
  if (replaces !== undefined && replaces === inputId)
    throw invalidOption(
      'An input cannot replace itself, since a repeated inputId is taken as a redelivery. Give it a new inputId.',
    );
  const { content, notices, unreadable } = contentOf(agent, input);
  const history = options.history ? historyOf(agent, options.history, notices) : [];
  const metadata = asOption('metadata', () => adopt(options.metadata)) as Json | undefined;
  const data = asOption('data', () => adopt(options.data)) as Json | undefined;
  const fields = defined({ inputId, replaces, limits: storedLimits(options.limits), metadata, data, unreadable });
  const fact: Fact<'input'> = { type: 'input', content, ...fields, ...(history.length > 0 && { history }) };
  return { given: typeof input === 'string' ? input : content, fact, notices };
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
