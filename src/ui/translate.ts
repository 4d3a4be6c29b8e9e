// From a task's events, live or stored, to the chunks of one assistant message. No I/O.
import { flatten } from '../history/blocks.js';
import type { LimitName, Status } from '../outcome.js';
import {
  type Block,
  isCall,
  isServerCall,
  isServerResult,
  type ResultContent,
  textBlock,
  textOf,
} from '../util/api.js';
import { defined, parse } from '../util/json.js';
import { Answers, type WholeReply } from './answers.js';
import type { PageCopy } from './copy.js';
import type { Ignored } from './decisions.js';
import type { Any, Stored as StoredEvent } from './next.js';
import { sourcesOf } from './sources.js';
import { DENIED, DISCARDED, PAUSED, REFERRED, UNFINISHED, UNKNOWN } from './stand-ins.js';
import type { Waiting } from './waiting.js';
import { type CallRef, type Chunk, MessageWriter } from './writer.js';

export interface Setup {
  /** `undefined` when it is not known how the chat was streamed. */
  buffer: boolean | undefined;
  /** What the page has already, when this response carries a message on. */
  copy?: PageCopy | undefined;
  /** The calls whose error result is a denial. */
  denied?: ReadonlySet<string> | undefined;
  ignored?: readonly Ignored[] | undefined;
  toolErrorText(error: Error, call: CallRef): string;
}

export interface Ending {
  status: Status;
  text?: string;
  limit?: LimitName | undefined;
  waiting: readonly Waiting[];
}

type Event<Type> = Extract<Any, { type: Type }>;
type CallEvent = Event<'tool_call' | 'tool_progress' | 'tool_result' | 'late_result'>;

const FINISH: Record<Status, string> = {
  completed: 'stop',
  truncated: 'length',
  limit: 'length',
  refused: 'content-filter',
  waiting: 'tool-calls',
  aborted: 'other',
  failed: 'error',
};

const AT_ONCE = { attempt: 1, waitMs: 0 };

export class Translator {
  readonly #setup: Setup;
  readonly #send: (chunk: Chunk) => void;
  readonly #message: MessageWriter;
  readonly #answers: Answers;
  readonly #denied: Set<string>;
  #ignored: readonly Ignored[];
  /** The latest live reply. One that is `dropped` was whole, but stays out of the history. */
  #reply: 'none' | 'open' | 'kept' | 'dropped' = 'none';
  /** The calls that were there before that reply, which its failure does not touch. */
  #earlier = new Set<string>();
  /** With `buffer`, the events of calls that began while their reply was still open. */
  #early: CallEvent[] = [];
  #sawTurn: boolean;
  #hasOutcome: boolean;

  constructor(send: (chunk: Chunk) => void, setup: Setup) {
    this.#setup = setup;
    this.#send = send;
    this.#message = new MessageWriter(send, setup.copy?.calls ?? []);
    this.#answers = new Answers(setup.buffer);
    this.#denied = new Set(setup.denied);
    this.#ignored = setup.ignored ?? [];
    this.#sawTurn = setup.copy !== undefined;
    this.#hasOutcome = setup.copy?.hasOutcome ?? false;
  }

  /** Sends what the journal has of this task and the page lacks. */
  catchUp(events: readonly StoredEvent[]): void {
    const discarded = this.#setup.copy?.discarded;
    for (const { callId, approval } of discarded ?? []) {
      if (approval === undefined || approval === 'yes')
        this.#send({ type: 'tool-output-error', toolCallId: callId, errorText: DISCARDED, providerExecuted: true });
    }
    if (discarded) this.#send({ type: 'data-retry', data: AT_ONCE });
    for (const event of events) this.pushStored(event);
    this.#reportIgnored();
  }

