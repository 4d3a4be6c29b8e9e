// The parts of a story in words, for the transcript and the report alike.
import type { LimitName } from '../outcome.js';
import { nameOf } from '../tools/toolbox.js';
import { type Block, isServerResult } from '../util/api.js';
import { isObject, type Json, omit, same } from '../util/json.js';
import { figure } from '../util/text.js';
import { editOf, type Fate, fateOf, isInterruptedWrite, openWait, resultSize, runningTime, sizeText } from './calls.js';
import { count, dollars, duration, inputOf, needOf, tokens } from './format.js';
import type { Gist } from './select.js';
import type { EventOf } from './tasks.js';
import {
  type CacheMiss,
  type Call,
  type Distilled,
  type Input,
  type Note,
  type ReachedLimit,
  type Setup,
  type Turn,
  total,
} from './turns.js';

export const SPEAKERS: Record<Input['from'], string> = { task: 'Task', steer: 'Steering', loop: 'stopwise' };

export const WITHHELD = 'The answer is not shown, since beforeFinish has not passed it.';

export function noteText(note: Exclude<Note, Input>): string {
  switch (note.type) {
    case 'resume':
      return 'Resumed.';
    case 'fork':
      return `The rehearsal starts here. All before this is a copy of the run ${note.from}, and is not in the totals.`;
    case 'stop':
      return 'stopRun asked for the task to stop.';
    case 'failure':
      if (note.code === 'abandoned') return 'The request was abandoned.';
      return `The request failed (${note.status ?? note.code}): ${note.message}`;
    case 'retry':
      return note.waitMs > 0 ? `Asked again after ${duration(note.waitMs)}.` : 'Asked again.';
    case 'notice':
      return note.message;
    case 'distilled':
      return distilledText(note);
    case 'summary':
      return `A request for a summary took ${duration(note.at - note.since)}${andCost(note.usage)}.`;
    case 'refresh':
      if (note.error !== undefined) return `A refresh of the cache failed: ${note.error}`;
      return `A refresh kept ${tokens(inputOf(note.usage))} tokens in the cache${andCost(note.usage)}.`;
    case 'setup':
      return changeText(note);
    case 'handoff':
      return `${note.name} handed the conversation to another agent, on ${note.model}.`;
    case 'rewind': {
      const undone = note.undone.length > 0 ? `, so the model no longer sees ${turnsText(note.undone)}` : '';
      return `The next input replaces the input ${note.inputId}${undone}.`;
    }
    case 'input_rejected':
      return `beforeInput rejected ${note.callId ? 'the task for a sub-agent' : 'an input'}: ${note.reason}`;
    case 'answer_replaced':
      return 'beforeFinish replaced the answer.';
    case 'late_result':
      return `The ${note.isError ? 'error' : 'result'} of ${note.name} came late, and went to the model as a message.`;
    case 'end': {
      const cause = note.reached ? limitText(note.reached) : note.error?.code;
      return note.status === 'completed' ? 'Completed.' : `Stopped: ${note.status}${cause ? ` (${cause})` : ''}.`;
    }
  }
}

const andCost = ({ usd }: { usd?: number }): string => (usd === undefined ? '' : ` and cost ${dollars(usd)}`);

function turnsText(turns: readonly Turn[]): string {
  const [first, last] = [turns[0]?.number, turns.at(-1)?.number];
  return first === last ? `turn ${first}` : `turns ${first} to ${last}`;
}

function distilledText({ replaced, merged, before, after }: Distilled): string {
  const calls = replaced.flatMap((turn) => turn.calls).length;
  const turns = replaced.length > 0 ? `${turnsText(replaced)} (${count(calls, 'call')})` : 'the earlier history';
  const what = merged ? `the summary before it and ${turns}` : turns;
  return `A summary replaced ${what}. The context was distilled from about ${tokens(before)} to about ${tokens(after)} tokens.`;
}

/** How a setup differs from the one before it. */
export function changeText({ model, prompt, fingerprint, appended, previous }: Setup): string {
  const switched = model === previous?.model ? [] : [`The model changed to ${model}.`];
  if (!prompt || !previous?.prompt) {
    const stored = prompt ? ['The system prompt and the tools are stored from here on.'] : [];
    const changed = fingerprint === previous?.fingerprint ? [] : ['The system prompt or the tools changed.'];
    return [...switched, ...changed, ...stored].join(' ') || 'The platform changed.';
  }
  const byName = ({ tools }: typeof prompt) => new Map(tools.map((tool) => [nameOf(tool), tool]));
  const [was, is] = [byName(previous.prompt), byName(prompt)];
  const list = (label: string, names: string[]): string[] =>
    names.length > 0 ? [`${label}: ${names.join(', ')}.`] : [];
  const changes = [
    ...(prompt.system === previous.prompt.system ? [] : ['The system prompt changed.']),
    ...list(
      'Tools added',
      [...is.keys()].filter((name) => !was.has(name)),
    ),
    ...list(
      'Tools removed',
      [...was.keys()].filter((name) => !is.has(name)),
    ),
    ...list(
      'Tools redefined',
      [...is.keys()].filter((name) => was.has(name) && !same(was.get(name), is.get(name))),
    ),
  ];
  const kept = appended && changes.length > 0 && switched.length === 0 ? ['The cache was kept.'] : [];
  return [...switched, ...changes, ...kept].join(' ') || 'The request was rebuilt, with the same prompt and tools.';
}

