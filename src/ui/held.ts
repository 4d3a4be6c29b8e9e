// The browser's copy of an assistant message, read for what it lacks and for the user's answers.
import type { StoredEvent } from '../events.js';
import { type Block, isCall, isServerCall, textOf } from '../util/api.js';
import { isObject } from '../util/json.js';
import type { Part } from './request.js';

export interface HeldCall {
  callId: string;
  name: string;
  /** As the client names it, such as `approval-responded`. */
  state: string;
  errorText: unknown;
  answer: { approved: boolean; reason: string | undefined } | undefined;
}

/** What the browser has of the assistant message that a response continues. */
export interface Held {
  calls: HeldCall[];
  /** The text of each step that arrived whole. */
  texts: string[];
  /** Present if the last step was cut off in the middle of a reply: the ids of its calls. */
  torn: string[] | undefined;
  /** Whether it has a `data-outcome` part, which is now out of date. */
  hasOutcome: boolean;
}

/** `events` are those of the message's task. */
export function heldOf(parts: readonly Part[], events: readonly StoredEvent[]): Held {
  const steps: Part[][] = [[]];
  for (const part of parts) {
    if (part.type === 'step-start') steps.push([]);
    else steps.at(-1)?.push(part);
  }
  const standing = steps.filter((step) => !step.some(({ type }) => type === 'data-retry'));
  const last = standing.find((step) => step === steps.at(-1));
  const torn = last && (isStreaming(last) || (steps.length > 1 && fallsShort(last, events))) ? last : undefined;
  const whole = standing.filter((step) => step !== torn && !isStreaming(step));
  return {
    hasOutcome: parts.some(({ type }) => type === 'data-outcome'),
    calls: whole.flat().flatMap(callOf),
    texts: whole.map(textIn),
    torn: torn?.flatMap(callOf).map(({ callId }) => callId),
  };
}

const isStreaming = (step: readonly Part[]): boolean =>
  step.some(({ state }) => state === 'streaming' || state === 'input-streaming');

const textIn = (step: readonly Part[]): string =>
  step.map((part) => (part.type === 'text' && typeof part.text === 'string' ? part.text : '')).join('');

/** A step that was cut between two parts, or whose reply failed, looks finished. Only the journal can tell. */
function fallsShort(step: readonly Part[], events: readonly StoredEvent[]): boolean {
  // Approvals and the outcome come at the end of a response.
  if (step.length === 0 || step.some(({ type, approval }) => approval || type === 'data-outcome')) return false;
  const [ids, text] = [new Set(step.map(({ toolCallId }) => toolCallId)), textIn(step)];
  const isAllOf = (content: readonly Block[]): boolean =>
    content.every((block) => !(isCall(block) || isServerCall(block)) || ids.has(block.id)) &&
    (content.some(isCall) || textOf(content) === text);
  return !events.some(
    (event) => event.type === 'turn_end' && event.kept && !event.parentCallId && isAllOf(event.content),
  );
}

function callOf({ type, toolCallId: callId, state, errorText, approval }: Part): HeldCall[] {
  if (typeof type !== 'string' || typeof callId !== 'string' || typeof state !== 'string') return [];
  const { approved, reason } = isObject(approval) ? approval : ({} as Part);
  const answer =
    typeof approved === 'boolean' ? { approved, reason: typeof reason === 'string' ? reason : undefined } : undefined;
  return [{ callId, name: type.replace(/^tool-/, ''), state, errorText, answer }];
}
