// From a run's events to chunks. No I/O.
import type { RunEvent, StoredEvent } from '../events.js';
import { flatten } from '../history/blocks.js';
import type { LimitName, Pending, Status } from '../outcome.js';
import { type Block, isCall, isServerCall, isServerResult, type ResultContent, textOf } from '../util/api.js';
import { defined, parse } from '../util/json.js';
import type { Held, HeldCall } from './held.js';
import { type CallRef, type Chunk, UIMessage } from './message.js';

export interface Setup {
  buffer: boolean;
  held?: Held | undefined;
  /** The calls whose error result is a denial. */
  denied?: ReadonlySet<string> | undefined;
  toolErrorText(error: Error, call: CallRef): string;
}

export interface Ending {
  status: Status;
  text?: string;
  limit?: LimitName | undefined;
  pending?: readonly Pending[];
}

type Event<Type> = Extract<RunEvent, { type: Type }>;
type CallEvent = Event<'tool_call' | 'tool_progress' | 'tool_result'>;

const FINISH: Record<Status, string> = {
  completed: 'stop',
  truncated: 'length',
  limit: 'length',
  refused: 'content-filter',
  waiting: 'tool-calls',
  aborted: 'other',
  failed: 'error',
};

const DISCARDED = 'This call was discarded with the reply that it was part of.';
const DENIED = 'This call was denied, and did not run.';
const PAUSED = 'This call is paused until another one is decided.';
const UNFINISHED = 'The run stopped before this call finished.';
const UNKNOWN = 'This call was interrupted, and may have happened. It has to be checked before the chat can go on.';

export class Translator {
  readonly #setup: Setup;
  readonly #send: (chunk: Chunk) => void;
  readonly #message: UIMessage;
  /** A reply is `open` until it is kept or retried. One that is `dropped` was whole, but stays out of the history. */
  #reply: 'none' | 'open' | 'dropped' = 'none';
  /** The calls that were there before the reply, which its failure does not touch. */
  #earlier = new Set<string>();
  #heldBack: CallEvent[] = [];
  #answered: boolean;

