// What becomes of a call's part after its reply: progress, a result, or a wait for someone to decide it.
import type { RunEvent } from '../events.js';
import { flatten } from '../history/blocks.js';
import type { ResultContent } from '../util/api.js';
import { parse } from '../util/json.js';
import { approvalIdOf, type Waiting } from './waiting.js';
import type { CallRef, MessageWriter } from './writer.js';

// What a call shows when it has no result to show. The protocol has no state for these, so each goes as an error.
export const DISCARDED = 'This call was discarded with the reply that it was part of.';
const DENIED = 'This call was denied, and did not run.';
const PAUSED = 'This call is paused until another one is decided.';
const REFERRED = 'This call is waiting for someone else to decide it.';
const UNFINISHED = 'The run stopped before this call finished.';
const UNKNOWN = 'This call was interrupted, and may have happened. It has to be checked before the chat can go on.';

/** Whether an error only stands in for a result that may yet come. */
export const isStandIn = (errorText: unknown): boolean =>
  [PAUSED, REFERRED, UNFINISHED, UNKNOWN].includes(String(errorText));

type EventOf<Type> = Extract<RunEvent, { type: Type }>;
type ResultEvent = EventOf<'tool_result' | 'late_result'>;
export type CallEvent = ResultEvent | EventOf<'tool_call' | 'tool_progress'>;

export const isCallEvent = (event: RunEvent): event is CallEvent =>
  ['tool_call', 'tool_progress', 'tool_result', 'late_result'].includes(event.type);

/** A decision that changed nothing. The page gets it as a `data-ignored` part. */
export interface Ignored {
  callId: string;
  reason: 'too_late' | 'not_waiting' | 'not_allowed' | 'changed';
}

export interface CallOptions {
  /** The calls whose error result is a denial. */
  denied?: ReadonlySet<string> | undefined;
  /** The page's decisions that changed nothing. */
  ignored?: readonly Ignored[] | undefined;
  toolErrorText(error: Error, call: CallRef): string;
}

export class CallParts {
  readonly #message: MessageWriter;
  readonly #toolErrorText: CallOptions['toolErrorText'];
  readonly #denied: Set<string>;
  readonly #outermost = new Map<string, string>();
  #unreported: readonly Ignored[];

  constructor(message: MessageWriter, { denied, ignored = [], toolErrorText }: CallOptions) {
    this.#message = message;
    this.#toolErrorText = toolErrorText;
    this.#denied = new Set(denied);
    this.#unreported = ignored;
  }

  noteDecision({ callId, decision }: EventOf<'decision'>): void {
    if (decision === 'deny') this.#denied.add(callId);
  }

  /** A sub-agent's call is the progress of the call that began it all. The page gets its name, and no more of it. */
  noteCall({ callId, name, parentCallId }: EventOf<'tool_call'>, tell: boolean): void {
    const outermost = parentCallId === undefined ? callId : (this.#outermost.get(parentCallId) ?? parentCallId);
    this.#outermost.set(callId, outermost);
    if (tell && parentCallId) this.#showProgress(outermost, { tool: name });
  }

  push(event: CallEvent): void {
    const { callId } = event;
    const shown = this.#message.shown(callId);
    switch (event.type) {
      case 'tool_call':
        this.noteCall(event, true);
        // A sub-agent's call shows only once it has needed a decision. A part that has an approval cannot take an input.
        if (shown ? !shown.approval : !event.parentCallId) this.#message.call(event, event.input);
        break;
      case 'tool_progress':
        this.#showProgress(callId, event.data);
        break;
      default:
        // The model has only been told that the call has no result yet.
        if (!('later' in event)) this.#showResult(event);
    }
  }

  /** Gives each open call the state in which the task has left it. */
  end(isWaiting: boolean, waiting: readonly Waiting[]): void {
    // The client sends its decisions only once every other call of the step has ended, so no other may stay open.
    for (const { callId, approval } of this.#message.unsettled()) {
      // The client's schema allows no error on a part that still asks for approval, or that has been told no.
      const canFail = approval === undefined || approval === 'yes';
      if (canFail && !waiting.some((call) => call.callId === callId))
        this.#message.fail(callId, isWaiting ? PAUSED : UNFINISHED);
    }
    for (const call of waiting) this.#showWaiting(call);
  }

  /** Sends what a tool gave to `later`, if this page may answer the call. */
  sendDeferredData(call: Waiting): void {
    if (call.reason !== 'deferred' || call.referred || call.data === undefined) return;
    const { callId, name, data } = call;
    this.#message.send({ type: 'data-deferred', id: callId, data: { callId, name, data } });
  }

  /** Reports the ignored decisions on one call, or on all. Each goes beside its call's result if there is one. */
  reportIgnored(callId?: string): void {
    const isDue = (each: Ignored): boolean => callId === undefined || each.callId === callId;
    for (const data of this.#unreported.filter(isDue))
      this.#message.send({ type: 'data-ignored', id: data.callId, data });
    this.#unreported = this.#unreported.filter((each) => !isDue(each));
  }

  #showProgress(callId: string, progress: unknown): void {
    const { state, name } = this.#message.shown(callId) ?? {};
    if (state === 'open') this.#message.send({ type: 'data-progress', id: callId, data: { callId, name, progress } });
  }

  #showResult({ callId, name, content, isError, data }: ResultEvent): void {
    const message = this.#message;
    const shown = message.shown(callId);
    // A new input declines the calls of the task before it, and those are in another message.
    if (!shown) return;
    if (!isError) message.succeed(callId, outputOf(content));
    else if (!this.#denied.has(callId))
      message.fail(callId, this.#toolErrorText(new Error(flatten(content)), { callId, name }));
    // The client can show a call as denied only if the denial was given in that page.
    else if (shown.approval === 'no') message.deny(callId);
    else message.fail(callId, DENIED);
    if (data !== undefined) message.send({ type: 'data-result', id: callId, data: { callId, name, data } });
    this.reportIgnored(callId);
  }

  #showWaiting(call: Waiting): void {
    const message = this.#message;
    const { callId, input } = call;
    const shown = message.shown(callId);
    if (!shown) message.call(call, input);
    if (call.reason === 'unknown_outcome') message.fail(callId, UNKNOWN);
    else if (call.referred) message.fail(callId, REFERRED);
    else if (call.reason === 'approval') this.#askApproval(call);
    else {
      // The data goes first, so that the page has it when `onToolCall` runs.
      this.sendDeferredData(call);
      message.call(call, input, 'page');
    }
  }

  #askApproval(call: Waiting): void {
    // The approver sees the value that will run. Sending it also clears any output that the page made up.
    this.#message.call(call, 'parsedInput' in call ? call.parsedInput : call.input);
    this.#message.askApproval(call.callId, approvalIdOf(call));
  }
}

/** An object or an array went to the model as JSON text. The page gets it back as a value. */
export function outputOf(content: ResultContent): unknown {
  return (typeof content === 'string' && /^[[{]/.test(content) && parse(content)) || content;
}
