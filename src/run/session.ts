// One agent at work in one process. No action takes all of a session: each picks the parts that it needs.

import type { Journal } from '../journal/journal.js';
import type { Entry } from '../loop/entries.js';
import type { Plan } from '../loop/plan.js';
import type { State, Thread } from '../loop/state.js';
import type { SharedBudget } from '../options.js';
import type { Params } from '../util/api.js';
import { Scope } from '../util/scope.js';
import type { Brake } from './brake.js';
import type { Config } from './config.js';
import { agentAt, type Family, subAgentOf } from './family.js';
import { Funding, type Settlements, type Source } from './funding.js';
import { Planner } from './planner.js';
import { type Outlets, Recorder } from './recorder.js';
import type { Trace } from './tracing.js';
import { UserCode } from './user-code.js';

/** What a run's agent and its sub-agents have in common. */
export interface Shared extends Outlets {
  family: Family;
  brake: Brake;
  deps: unknown;
  /** The shared budget of the whole run. A sub-agent may also have one of its own. */
  budget: SharedBudget | undefined;
  settlements: Settlements;
  /** The ids of calls in replies that are still streaming. */
  streamingIds: Set<string>;
  /** Every entry so far, for `context.recall`. */
  readJournal(): Promise<Entry[]>;
}

/** What this process knows of the latest turn, and cannot store. */
export interface Scratch {
  /** The parameters as `beforeRequest` left them, with the agent whose hook that was. */
  params?: { agent: Config; value: Params };
  /** The error behind the latest failure. */
  cause?: unknown;
  /** The validated answer. */
  output?: { value: unknown };
}

export class Session {
  readonly state: State;
  readonly thread: Thread;
  readonly parent: Session | undefined;
  readonly scope: Scope;
  readonly log: Recorder;
  readonly user: UserCode;
  readonly brake: Brake;
  readonly streamingIds: Set<string>;
  readonly readJournal: Shared['readJournal'];
  readonly scratch: Scratch = {};
  /** The agent that the thread began with. */
  readonly firstAgent: Config;
  readonly shared: Shared;
  readonly #planner: Planner;

  constructor(shared: Shared, firstAgent: Config, thread: Thread, scope: Scope, parent?: Session) {
    this.shared = shared;
    this.state = shared.journal.state;
    this.thread = thread;
    this.parent = parent;
    this.scope = scope;
    this.brake = shared.brake;
    this.streamingIds = shared.streamingIds;
    this.readJournal = shared.readJournal;
    this.firstAgent = firstAgent;
    this.log = new Recorder(shared, thread, scope);
    this.user = new UserCode(this.log.source.runId, shared.deps, thread, scope);
    this.#planner = new Planner(firstAgent, thread, shared.family, shared.journal.stored);
  }

  /** The agent in charge, after any hand-offs. */
  get agent(): Config {
    return agentAt(this.firstAgent, this.thread.handoffs);
  }

  /** That agent, then the one in charge of each thread above. */
  get agents(): Config[] {
    return this.parent ? [this.agent, ...this.parent.agents] : [this.agent];
  }

  /** The nearest `approve`. */
  get approver(): Config['approve'] {
    return this.agent.approve ?? this.firstAgent.approve ?? this.parent?.approver;
  }

  get plan(): Plan {
    return this.#planner.planFor(this.agent, this.parent?.plan, this.approver !== undefined);
  }

  get trace(): Trace | undefined {
    return this.log.trace;
  }

  /** Waiting for the journal's next entry, and watching for each. */
  get changes(): Pick<Journal, 'changed' | 'wake' | 'watch'> {
    return this.shared.journal;
  }

  /** Pays for one request from the shared budgets of this thread and those above it. */
  newFunding(): Funding {
    return new Funding(this.#sources(), this.shared.settlements);
  }

  #sources(): Source[] {
    const budget = this.parent ? this.firstAgent.budget : this.shared.budget;
    const above = this.parent ? this.parent.#sources() : [];
    return budget ? [...above, { budget, depth: this.thread.depth }] : above;
  }

  /** A session for one of this thread's sub-agents, or for a thread at any depth below. */
  below(thread: Thread, scope = this.scope): Session {
    if (thread === this.thread) return this;
    const parent = this.below(thread.parent as Thread);
    return new Session(this.shared, subAgentOf(parent.agent, thread.toolName), thread, scope, parent);
  }

  /** The same, with a deadline of its own. The caller closes its scope. */
  subAgent(thread: Thread): Session {
    return this.below(thread, new Scope(this.scope));
  }
}
