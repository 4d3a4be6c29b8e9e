// From what became of a call to the entries that answer it.
import type { Decision } from '../outcome.js';
import { splitAtReferences, unmixSearchResults } from '../tools/mixed-results.js';
import { content, type Encoding, encode, isContent, lengthOf } from '../tools/results.js';
import { specFor } from '../tools/toolbox.js';
import { isFromCode, type ResultBlock, type ResultContent, textBlock } from '../util/api.js';
import { adopt, copy, defined, type Json, MAX_VALUES, parse, same, stringify } from '../util/json.js';
import { clip } from '../util/text.js';
import type { Step } from './call.js';
import { asUserContent } from './distillation.js';
import { type Fact, notice } from './entries.js';
import { type Plan, windowOf } from './plan.js';
import { type Call, isEdited, resultOf, type Thread, treeOf } from './state.js';
import * as words from './words.js';
import { writesSince } from './writes.js';

const MAX_RESULT_CHARS = 100_000;
/** The most of one result that is kept for recall. */
const MAX_UNCUT_CHARS = 10_000_000;

/** A result before it is encoded. `note` is the loop's own words, which go before it. */
export type Answer = Omit<Fact<'result'>, 'type' | 'call' | 'content' | 'data' | 'pin'> & {
  value: unknown;
  note?: string | undefined;
  /** The value is not the tool's: a hook stood in for it. */
  vetoed?: boolean | undefined;
};

/** The answer for a step that runs nothing. */
export function answerFor(step: Extract<Step, { do: 'refuse' | 'answer' | 'share' }>): Answer {
  if (step.do === 'refuse') {
    const { as, text } = step.refusal;
    return as === 'invalid' ? { kind: 'error', value: text, invalid: true } : { kind: as, value: text };
  }
  if (step.do === 'share') {
    const { kind, content: said, data, pin, final } = step.result;
    return kind === 'ok'
      ? { kind, value: content(said, { data, pin }), note: words.SAME_KEY, shared: true, ...defined({ final }) }
      : { kind: 'skipped', value: content(said) };
  }
  const answers: Record<typeof step.with, Answer> = {
    declined: { kind: 'skipped', value: words.DECLINED },
    denied: { kind: 'skipped', value: words.denied(), by: 'deny' },
    no_result_yet: { kind: 'later', value: words.NO_RESULT_YET },
    unknown: { kind: 'unknown', value: words.UNKNOWN },
  };
  return answers[step.with];
}

export function answerOf(decision: Exclude<Decision, { type: 'approve' }>): Answer {
  const made = { by: decision.type, ...defined({ decider: copy(decision.by) }) };
  if (decision.type === 'deny')
    return {
      kind: 'skipped',
      value: words.denied(decision.reason),
      ...made,
      ...defined({ reason: copy(decision.reason) }),
    };
  if (decision.type === 'not_run') return { kind: 'skipped', value: words.NOT_RUN, ...made };
  return { kind: decision.isError || isFailure(decision.value) ? 'error' : 'ok', value: decision.value, ...made };
}

export const isFailure = (value: unknown): boolean => isContent(value) && value.isError === true;

export function approvalOf(call: Call, decision: Extract<Decision, { type: 'approve' }>): Fact<'approve'> {
  const input = adopt(decision.input);
  const edit = input === undefined || same(input, call.input) ? {} : { input };
  return { type: 'approve', call: call.id, ...edit, ...defined({ decider: copy(decision.by) }) };
}

/** Any value as JSON. It never throws, because the tool that gave the value has already had its effect. */
export const asJson = (value: unknown): Json | undefined =>
  value === undefined ? undefined : (parse(stringify(value)) as Json | undefined);

/** All that the model could read of an answer, before any cap. */
export function uncapped(plan: Plan, call: Call, { kind, value }: Answer): ResultContent {
  return encode(value, encodingOf(plan, call, kind));
}

function encodingOf({ target, secrets, context }: Plan, { use }: Call, kind: Answer['kind']): Encoding {
  return {
    media: target.media,
    secrets,
    // The API takes nothing but text in an error, or in the answer to a call made from code.
    textOnly: kind !== 'ok' || isFromCode(use),
    isError: kind === 'error',
    maxChars: Infinity,
    // Each value takes at least a character, so as many as the cap has characters are enough to fill it.
    maxValues: Math.max(MAX_VALUES, context.maxResultChars ?? 0),
    report() {},
  };
}

type Encoded = Pick<Fact<'result'>, 'content' | 'data' | 'pin'>;

