import { invalidOption } from '../../errors.js';
import { SUB_AGENT_TASK } from '../../loop/words.js';
import type { Input } from '../../options.js';
import type { Infer, Schema } from '../../tools/schema.js';
import { POLICY, type SubAgent, specOf, type Tool, type ToolPolicy, tool, toolOf } from '../../tools/tool.js';
import { aFunction, aName, anything, aString, check, type Rules, required } from '../../util/rules.js';
import type { Config } from './config.js';
import { depthOf, MAX_DEPTH, tooDeep } from './graph.js';

interface Common<Value, Deps> extends Pick<ToolPolicy<Value, Deps>, 'approval' | 'expiresMs' | 'enabled'> {
  name: string;
  description: string;
  /** Whether several calls to it may run at once. Default: false. */
  parallel?: boolean | undefined;
  /** Calls for which this gives the same name carry on one conversation. Default: each call has a new one. */
  session?: ((input: Value) => string | number | undefined) | undefined;
}

export interface SubAgentOptions<Deps = unknown> extends Common<{ task: string }, Deps> {
  input?: undefined;
  /** Makes the sub-agent's task. Default: `task`, as the model wrote it. */
  prompt?: ((input: { task: string }) => Input | PromiseLike<Input>) | undefined;
}

export interface TypedSubAgentOptions<S extends Schema, Deps = unknown> extends Common<Infer<S>, Deps> {
  /** What the parent's model must give. Default: `{ task: string }`. */
  input: S;
  /** What the model sees, for an `input` that yields no JSON Schema. Default: from `input`. */
  jsonSchema?: object | undefined;
  /** Makes the sub-agent's task from the validated input. */
  prompt: (input: Infer<S>) => Input | PromiseLike<Input>;
}

type Options = Partial<TypedSubAgentOptions<Schema>>;

const OPTIONS: Rules<Options> = {
  name: required(aName),
  description: required(aString),
  parallel: POLICY.parallel,
  approval: POLICY.approval,
  expiresMs: POLICY.expiresMs,
  enabled: POLICY.enabled,
  input: anything,
  jsonSchema: anything,
  prompt: aFunction,
  session: aFunction,
};

const TASK = {
  type: 'object',
  properties: { task: { type: 'string', pattern: '\\S', description: SUB_AGENT_TASK } },
  required: ['task'],
} as const;

export function subAgentTool(config: Config, options: unknown): Tool {
  check(options, OPTIONS, 'asTool()');
  const { input, prompt, session, ...rest } = options as TypedSubAgentOptions<Schema> | SubAgentOptions;
  if (input && !prompt) throw invalidOption('asTool() with an input needs prompt, which turns that input into a task.');
  if (depthOf(config) >= MAX_DEPTH) throw tooDeep();
  const agent = { config, session, prompt: prompt ?? (({ task }: { task: string }) => task) } as SubAgent;
  // The loop drives `agent`, and never calls `run`.
  return toolOf({ ...specOf(tool({ ...rest, input: input ?? TASK, run: () => undefined } as never)), agent });
}
