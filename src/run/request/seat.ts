// What a bulk job tells the loop about one of its tasks, and hears from it. bulk/ implements this.

import type { Way } from '../../loop/batch/ways.js';
import type { Fact, Ticket } from '../../loop/entries.js';
import type { Plan } from '../../loop/request/plan.js';
import type { State, Thread } from '../../loop/state.js';
import type { Body, Params } from '../../util/api.js';
import type { Scope } from '../../util/scope.js';
import type { PauseControl } from '../pause-control.js';
import type { Recorder } from '../recorder.js';
import type { News } from './batches.js';

/** The key of a `Seat` among the options of `start`. It is registered, so that it holds across two copies of this package. */
export const SEAT = Symbol.for('stopwise.seat');

/** What a job needs of a session. */
export interface Seated {
  readonly state: State;
  readonly thread: Thread;
  readonly plan: Plan;
  readonly scope: Scope;
  readonly log: Recorder;
  readonly pauseControl: PauseControl;
}

export interface Seat {
  /** The run's store lasts only as long as the job, so nothing can wait in it for a person. */
  readonly isTemporary: boolean;
  /** Other tasks of the job have turns in batches. */
  readonly awaitsBatches: boolean;
  /** The run is owned and read. */
  attend(root: Seated): void;
  /** Its task has been resumed. */
  opened(): void;
  /** Nothing, if the turn is to wait for what the job's batches will show. */
  wayFor(session: Seated, params: Params): Promise<Way | undefined>;
  /** The task pauses, and is resumed once a batch has ended. */
  postpone(): void;
  /** Takes a request whose ticket is durable. */
  gather(ticket: Ticket, body: Body): void;
  /** What has become of the task's request in a batch. */
  takeNews(ticket: Ticket): News;
  /** A reply is about to be recorded. */
  observe(session: Seated, reply: Fact<'reply'>): void;
  /** The turn has been answered, has failed, has gone into a batch or has come out of one. */
  turnEnded(session: Seated): void;
}
