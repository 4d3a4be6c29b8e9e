// The entries with which `run` and `resume` begin. Whatever is wrong with their arguments throws before any is made.
import { invalidOption } from '../errors.js';
import { cleanBlock } from '../history/blocks.js';
import { withoutThinking } from '../history/edits.js';
import type { HistoryProblem } from '../history/problems.js';
import { repairWithin } from '../history/repair.js';
import { type Fact, FORMAT, notice } from '../loop/entries.js';
import { openCalls, treeOf } from '../loop/state.js';
import { DECLINED } from '../loop/words.js';
import type { ResumeOptions, RunOptions } from '../options.js';
import { textBlock } from '../util/api.js';
import { copy, defined, type Json } from '../util/json.js';
import { aFunction, aName, anArray, anObject, anything, aSignal, check, type Rules } from '../util/rules.js';
import { describe, isBlank, redact } from '../util/text.js';
import { answerFacts, checkDecision, decisionFacts } from './actions/answer.js';
import { type Config, storedLimits } from './config.js';
import type { Session } from './session.js';

const CALL: Rules<RunOptions | ResumeOptions> = {
  signal: aSignal,
  limits: anObject,
  deps: anything,
  onEvent: aFunction,
};
const RUN: Rules<RunOptions> = { ...CALL, id: aName, inputId: aName, metadata: anything, history: anArray };
const RESUME: Rules<ResumeOptions> = { ...CALL, decisions: anObject };

export function checkResume(id: unknown, options: ResumeOptions): void {
  if (!aName[1](id)) throw invalidOption('resume() needs the id of a run.');
  check(options, RESUME, 'resume()');
  for (const [callId, decision] of Object.entries(options.decisions ?? {}))
    checkDecision(decision, `The decision on ${callId}`);
}

/** The input entry, then a notice for whatever had to be repaired. */
export function inputFacts(
  config: Config,
  input: unknown,
  options: RunOptions,
  secrets: readonly string[],
): [Fact<'input'>, ...Fact[]] {
  check(options, RUN, 'run()');
  if (typeof input !== 'string' && !Array.isArray(input))
    throw invalidOption('The input must be text, or content blocks.');
  const { media, binds } = (config.targets[0] as Config['targets'][number]).target;
  const notices: Fact[] = [];
  const report = (rule: string, message: string): void => {
    if (rule === 'bad_media') notices.push(notice('media_dropped', `In the input: ${message}`));
  };
  const blocks = typeof input === 'string' ? [textBlock(input)] : input;
  const content = asOption('The input', () =>
    blocks.flatMap((block) => cleanBlock(block, 'user', media, report) ?? []),
  ).filter((block) => block.type !== 'text' || !isBlank(block.text));
  if (content.length === 0) throw invalidOption('The input is empty. Give the model a task.');
  if (content.some(({ type }) => type === 'tool_result'))
    throw invalidOption('The input cannot hold tool results. Put them in history.');

  const { messages, repairs } = asOption('history', () => repairWithin(options.history ?? [], media));
  const history = copy(repairs.length > 0 && binds ? withoutThinking(messages) : messages);
  if (repairs.length > 0) notices.push(notice('history_repaired', summaryOf(repairs)));
  const metadata = asOption('metadata', () => copy(options.metadata)) as Json | undefined;
  const fields = { inputId: options.inputId, limits: storedLimits(options.limits), metadata };
  const fact: Fact<'input'> = { type: 'input', content, ...defined(fields), ...(history.length > 0 && { history }) };
  const json = secrets.length > 0 ? JSON.stringify(fact) : '';
  return [secrets.some((secret) => json.includes(secret)) ? JSON.parse(redact(json, secrets)) : fact, ...notices];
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

export const header = ({ metadata }: Fact<'input'>): Fact => ({
  type: 'run',
  format: FORMAT,
  ...defined({ metadata }),
});

export function checkCallIds({ shared }: Session, decisions: ResumeOptions['decisions'] = {}): void {
  const stranger = Object.keys(decisions).find((id) => !shared.journal.state.callIds.has(id));
  if (stranger !== undefined)
    throw invalidOption(`The run has no call ${JSON.stringify(stranger)}. Use a callId from pending.`);
}

/** Answers the calls that a new input declined, and then those that a person has decided. */
export function settleCalls(session: Session, decisions: ResumeOptions['decisions'] = {}): void {
  for (const thread of treeOf(session.thread)) {
    for (const call of openCalls(thread)) {
      const decision = Object.hasOwn(decisions, call.use.id) && decisions[call.use.id];
      const facts = call.declined
        ? answerFacts(session, thread, call, { kind: 'skipped', value: DECLINED })
        : decision && decisionFacts(session, thread, call, decision);
      if (!facts || facts.length === 0) continue;
      const events = session.add(thread, facts);
      if (call.result && !call.declined) session.announce(call.use, call.input, thread);
      session.publish(events);
    }
  }
}