/** `before` is what must be recorded ahead of the result. */
function encoded(thread: Thread, plan: Plan, call: Call, { kind, value }: Answer): { result: Encoded; before: Fact[] } {
  const keepsWhole = plan.context.recall && !specFor(plan.toolbox, call.use)?.builtIn;
  const notices: Fact<'notice'>[] = [];
  const encoding = encodingOf(plan, call, kind);
  const said = encode(value, {
    ...encoding,
    maxChars: allowance(thread, plan),
    remedy: keepsWhole && plan.toolbox.specs.get('recall')?.builtIn ? words.useRecall(call.id) : undefined,
    report: (code, message) => notices.push(notice(code, `The result of ${call.use.name} (${call.id}): ${message}`)),
  });
  const result: Encoded = { content: said };
  if (isContent(value))
    Object.assign(result, defined({ data: asJson(value.data), pin: kind === 'ok' ? value.pin : undefined }));
  const before: Fact[] = notices.slice(0, 3);
  if (keepsWhole && notices.some(({ code }) => code === 'result_cut')) before.push(uncutFact(call, value, encoding));
  return { result, before };
}

function uncutFact({ id }: Call, value: unknown, encoding: Encoding): Fact<'uncut'> {
  const text = encode(value, { ...encoding, textOnly: true, maxChars: MAX_UNCUT_CHARS });
  return { type: 'uncut', call: id, text: text as string };
}

function withNotes(notes: string, said: ResultContent): ResultContent {
  if (!notes) return said;
  return typeof said === 'string' ? `${notes}\n${said}` : unmixSearchResults([textBlock(notes), ...said]);
}

/** What stands beside tool references is sent after the results, where it would pass for the user's own words. */
function withHeading({ id, use }: Call, said: ResultContent): ResultContent {
  const split = splitAtReferences(said);
  if (!split) return said;
  const rest = asUserContent(split.rest) as ResultBlock[];
  return [...split.references, textBlock(words.restOfResult(use.name, id)), ...rest];
}

export function resultFacts(thread: Thread, plan: Plan, call: Call, answer: Answer): Fact[] {
  const { value: _value, note, vetoed: _vetoed, final: _shared, ...rest } = answer;
  const { result, before } = encoded(thread, plan, call, answer);
  const final = finalOf(plan, call, answer, result.content);
  const notes = note || call.child || isEdited(call) ? notesOn(call, answer) : '';
  result.content = withHeading(call, withNotes(notes, result.content));
  if (call.flaw === 'cut' && rest.invalid)
    before.unshift(notice('call_cut', `A call to ${call.use.name} was cut short.`));
  return before.concat(Object.assign({ type: 'result' as const, call: call.id }, result, rest, final));
}

function notesOn(call: Call, { kind, note }: Answer): string {
  // A parent that is told only of a failure would delegate the same writes again.
  const writes = (kind === 'ok' ? [] : treeOf(call.child)).flatMap(
    (child) => writesSince(child, child.writes.beforeTask).latest,
  );
  const edit = isEdited(call) && words.edited(clip(stringify(call.input), 2000));
  return [writes.length > 0 && words.alreadyDid(writes), note, edit].filter(Boolean).join('\n');
}

function finalOf(
  { toolbox }: Plan,
  { use }: Call,
  { kind, value, vetoed, final }: Answer,
  said: ResultContent,
): Pick<Answer, 'final'> {
  if (kind !== 'ok' || vetoed || !specFor(toolbox, use)?.final) return {};
  return { final: final ?? defined({ value: asJson(isContent(value) ? said : value) }) };
}

/**
 * For a deferred call that the model has already been told has no result yet. It completes no task, but a final tool's
 * value is kept for a later call with the same key.
 */
export function lateFacts(root: Thread, plan: Plan, call: Call, answer: Answer): Fact[] {
  const { kind, by, decider } = answer;
  const { result, before } = encoded(root, plan, call, answer);
  const heading = textBlock(words.lateResult(call.use.name, call.id, kind !== 'ok'));
  const message = [heading, ...copy(asUserContent(result.content))];
  const final = finalOf(plan, call, answer, result.content);
  return [...before, { type: 'late', call: call.id, kind, ...result, ...final, ...defined({ by, decider }), message }];
}

/**
 * The most characters that the next result may have. A round gets as many characters as the window has tokens. Half of
 * that is shared equally, and the rest goes to the first results that need it.
 */
export function allowance(thread: Thread, plan: Plan): number {
  const { window } = windowOf(thread, plan);
  const calls = thread.round?.calls ?? [];
  const each = plan.context.maxResultChars ?? Math.min(MAX_RESULT_CHARS, Math.floor(window / 2));
  if (calls.length <= 1 || each === Infinity) return each;
  const all = Math.max(window, each);
  const share = Math.floor(all / 2 / calls.length);
  const taken = calls.map(resultOf).reduce((sum, result) => sum + (result ? lengthOf(result.content) : share), -share);
  return Math.min(each, Math.max(share, all - taken));
}
