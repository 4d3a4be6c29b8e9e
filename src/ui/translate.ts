// From a task's events, live or stored, to the chunks of one assistant message. It does no I/O. Each event goes to
// the message's replies or to its calls, and the task's ending closes both.
import type { RunEvent, StoredEvent } from '../events.js';
import type { LimitName, Status } from '../outcome.js';
import { defined } from '../util/json.js';
import { type CallEvent, type CallOptions, CallParts, isCallEvent } from './calls.js';
import type { PageCopy } from './copy.js';
import { ReplySteps } from './replies.js';
import type { Unanswered, Waiting } from './waiting.js';
import { type Chunk, MessageWriter } from './writer.js';

/** What a response starts from. */
export interface Opening extends Pick<CallOptions, 'denied' | 'ignored'> {
  /** The data parts that come before all else. */
  parts?: readonly Chunk[] | undefined;
  /** What the page has already, when this response carries a message on. */
  copy?: PageCopy | undefined;
  /** The task's earlier endings, when this response sends a message from its start. */
  endings?: ReadonlyMap<StoredEvent, StreamEnd> | undefined;
}

interface TranslatorOptions extends Opening, CallOptions {
  /** `undefined` to keep back only what `beforeFinish` is to judge. */
  buffer: boolean | undefined;
}

export interface StreamEnd {
  status: Status;
  text?: string;
  limit?: LimitName | undefined;
  waiting: readonly Waiting[];
  /** It was waiting or had failed, and then a later task began. */
  movedOn?: boolean;
}

const FINISH_REASONS: Record<Exclude<Status, 'aborted' | 'failed'>, string> = {
  completed: 'stop',
  truncated: 'length',
  limit: 'length',
  refused: 'content-filter',
  waiting: 'tool-calls',
};

export class Translator {
  readonly #options: TranslatorOptions;
  readonly #message: MessageWriter;
  readonly #replies: ReplySteps;
  readonly #calls: CallParts;
  /** With `buffer`, a read can start before its reply is sent. Its events wait here until then. */
  #earlyEvents: CallEvent[] = [];
  #hasOutcome: boolean;
  /** `beforeFinish` passed the answer with which the task last ended. */
  #passed = false;

  constructor(send: (chunk: Chunk) => void, options: TranslatorOptions) {
    const { buffer, copy } = options;
    this.#options = options;
    this.#message = new MessageWriter(send, copy?.calls ?? []);
    this.#replies = new ReplySteps(this.#message, buffer, copy);
    this.#calls = new CallParts(this.#message, options);
    this.#hasOutcome = copy?.hasOutcome ?? false;
    for (const part of options.parts ?? []) send(part);
  }

  /** Sends what the journal has of this task and the page lacks. */
  catchUp(events: readonly StoredEvent[]): void {
    this.#replies.discardCopiedStep();
    for (const event of events) {
      if (event.type === 'tool_call') this.#calls.noteCall(event, false);
      else this.pushStored(event);
      const ending = this.#options.endings?.get(event);
      if (!ending) continue;
      // The calls that waited then must not ask again, so only the data parts of that ending are sent.
      for (const call of ending.waiting) this.#calls.sendDeferredData(call);
      this.#sendOutcome(ending);
    }
    this.#calls.reportIgnored();
  }

  pushStored(event: StoredEvent): void {
    this.#notePassed(event);
    if (event.type === 'decision') this.#calls.noteDecision(event);
    else if (event.type === 'tool_call') this.#calls.noteCall(event, true);
    else if (event.type === 'late_result') this.#calls.push(event);
    else if (event.type === 'tool_result') {
      const copied = this.#options.copy?.calls.find(({ callId }) => callId === event.callId);
      if (!copied?.hasResult) this.#calls.push(event);
    } else if (!event.parentCallId) this.#replies.pushStored(event);
  }

  pushLive(event: RunEvent): void {
    this.#notePassed(event);
    if (event.type === 'decision') this.#calls.noteDecision(event);
    else if (isCallEvent(event)) {
      if (this.#replies.isHeld) this.#earlyEvents.push(event);
      else this.#calls.push(event);
    } else if (!event.parentCallId) {
      this.#replies.pushLive(event);
      // A turn that starts again has dropped the reply that those reads came from.
      if (event.type === 'turn_start') this.#earlyEvents = [];
      if (!this.#replies.isHeld) for (const early of this.#earlyEvents.splice(0)) this.#calls.push(early);
    }
  }

  /** For a message that is built with no page: the user has answered this call's request for approval. */
  noteApproval(callId: string, approved: boolean): void {
    this.#message.noteApproval(callId, approved);
  }

  /** For a message that is built with no page: the task waited for these, so the page has those of sub-agents too. */
  noteWaiting(calls: readonly Unanswered[]): void {
    for (const call of calls) if (!this.#message.shown(call.callId)) this.#message.call(call, call.input);
  }

  /** A task that failed is not finished here, because an error follows. */
  end(ending: StreamEnd): void {
    const { status, text, waiting } = ending;
    this.#replies.end(status, text, this.#passed);
    this.#calls.end(status === 'waiting', waiting);
    this.#message.endStep();
    this.#sendOutcome(ending);
    if (status === 'aborted') this.#message.send({ type: 'abort' });
    else if (status !== 'failed') this.#message.send({ type: 'finish', finishReason: FINISH_REASONS[status] });
  }

  endStep(): void {
    this.#message.endStep();
  }

  #notePassed(event: RunEvent | StoredEvent): void {
    if (!event.parentCallId && (event.type === 'end' || event.type === 'turn_start')) this.#passed = 'passed' in event;
  }

  /** An ordinary ending needs no part. But a part cannot be removed, so one that the message has is kept up to date. */
  #sendOutcome({ status, limit, waiting, movedOn }: StreamEnd): void {
    const idsOf = (calls: readonly Waiting[]): string[] | undefined =>
      calls.length > 0 ? calls.map(({ callId }) => callId) : undefined;
    const unknown = idsOf(waiting.filter(({ reason }) => reason === 'unknown_outcome'));
    const referred = idsOf(waiting.filter((call) => call.referred));
    const stopped = (status === 'aborted' && !movedOn) || undefined;
    this.#hasOutcome ||= ['truncated', 'limit', 'refused'].includes(status) || Boolean(stopped ?? unknown ?? referred);
    const data = defined({ status, limit, stopped, unknown, referred });
    if (this.#hasOutcome) this.#message.send({ type: 'data-outcome', id: 'outcome', data });
  }
}
