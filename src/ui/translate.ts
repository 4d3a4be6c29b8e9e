// From a task's events, live or stored, to the chunks of one assistant message. It does no I/O. Each event goes to
// the message's replies or to its calls, and the task's ending closes both.
import type { RunEvent, StoredEvent } from '../events.js';
import type { LimitName, Status } from '../outcome.js';
import { defined } from '../util/json.js';
import { type CallEvent, type CallOptions, CallParts, isCallEvent } from './calls.js';
import type { PageCopy } from './copy.js';
import { ReplySteps } from './replies.js';
import type { Waiting } from './waiting.js';
import { type Chunk, MessageWriter } from './writer.js';

export interface TranslatorOptions extends CallOptions {
  /** `undefined` when it is not known how the chat was streamed. */
  buffer: boolean | undefined;
  /** What the page has already, when this response carries a message on. */
  copy?: PageCopy | undefined;
  /** The task's earlier endings, when this response sends a message from its start. */
  endings?: ReadonlyMap<StoredEvent, Ending> | undefined;
}

export interface Ending {
  status: Status;
  text?: string;
  limit?: LimitName | undefined;
  waiting: readonly Waiting[];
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

  constructor(send: (chunk: Chunk) => void, options: TranslatorOptions) {
    const { buffer, copy } = options;
    this.#options = options;
    this.#message = new MessageWriter(send, copy?.calls ?? []);
    this.#replies = new ReplySteps(this.#message, buffer, copy);
    this.#calls = new CallParts(this.#message, options);
    this.#hasOutcome = copy?.hasOutcome ?? false;
  }

  /** Sends what the journal has of this task and the page lacks. */
  catchUp(events: readonly StoredEvent[]): void {
    this.#replies.discardCopiedStep();
    for (const event of events) {
      this.pushStored(event);
      const ending = this.#options.endings?.get(event);
      if (!ending) continue;
      // The calls that waited then must not ask again, so only the data parts of that ending are sent.
      for (const call of ending.waiting) this.#calls.sendDeferredData(call);
      this.#sendOutcome(ending.status, ending.limit, ending.waiting);
    }
    this.#calls.reportIgnored();
  }

  pushStored(event: StoredEvent): void {
    if (event.type === 'decision') this.#calls.noteDecision(event);
    else if (event.type === 'late_result') this.#calls.push(event);
    else if (event.type === 'tool_result') {
      const copied = this.#options.copy?.calls.find(({ callId }) => callId === event.callId);
      if (!copied?.hasResult) this.#calls.push(event);
    } else if (!event.parentCallId) this.#replies.pushStored(event);
  }

  pushLive(event: RunEvent): void {
    if (event.type === 'decision') this.#calls.noteDecision(event);
    else if (isCallEvent(event)) {
      if (this.#options.buffer && this.#replies.isOpen) this.#earlyEvents.push(event);
      else this.#calls.push(event);
    } else if (!event.parentCallId) {
      this.#replies.pushLive(event);
      // A turn that starts again has dropped the reply that those reads came from.
      if (event.type === 'turn_start') this.#earlyEvents = [];
      if (!this.#replies.isOpen) for (const early of this.#earlyEvents.splice(0)) this.#calls.push(early);
    }
  }

  /** For a message that is built with no page: the user has answered this call's request for approval. */
  noteApproval(callId: string, approved: boolean): void {
    this.#message.noteApproval(callId, approved);
  }

  /** A task that failed is not finished here, because `error` follows. */
  end({ status, text, limit, waiting }: Ending): void {
    this.#replies.end(status, text);
    this.#calls.end(status === 'waiting', waiting);
    this.#message.endStep();
    this.#sendOutcome(status, limit, waiting);
    if (status === 'aborted') this.#message.send({ type: 'abort' });
    else if (status !== 'failed') this.#message.send({ type: 'finish', finishReason: FINISH_REASONS[status] });
  }

  /** Calls are left as they are, so that a page which sends the message again also sends its decisions again. */
  error(errorText: string): void {
    this.#message.endStep();
    this.#message.send({ type: 'error', errorText });
    this.#message.send({ type: 'finish', finishReason: 'error' });
  }

  /** An ordinary ending needs no part. But a part cannot be removed, so one that the message has is kept up to date. */
  #sendOutcome(status: Status, limit: LimitName | undefined, waiting: readonly Waiting[]): void {
    const idsOf = (calls: readonly Waiting[]): string[] | undefined =>
      calls.length > 0 ? calls.map(({ callId }) => callId) : undefined;
    const unknown = idsOf(waiting.filter(({ reason }) => reason === 'unknown_outcome'));
    const referred = idsOf(waiting.filter((call) => call.referred));
    this.#hasOutcome ||= ['truncated', 'limit', 'refused'].includes(status) || Boolean(unknown ?? referred);
    if (this.#hasOutcome)
      this.#message.send({ type: 'data-outcome', id: 'outcome', data: defined({ status, limit, unknown, referred }) });
  }
}