  constructor(send: (chunk: Chunk) => void, setup: Setup) {
    this.#setup = setup;
    this.#send = send;
    this.#message = new UIMessage(
      send,
      (setup.held?.calls ?? []).map((call) => ({
        ...call,
        state: call.state.startsWith('output-') ? 'settled' : 'open',
      })),
    );
    this.#answered = setup.held !== undefined;
  }

  /** Sends what the journal has of this task and the browser lacks. */
  catchUp(events: readonly StoredEvent[]): void {
    const { held } = this.#setup;
    if (held?.torn) {
      for (const toolCallId of held.torn) this.#send({ type: 'tool-output-error', toolCallId, errorText: DISCARDED });
      this.#send({ type: 'data-retry', data: { attempt: 1, waitMs: 0 } });
    }
    const answered = new Set(held?.calls.filter(hasResult).map(({ callId }) => callId));
    for (const event of events) {
      if (event.type === 'tool_result' && !answered.has(event.callId)) this.#result(event);
      if (event.type !== 'turn_end' || !event.kept || event.parentCallId) continue;
      const calls = event.content.filter(isCall);
      const shown =
        calls.length > 0
          ? calls.some(({ id }) => this.#message.stateOf(id))
          : held?.texts.includes(textOf(event.content));
      if (!shown) this.#whole(event.content);
    }
  }

  push(event: RunEvent): void {
    if (event.type === 'tool_call' || event.type === 'tool_progress' || event.type === 'tool_result') {
      if (this.#setup.buffer && this.#reply === 'open') this.#heldBack.push(event);
      else this.#onCall(event);
    } else if (!event.parentCallId) {
      if (this.#setup.buffer) this.#buffered(event);
      else this.#streamed(event);
    }
  }

  end({ status, text, limit, pending = [] }: Ending): void {
    // A task that had already ended gives its outcome again, with no events.
    if (!this.#answered && text) this.#whole([{ type: 'text', text }]);
    for (const call of pending) {
      if (this.#message.stateOf(call.callId) !== 'open') this.#message.call(call, call.input);
      if (call.reason === 'approval')
        this.#message.settle(call.callId, { type: 'tool-approval-request', approvalId: call.callId });
      else this.#fail(call.callId, UNKNOWN);
    }
    // The client sends approvals only once every other call of the step has ended, so none may stay open.
    for (const { callId } of this.#message.unsettled()) this.#fail(callId, status === 'waiting' ? PAUSED : UNFINISHED);
    this.#message.endStep();
    const unknown = pending.filter(({ reason }) => reason === 'unknown_outcome').map(({ callId }) => callId);
    if (['truncated', 'limit', 'refused'].includes(status) || unknown.length > 0 || this.#setup.held?.hasOutcome) {
      const data = { status, ...defined({ limit }), ...(unknown.length > 0 && { unknown }) };
      this.#send({ type: 'data-outcome', id: 'outcome', data });
    }
    if (status !== 'failed')
      this.#send(status === 'aborted' ? { type: 'abort' } : { type: 'finish', finishReason: FINISH[status] });
  }

  /** Calls are left as they are, so that sending the message again repeats its approvals. */
  error(errorText: string): void {
    this.#message.endStep();
    this.#send({ type: 'error', errorText });
    this.#send({ type: 'finish', finishReason: FINISH.failed });
  }

  #streamed(event: RunEvent): void {
    switch (event.type) {
      case 'turn_start':
        if (this.#reply !== 'none') this.#retry({ attempt: 1, waitMs: 0 });
        this.#message.startStep();
        this.#earlier = new Set(this.#message.unsettled().map(({ callId }) => callId));
        [this.#reply, this.#answered] = ['open', true];
        break;
      case 'text':
      case 'thinking':
        this.#message.write(event.type === 'text' ? 'text' : 'reasoning', event.text);
        break;
      case 'tool_input':
        this.#message.streamInput(event, event.json);
        break;
      case 'turn_end':
        this.#message.endProse();
        this.#reply = event.kept ? 'none' : 'dropped';
        if (event.kept) for (const block of event.content) this.#serverBlock(block);
        if (event.kept) this.#sources(event.content);
        break;
      case 'retry':
        this.#retry(event);
    }
  }

  #buffered(event: RunEvent): void {
    if (event.type !== 'turn_start' && event.type !== 'turn_end') return;
    const heldBack = this.#heldBack.splice(0);
    [this.#reply, this.#answered] = ['open', true];
    if (event.type === 'turn_start' || !event.kept) return;
    this.#reply = 'none';
    this.#whole(event.content);
    for (const each of heldBack) this.#onCall(each);
  }

  /** `reason` is left out: it is the API's own wording. With no reply to discard, the part stays out of the message. */
  #retry({ attempt, waitMs }: { attempt: number; waitMs: number }): void {
    const discards = this.#reply !== 'none';
    const calls = discards ? this.#message.unsettled().filter(({ callId }) => !this.#earlier.has(callId)) : [];
    for (const { callId } of calls) this.#fail(callId, DISCARDED);
    this.#message.add({ type: 'data-retry', data: { attempt, waitMs }, ...(!discards && { transient: true }) });
    this.#reply = 'none';
  }

  #whole(content: readonly Block[]): void {
    this.#answered = true;
    this.#message.startStep();
    for (const block of content) {
      if (block.type === 'text') this.#message.write('text', block.text);
      else if (block.type === 'thinking') this.#message.write('reasoning', block.thinking);
      else if (isCall(block)) this.#message.call({ callId: block.id, name: block.name }, block.input);
      else this.#serverBlock(block);
    }
    this.#message.endProse();
    this.#sources(content);
  }

  #serverBlock(block: Block): void {
    if (isServerCall(block) && 'input' in block)
      this.#message.call({ callId: block.id, name: block.name }, block.input);
    if (isServerResult(block) && 'content' in block)
      this.#message.settle(block.tool_use_id, { type: 'tool-output-available', output: block.content });
  }

  #sources(content: readonly Block[]): void {
    const citations = content.flatMap((block) => (block.type === 'text' && block.citations) || []);
    const pages = new Map(
      citations.flatMap((each) => ('url' in each && /^https?:/i.test(each.url) ? [[each.url, each.title]] : [])),
    );
    for (const [url, title] of pages)
      this.#message.add({ type: 'source-url', sourceId: url, url, title: title ?? undefined });
  }

  /** A sub-agent's call shows only once it has needed a decision. */
  #onCall(event: CallEvent): void {
    const { callId, name } = event;
    const state = this.#message.stateOf(callId);
    if (event.type === 'tool_result') this.#result(event);
    else if (event.type === 'tool_call' && (state || !event.parentCallId)) this.#message.call(event, event.input);
    else if (event.type === 'tool_progress' && state === 'open') {
      this.#send({ type: 'data-progress', id: callId, data: { callId, name, progress: event.data } });
    }
  }

  #result({ callId, name, content, isError }: Event<'tool_result'>): void {
    // Such as a call of the task before, which this task's input declined.
    if (!this.#message.stateOf(callId)) return;
    if (!isError) this.#message.settle(callId, { type: 'tool-output-available', output: outputOf(content) });
    else if (this.#setup.denied?.has(callId)) this.#deny(callId);
    else this.#fail(callId, this.#setup.toolErrorText(new Error(flatten(content)), { callId, name }));
  }

  /** The client can show a call as denied only if it holds that denial itself. */
  #deny(callId: string): void {
    const own = this.#setup.held?.calls.some((call) => call.callId === callId && call.answer?.approved === false);
    if (own) this.#message.settle(callId, { type: 'tool-output-denied' });
    else this.#fail(callId, DENIED);
  }

  #fail(callId: string, errorText: string): void {
    this.#message.settle(callId, { type: 'tool-output-error', errorText });
  }
}

/** The errors that this file makes up stand in for a result that may yet come. */
function hasResult({ state, errorText }: HeldCall): boolean {
  return state.startsWith('output-') && ![PAUSED, UNFINISHED, UNKNOWN].includes(String(errorText));
}

/** A value went to the model as JSON. Components want the value. */
function outputOf(content: ResultContent): unknown {
  return (typeof content === 'string' && /^[[{]/.test(content) && parse(content)) || content;
}