const LIMIT_UNITS: Record<LimitName, [say: (value: number) => string, unit: string]> = {
  turns: [figure, ' turns'],
  timeMs: [duration, ''],
  tokens: [figure, ' tokens'],
  taskTokens: [figure, ' task tokens'],
  usd: [dollars, ''],
  repeats: [figure, ' repeats'],
};

/** What was used, beside the limit's figure. */
export function limitText({ name, ceiling, used, budget }: ReachedLimit): string {
  const [say, unit] = LIMIT_UNITS[name];
  if (budget !== undefined)
    return `the shared budget ${budget}, of ${say(ceiling ?? 0)}, ran out; this task used ${say(used ?? 0)}`;
  if (used === undefined) return ceiling === undefined ? name : `the limit is ${say(ceiling)}${unit}`;
  return ceiling === undefined ? `${say(used)}${unit} used` : `${say(used)} of ${say(ceiling)}${unit} used`;
}

export const sentence = (text: string): string => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;

export function missText({ tokens: missed, usd, cause }: CacheMiss): string {
  const cost = usd === undefined ? '' : `, which cost ${dollars(usd)} more than a hit`;
  return `The cache missed ${tokens(missed)} tokens${cost}. ${cause}.`;
}

/**
 * A reply's blocks, with each call in the place of its own. The API splits text at every citation, even inside a
 * sentence, so neighbours are joined.
 */
export function contentOf({ reply, calls }: Turn): (Block | { type: 'call'; call: Call })[] {
  const byId = new Map(calls.map((call) => [call.id, call]));
  const parts: ReturnType<typeof contentOf> = [];
  for (const block of reply?.content ?? []) {
    const [last, call] = [parts.at(-1), 'id' in block && byId.get(block.id)];
    if (call) parts.push({ type: 'call', call });
    else if (block.type === 'text' && last?.type === 'text')
      parts.splice(-1, 1, { ...last, text: last.text + block.text });
    else if (!isServerResult(block)) parts.push(block);
  }
  return parts;
}

/** The size of the context as the API measured it, or else as it was estimated. */
export const sizeOf = ({ reply, request }: Turn): number => (reply ?? request).contextTokens;

/** From its first request until its reply, and then for as long as its tools ran. Waits for people are left out. */
export function timeOf({ at, reply, notes, calls }: Turn): number {
  const tries = calls.flatMap((call) => call.tries).sort((a, b) => a.from - b.from);
  let until = reply?.at ?? notes.at(-1)?.at ?? at;
  let ms = until - at;
  for (const { from, to = from } of tries) {
    ms += Math.max(0, to - Math.max(from, until));
    until = Math.max(until, to);
  }
  return ms;
}

/** The size of its context, its cost and its time. */
export function turnFigures(turn: Turn): string[] {
  const cost = total(turn.spend.usd) > 0 ? [dollars(total(turn.spend.usd))] : [];
  return [`${tokens(sizeOf(turn))} context`, ...cost, duration(timeOf(turn))];
}

/** Why a turn deserves a second look. */
export function odditiesOf({ reply, answer, undone }: Turn): string[] {
  const usual = reply?.kept && ['end_turn', 'tool_use'].includes(reply.stopReason);
  const stop = !reply ? 'no reply' : reply.kept ? reply.stopReason : `${reply.stopReason}, dropped`;
  return [...(usual ? [] : [stop]), ...(answer ? [`answer ${answer}`] : []), ...(undone ? ['undone by an edit'] : [])];
}

const DECIDED = { approve: 'approved', deny: 'denied', result: 'result given', not_run: 'marked as not run' };

/** Red went wrong, yellow did not happen or has not yet, and blue is a person's doing. */
export type Tone = 'green' | 'red' | 'yellow' | 'blue' | 'grey';

export interface Label {
  text: string;
  tone: Tone;
}

export const FATES: Record<Fate, Label> = {
  succeeded: { text: 'succeeded', tone: 'grey' },
  failed: { text: 'failed', tone: 'red' },
  unknown: { text: 'of unknown outcome', tone: 'red' },
  denied: { text: 'denied', tone: 'yellow' },
  not_run: { text: 'not run', tone: 'yellow' },
  open: { text: 'unanswered', tone: 'yellow' },
};

