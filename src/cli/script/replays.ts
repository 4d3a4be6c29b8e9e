// What a printed test plays for each task of a run, and what it expects. The test has stand-ins for the run's tools, and
// none of its hooks, limits or failover, so this leaves out the answers that only those could get past.
import type { Limits, StoredEvent, StoredRun } from '../../index.js';
import type { Status } from '../../outcome.js';
import { textOf } from '../../util/api.js';
import { isObject } from '../../util/json.js';
import type { Answer } from './source.js';

export interface Replay {
  /** Indexes into the script. */
  steps: number[];
  limits: Limits;
  expected: { status: Status; text?: string; calls: string[] };
  /** How the replay differs from the run. */
  note?: string;
}

export interface Replays {
  replays: Replay[];
  tools: { name: string; final?: boolean }[];
  /** By call id. */
  waits: Record<string, string>;
}

type Reply = Extract<Answer, { type: 'turn_end' }>;

const TOOL_NAME = /^[\w-]{1,64}$/;
const TRANSIENT = ['overloaded', 'api_error', 'rate_limited', 'connection'];

export function replaysOf(run: StoredRun, answers: readonly Answer[]): Replays {
  const own = run.events.filter(({ parentCallId }) => parentCallId === undefined);
  const tasks: StoredEvent[][] = [];
  for (const event of own) {
    if (event.type === 'input' && event.from === 'task') tasks.push([]);
    tasks.at(-1)?.push(event);
  }
  const waits = waitsOf(run);
  const places = new Map<StoredEvent, number>(answers.map((answer, index) => [answer, index]));
  const names = own.flatMap(callsOf).map(({ name }) => name);
  const finals = own.flatMap((event) => (event.type === 'final' ? event.name : []));
  const waiting = tasks.findIndex((events) => events.flatMap(callsOf).some(({ id }) => Object.hasOwn(waits, id)));
  // A task that was given after a write fell into doubt waits behind it.
  const hasWait = (task: number): boolean => waiting >= 0 && task >= waiting;
  return {
    replays: tasks.map((events, task) => replayOf(events, places, { waits: hasWait(task), finals })),
    tools: [...new Set(names)].map((name) => (finals.includes(name) ? { name, final: true } : { name })),
    waits,
  };
}

/** A sub-agent has a stand-in like any tool, so a call that waits inside one makes the call that started it wait. */
function waitsOf({ status, events, pending, deferred }: StoredRun): Record<string, string> {
  if (status !== 'waiting') return {};
  const parents = new Map(
    events.flatMap((event) => (event.type === 'tool_call' ? [[event.callId, event.parentCallId] as const] : [])),
  );
  const outermost = (callId: string): string => {
    const parent = parents.get(callId);
    return parent === undefined ? callId : outermost(parent);
  };
  const waiting = [...pending, ...deferred.map(({ callId }) => ({ callId, reason: 'deferred' }))];
  return Object.fromEntries(waiting.map(({ callId, reason }) => [outermost(callId), reason]));
}

/** The calls of a reply that can reach a tool. */
function callsOf(event: StoredEvent | undefined): { id: string; name: string }[] {
  if (event?.type !== 'turn_end' || !event.kept) return [];
  const isMalformed = (input: unknown): boolean => isObject(input) && 'INVALID_JSON' in input;
  return event.content
    .filter((block) => block.type === 'tool_use')
    .filter(({ id, name, input }) => id !== event.cutCallId && TOOL_NAME.test(name) && !isMalformed(input));
}

/** The output limit ended it, and it has no call that would carry the task on. */
const isCutAnswer = (answer: Answer | undefined): boolean =>
  answer?.type === 'turn_end' &&
  answer.stopReason === 'max_tokens' &&
  !answer.content.some(({ type }) => type === 'tool_use');

function replayOf(
  events: StoredEvent[],
  places: Map<StoredEvent, number>,
  { waits, finals }: { waits: boolean; finals: string[] },
): Replay {
  const all = events.filter((event): event is Answer => places.has(event));
  const ended = events.findLast(({ type }) => ['end', 'resume'].includes(type));
  const end = ended?.type === 'end' ? ended : undefined;
  const succeeded = new Set(
    events.flatMap((event) => (event.type === 'tool_result' && !event.isError ? event.callId : [])),
  );
  const lastReply = all.findLast((answer) => answer.type === 'turn_end');
  const isFinal = (answer: Answer | undefined): boolean =>
    callsOf(answer).some(({ id, name }) => succeeded.has(id) && finals.includes(name));
  const status = waits ? 'waiting' : isFinal(lastReply) ? 'completed' : statusOf(end?.status, all.at(-1), lastReply);
  // Only a steer carries a task past a final call, and the replay has no steers.
  const played = playable(all, status).filter((answer) => answer === lastReply || !isFinal(answer));
  const replies = played.filter((answer) => answer.type === 'turn_end');
  const calls = replies.flatMap(callsOf).flatMap(({ id }) => (succeeded.has(id) ? id : []));
  const expected = { status, text: status === 'completed' ? answerIn(replies) : undefined, calls };
  const steps = played.map((answer) => places.get(answer) as number);
  if (status === 'limit') {
    const note = end?.limit === 'turns' ? undefined : `A limit on turns stands in for the one on ${end?.limit}.`;
    return { steps, limits: replies.length > 0 ? { turns: replies.length } : { tokens: 1 }, expected, note };
  }
  const note =
    status === end?.status
      ? undefined
      : `The task's status was ${end?.status ?? 'interrupted'}. Its replay ends as ${status}.`;
  return { steps, limits: { turns: steps.length + 1 }, expected, note };
}

/** An ending that did not come from the script cannot be played, so the test aborts there. */
function statusOf(status: Status | undefined, last: Answer | undefined, lastReply: Answer | undefined): Status {
  if (status === 'failed' && last?.type === 'failure') return status;
  if (status === 'refused' && last?.type === 'turn_end' && last.stopReason === 'refusal') return status;
  // A budget lowers `max_tokens`, and the replay has no budget to blame for the cut.
  if (isCutAnswer(lastReply)) return 'truncated';
  return status === 'completed' || status === 'truncated' || status === 'limit' ? status : 'aborted';
}

/** Before its last answer, a task keeps only those that a plain agent gets past without help. */
function playable(answers: Answer[], status: Status): Answer[] {
  const end = status === 'failed' ? answers.length : answers.findLastIndex(({ type }) => type === 'turn_end') + 1;
  return answers.slice(0, end).filter((answer, i) => {
    if (i === end - 1 && ['failed', 'refused', 'truncated'].includes(status)) return true;
    if (answer.type === 'failure') return TRANSIENT.includes(answer.code);
    return answer.stopReason !== 'refusal' && !isCutAnswer(answer);
  });
}

/** `undefined` unless the answer is the text of one reply. */
function answerIn(replies: Reply[]): string | undefined {
  const [before, last] = [replies.at(-2), replies.at(-1)];
  const isWhole = last?.stopReason === 'end_turn' && (!before || ['tool_use', 'end_turn'].includes(before.stopReason));
  return isWhole ? textOf(last.content) : undefined;
}
