// The page's copy of an assistant message. It is read only to learn what it lacks, and what the user decided.

import type { StoredEvent } from '../events.js';
import { type Block, isCall, isServerCall, textOf } from '../util/api.js';
import { isObject } from '../util/json.js';
import { isStandIn } from './calls.js';
import type { Part } from './parts.js';
import type { ShownCall } from './writer.js';

/** What the user decided about a call. Nothing here has been checked against the run yet. */
export type PageDecision =
  | { type: 'approve'; approvalId: unknown }
  | { type: 'deny'; reason: string | undefined }
  | { type: 'result'; value: unknown; isError: boolean };

export interface CopiedCall extends ShownCall {
  /** Whether it shows a result that the server sent. */
  hasResult: boolean;
  decision: PageDecision | undefined;
}

export interface PageCopy {
  calls: CopiedCall[];
  /** The text of each step that arrived whole. */
  texts: string[];
  /** The calls of the last step, if that step must be discarded and sent again. */
  discarded: CopiedCall[] | undefined;
  /** Whether it has a `data-outcome` part, which is now out of date. */
  hasOutcome: boolean;
}

/** The calls that the page shows, in steps that have not been discarded. */
export const callsIn = (parts: readonly Part[]): CopiedCall[] => stepsOf(parts).filter(isKept).flat().flatMap(callOf);

/** `events` are those of the message's task. `isOutdated` picks the calls whose parts cannot show what became of them. */
export function copyOf(
  parts: readonly Part[],
  events: readonly StoredEvent[],
  isOutdated: (call: CopiedCall) => boolean,
): PageCopy {
  const steps = stepsOf(parts);
  const last = steps.at(-1) as Part[];
  const isCut = isStreaming(last) || (steps.length > 1 && isIncomplete(last, events));
  const discarded = isKept(last) && (isCut || last.flatMap(callOf).some(isOutdated)) ? last : undefined;
  const whole = steps.filter((step) => isKept(step) && step !== discarded && !isStreaming(step));
  return {
    hasOutcome: parts.some(({ type }) => type === 'data-outcome'),
    calls: whole.flat().flatMap(callOf),
    texts: whole.map(textIn),
    discarded: discarded?.flatMap(callOf),
  };
}

function stepsOf(parts: readonly Part[]): Part[][] {
  const steps: Part[][] = [[]];
  for (const part of parts) {
    if (part.type === 'step-start') steps.push([]);
    else steps.at(-1)?.push(part);
  }
  return steps;
}

const isKept = (step: readonly Part[]): boolean => !step.some(({ type }) => type === 'data-retry');

const isStreaming = (step: readonly Part[]): boolean =>
  step.some(({ state }) => state === 'streaming' || state === 'input-streaming');

const textIn = (step: readonly Part[]): string =>
  step.map((part) => (part.type === 'text' && typeof part.text === 'string' ? part.text : '')).join('');

/** A step that was cut between two parts, or whose reply failed, looks finished. Only the journal can tell. */
function isIncomplete(step: readonly Part[], events: readonly StoredEvent[]): boolean {
  // Approvals and the outcome come at the end of a response, so the step before them is whole.
  if (step.length === 0 || step.some(({ type, approval }) => approval || type === 'data-outcome')) return false;
  const [ids, text] = [new Set(step.map(({ toolCallId }) => toolCallId)), textIn(step)];
  const isAllOf = (content: readonly Block[]): boolean =>
    content.every((block) => !(isCall(block) || isServerCall(block)) || ids.has(block.id)) &&
    (content.some(isCall) || textOf(content) === text);
  return !events.some((event) => {
    if (event.parentCallId) return false;
    if (event.type === 'answer_replaced') return event.text === text;
    return event.type === 'turn_end' && event.kept && isAllOf(event.content);
  });
}

function callOf(part: Part): CopiedCall[] {
  const { type, toolCallId: callId, state } = part;
  if (typeof type !== 'string' || typeof callId !== 'string' || typeof state !== 'string') return [];
  const settled = state.startsWith('output-');
  return [
    {
      callId,
      name: type.replace(/^tool-/, ''),
      state: settled ? 'settled' : 'open',
      approval: approvalOf(part),
      hasResult: settled && part.providerExecuted !== false && !isStandIn(part.errorText),
      decision: decisionOf(part),
    },
  ];
}

function approvalOf({ approval }: Part): ShownCall['approval'] {
  if (!isObject(approval)) return undefined;
  return typeof approval.approved !== 'boolean' ? 'asked' : approval.approved ? 'yes' : 'no';
}

function decisionOf({ state, approval, output, errorText }: Part): PageDecision | undefined {
  if (state === 'output-available') return { type: 'result', value: output, isError: false };
  if (state === 'output-error' && typeof errorText === 'string' && !isStandIn(errorText))
    return { type: 'result', value: errorText, isError: true };
  if (state !== 'approval-responded' || !isObject(approval) || typeof approval.approved !== 'boolean') return undefined;
  if (approval.approved) return { type: 'approve', approvalId: approval.id };
  return { type: 'deny', reason: typeof approval.reason === 'string' ? approval.reason : undefined };
}