  pushStored(event: StoredEvent): void {
    if (event.type === 'decision' && event.decision === 'deny') this.#denied.add(event.callId);
    if (event.type === 'late_result' || (event.type === 'tool_result' && !this.#pageHasResult(event)))
      this.#result(event);
    if (!event.parentCallId) this.#sendWhole(event);
  }

  pushLive(event: Any): void {
    if (isCallEvent(event)) {
      if (this.#setup.buffer && this.#reply === 'open') this.#early.push(event);
      else this.#onCall(event);
    } else if (event.type === 'decision') this.pushStored(event as StoredEvent);
    else if (event.parentCallId) return;
    else if (this.#setup.buffer) this.#buffer(event);
    else this.#stream(event);
  }

  /** For a message that is built with no page: the user has answered this call's request for approval. */
  answered(callId: string, approved: boolean): void {
    Object.assign(this.#message.shown(callId) ?? {}, { approval: approved ? 'yes' : 'no' });
  }

  end({ status, text, limit, waiting }: Ending): void {
    for (const reply of this.#answers.end(status)) this.#whole(reply);
    // A task that had already ended gives its outcome again with no events, and so does an input that was rejected.
    const isJudged = status === 'completed' || status === 'refused';
    if (!this.#sawTurn && text && (isJudged || !this.#setup.buffer))
      this.#whole({ turn: 0, content: [textBlock(text)] });
    // The client sends its answers only once every other call of the step has ended, so no other may stay open.
    for (const { callId } of this.#message.unsettled()) {
      if (!waiting.some((call) => call.callId === callId))
        this.#standIn(callId, status === 'waiting' ? PAUSED : UNFINISHED);
    }
    for (const call of waiting) this.#wait(call);
    this.#message.endStep();
    this.#outcome(status, limit, waiting);
    if (status !== 'failed')
      this.#send(status === 'aborted' ? { type: 'abort' } : { type: 'finish', finishReason: FINISH[status] });
  }

  /** Calls are left as they are, so that sending the message again repeats its answers. */
  error(errorText: string): void {
    this.#message.endStep();
    this.#send({ type: 'error', errorText });
    this.#send({ type: 'finish', finishReason: FINISH.failed });
  }

  #stream(event: Any): void {
    switch (event.type) {
      case 'turn_start':
        this.#sendWhole(event);
        if (this.#reply === 'open' || this.#reply === 'dropped') this.#discard(AT_ONCE);
        this.#message.startStep(event.turn);
        this.#earlier = new Set(this.#message.unsettled().map(({ callId }) => callId));
        this.#reply = 'open';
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
        this.#reply = event.kept ? 'kept' : 'dropped';
        if (!event.kept) break;
        for (const block of event.content) this.#serverBlock(block);
        for (const source of sourcesOf(event.content)) this.#message.add(source);
        break;
      case 'answer_rejected':
      case 'answer_replaced':
        if (this.#reply === 'kept') this.#discard(AT_ONCE);
        this.#sendWhole(event);
        break;
      case 'retry':
        if (this.#reply === 'kept') this.#reply = 'none';
        this.#discard(event);
    }
  }

  #buffer(event: Any): void {
    this.#sendWhole(event);
    if (event.type !== 'turn_start' && event.type !== 'turn_end') return;
    const early = this.#early.splice(0);
    this.#reply = event.type === 'turn_end' && event.kept ? 'kept' : 'open';
    if (this.#reply === 'kept') for (const each of early) this.#onCall(each);
  }

  /** Marks the latest reply's step as discarded. With no such step, the part stays out of the message. */
  #discard({ attempt, waitMs }: typeof AT_ONCE): void {
    // A retry's `reason` is left out, because it is the API's own wording.
    const chunk = { type: 'data-retry', data: { attempt, waitMs } };
    if (this.#reply !== 'none' && this.#message.stepBegun) {
      for (const { callId } of this.#message.unsettled())
        if (!this.#earlier.has(callId)) this.#message.fail(callId, DISCARDED);
      this.#message.add(chunk);
    } else this.#send({ ...chunk, transient: true });
    this.#reply = 'none';
  }

  #sendWhole(event: Any): void {
    this.#sawTurn ||= event.type === 'turn_start' || event.type === 'answer_replaced';
    for (const reply of this.#answers.take(event)) this.#whole(reply);
  }

  #whole({ turn, content }: WholeReply): void {
    const calls = content.filter(isCall);
    const pageHasIt =
      calls.length > 0
        ? calls.some(({ id }) => this.#message.shown(id))
        : this.#setup.copy?.texts.includes(textOf(content)) && this.#reply === 'none';
    if (pageHasIt) return;
    this.#message.startStep(turn);
    for (const block of content) {
      if (block.type === 'text') this.#message.write('text', block.text);
      else if (block.type === 'thinking') this.#message.write('reasoning', block.thinking);
      else if (isCall(block)) this.#message.call({ callId: block.id, name: block.name }, block.input);
      else this.#serverBlock(block);
    }
    this.#message.endProse();
    for (const source of sourcesOf(content)) this.#message.add(source);
  }

  #serverBlock(block: Block): void {
    if (isServerCall(block) && 'input' in block)
      this.#message.call({ callId: block.id, name: block.name }, block.input);
    if (isServerResult(block) && 'content' in block) this.#message.succeed(block.tool_use_id, block.content);
  }

  #onCall(event: CallEvent): void {
    const { callId, name } = event;
    const shown = this.#message.shown(callId);
    if (event.type === 'tool_result' || event.type === 'late_result') this.#result(event);
    else if (event.type === 'tool_progress') {
      if (shown?.state === 'open')
        this.#send({ type: 'data-progress', id: callId, data: { callId, name, progress: event.data } });
    }
    // A sub-agent's call shows only once it has needed a decision. A part with an approval cannot go back to its input.
    else if (shown ? !shown.approval : !event.parentCallId) this.#message.call(event, event.input);
  }

  #pageHasResult({ callId }: CallRef): boolean {
    return this.#setup.copy?.calls.some((call) => call.callId === callId && call.hasResult) ?? false;
  }

  #result({ callId, name, content, isError, data }: Event<'tool_result' | 'late_result'>): void {
    const shown = this.#message.shown(callId);
    // The message does not have a call of the task before, which this task's input declined.
    if (!shown) return;
    if (!isError) this.#message.succeed(callId, outputOf(content));
    else if (!this.#denied.has(callId))
      this.#message.fail(callId, this.#setup.toolErrorText(new Error(flatten(content)), { callId, name }));
    // The client can show a call as denied only if it holds that denial itself.
    else if (shown.approval === 'no') this.#message.deny(callId);
    else this.#message.fail(callId, DENIED);
    if (data !== undefined) this.#send({ type: 'data-result', id: callId, data: { callId, name, data } });
    this.#reportIgnored(callId);
  }

  #wait(call: Waiting): void {
    const { callId, name, input } = call;
    if (!this.#message.shown(callId) || (call.reason === 'approval' && !this.#message.shown(callId)?.approval))
      this.#message.call(call, input);
    if (call.reason === 'unknown_outcome') this.#message.fail(callId, UNKNOWN);
    else if (call.referred) this.#message.fail(callId, REFERRED);
    else if (call.reason === 'approval') this.#askApproval(call);
    else {
      // This part comes first, so that the page has it when `onToolCall` runs.
      if (call.data !== undefined)
        this.#send({ type: 'data-deferred', id: callId, data: { callId, name, data: call.data } });
      this.#message.call(call, input, 'page');
    }
  }

  #askApproval(call: Waiting): void {
    // A part keeps an output that the page made up until its input is sent again.
    if (this.#message.shown(call.callId)?.state === 'settled') this.#message.call(call, call.input);
    this.#message.askApproval(call.callId);
  }

  /** A part that still asks for approval, or has been told no, cannot show an error, and is left as it is. */
  #standIn(callId: string, errorText: string): void {
    const approval = this.#message.shown(callId)?.approval;
    if (approval === undefined || approval === 'yes') this.#message.fail(callId, errorText);
  }

  #reportIgnored(callId?: string): void {
    const isDue = (each: Ignored): boolean => callId === undefined || each.callId === callId;
    for (const data of this.#ignored.filter(isDue)) this.#send({ type: 'data-ignored', id: data.callId, data });
    this.#ignored = this.#ignored.filter((each) => !isDue(each));
  }

  #outcome(status: Status, limit: LimitName | undefined, waiting: readonly Waiting[]): void {
    const idsOf = (calls: readonly Waiting[]): string[] | undefined =>
      calls.length > 0 ? calls.map(({ callId }) => callId) : undefined;
    const unknown = idsOf(waiting.filter(({ reason }) => reason === 'unknown_outcome'));
    const referred = idsOf(waiting.filter((call) => call.referred));
    this.#hasOutcome ||= ['truncated', 'limit', 'refused'].includes(status) || Boolean(unknown ?? referred);
    if (this.#hasOutcome)
      this.#send({ type: 'data-outcome', id: 'outcome', data: defined({ status, limit, unknown, referred }) });
  }
}

const isCallEvent = (event: Any): event is CallEvent =>
  ['tool_call', 'tool_progress', 'tool_result', 'late_result'].includes(event.type);

/** A value went to the model as JSON. Components want the value. */
function outputOf(content: ResultContent): unknown {
  return (typeof content === 'string' && /^[[{]/.test(content) && parse(content)) || content;
}
