// A chat whose tasks run on Temporal's workers. This process sends the requests, and follows the journal for the page.
import { invalidOption } from '../errors.js';
import type { StoredEvent } from '../events.js';
import { look } from '../journal/look.js';
import type { Input, ResumeOptions, RunOptions } from '../options.js';
import type { Decision, Outcome } from '../outcome.js';
import type { StoredRun } from '../run/read.js';
import { codeOf } from '../stores/failures.js';
import { isObject } from '../util/json.js';
import type { ChatOptions } from './options.js';
import { readChat, startsTask } from './tasks.js';

/** What a chat needs of a `temporalClient`. */
export interface RemoteAgent {
  start(input: Input, options: Omit<RunOptions, 'signal' | 'deps' | 'onEvent'>): Promise<{ inputId: string }>;
  decide(
    id: string,
    decisions: Readonly<Record<string, Decision>>,
    options: Pick<ResumeOptions, 'budget'>,
  ): Promise<void>;
  resume(id: string, options: Pick<ResumeOptions, 'limits' | 'budget'>): Promise<void>;
  status(id: string): Promise<Pick<StoredRun, 'status'>>;
  follow(id: string, options?: { signal?: AbortSignal | undefined }): AsyncIterable<StoredEvent>;
  outcome(id: string, options: { inputId?: string | undefined }): Promise<Outcome<unknown>>;
}

/** A task that a worker runs. `events` are those that the request adds to it. */
export interface RemoteTask {
  events: AsyncIterable<StoredEvent>;
  readonly outcome: Promise<Outcome<unknown>>;
}

export const isRemote = (agent: unknown): agent is RemoteAgent => isObject(agent) && 'follow' in agent;

export function checkRemoteOptions(options: Partial<Record<'deps' | 'onEvent' | 'onDisconnect', unknown>>): void {
  const { deps, onEvent, onDisconnect = 'continue' } = options;
  if (deps !== undefined || onEvent !== undefined)
    throw invalidOption('deps and onEvent cannot travel to a worker. Give them to temporalWorker.');
  if (onDisconnect !== 'continue')
    throw invalidOption(
      'A task on a worker goes on when its page goes away. Leave onDisconnect out, and stop it with stopRun.',
    );
}

const unlessMissing = (error: unknown): undefined => {
  if (codeOf(error) !== 'run_not_found') throw error;
};

/** Nothing is owned here. Two requests that both find the chat free are safe, since its workflow takes them in turn. */
export class RemoteClaim {
  readonly #agent: RemoteAgent;
  readonly #id: string;
  readonly #options: ChatOptions;
  /** The run's events as of the last `read`, which the page is sent separately. */
  #known: readonly StoredEvent[] = [];

  constructor(agent: RemoteAgent, id: string, options: ChatOptions) {
    this.#agent = agent;
    this.#id = id;
    this.#options = options;
  }

  async isBusy(): Promise<boolean> {
    return (await this.#agent.status(this.#id).catch(unlessMissing))?.status === 'running';
  }

  async read(): Promise<StoredRun | undefined> {
    const run = await readChat(this.#options.store, this.#id);
    this.#known = run?.events ?? [];
    return run;
  }

  async inputIds(): Promise<string[] | undefined> {
    const run = await look(this.#options.store, this.#id);
    return run?.state.root.task.brief.input.length ? [...run.state.inputIds] : undefined;
  }

  start(input: Input, more: RunOptions): RemoteTask {
    const { limits, budget } = this.#options;
    return this.#task(this.#agent.start(input, { id: this.#id, limits, budget, ...more }), more.inputId, true);
  }

  resume(decisions: Record<string, Decision> = {}): RemoteTask {
    const { limits, budget } = this.#options;
    const sent =
      Object.keys(decisions).length > 0
        ? this.#agent.decide(this.#id, decisions, { budget })
        : this.#agent.resume(this.#id, { limits, budget });
    return this.#task(sent, this.#known.findLast(startsTask)?.inputId, false);
  }

  async release(): Promise<void> {}

  #task(sent: Promise<unknown>, inputId: string | undefined, isNew: boolean): RemoteTask {
    const outcome = sent.then(() => this.#agent.outcome(this.#id, { inputId }));
    // Someone who reads the events first gets a failure to send from those.
    outcome.catch(() => undefined);
    return { events: this.#eventsOf(sent, inputId, isNew), outcome };
  }

  async *#eventsOf(sent: Promise<unknown>, inputId: string | undefined, isNew: boolean): AsyncGenerator<StoredEvent> {
    await sent;
    let [index, hasBegun] = [0, !isNew];
    try {
      for await (const event of this.#agent.follow(this.#id)) {
        if (index++ < this.#known.length) continue;
        if (startsTask(event) && hasBegun) return;
        hasBegun ||= startsTask(event) && event.inputId === inputId;
        if (hasBegun) yield event;
      }
    } catch (error) {
      // A first message that `beforeInput` rejects leaves no run.
      unlessMissing(error);
    }
  }
}
