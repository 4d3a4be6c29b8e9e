// Writes the chunks that build an assistant message in the page. The client throws on a chunk for a part that it does
// not have, so this keeps track of what it has.

/** One event of the AI SDK's UI message stream protocol. */
export type Chunk = { type: string; [field: string]: unknown };

export type Prose = 'text' | 'reasoning';

export interface CallRef {
  callId: string;
  name: string;
}

export interface ShownCall extends CallRef {
  state: 'streaming' | 'open' | 'settled';
  /** What the part's `approval` says. No chunk can remove that field, and the client's schema ties it to the state. */
  approval?: 'asked' | 'yes' | 'no' | undefined;
}

export class MessageWriter {
  /** Sends a chunk as it is. One that begins a part of the current step goes through `add`. */
  readonly send: (chunk: Chunk) => void;
  readonly #calls: Map<string, ShownCall>;
  #prose: { kind: Prose; id: string } | undefined;
  #step: { turn: number; proseParts: number; begun: boolean } | undefined;

  /** `calls` are those that the message has from an earlier response. */
  constructor(send: (chunk: Chunk) => void, calls: readonly ShownCall[]) {
    this.send = send;
    this.#calls = new Map(calls.map((call) => [call.callId, { ...call }]));
  }

  /** Whether the page has any part of the current step. */
  get stepBegun(): boolean {
    return this.#step?.begun ?? false;
  }

  shown(callId: string): ShownCall | undefined {
    return this.#calls.get(callId);
  }

  unsettled(): ShownCall[] {
    return [...this.#calls.values()].filter(({ state }) => state !== 'settled');
  }

  /** The page hears of a step with its first part, so a request that fails before any leaves nothing behind. */
  startStep(turn: number): void {
    this.endStep();
    this.#step = { turn, proseParts: 0, begun: false };
  }

  endStep(): void {
    this.endProse();
    if (this.stepBegun) this.send({ type: 'finish-step' });
    this.#step = undefined;
  }

  write(kind: Prose, delta: string): void {
    if (delta === '') return;
    if (this.#prose?.kind !== kind) {
      // The client keeps a reasoning part's id, so it must come out the same when the turn is read from the journal.
      const id = this.#step ? `${kind}-${this.#step.turn}-${++this.#step.proseParts}` : kind;
      this.add({ type: `${kind}-start`, id });
      this.#prose = { kind, id };
    }
    this.send({ type: `${kind}-delta`, id: this.#prose.id, delta });
  }

  endProse(): void {
    if (this.#prose) this.send({ type: `${this.#prose.kind}-end`, id: this.#prose.id });
    this.#prose = undefined;
  }

  /** Sends a chunk that begins a part, and so ends the text before it. */
  add(chunk: Chunk): void {
    this.endProse();
    if (this.#step && !this.#step.begun) {
      this.send({ type: 'start-step' });
      this.#step.begun = true;
    }
    this.send(chunk);
  }

  streamInput({ callId, name }: CallRef, json: string): void {
    if (this.shown(callId)?.state !== 'streaming') {
      this.add({ type: 'tool-input-start', toolCallId: callId, toolName: name, providerExecuted: true });
      this.#calls.set(callId, { callId, name, state: 'streaming' });
    }
    if (json) this.send({ type: 'tool-input-delta', toolCallId: callId, inputTextDelta: json });
  }

  /**
   * Adds a call, or opens one of this step again. The client runs `onToolCall`, and sends a result back, only for
   * a call that is not marked `providerExecuted`.
   */
  call({ callId, name }: CallRef, input: unknown, answeredBy: 'server' | 'page' = 'server'): void {
    const providerExecuted = answeredBy === 'server';
    const chunk = { type: 'tool-input-available', toolCallId: callId, toolName: name, input, providerExecuted };
    const shown = this.shown(callId);
    if (shown) this.send(chunk);
    else this.add(chunk);
    this.#calls.set(callId, { ...shown, callId, name, state: 'open' });
  }

  askApproval(callId: string, approvalId: string): void {
    this.send({ type: 'tool-approval-request', toolCallId: callId, approvalId });
    Object.assign(this.shown(callId) ?? {}, { state: 'open', approval: 'asked' });
  }

  noteApproval(callId: string, approved: boolean): void {
    Object.assign(this.shown(callId) ?? {}, { approval: approved ? 'yes' : 'no' });
  }

  succeed(callId: string, output: unknown): void {
    this.#settle(callId, { type: 'tool-output-available', output, providerExecuted: true });
  }

  fail(callId: string, errorText: string): void {
    this.#settle(callId, { type: 'tool-output-error', errorText, providerExecuted: true });
  }

  deny(callId: string): void {
    this.#settle(callId, { type: 'tool-output-denied' });
  }

  #settle(callId: string, chunk: Chunk): void {
    const call = this.shown(callId);
    if (!call) return;
    call.state = 'settled';
    this.send({ ...chunk, toolCallId: callId });
  }
}
