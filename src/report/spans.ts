// What the timeline draws: who was busy when, and a clock on which long waits are short.

import { fateOf, isInterruptedWrite } from '../view/calls.js';
import { duration } from '../view/format.js';
import type { Call, Note, Story, Thread, Turn, Wait } from '../view/turns.js';
import { decisionLabel, noteText } from '../view/wording.js';
import { turnName } from './links.js';

export const LANES = ['Model', 'Sub-agents', 'Tools', 'Waits', 'Notices'] as const;

export interface Span {
  lane: (typeof LANES)[number];
  kind: 'model' | 'tool' | 'error' | 'wait' | 'distilled' | 'notice' | 'cached';
  from: number;
  to: number;
  label: string;
  detail?: string | undefined;
  /** Where the transcript tells of it. */
  target: Turn | Call | undefined;
}

const WAITS = { approval: 'Approval', unknown_outcome: 'Unknown outcome', result: 'Deferred' };

/** In the order of time. Those that start in the same millisecond stay in the order of the story. */
export function spansOf(story: Story): Span[] {
  const end = story.until;
  const spans = [...spansOfThread(story.thread, end), ...stops(story)];
  // A cache can be kept warm after the last task, which is where the timeline ends.
  return spans
    .filter(({ to }) => to <= end)
    .map((span) => ({ ...span, from: Math.min(span.from, span.to) }))
    .sort((a, b) => a.from - b.from);
}

function spansOfThread(thread: Thread, end: number): Span[] {
  const lane = thread.parent ? 'Sub-agents' : 'Model';
  let target = thread.turns[0];
  return thread.items.flatMap((item, i) => {
    if (item.type !== 'turn') return spansOfNote(item, lane, target, thread.items[i + 1]?.at ?? end);
    target = item;
    const { notes, request, reply } = item;
    const next = (n: number): number => notes[n + 1]?.at ?? (reply ? request.at : (thread.items[i + 1]?.at ?? end));
    const spans = notes.flatMap((note, n) => spansOfNote(note, lane, item, next(n)));
    const label = turnName(item);
    if (reply)
      spans.push({ lane, kind: 'model', from: request.at, to: reply.at, label, detail: request.model, target });
    return spans.concat(item.calls.flatMap((call) => spansOfCall(call, end)));
  });
}

/** `next` is the time of whatever followed the note. */
function spansOfNote(note: Note, lane: Span['lane'], target: Turn | undefined, next: number): Span[] {
  const { at } = note;
  switch (note.type) {
    case 'failure':
      return [
        {
          lane,
          kind: 'error',
          from: note.since,
          to: at,
          label: String(note.status ?? note.code),
          detail: noteText(note),
          target,
        },
      ];
    case 'summary':
      return [{ lane, kind: 'distilled', from: note.since, to: at, label: 'Summary', target }];
    case 'retry': {
      // It is recorded as the wait begins, and an abort can end that early.
      const to = Math.min(at + note.waitMs, Math.max(at, next));
      return note.waitMs > 0
        ? [{ lane: 'Waits', kind: 'wait', from: at, to, label: 'Retry', detail: note.reason, target }]
        : [];
    }
    case 'refresh':
      return [{ lane: 'Notices', kind: 'cached', from: at, to: at, label: '', detail: noteText(note), target }];
    case 'notice':
    case 'distilled':
      return [{ lane: 'Notices', kind: note.type, from: at, to: at, label: '', detail: noteText(note), target }];
    default:
      return [];
  }
}

function spansOfCall(call: Call, end: number): Span[] {
  const tries = call.tries.map(({ from, to = end, interrupted }, i): Span => {
    const failed = i === call.tries.length - 1 && fateOf(call) === 'failed' && !call.deferred;
    const cut = interrupted && (isInterruptedWrite(call) ? 'interrupted write' : 'interrupted');
    const kind = failed || (cut && !call.thread) ? 'error' : 'tool';
    return {
      lane: 'Tools',
      kind,
      from,
      to,
      label: call.name,
      detail: cut || (failed ? 'error' : undefined),
      target: call,
    };
  });
  const waiting = ({ reason, from, to }: Wait): Span => {
    const decision = call.decisions.find(({ at }) => at === to);
    const detail = `${call.name}${decision ? `, ${decisionLabel(decision).text}` : ''}`;
    return { lane: 'Waits', kind: 'wait', from, to: to ?? end, label: WAITS[reason], detail, target: call };
  };
  // An approval comes before the call starts, and any other wait after.
  const before = call.waits.filter(({ reason }) => reason === 'approval').map(waiting);
  const after = call.waits.filter(({ reason }) => reason !== 'approval').map(waiting);
  return [...before, ...tries, ...(call.thread ? spansOfThread(call.thread, end) : []), ...after];
}

/** The times when no process had the run, unless a call's own wait accounts for that. */
const stops = (story: Story): Span[] =>
  story.stops
    .filter(({ from, to, status }) => to > from && status !== 'waiting')
    .map(({ from, to, status }) => ({
      lane: 'Waits',
      kind: 'wait',
      from,
      to,
      label: status ? 'Stopped' : 'Down',
      target: undefined,
    }));

export interface Clock {
  /** From 0 to 1. */
  place(at: number): number;
  /** The time since the start, at a place. */
  label(place: number): string;
  /** The stretches of time that are not to scale. */
  shortened: [from: number, to: number][];
}

const SHORTEN_ABOVE_MS = 5000;

/** An approval that took a day would otherwise leave no room for the work. */
export function clockOf(spans: readonly Span[], start: number, end: number): Clock {
  const idle: [number, number][] = [];
  let busyUntil = start;
  for (const { from, to } of [
    ...spans.filter(({ lane, kind }) => lane !== 'Waits' && kind !== 'cached'),
    { from: end, to: end },
  ]) {
    if (from > busyUntil) idle.push([busyUntil, from]);
    busyUntil = Math.max(busyUntil, to);
  }
  const busy = idle.reduce((left, [from, to]) => left - (to - from), end - start);
  const shortened = idle.filter(([from, to]) => to - from > Math.max(SHORTEN_ABOVE_MS, busy / 5));
  const drawn = Math.max(1, busy) / Math.max(6, shortened.length * 2);

  const position = (at: number): number =>
    shortened.reduce(
      (x, [from, to]) => x - Math.max(0, Math.min(at, to) - from) * (1 - drawn / (to - from)),
      at - start,
    );
  const length = position(end) || 1;
  return {
    shortened,
    place: (at) => Math.min(1, Math.max(0, position(at) / length)),
    label(place) {
      const [x, knots] = [place * length, [start, ...shortened.flat(), end]];
      const i = Math.max(
        1,
        knots.findIndex((at) => position(at) >= x),
      );
      const [from, to] = [knots[i - 1] as number, knots[i] as number];
      return duration(from - start + ((x - position(from)) / (position(to) - position(from) || 1)) * (to - from));
    },
  };
}
