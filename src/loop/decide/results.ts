// From what became of a call to the entries that answer it.

import { flatten } from '../../history/blocks.js';
import type { Decision } from '../../outcome.js';
import { splitAtReferences, unmixSearchResults } from '../../tools/mixed-results.js';
import { content, type Encoding, encode, isContent } from '../../tools/results.js';
import type { ToolSpec } from '../../tools/tool.js';
import { specFor } from '../../tools/toolbox.js';
import { type Block, isCall, isFromCode, type ResultBlock, type ResultContent, textBlock } from '../../util/api.js';
import { copy, defined, type Json, MAX_VALUES, parse, stringify } from '../../util/json.js';
import { clip } from '../../util/text.js';
import type { Refusal, Step } from '../call.js';
import { type Entry, type Fact, notice } from '../entries.js';
import { asUserContent } from '../request/briefing.js';
import { type Plan, windowOf } from '../request/plan.js';
import { writesSince } from '../request/writes.js';
import { type Call, isEdited, type Thread, treeOf } from '../state.js';
import * as words from '../words.js';

const MAX_RESULT_CHARS = 100_000;
/** The most of one result that is kept for recall. */
const MAX_UNCUT_CHARS = 10_000_000;

/** A result before it is encoded. `note` is the loop's own words, which go before it. */
export type Answer = Omit<Fact<'result'>, 'type' | 'call' | 'content' | 'data' | 'pin' | 'message'> & {
  value: unknown;
  note?: string | undefined;
};

declare const PASSED: unique symbol;

/** Only such an answer can be recorded. It has been through the guards, or holds nothing that came from outside. */
export type Passed = Answer & { readonly [PASSED]: true };

/** For this file's own words, and for run/guards.ts. */
export const passed = (answer: Answer): Passed => answer as Passed;

type Unrun = Extract<Step, { do: 'answer' }>['with'];

const ANSWERS: Record<Exclude<Unrun, 'lapsed'> | 'vetoed', Answer> = {
  declined: { kind: 'skipped', value: words.DECLINED },
  denied: { kind: 'skipped', value: words.denied(), by: 'deny', unrun: true },
  vetoed: { kind: 'skipped', value: words.VETOED, unrun: true },
  kept: { kind: 'later', value: words.KEPT },
  still_waits: { kind: 'skipped', value: words.STILL_WAITS, unrun: true },
  no_result_yet: { kind: 'later', value: words.NO_RESULT_YET },
  unknown: { kind: 'unknown', value: words.UNKNOWN, unrun: true },
};

/** The loop's own answer for a call that has no result from its tool. */
export function ownAnswer({ state }: Call, why: Unrun | 'vetoed'): Passed {
  if (why !== 'lapsed') return passed(ANSWERS[why]);
  if (state.is === 'deferred' || state.is === 'overdue')
    return passed({ kind: 'error', value: words.NO_RESULT_IN_TIME });
  return passed({ kind: 'skipped', value: words.LAPSED, by: 'deny', reason: 'It expired.', unrun: true });
}

export function refusalAnswer({ flaw }: Call, { as, text }: Refusal): Answer {
  // A second copy of a call, or a second hand-off, leaves nothing undone.
  const unrun = flaw === 'duplicate' || text === words.SECOND_HANDOFF ? {} : { unrun: true as const };
  return as === 'invalid'
    ? { kind: 'error', value: text, invalid: true, ...unrun }
    : { kind: as, value: text, ...unrun };
}

/** A call that has kept its key: the input that it ran with, and what it came to. */
export interface Earlier {
  input: unknown;
  result: Pick<Fact<'result'>, 'kind' | 'content' | 'data' | 'pin' | 'final'>;
}

export function earlierIn(entries: readonly Entry[], callId: string): Earlier {
  const earlier: Partial<Earlier> = {};
  for (const entry of entries) {
    if (entry.type === 'reply')
      earlier.input = entry.content.filter(isCall).find(({ id }) => id === callId)?.input ?? earlier.input;
    if (!('call' in entry) || entry.call !== callId) continue;
    if (entry.type === 'approve') earlier.input = entry.input ?? earlier.input;
    if (entry.type === 'result' || entry.type === 'late') earlier.result = entry;
  }
  return earlier as Earlier;
}

/** For a call that finds its key taken. All that it quotes has been stored already. */
export function sharedAnswer({ input, result }: Earlier, isSameInput: boolean): Passed {
  const { kind, content: said, data, pin, final } = result;
  if (!isSameInput) {
    const value = words.sameKeyOtherInput(clip(stringify(input), 2000), clip(flatten(said), 2000));
    return passed({ kind: 'error', value, unrun: true });
  }
  if (kind !== 'ok') return passed({ kind: 'skipped', value: content(said), unrun: true });
  return passed({
    kind,
    value: content(said, { data, pin }),
    note: words.SAME_KEY,
    shared: true,
    ...defined({ final }),
  });
}

