// Turns what became of a call, or a person's decision about it, into entries.
import { invalidOption } from '../../errors.js';
import { type Fact, notice } from '../../loop/entries.js';
import { windowOf } from '../../loop/plan.js';
import type { Call, Thread } from '../../loop/state.js';
import { denied, edited, NOT_RUN } from '../../loop/words.js';
import type { Decision } from '../../outcome.js';
import { encode, lengthOf } from '../../tools/results.js';
import { textBlock } from '../../util/api.js';
import { copy, defined, isObject, same, stringify } from '../../util/json.js';
import { clip } from '../../util/text.js';
import type { Session } from '../session.js';

const MAX_RESULT_CHARS = 100_000;

export type Answer = Omit<Fact<'result'>, 'type' | 'call' | 'content'> & { value: unknown; note?: string | undefined };

export function answerFacts(session: Session, thread: Thread, call: Call, { value, note, ...rest }: Answer): Fact[] {
  const { id, name, caller } = call.use;
  const notices: Fact[] = [];
  const encoded = encode(value, {
    maxChars: allowance(session, thread),
    media: session.plan.target.media,
    secrets: session.shared.secrets,
    // The API takes nothing but text in an error, or in the answer to a call made from code.
    textOnly: rest.kind !== 'ok' || (caller !== undefined && caller.type !== 'direct'),
    report: (code, message) => notices.push(notice(code, `The result of ${name} (${id}): ${message}`)),
  });
  const notes = [note, call.edited && edited(clip(stringify(call.input), 2000))].filter(Boolean).join('\n');
  const content = !notes
    ? encoded
    : typeof encoded === 'string'
      ? `${notes}\n${encoded}`
      : [textBlock(notes), ...encoded];
  return [...notices.slice(0, 3), { type: 'result', call: id, content, ...rest }];
}

/** A round gets as many characters as the window has tokens. Half is shared equally, and the rest goes to the first to need it. */
function allowance({ config, plan, thread: own }: Session, { round = [] }: Thread): number {
  const { window } = windowOf(own, plan);
  const each = config.context.maxResultChars ?? Math.min(MAX_RESULT_CHARS, Math.floor(window / 2));
  if (round.length === 1 || each === Infinity) return each;
  const all = Math.max(window, each);
  const share = Math.floor(all / 2 / round.length);
  const taken = round.reduce((sum, { result }) => sum + (result ? lengthOf(result.content) : share), -share);
  return Math.min(each, Math.max(share, all - taken));
}

export function checkDecision(decision: unknown, owner: string): asserts decision is Decision {
  if (isObject(decision) && ['approve', 'deny', 'result', 'not_run'].includes(decision.type as string)) return;
  throw invalidOption(`${owner} must be { type: 'approve' | 'deny' | 'result' | 'not_run' }.`);
}

/** Nothing for a decision that is repeated or late. A call that happened elsewhere takes its `key` all the same. */
export function decisionFacts(
  session: Session,
  thread: Thread,
  call: Call,
  decision: Decision,
  key = call.key,
): Fact[] {
  const by = decision.type;
  // What a sub-agent did is decided call by call, inside it.
  if (call.result || call.start?.effect === 'agent') return [];
  switch (decision.type) {
    case 'approve': {
      const input = copy(decision.input);
      const edit = input === undefined || same(input, call.input) ? {} : { input };
      return call.start || call.approved ? [] : [{ type: 'approve', call: call.use.id, ...edit }];
    }
    case 'deny':
      return call.start
        ? []
        : answerFacts(session, thread, call, { kind: 'skipped', value: denied(decision.reason), by });
    case 'result':
      return answerFacts(session, thread, call, { kind: 'ok', value: decision.value, by, ...defined({ key }) });
    case 'not_run':
      return answerFacts(session, thread, call, { kind: 'skipped', value: NOT_RUN, by });
  }
}
