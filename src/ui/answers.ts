// Keeps a reply that may be the final answer until `beforeFinish` has judged it. Whatever sends whole replies to a page
// takes them from here, so that an answer which was rejected or replaced never reaches it.
import type { Status } from '../outcome.js';
import { type Block, isCall, textBlock } from '../util/api.js';
import type { Any } from './next.js';

export interface WholeReply {
  turn: number;
  content: readonly Block[];
}

export class Answers {
  readonly #buffer: boolean | undefined;
  /** More than one when the API paused the answer, and went on with it in the next reply. */
  #unjudged: WholeReply[] = [];
  #paused = false;
  #turn = 0;
  #screened = false;
  #cutShort: WholeReply[] = [];

  /** `buffer` is `undefined` when it is not known how the chat was streamed. */
  constructor(buffer: boolean | undefined) {
    this.#buffer = buffer;
  }

  /** Returns the replies that this event lets through. */
  take(event: Any): WholeReply[] {
    switch (event.type) {
      case 'turn_start': {
        // The model is asked again with no verdict on its answer, as it is after steering.
        const earlier = this.#paused ? [] : this.#withoutVerdict();
        [this.#turn, this.#screened, this.#cutShort] = [event.turn, event.screened ?? false, []];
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
      case 'failure': {
        const { thinking = '', text = '' } = event;
        const content: Block[] = [{ type: 'thinking', thinking, signature: '' }, textBlock(text)];
        if (thinking || text) this.#cutShort = [{ turn: this.#turn, content }];
        return [];
      }
      default:
        return [];
    }
  }

  /** Returns what is left to show when the task stops: its answer, or the words of a reply that was cut short. */
  end(status: Status): WholeReply[] {
    if (status === 'completed') return this.#unjudged.splice(0);
    const words = this.#cutShort.splice(0);
    return [...this.#withoutVerdict(), ...((this.#buffer ?? this.#screened) ? [] : words)];
  }

  #withoutVerdict(): WholeReply[] {
    const replies = this.#unjudged.splice(0);
    return this.#screened && this.#buffer !== false ? [] : replies;
  }
}