export function decidedAnswer(decision: Exclude<Decision, { type: 'approve' }>): Answer {
  const made = { by: decision.type, ...defined({ decider: copy(decision.by) }) };
  if (decision.type === 'not_run') return { kind: 'skipped', value: words.NOT_RUN, unrun: true, ...made };
  if (decision.type === 'result')
    return { kind: decision.isError || isFailure(decision.value) ? 'error' : 'ok', value: decision.value, ...made };
  const reason = copy(decision.reason);
  return { kind: 'skipped', value: words.denied(reason), unrun: true, ...made, ...defined({ reason }) };
}

export const isFailure = (value: unknown): boolean => isContent(value) && value.isError === true;

/** Any value as JSON. It never throws, because the tool that gave the value has already had its effect. */
export const asJson = (value: unknown): Json | undefined =>
  value === undefined ? undefined : (parse(stringify(value)) as Json | undefined);

type Reader = Pick<Plan, 'target' | 'secrets' | 'context'>;

/** All that the model could read of an answer, before any cap. */
export function uncapped(plan: Reader, call: Pick<Call, 'use'>, { kind, value }: Answer): ResultContent {
  return encode(value, encodingOf(plan, call, kind));
}

function encodingOf({ target, secrets, context }: Reader, { use }: Pick<Call, 'use'>, kind: Answer['kind']): Encoding {
  return {
    media: target.media,
    secrets,
    // The API takes nothing but text in an error, or in the answer to a call made from code.
    textOnly: kind !== 'ok' || isFromCode(use),
    isError: kind === 'error',
    maxChars: Infinity,
    remedy: undefined,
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

/** `spec` is the call's tool, unless that did not give the answer. */
export function resultFacts(thread: Thread, plan: Plan, call: Call, answer: Passed, spec?: ToolSpec): Fact[] {
  const { value: _value, note, final: _shared, ...rest } = answer as Answer;
  const { result, before } = encoded(thread, plan, call, answer);
  const final = finalOf(spec, answer, result.content);
  const notes = note || call.child || isEdited(call) ? notesOn(call, answer) : '';
  const said = withNotes(notes, result.content);
  if (call.flaw === 'cut' && rest.invalid)
    before.unshift(notice('call_cut', `A call to ${call.use.name} was cut short.`));
  const head = { type: 'result' as const, call: call.id };
  const fact: Fact<'result'> = Object.assign(head, result, { content: withHeading(call, said) }, rest, final);
  if (call.late) fact.message = lateMessage(call, answer.kind, said);
  return before.concat(fact);
}

const lateMessage = ({ id, use }: Call, kind: Answer['kind'], said: ResultContent): Block[] => [
  textBlock(words.lateResult(use.name, id, kind)),
  ...copy(asUserContent(said)),
];

function notesOn(call: Call, { kind, note }: Answer): string {
  // A parent that is told only of a failure would delegate the same writes again.
  const writes = (kind === 'ok' ? [] : treeOf(call.child)).flatMap(
    (child) => writesSince(child, child.writes.beforeTask).latest,
  );
  const edit = isEdited(call) && words.edited(clip(stringify(call.input), 2000));
  return [writes.length > 0 && words.alreadyDid(writes), note, edit].filter(Boolean).join('\n');
}

function finalOf(
  spec: ToolSpec | undefined,
  { kind, value, final }: Answer,
  said: ResultContent,
): Pick<Answer, 'final'> {
  if (kind !== 'ok' || !spec?.final) return {};
  return { final: final ?? defined({ value: asJson(isContent(value) ? said : value) }) };
}

/**
 * For a call that the model has already been told has no result yet. It completes no task, but a final tool's value is
 * kept for a later call with the same key.
 */
export function lateFacts(root: Thread, plan: Plan, call: Call, answer: Passed, spec?: ToolSpec): Fact[] {
  const { result, before } = encoded(root, plan, call, answer);
  return [
    ...before,
    { ...lateFact(call, answer, result.content), ...result, ...finalOf(spec, answer, result.content) },
  ];
}

/** The same, for an answer in the loop's own words, which need no encoding. */
export function lateFact(call: Call, answer: Passed, said = answer.value as ResultContent): Fact<'late'> {
  const { kind, by, decider, reason } = answer;
  const message = lateMessage(call, kind, said);
  return { type: 'late', call: call.id, kind, content: said, ...defined({ by, decider, reason }), message };
}

/**
 * The most characters that the next result may have. A round gets as many characters as the window has tokens. Half of
 * that is shared equally, and the rest goes to the first results that need it.
 */
export function allowance(thread: Thread, plan: Plan): number {
  const { window } = windowOf(thread, plan);
  const { round } = thread;
  const each = plan.context.maxResultChars ?? Math.min(MAX_RESULT_CHARS, Math.floor(window / 2));
  if (!round || round.calls.length <= 1 || each === Infinity) return each;
  const all = Math.max(window, each);
  const share = Math.floor(all / 2 / round.calls.length);
  const taken = round.chars + (round.open.size - 1) * share;
  return Math.min(each, Math.max(share, all - taken));
}
