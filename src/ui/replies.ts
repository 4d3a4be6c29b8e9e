// The model's replies as the steps of a message: word by word as they stream, or whole once they have ended.
import type { RunEvent, StoredEvent } from '../events.js';
import type { Status } from '../outcome.js';
import { type Block, isCall, isServerCall, isServerResult, textBlock, textOf } from '../util/api.js';
import { DISCARDED } from './calls.js';
import type { PageCopy } from './copy.js';
import { AnswerGate, type WholeReply } from './gate.js';
import { sourcesOf } from './sources.js';
import type { MessageWriter } from './writer.js';

/** What `data-retry` holds when a step is discarded for another reason than a failed request. */
const AT_ONCE = { attempt: 1, waitMs: 0 };

export class ReplySteps {
  readonly #message: MessageWriter;
  /** Where it is not given, a reply is sent whole if `beforeFinish` may judge it, and so is every later one. */
  #buffer: boolean | undefined;
  readonly #copy: PageCopy | undefined;
  readonly #gate: AnswerGate;
  /** The latest live reply. One that is `dropped` arrived whole, but stays out of the history, as a refusal does. */
  #reply: 'none' | 'open' | 'kept' | 'dropped' = 'none';
  /** The calls that were open before that reply began. They stay open if it is discarded. */
  #earlierCalls = new Set<string>();
  #sawTurn: boolean;

  constructor(message: MessageWriter, buffer: boolean | undefined, copy: PageCopy | undefined) {
    this.#message = message;
    this.#buffer = buffer;
    this.#copy = copy;
    this.#gate = new AnswerGate(buffer);
    this.#sawTurn = copy !== undefined;
  }

  /** Whether a live reply has begun that the page will get only once it is whole. */
  get isHeld(): boolean {
    return this.#buffer === true && this.#reply === 'open';
  }

  /** Marks the page's last step as discarded, if it is incomplete or out of date and so must be sent again. */
  discardCopiedStep(): void {
    const calls = this.#copy?.discarded;
    if (!calls) return;
    for (const { callId, approval } of calls) {
      if (approval === undefined || approval === 'yes')
        this.#message.send({
          type: 'tool-output-error',
          toolCallId: callId,
          errorText: DISCARDED,
          providerExecuted: true,
        });
    }
    this.#message.send({ type: 'data-retry', data: AT_ONCE });
  }

  pushStored(event: StoredEvent): void {
    this.#sendReleased(event);
  }

  pushLive(event: RunEvent): void {
    if (event.type === 'turn_start' && event.screened && this.#buffer === undefined) {
      if (this.#reply === 'open' || this.#reply === 'dropped') this.#discard(AT_ONCE);
      this.#buffer = true;
    }
    if (this.#buffer) this.#sendWhenWhole(event);
    else this.#stream(event);
  }

  /** `text` is the outcome's, and is needed when no turn was seen, as for an input that `beforeInput` rejected. */
  end(status: Status, text: string | undefined, passed: boolean): void {
    for (const reply of this.#gate.end(status, passed)) this.#sendWhole(reply);
    if (!this.#sawTurn && text) this.#sendWhole({ turn: 0, content: [textBlock(text)] });
  }

  #sendWhenWhole(event: RunEvent): void {
    this.#sendReleased(event);
    if (event.type === 'turn_start') this.#reply = 'open';
    if (event.type === 'turn_end' && event.kept) this.#reply = 'kept';
  }

  #stream(event: RunEvent): void {
    const message = this.#message;
    switch (event.type) {
      case 'turn_start':
        this.#sendReleased(event);
        if (this.#reply === 'open' || this.#reply === 'dropped') this.#discard(AT_ONCE);
        message.startStep(event.turn);
        this.#earlierCalls = new Set(message.unsettled().map(({ callId }) => callId));
        this.#reply = 'open';
        break;
      case 'text':
      case 'thinking':
        message.write(event.type === 'text' ? 'text' : 'reasoning', event.text);
        break;
      case 'tool_input':
        message.streamInput(event, event.json);
        break;
      case 'server_tool_call':
        message.call(event, event.input);
        break;
      case 'server_tool_result':
        message.succeed(event.callId, event.content);
        break;
      case 'turn_end':
        message.endProse();
        this.#reply = event.kept ? 'kept' : 'dropped';
        if (!event.kept) break;
        for (const source of sourcesOf(event.content)) message.add(source);
        break;
      case 'answer_rejected':
      case 'answer_replaced':
        if (this.#reply === 'kept') this.#discard(AT_ONCE);
        this.#sendReleased(event);
        break;
      case 'retry':
        if (this.#reply === 'kept') this.#reply = 'none';
        this.#discard(event);
    }
  }

  /** Marks the latest reply's step as discarded. If the page has no such step, the part is sent as transient. */
  #discard({ attempt, waitMs }: typeof AT_ONCE): void {
    const message = this.#message;
    // A retry's `reason` is left out, because it is the API's own wording.
    const chunk = { type: 'data-retry', data: { attempt, waitMs } };
    if (this.#reply !== 'none' && message.stepBegun) {
      for (const { callId } of message.unsettled())
        if (!this.#earlierCalls.has(callId)) message.fail(callId, DISCARDED);
      message.add(chunk);
    } else message.send({ ...chunk, transient: true });
    this.#reply = 'none';
  }

  /** Gives the event to the gate, and sends the replies that it lets through. */
  #sendReleased(event: RunEvent | StoredEvent): void {
    this.#sawTurn ||= event.type === 'turn_start' || event.type === 'answer_replaced';
    for (const reply of this.#gate.take(event)) this.#sendWhole(reply);
  }

  #sendWhole({ turn, content }: WholeReply): void {
    const message = this.#message;
    if (this.#pageHas(content)) return;
    message.startStep(turn);
    for (const block of content) {
      if (block.type === 'text') message.write('text', block.text);
      else if (block.type === 'thinking') message.write('reasoning', block.thinking);
      else if (isCall(block)) message.call({ callId: block.id, name: block.name }, block.input);
      else this.#sendServerBlock(block);
    }
    message.endProse();
    for (const source of sourcesOf(content)) message.add(source);
  }

  /** A reply is known by its calls. A stored one that has none is known by its text. */
  #pageHas(content: readonly Block[]): boolean {
    const calls = content.filter(isCall);
    if (calls.length > 0) return calls.some(({ id }) => this.#message.shown(id));
    return this.#reply === 'none' && (this.#copy?.texts.includes(textOf(content)) ?? false);
  }

  #sendServerBlock(block: Block): void {
    if (isServerCall(block) && 'input' in block)
      this.#message.call({ callId: block.id, name: block.name }, block.input);
    if (isServerResult(block) && 'content' in block) this.#message.succeed(block.tool_use_id, block.content);
  }
}