export const INTERRUPTED_WRITE: Label = { text: 'interrupted write', tone: 'red' };

export function decisionLabel({ decision, by, input }: EventOf<'decision'>): Label {
  const what = input === undefined ? DECIDED[decision] : 'edited and approved';
  const tone = decision === 'deny' || decision === 'not_run' ? 'yellow' : 'blue';
  return { text: by === undefined ? what : `${what} by ${by}`, tone };
}

/** What kind of call it is, and where it stands or how it ended. */
export function callLabels(call: Call): Label[] {
  const { server, thread, session, deferred, decisions, result, late, handoff, final } = call;
  const pin = (late ?? result)?.pin;
  const when = (shown: unknown, text = '', tone: Tone = 'grey'): Label[] => (shown ? [{ text, tone }] : []);
  const fate = fateText(call);
  return [
    ...when(server, 'server tool'),
    ...when(thread, session === undefined ? 'sub-agent' : `sub-agent, session ${session}`),
    ...when(deferred, 'deferred'),
    // A write is approved before it is interrupted, and its outcome is decided afterwards.
    ...decisions.filter(({ decision }) => decision === 'approve').map(decisionLabel),
    ...(isInterruptedWrite(call) ? [INTERRUPTED_WRITE] : []),
    ...decisions.filter(({ decision }) => decision !== 'approve').map(decisionLabel),
    ...when(late, 'late result'),
    ...when(fate, fate, FATES[fateOf(call)].tone),
    ...when(handoff, 'hand-off'),
    ...when(final, 'final'),
    ...when(pin, `pinned as ${pin}`),
  ];
}

/** Nothing where the call simply succeeded, or where a decision says it all. */
function fateText(call: Call): string | undefined {
  const { id, turn, result, tries, decisions } = call;
  switch (fateOf(call)) {
    case 'failed':
      return 'error';
    case 'unknown':
      return 'outcome unknown';
    case 'not_run':
      if (decisions.at(-1)?.decision === 'not_run') return undefined;
      if (result?.kind === 'ok') return 'not run: its key had a result';
      return turn.reply?.cutCallId === id ? 'not run: cut short' : result?.invalid ? 'not run: invalid' : 'not run';
    case 'open': {
      const reason = openWait(call)?.reason;
      if (reason) return reason === 'result' ? 'waits for its result' : needOf({ reason });
      const last = tries.at(-1);
      if (!last) return call.server ? 'no result' : 'not started';
      return last.to === undefined ? 'running' : last.interrupted ? 'interrupted' : 'waits for its sub-agent';
    }
    default:
      return undefined;
  }
}

/** How long it ran, and the size of its result. */
export function callFigures(call: Call): string[] {
  const result = call.late ?? call.result;
  return [
    ...(call.tries.length > 0 ? [duration(runningTime(call))] : []),
    ...(result && result.kind !== 'later'
      ? [`${sizeText(resultSize([call]))} token${result.tokens === 1 ? '' : 's'}`]
      : []),
  ];
}

export function editLabel(call: Call): string {
  const by = editOf(call)?.by;
  return by === undefined ? 'As edited' : `As edited by ${by}`;
}

/** What a list of runs says beside a status. */
export function troubleOf({
  pending = [],
  deferred = [],
  overdue = [],
  limit,
  error,
}: Partial<Omit<Gist, 'status'>>): string {
  const [first, ...rest] = [
    ...pending.map(({ name, reason }) => `${name} ${reason === 'approval' ? 'needs approval' : 'is in doubt'}`),
    ...[...deferred, ...overdue].map(({ name }) => `${name} waits for its result`),
  ];
  const calls = rest.length > 0 ? `${first}, and ${rest.length} more` : first;
  return [calls, error && `${error.code}: ${error.message}`, limit && `limits.${limit}`].filter(Boolean).join('; ');
}

/** Those of `fieldsOf` that the application gave. */
export const ownFieldsOf = (metadata: Json | undefined): [name: string, value: string][] =>
  fieldsOf(isObject(metadata) ? (omit(metadata, 'stopwise') as Json) : metadata);

/** A run's metadata as names and values. The command line keeps a run's flags under `stopwise`. */
export function fieldsOf(metadata: Json | undefined): [name: string, value: string][] {
  if (metadata === undefined) return [];
  const { stopwise, ...own } = isObject(metadata) ? metadata : { stopwise: undefined, metadata };
  const fields = Object.entries({ ...own, ...(isObject(stopwise) ? omit(stopwise, 'signature') : { stopwise }) });
  return fields
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => [name, typeof value === 'string' ? value : JSON.stringify(value)]);
}
