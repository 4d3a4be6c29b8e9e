// The assistant message in the browser, and the chunks that change it. The client throws on a chunk for a part that
// it does not have, so this keeps track of what it has.

/** One event of the AI SDK's UI message stream protocol. */
export type Chunk = { type: string; [field: string]: unknown };

export type Prose = 'text' | 'reasoning';

export interface CallRef {
  callId: string;
  name: string;
}

export type CallState = 'streaming' | 'open' | 'settled';

/** The client is not to run these tools, nor to send their results back. */
const ON_SERVER = { providerExecuted: true };

export class UIMessage {
  readonly #send: (chunk: Chunk) => void;
  readonly #calls: Map<string, { name: string; state: CallState }>;
  #prose: { kind: Prose; id: string } | undefined;
  #parts = 0;
  #inStep = false;

  /** `calls` are those that the message has from an earlier response. */
  constructor(send: (chunk: Chunk) => void, calls: readonly (CallRef & { state: CallState })[]) {
    this.#send = send;
    this.#calls = new Map(calls.map(({ callId, name, state }) => [callId, { name, state }]));
  }

  stateOf(callId: string): CallState | undefined {
    return this.#calls.get(callId)?.state;
  }

  unsettled(): CallRef[] {
    return [...this.#calls].flatMap(([callId, { name, state }]) => (state === 'settled' ? [] : { callId, name }));
  }

  startStep(): void {
    this.endStep();
    this.add({ type: 'start-step' });
    this.#inStep = true;
  }

  endStep(): void {
    this.endProse();
    if (this.#inStep) this.#send({ type: 'finish-step' });
    this.#inStep = false;
  }

  write(kind: Prose, delta: string): void {
    if (delta === '') return;
    if (this.#prose?.kind !== kind) {
      const id = `${kind}-${++this.#parts}`;
      this.add({ type: `${kind}-start`, id });
      this.#prose = { kind, id };
    }
    this.#send({ type: `${kind}-delta`, id: this.#prose.id, delta });
  }

  endProse(): void {
    if (this.#prose) this.#send({ type: `${this.#prose.kind}-end`, id: this.#prose.id });
    this.#prose = undefined;
  }

  /** A chunk that begins a part, and so ends the text before it. */
  add(chunk: Chunk): void {
    this.endProse();
    this.#send(chunk);
  }

  streamInput({ callId, name }: CallRef, json: string): void {
    if (this.stateOf(callId) !== 'streaming') {
      this.add({ type: 'tool-input-start', toolCallId: callId, toolName: name, ...ON_SERVER });
      this.#calls.set(callId, { name, state: 'streaming' });
    }
    if (json) this.#send({ type: 'tool-input-delta', toolCallId: callId, inputTextDelta: json });
  }

  /** Adds a call, or puts one of this step back to work. */
  call({ callId, name }: CallRef, input: unknown): void {
    const chunk = { type: 'tool-input-available', toolCallId: callId, toolName: name, input, ...ON_SERVER };
    if (this.#calls.has(callId)) this.#send(chunk);
    else this.add(chunk);
    this.#calls.set(callId, { name, state: 'open' });
  }

  settle(callId: string, chunk: Chunk): void {
    const call = this.#calls.get(callId);
    if (!call) return;
    call.state = 'settled';
    this.#send({ ...chunk, toolCallId: callId });
  }
}
