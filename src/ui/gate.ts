// Keeps back a reply that may be the final answer until `beforeFinish` has judged it. Every reply that is sent whole
// passes through here, so an answer that was rejected or replaced never reaches a page that way.
import type { RunEvent, StoredEvent } from '../events.js';
import { hasFinished, type Status } from '../outcome.js';
import { type Block, isCall, textBlock } from '../util/api.js';

export interface WholeReply {
  turn: number;
  content: readonly Block[];
}

export class AnswerGate {
  readonly #buffer: boolean | undefined;
  /** There is more than one when the API paused the answer, and went on with it in the next reply. */
  #unjudged: WholeReply[] = [];
  #paused = false;
  #turn = 0;
  /** Whether the agent has a `beforeFinish` hook. */
  #screened = false;
  /** What the latest request had streamed when it failed or was stopped. */
  #partial: WholeReply[] = [];

  /** `buffer` is `undefined` when it is not known how the chat was streamed. Then unjudged text is kept back. */
  constructor(buffer: boolean | undefined) {
    this.#buffer = buffer;
  }

  /** Returns the replies that this event lets through. */
  take(event: RunEvent | StoredEvent): WholeReply[] {
    switch (event.type) {
      case 'turn_start': {
        // The model can be asked again with no verdict on its answer, as it is after a steer.
        const earlier = this.#paused ? [] : this.#takeUnjudged();
        [this.#turn, this.#screened, this.#partial] = [event.turn, event.screened ?? false, []];
        return earlier;
      }
      case 'turn_end':
        if (!event.kept) return [];
        this.#unjudged.push({ turn: event.turn, content: event.content });
        this.#paused = event.stopReason === 'pause_turn' || event.stopReason === 'compaction';
        return event.content.some(isCall) ? this.#unjudged.splice(0) : [];
      case 'answer_rejected':
        this.#unjudged = [];
        return [];
      case 'answer_replaced':
        this.#unjudged = [];
        return [{ turn: this.#turn, content: [textBlock(event.text)] }];
      case 'failure':
        if (event.partial) this.#partial = [{ turn: this.#turn, content: event.partial }];
        return [];
      case 'retry':
        this.#partial = [];
        return [];
      case 'end':
        // A finished task is opened again while a kept call runs, and its answer stands meanwhile.
        return hasFinished(event.status) ? this.end(event.status, event.passed === true) : [];
      default:
        return [];
    }
  }

  /** Returns what is left to show when the task ends: its answer, or the words of a reply that was cut off. */
  end(status: Status, passed: boolean): WholeReply[] {
    if (status === 'completed' || passed) return this.#unjudged.splice(0);
    const partial = this.#partial.splice(0);
    return [...this.#takeUnjudged(), ...((this.#buffer ?? this.#screened) ? [] : partial)];
  }

  /** For replies that will get no verdict. They are shown only if no hook was to judge them, or they were streamed. */
  #takeUnjudged(): WholeReply[] {
    const replies = this.#unjudged.splice(0);
    return this.#screened && this.#buffer !== false ? [] : replies;
  }
}
