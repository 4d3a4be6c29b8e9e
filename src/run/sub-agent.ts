import { invalidOption } from '../errors.js';
import { specOf, type Tool, tool, toolOf } from '../tools/tool.js';
import { aName, aString, check, oneOf, required } from '../util/rules.js';
import { type Config, depthOf } from './config.js';

export interface SubAgentOptions {
  name: string;
  description: string;
  /** Whether several calls to it may run at once. Default: false. */
  parallel?: boolean | undefined;
}

const MAX_DEPTH = 5;

const INPUT = {
  type: 'object',
  properties: {
    task: {
      type: 'string',
      pattern: '\\S',
      description: 'The whole task, with every fact that it needs: the agent sees nothing else of this conversation.',
    },
  },
  required: ['task'],
} as const;

export function subAgentTool(agent: Config, options: SubAgentOptions): Tool {
  check(options, { name: required(aName), description: required(aString), parallel: oneOf(true, false) }, 'asTool()');
  if (depthOf(agent) >= MAX_DEPTH) throw invalidOption(`Sub-agents nest at most ${MAX_DEPTH} deep. Flatten them.`);
  // The loop drives `agent`, and never calls `run`.
  return toolOf({ ...specOf(tool({ ...options, input: INPUT, run: () => undefined })), agent });
}
