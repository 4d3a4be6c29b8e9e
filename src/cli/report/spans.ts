// What the timeline draws: who was busy when, and a clock on which long waits are short.
import type { StoredRun } from '../../index.js';
import { duration } from '../format.js';
import type { Call, Story } from '../story.js';
import { noteText } from '../wording.js';

export const LANES = ['Model', 'Sub-agents', 'Tools', 'Waits', 'Notices'] as const;

export interface Span {
  lane: (typeof LANES)[number];
  kind: 'model' | 'tool' | 'error' | 'wait' | 'distilled' | 'notice';
  from: number;
  to: number;
  label: string;
  detail?: string;
  /** The number of the run's own turn that it belongs to. */
  turn: number;
}

export function spansOf({ events, updatedAt }: StoredRun, { turns, calls }: Story): Span[] {
  const spans: Span[] = [];
  const asked = new Map<string, number>();
  const starts = new Map<string, { at: number; call: Call; turn: number }>();
  let [turn, previous, stopped] = [1, events[0]?.at ?? 0, ''];

  for (const [i, event] of events.entries()) {
    const { at, runId } = event;
    if (event === turns[turn]?.opening) turn++;
    const add = (lane: Span['lane'], kind: Span['kind'], from: number, label: string, detail?: string): void =>
      void spans.push({ lane, kind, from: Math.min(from, at), to: at, label, detail, turn });
    const speaker = event.parentCallId ? 'Sub-agents' : 'Model';
    const who = event.parentCallId ? (calls.get(event.parentCallId)?.name ?? '') : `Turn ${turn}`;
    switch (event.type) {
      case 'turn_start':
        asked.set(runId, at);
        break;
      case 'turn_end':
        add(speaker, 'model', asked.get(runId) ?? at, who, event.stopReason);
        break;
      case 'failure':
        add(speaker, 'error', asked.get(runId) ?? at, String(event.status ?? event.code), noteText(event));
        break;
      case 'summary':
        add(speaker, 'distilled', event.since, 'Summary');
        break;
      case 'retry': {
        if (event.waitMs === 0) break;
        // It is recorded as the wait begins, and an abort can end that early.
        const to = Math.min(at + event.waitMs, nextAt(i, runId));
        spans.push({ lane: 'Waits', kind: 'wait', from: at, to, label: 'Retry', detail: event.reason, turn });
        break;
      }
      case 'notice':
      case 'distilled':
        add('Notices', event.type, at, '', noteText(event));
        break;
      case 'tool_start': {
        const call = calls.get(event.callId);
        if (call && !starts.has(call.id)) starts.set(call.id, { at, call, turn });
        break;
      }
      case 'tool_result':
        add(
          'Tools',
          event.isError ? 'error' : 'tool',
          starts.get(event.callId)?.at ?? at,
          event.name,
          event.isError ? 'error' : undefined,
        );
        starts.delete(event.callId);
        break;
      case 'decision': {
        const wait = calls.get(event.callId)?.waits.findLast((each) => each.at <= at);
        add(
          'Waits',
          'wait',
          wait?.at ?? previous,
          wait?.reason === 'unknown_outcome' ? 'Unknown outcome' : 'Approval',
          event.decision,
        );
        break;
      }
      case 'resume':
      case 'input':
        if (event.parentCallId || (event.type === 'input' && event.from !== 'task')) break;
        // What was running when the process stopped did not run on while it was down.
        endAll(previous);
        if (at > previous && (stopped !== 'waiting' || event.type === 'input'))
          add('Waits', 'wait', previous, stopped ? 'Stopped' : 'Down');
        stopped = '';
        break;
      case 'end':
        if (!event.parentCallId) stopped = event.status;
        break;
    }
    if (event.type !== 'resume') previous = Math.max(previous, at);
  }
  endAll(updatedAt);
  return spans.sort((a, b) => a.from - b.from);

  function nextAt(index: number, runId: string): number {
    for (let i = index + 1; i < events.length; i++) if (events[i]?.runId === runId) return events[i]?.at as number;
    return updatedAt;
  }

  function endAll(to: number): void {
    for (const { at, call, turn } of starts.values()) {
      const kind = call.thread.length > 0 ? 'tool' : 'error';
      spans.push({ lane: 'Tools', kind, from: at, to: Math.max(at, to), label: call.name, detail: 'no result', turn });
    }
    starts.clear();
  }
}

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
  for (const { from, to } of [...spans.filter(({ lane }) => lane !== 'Waits'), { from: end, to: end }]) {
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
