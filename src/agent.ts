// The front door.
import { invalidOption } from './errors.js';
import type { RunEvent } from './events.js';
import { newThread } from './loop/state.js';
import type { AgentOptions, Input, ResumeOptions, RunOptions } from './options.js';
import type { FinalCall, Outcome } from './outcome.js';
import { type Config, configure } from './run/agent/config.js';
import { checkAgent, reach } from './run/agent/graph.js';
import { type SubAgentOptions, subAgentTool, type TypedSubAgentOptions } from './run/agent/sub-agent.js';
import { type Handle, type Host, Launch, type Target } from './run/launch.js';
import { newTaskOf } from './run/task/opening.js';
import { screenTask } from './run/task/screen-task.js';
import { UserCode } from './run/user-code.js';
import type { Infer, Schema } from './tools/schema.js';
import type { Tool } from './tools/tool.js';
import type { AnyTool, DepsOf, FinalOf } from './tools/toolbox.js';
import type { Block } from './util/api.js';
import { isObject } from './util/json.js';
import { Scope } from './util/scope.js';

/** A task under way. Iterate it for events: leaving the loop stops watching, and not the run. */
export interface Run<Output = string, Final = FinalCall> extends AsyncIterable<RunEvent<Output>> {
  readonly id: string;
  readonly outcome: Promise<Outcome<Output, Final>>;
  /**
   * Sends the model a message at the next point where the API allows one. It resolves to true once the message is in
   * the run's journal, and to false if the task had already ended or `beforeInput` rejected it.
   * A repeated `id` is sent once.
   */
  steer(text: string, id?: string): Promise<boolean>;
  /** Ends the task as `aborted`, at once. A write that is in flight is left with an unknown outcome. */
  abort(): void;
  /** Ends the task as `aborted`, at the next point where no write is in flight. No further call starts. */
  pause(): void;
}

/** Options may be left out, unless the tools need `deps`. */
type With<Options, Deps> = undefined extends Deps ? [options?: Options] : [options: Options & { deps: Deps }];

export interface Agent<Output = string, Deps = unknown, Final = FinalCall> {
  /** Starts a task. With a stored `id`, it continues that conversation. */
  run(input: Input, ...options: With<RunOptions<Output, Deps>, Deps>): Promise<Outcome<Output, Final>>;
  /** Carries on a stored run's unfinished task. On a finished one it returns the outcome again, without a request. */
  resume(id: string, ...options: With<ResumeOptions<Output, Deps>, Deps>): Promise<Outcome<Output, Final>>;
  /** `run`, with a handle. */
  start(input: Input, ...options: With<RunOptions<Output, Deps>, Deps>): Run<Output, Final>;
  /** `resume`, with a handle. */
  start(target: { resume: string }, ...options: With<ResumeOptions<Output, Deps>, Deps>): Run<Output, Final>;
  /** This agent as a tool for another: a sub-agent with its own transcript, inside its parent's budget and journal. */
  asTool<const S extends Schema, More = unknown>(
    options: TypedSubAgentOptions<S, Deps & More>,
  ): Tool<Deps & NoInfer<More>>;
  asTool<More = unknown>(options: SubAgentOptions<Deps & More>): Tool<Deps & NoInfer<More>>;
  /**
   * A copy of this agent, in which each option given replaces the agent's own. `hooks` replaces only the hooks that it
   * names, and another `model` drops the `modelInfo`.
   */
  with(
    options: Partial<Omit<AgentOptions<readonly AnyTool[], undefined, Output, Deps>, 'output'>>,
  ): Agent<Output, Deps, Final>;
}

type OutputOf<S> = [S] extends [undefined] ? string : Infer<NonNullable<S>>;

/** Defines an agent. It holds no state, so one serves any number of runs at once. */
export function createAgent<
  const Tools extends readonly AnyTool[] = [],
  const S extends Schema | undefined = undefined,
>(options: AgentOptions<Tools, S, OutputOf<S>, DepsOf<Tools>>): Agent<OutputOf<S>, DepsOf<Tools>, FinalOf<Tools>>;
export function createAgent(given: AgentOptions<readonly AnyTool[], Schema | undefined, never, never>): unknown {
  const config = configure(given as AgentOptions);
  checkAgent(config);
  return agentOf(config, { ...given } as AgentOptions);
}

/** `options` are those that `with` starts from. */
export function agentOf(config: Config, options?: AgentOptions): Agent<unknown> {
  const agent: Agent<unknown> = {
    run: async (input, options = {}) => new Launch(config, { input }, options).outcome,
    resume: async (id, options = {}) => new Launch(config, { resume: id }, options).outcome,
    start: (target: Input | { resume: string }, options: RunOptions | ResumeOptions = {}) =>
      new Launch(config, isObject(target) && 'resume' in target ? target : { input: target }, options).handle(),
    asTool: (options: unknown) => subAgentTool(config, options),
    with(overrides) {
      if (!options) throw invalidOption('This agent cannot be copied.');
      if (!isObject(overrides)) throw invalidOption('with() must be given an object.');
      const { model = options.model, hooks } = overrides;
      const modelInfo = model === options.model ? options.modelInfo : undefined;
      const merged = hooks === undefined || isObject(hooks) ? { ...options.hooks, ...hooks } : hooks;
      return createAgent({ ...options, modelInfo, ...overrides, hooks: merged } as never) as Agent<unknown>;
    },
  };
  // A function, so that logging an agent does not show its client's key.
  return Object.assign(agent, { [CONFIG]: () => config });
}

// Registered, so that it holds across two copies of this package.
const CONFIG = Symbol.for('stopwise.config');

export function configOf(agent: unknown): Config | undefined {
  return isObject(agent) && CONFIG in agent ? (agent[CONFIG] as () => Config)() : undefined;
}

/** The content that would be stored for an input, or nothing if a guard rejects it. It records nothing. */
export async function screen(
  agent: unknown,
  input: Input,
  { runId, deps, handoffs = [] }: { runId: string; deps?: unknown; handoffs?: readonly string[] | undefined },
): Promise<Block[] | undefined> {
  const config = configOf(agent) as Config;
  const user = new UserCode(runId, { deps, lacksDeps: false, thrown: new Map() }, newThread(), new Scope());
  const gate = { agents: reach(config, handoffs).guards, user };
  const task = await screenTask(gate, config, newTaskOf(config, input, {}));
  return 'rejected' in task ? undefined : task.fact.content;
}

/** `agent.start`, for a chat or a Temporal worker. */
export function launch(agent: unknown, target: Target, options: RunOptions | ResumeOptions, host: Host): Handle {
  const config = configOf(agent);
  if (!config) throw invalidOption('This needs an agent, from createAgent.');
  return new Launch(config, target, options, host).handle();
}
