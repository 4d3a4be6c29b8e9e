import { type Agent, configOf } from './agent.js';
import { invalidOption } from './errors.js';
import { HANDED_OVER } from './loop/words.js';
import type { FinalCall } from './outcome.js';
import type { Config } from './run/agent/config.js';
import { type FinalTool, POLICY, specOf, type Tool, type ToolPolicy, tool, toolOf } from './tools/tool.js';
import { aName, anything, aString, check, type Rules, required } from './util/rules.js';

export interface HandoffOptions<Output = unknown, Deps = unknown, Final = FinalCall>
  extends Pick<ToolPolicy<Record<string, unknown>, Deps>, 'approval' | 'expiresMs' | 'enabled'> {
  /** Up to 64 letters, digits, `_` and `-`. */
  name: string;
  /** Tells the model when to hand over. */
  description: string;
  /**
   * The agent that takes over, or a function that returns it, for an agent that is made later. The function is called
   * once, when a run first starts. Its type has no signature, because TypeScript would otherwise need an annotation
   * on two agents that name each other.
   */
  to: Agent<Output, Deps, Final> | CallableFunction;
}

const OPTIONS: Rules<HandoffOptions> = {
  name: required(aName),
  description: required(aString),
  to: required(anything),
  approval: POLICY.approval,
  expiresMs: POLICY.expiresMs,
  enabled: POLICY.enabled,
};

/**
 * A tool that passes the conversation to another agent, whose model, prompt, tools and hooks take over, for later tasks
 * too. The limits, the keys and the store stay those of the run, and the first agent's guards and `aroundTool` still hold.
 */
export function handoff<Deps = unknown, Output = unknown, Final = FinalCall>(
  options: HandoffOptions<Output, Deps, Final>,
): FinalCall extends Final ? Tool<Deps> : FinalTool<Deps, Final>;
export function handoff(options: HandoffOptions): Tool {
  check(options, OPTIONS, 'handoff()');
  const { to, ...rest } = options;
  const resolve = (agent: unknown): Config => {
    const config = configOf(agent);
    if (config) return config;
    throw invalidOption(
      `handoff(${JSON.stringify(rest.name)}).to must be an agent from createAgent(), or a function that returns one.`,
    );
  };
  let next = typeof to === 'function' ? undefined : resolve(to);
  // It has no effect outside the run, so after a crash it is simply made again.
  const made = tool({
    ...rest,
    input: { type: 'object', properties: {} },
    effect: 'read',
    parallel: false,
    run: () => HANDED_OVER,
  });
  return toolOf({
    ...specOf(made),
    successor: next,
    handoff() {
      next ??= resolve((to as () => unknown)());
      return next;
    },
  });
}
