// The way into the journal and the feed, for one thread. Every entry passes through here.
import type { RunEvent } from '../events.js';
import type { Journal } from '../journal/journal.js';
import type { Entry, Fact } from '../loop/entries.js';
import { type Bare, type EventOrigin, liveEventsOf, sourceOf } from '../loop/events.js';
import type { Thread } from '../loop/state.js';
import type { ToolUse } from '../util/api.js';
import { copy } from '../util/json.js';
import type { Scope } from '../util/scope.js';
import { redactAll } from '../util/secrets.js';
import type { Feed } from './feed.js';
import type { Trace } from './tracing.js';

export interface Outlets {
  id: string;
  journal: Journal;
  feed: Feed;
  secrets: readonly string[];
}

export class Recorder {
  /** The agent's span, which is told of what happens. */
  trace: Trace | undefined;
  readonly source: EventOrigin;
  readonly #outlets: Outlets;
  readonly #thread: Thread;
  readonly #scope: Scope;
  /** The ids of the calls whose `tool_call` has been emitted. */
  readonly #announced = new Set<string>();

  constructor(outlets: Outlets, thread: Thread, scope: Scope) {
    this.#outlets = outlets;
    this.#thread = thread;
    this.#scope = scope;
    this.source = sourceOf(thread, outlets.id);
  }

  /** Whether an event is worth making. */
  get watched(): boolean {
    return this.#outlets.feed.watched;
  }

  record(...facts: Fact[]): void {
    this.publish(this.add(facts));
  }

  /** Records facts, and waits until they are durable. Nobody hears of them before that, or at all if it fails. */
  async commit(...facts: Fact[]): Promise<void> {
    const events = this.add(facts);
    await this.#scope.race(this.#outlets.journal.flush().then(() => this.publish(events)));
  }

  /** As `commit`, with no wait. If the store fails, the run's next flush says so. */
  recordQuietly(fact: Fact): void {
    const events = this.add([fact]);
    if (events.length > 0)
      this.#outlets.journal.flush().then(
        () => this.publish(events),
        () => undefined,
      );
  }

  /** Waits until all that is recorded is durable. Nothing costly or irreversible comes before one of these. */
  async flush(): Promise<void> {
    const { journal } = this.#outlets;
    if (journal.stored) await this.#scope.race(journal.flush());
    this.#scope.check();
  }

  /** Adds facts with nothing between them. Their events are returned, since a listener could answer one with more. */
  add(facts: readonly Fact[]): RunEvent[] {
    const events: RunEvent[] = [];
    for (const fact of facts) this.#addOne(fact, events);
    return events;
  }

  #addOne(fact: Fact, events: RunEvent[]): void {
    const { journal, secrets } = this.#outlets;
    const thread = this.#thread;
    // A reply must go back to the API unchanged, and the model was never shown a secret to repeat.
    const entry = (fact.type === 'reply' ? fact : redactAll(fact, secrets)) as Entry;
    entry.at = Date.now();
    if (thread.callId !== undefined) entry.in = thread.callId;
    const told = this.watched || this.trace ? liveEventsOf(entry, thread, journal.state) : [];
    this.trace?.note(entry, told);
    for (const event of told) events.push(this.#sourced(event));
    journal.add(entry);
  }

  #sourced(bare: Bare<RunEvent>): RunEvent {
    const { runId, parentCallId } = this.source;
    const event = bare as RunEvent;
    event.runId = runId;
    if (parentCallId !== undefined) event.parentCallId = parentCallId;
    return event;
  }

  publish(events: readonly RunEvent[]): void {
    for (const event of events) this.#outlets.feed.emit(event);
  }

  /** For an event that has no entry. */
  emit(event: Bare<RunEvent>): void {
    this.trace?.noteEvent(event);
    this.#outlets.feed.emit(this.#sourced(event));
  }

  /** Emits `tool_call`, unless it has been emitted since the latest request. */
  announce({ id, name }: ToolUse, input: unknown): void {
    if (!this.watched || this.#announced.has(id)) return;
    this.#announced.add(id);
    this.emit({ type: 'tool_call', callId: id, name, input: copy(input) });
  }

  /** A retried turn may use the same call ids again. */
  forgetAnnounced(): void {
    this.#announced.clear();
  }
}
