// One agent at work in one process: the pure state, and what actions need to touch the world.
import type { RunEvent } from '../events.js';
import type { Entry, Fact } from '../loop/entries.js';
import { type Bare, liveEventOf, type Source, sourceOf } from '../loop/events.js';
import { ceilingsOf } from '../loop/limits.js';
import type { Plan } from '../loop/plan.js';
import type { Call, Thread } from '../loop/state.js';
import { transcriptOf, usageOf } from '../loop/views.js';
import type { Usage } from '../outcome.js';
import type { Message, Params, ToolUse } from '../util/api.js';
import { copy } from '../util/json.js';
import { Scope } from '../util/scope.js';
import type { Config } from './config.js';
import type { Feed } from './feed.js';
import type { Journal } from './journal.js';
import type { Trace } from './tracing.js';

/** What a run's agent and its sub-agents have in common. */
export interface Shared {
  id: string;
  journal: Journal;
  feed: Feed;
  deps: unknown;
  stored: boolean;
  secrets: readonly string[];
  /** The ids of calls in replies that are still streaming. */
  streaming: Set<string>;
  /** Business keys that a call is about to take. */
  claims: Map<string, Call>;
  /** What a hook threw. The run is going to reject, so its other sub-agents stop at their next step. */
  fatal?: { error: unknown };
  /** The driver, for sub-agents. */
  drive(session: Session): Promise<void>;
}

/** How a tool's work ended. */
export type Ran =
  | { kind: 'ok'; value: unknown }
  /** `told` is what the model hears. */
  | { kind: 'error'; error: unknown; told: unknown }
  | { kind: 'unknown'; error: unknown }
  /** A sub-agent stopped at something that is its parent's too. */
  | { kind: 'shared'; error: Error };

/** No `ran` means that the hook did not let the call run. `thrown` is what the hook threw. */
export interface Invoked {
  ran?: Ran | undefined;
  veto?: unknown;
  thrown?: { error: unknown } | undefined;
}

/** A read that began while its reply still streamed. It resolves to nothing if it turned out not to begin. */
export interface Eager {
  scope: Scope;
  since: number;
  done: Promise<(Invoked & { until: number }) | undefined>;
}

export class Session {
  readonly shared: Shared;
  readonly config: Config;
  readonly thread: Thread;
  readonly parent: Session | undefined;
  readonly scope: Scope;
  readonly runId: string;
  readonly eager = new Map<string, Eager>();
  /** Ids of the calls whose `tool_call` has been emitted. */
  readonly announced = new Set<string>();
  trace: Trace | undefined;
  /** The error behind the latest failure, and the validated answer. Neither can be stored. */
  cause: unknown;
  output: { value: unknown } | undefined;
  /** Those of the latest turn, as `beforeRequest` left them for this target. */
  params: { target: Plan['target']; value: Params } | undefined;
  readonly #source: Source;
  #plan: Plan | undefined;
  readonly #calls = { running: 0, asking: 0, paused: false };

  constructor(shared: Shared, config: Config, thread: Thread, scope: Scope, parent?: Session) {
    this.shared = shared;
    this.config = config;
    this.thread = thread;
    this.parent = parent;
    this.scope = new Scope(scope);
    this.#source = sourceOf(thread, shared.id);
    this.runId = this.#source.runId;
  }

  get plan(): Plan {
    const { config, thread } = this;
    const { task, depth } = thread;
    // An agent that resumes a task may have fewer failovers than the one that began it.
    const index = Math.min(task.target, config.targets.length - 1);
    const { target, prefix } = config.targets[index] as Config['targets'][number];
    if (this.#plan?.target === target && this.#plan.budgets[0].task === task) return this.#plan;
    const budgets: Plan['budgets'] = [
      { limits: ceilingsOf(config.limits, task.limits), task, depth },
      ...(this.parent?.plan.budgets ?? []),
    ];
    const { context, cache, output, retry } = config;
    const hasFailover = index < config.targets.length - 1;
    this.#plan = { target, prefix, hasFailover, budgets, attempts: retry.attempts, context, cache, output };
    return this.#plan;
  }

  record(...facts: Fact[]): void {
    this.publish(this.add(this.thread, facts));
  }

  /** Adds facts with nothing between them, and returns their events, which a listener could answer with more. */
  add(thread: Thread, facts: readonly Fact[]): RunEvent[] {
    const { journal, feed, id } = this.shared;
    const events: RunEvent[] = [];
    for (const fact of facts) {
      // In place: copying objects of so many shapes cost more than the rest of recording them.
      const entry = fact as Entry;
      entry.at = Date.now();
      if (thread.callId !== undefined) entry.in = thread.callId;
      const event = feed.watched && liveEventOf(entry, thread);
      if (event) events.push(Object.assign(event, sourceOf(thread, id)));
      journal.add(entry);
    }
    return events;
  }

  publish(events: readonly RunEvent[]): void {
    for (const event of events) this.shared.feed.emit(event);
  }

  emit(event: Bare<RunEvent>): void {
    this.shared.feed.emit(Object.assign(event, this.#source));
  }

  /** Emits `tool_call`, unless this process already has. */
  announce({ id, name }: ToolUse, input: unknown, thread = this.thread): void {
    const { feed } = this.shared;
    if (!feed.watched || this.announced.has(id)) return;
    this.announced.add(id);
    feed.emit({ type: 'tool_call', callId: id, name, input: copy(input), ...sourceOf(thread, this.shared.id) });
  }

  /** Waits until all that is recorded is durable. Nothing costly or irreversible comes before one of these. */
  async barrier(): Promise<void> {
    if (this.shared.stored) await this.scope.race(this.shared.journal.flush());
    this.scope.check();
  }

  /** Calls a user's function, and waits for it no longer than the run lasts. */
  call<T>(work: () => T | PromiseLike<T>): Promise<T> {
    return this.scope.race((async (): Promise<T> => work())());
  }

  get hookContext(): { runId: string; deps: unknown; signal: AbortSignal } {
    return { runId: this.runId, deps: this.shared.deps, signal: this.scope.signal };
  }

  /** The history is copied only if a hook looks at it. */
  turnContext<More extends object>(more: More): Session['hookContext'] & More & { messages: Message[]; usage: Usage } {
    const { thread } = this;
    return {
      ...this.hookContext,
      ...more,
      usage: usageOf(thread.task),
      get messages(): Message[] {
        return copy(transcriptOf(thread));
      },
    };
  }

  /** Sets the deadline from the running time left. */
  arm(): void {
    const { limits, task } = this.plan.budgets[0];
    if (limits.timeMs < Infinity) this.scope.expireIn(task.running ? limits.timeMs - task.used.ms : Infinity);
  }

  /** Counts calls under way, and those of them that wait on a person. While all do, the clock stands still. */
  track(kind: 'running' | 'asking', change: 1 | -1): void {
    const calls = this.#calls;
    calls[kind] += change;
    const paused = calls.asking > 0 && calls.asking >= calls.running;
    if (paused === calls.paused) return;
    calls.paused = paused;
    this.record({ type: 'clock', running: !paused });
    this.arm();
    this.parent?.track('asking', paused ? 1 : -1);
  }
}
