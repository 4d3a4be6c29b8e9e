import type { StoredEvent } from '../events.js';
import { eventsOf } from '../loop/events.js';
import { newState, type State } from '../loop/state.js';
import type { Store } from '../stores/store.js';
import { aSignal, check, type Rules } from '../util/rules.js';
import { Scope } from '../util/scope.js';
import { notFound, replay } from './codec.js';
import { isEdit } from './look.js';
import { STARTING, untilOpened } from './own.js';
import { checkStore } from './store-calls.js';
import { TailReader } from './tail.js';

export interface FollowOptions {
  /** Ends the iteration, without an error. The run goes on. Default: none. */
  signal?: AbortSignal | undefined;
}

const RULES: Rules<FollowOptions> = { signal: aSignal };
export const POLL_MS = 100;

/**
 * A run's stored events so far, and then its new ones until no process holds it. It works from any process.
 * It rejects with `run_not_found` if the store has no run of that id.
 */
export async function* followRun(store: Store, id: string, options: FollowOptions = {}): AsyncIterable<StoredEvent> {
  checkStore(store, 'followRun');
  check(options, RULES, 'followRun()');
  const scope = new Scope().stopOn(options.signal);
  if (scope.reason) return;
  try {
    for await (const event of follow(new Follower(store, id), scope)) {
      scope.check();
      yield event;
    }
  } catch (error) {
    if (error !== scope.reason) throw error;
  } finally {
    scope.close();
  }
}

async function* follow(follower: Follower, scope: Scope): AsyncGenerator<StoredEvent> {
  await untilOpened(follower.id, scope);
  let news = await scope.race(follower.next());
  for (let waitedMs = 0; !news; waitedMs += STARTING.everyMs) {
    if (waitedMs >= STARTING.ms) throw notFound(follower.id);
    await scope.sleep(STARTING.everyMs);
    news = await scope.race(follower.next());
  }
  // There is no more news of a run that has been deleted.
  while (news) {
    yield* news.events;
    if (!news.held) return;
    await scope.sleep(POLL_MS);
    news = await scope.race(follower.next());
  }
}

/** Turns the entries that a run has gained into events, keeping only the state that they add up to. */
export class Follower {
  readonly id: string;
  readonly #journal: TailReader;
  #state: State = newState();
  #length = 0;

  constructor(store: Store, id: string) {
    this.#journal = new TailReader(store, id);
    this.id = id;
  }

  async next(): Promise<{ events: StoredEvent[]; held: boolean } | undefined> {
    const { id } = this;
    const seen = this.#length;
    let tail = await this.#journal.next();
    // An input that replaces another needs the conversation as it was then, which only a replay from the start keeps.
    const startsAgain = seen > 0 && tail?.entries.some(isEdit);
    if (startsAgain) tail = await this.#journal.last();
    if (!tail) return undefined;
    if (startsAgain) [this.#state, this.#length] = [newState(), 0];

    const state = this.#state;
    const events: StoredEvent[] = [];
    replay(id, state, tail.entries, {
      skipped: this.#length,
      before: (entry, thread, index) => index >= seen && events.push(...eventsOf(entry, thread, state, id)),
    });
    this.#length += tail.entries.length;
    return { events, held: tail.owner.held };
  }
}
