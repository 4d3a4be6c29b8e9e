// One agent at work in one process. No action takes all of a session: each picks the parts that it needs.

import type { Journal } from '../journal/journal.js';
import type { Entry } from '../loop/entries.js';
import type { Plan } from '../loop/request/plan.js';
import { addressOf, type Call, type Holder, type State, type Thread } from '../loop/state.js';
import type { SharedBudget } from '../options.js';
import type { ToolSpec } from '../tools/tool.js';
import { specFor } from '../tools/toolbox.js';
import type { Params } from '../util/api.js';
import { Scope } from '../util/scope.js';
import type { Config } from './agent/config.js';
import { type AgentGraph, agentAt, idOf, type Reach, reach } from './agent/graph.js';
import { Planner } from './agent/planner.js';
import type { PauseControl } from './pause-control.js';
import { type Outlets, Recorder } from './recorder.js';
import type { Seat } from './request/seat.js';
import type { Trace } from './tracing.js';
import { type Caller, UserCode } from './user-code.js';

/** What a run's agent and its sub-agents have in common. */
export interface Shared extends Outlets, Caller {
  agentGraph: AgentGraph;
  pauseControl: PauseControl;
  /** The budget that was given to the call. */
  budget: SharedBudget | undefined;
  /** The task's place in a bulk job. */
  seat?: Seat | undefined;
  settlements: Set<Promise<void>>;
  /** The ids of calls in replies that are still streaming. */
  streamingIds: Set<string>;
  /** Every entry so far, for `context.recall`. */
  readJournal(): AsyncIterable<Entry>;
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
  readonly pauseControl: PauseControl;
  readonly streamingIds: Set<string>;
  readonly readJournal: Shared['readJournal'];
  readonly scratch: Scratch = {};
  /** The agent that the thread began with. */
  readonly firstAgent: Config;
  readonly shared: Shared;
  readonly #planner: Planner;
  #reached: { address: Call['owner']; reach: Reach } | undefined;
  #successors: { round: Thread['round']; agents: Config[] } | undefined;

  constructor(shared: Shared, firstAgent: Config, thread: Thread, scope: Scope, parent?: Session) {
    this.shared = shared;
    this.state = shared.journal.state;
    this.thread = thread;
    this.parent = parent;
    this.scope = scope;
    this.pauseControl = shared.pauseControl;
    this.streamingIds = shared.streamingIds;
    this.readJournal = shared.readJournal;
    this.firstAgent = firstAgent;
    this.log = new Recorder(shared, thread, scope);
    this.user = new UserCode(this.log.source.runId, shared, thread, scope);
    this.#planner = new Planner(
      firstAgent,
      thread,
      shared.agentGraph,
      shared.journal.stored && !shared.seat?.isTemporary,
    );
  }

  /** The agent in charge, after any hand-offs. */
  get agent(): Config {
    return agentAt(this.firstAgent, this.thread.handoffs);
  }

  /** The agents whose guards see what joins this thread, innermost first. A round's hand-offs may bring it to others. */
  get agents(): Config[] {
    const { thread, agent, shared } = this;
    if (shared.agentGraph.agents.length === 1) return shared.agentGraph.agents;
    const { guards } = this.reach(addressOf(thread));
    const { round } = thread;
    if (!round) return guards;
    if (this.#successors?.round !== round) {
      const agents = round.calls.flatMap(({ use }) => (agent.toolbox.specs.get(use.name)?.handoff?.() as Config) ?? []);
      this.#successors = { round, agents };
    }
    return [...this.#successors.agents, ...guards];
  }

  /** The `beforeFinish` hooks of the agent in charge, and of the one that the thread began with. */
  get judges(): NonNullable<Config['hooks']['beforeFinish']>[] {
    const own = this.agent.hooks.beforeFinish;
    const first = this.firstAgent.hooks.beforeFinish;
    if (own === first) return own ? [own] : [];
    return [own, first].filter((hook) => hook !== undefined);
  }

  reach(address: Call['owner']): Reach {
    if (this.#reached?.address !== address)
      this.#reached = { address, reach: reach(this.shared.agentGraph.agents[0] as Config, address) };
    return this.#reached.reach;
  }

  /** The tool that a call names. A namesake of another agent's never stands in for it. */
  specOf({ owner, use }: Pick<Call, 'owner' | 'use'>): ToolSpec | undefined {
    const { agent } = this.reach(owner);
    return agent && specFor(agent.toolbox, use);
  }

  /** Whether the holder of a key is a call to the same tool as `call`, and not to a namesake. */
  readonly isRival = ({ tool, owner }: Holder, call: Call): boolean => {
    const own = idOf(this.specOf(call) as ToolSpec);
    if (tool === own) return true;
    if (tool !== undefined && this.shared.agentGraph.namesakes.get(own)?.includes(tool)) return false;
    // A deployment has reworded the holder's tool, so it goes by its agent. If that is gone too, the key stays taken.
    const theirs = this.specOf({ owner, use: call.use });
    return !theirs || idOf(theirs) === own;
  };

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

  /** A session for one of this thread's sub-agents, or for a thread at any depth below. */
  below(thread: Thread, scope = this.scope): Session {
    if (thread === this.thread) return this;
    const parent = this.below(thread.parent as Thread);
    // If a deployment has removed the sub-agent, its thread is only settled, and none of its calls finds a tool.
    return new Session(this.shared, this.reach(thread.address).agent ?? parent.agent, thread, scope, parent);
  }

  /** The same, with a deadline of its own. The caller closes its scope. */
  subAgent(thread: Thread): Session {
    return this.below(thread, new Scope(this.scope));
  }
}
