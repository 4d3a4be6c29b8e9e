// Reads that start while their reply still streams. They enter the journal only if that reply does.
import { startsEarly } from '../../loop/decide/schedule.js';
import { addressOf, type Call, newCall } from '../../loop/state.js';
import type { ToolSpec } from '../../tools/tool.js';
import type { ToolUse } from '../../util/api.js';
import { Scope } from '../../util/scope.js';
import type { Session } from '../session.js';
import { type Inspected, inspect } from './inspect.js';
import { invoke, runTool, type Tried } from './invoke.js';

export interface EarlyRead {
  since: number;
  inspected: Promise<Inspected>;
  /** Nothing if the input was not valid, so that the tool never ran. */
  tried: Promise<Tried | undefined>;
}

/** For one agent, one reply at a time. */
export class EarlyReads {
  readonly #session: Session;
  readonly #reads = new Map<string, EarlyRead & { scope: Scope }>();
  #offers: { use: ToolUse; index: number }[] = [];
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  /** A call's input is whole. `index` counts the calls before it. */
  offer(use: ToolUse, index: number, isStreaming: () => boolean): void {
    this.#offers.push({ use, index });
    // What has already arrived is read first. If that ends the reply there is nothing to gain, and it may forbid the call.
    void Promise.resolve().then(() => {
      if (isStreaming()) this.#timer ??= setTimeout(() => this.#takeOffers(isStreaming()), 0);
    });
  }

  /** The reply is over. This stops the reads that it does not ask for, as it was recorded. */
  keepOnly(calls: readonly Call[] = []): void {
    this.#dropOffers();
    if (this.#reads.size === 0) return;
    for (const [id, { scope }] of this.#reads) {
      if (calls.some((call) => call.id === id)) continue;
      scope.stop();
      this.#reads.delete(id);
    }
  }

  of({ id }: Call): EarlyRead | undefined {
    return this.#reads.get(id);
  }

  #dropOffers(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#offers = [];
  }

  #takeOffers(isStreaming: boolean): void {
    const offers = this.#offers;
    this.#dropOffers();
    if (!isStreaming) return;
    const { thread } = this.#session;
    for (const { use, index } of offers) {
      const call = newCall(use, addressOf(thread), thread.task.turn.replies + 1);
      if (startsEarly(this.#session, call, index, this.#reads.size)) this.#start(call);
    }
  }

  #start(call: Call): void {
    const session = this.#session;
    const { use } = call;
    const spec = session.specOf(call) as ToolSpec;
    const scope = new Scope(session.scope);
    const inspected = inspect(session, call);
    const tried = inspected.then(async ({ refusal, input }) => {
      if (refusal) return undefined;
      scope.check();
      session.log.announce(use, use.input);
      const job = { spec, call, input, scope };
      return { ...(await invoke(session, job, (span) => runTool(session, job, span))), until: Date.now() };
    });
    tried.catch(() => undefined).finally(() => scope.close());
    this.#reads.set(use.id, { scope, since: Date.now(), inspected, tried });
  }
}
