// The SDK's runnable tools and toolsets, in the loop's terms.
import type { BetaToolRunContext } from '@anthropic-ai/sdk/lib/tools/BetaRunnableTool';
import { invalidOption } from '../errors.js';
import type { ToolDefinition, ToolUse } from '../util/api.js';
import { copy, omit } from '../util/json.js';
import { describe } from '../util/text.js';
import { content } from './results.js';
import { type Check, checkerOf, type JsonSchema } from './schema.js';

export interface Runnable<Input = unknown> {
  run(input: never, context: never): unknown;
  /** Toolsets have none. */
  parse?(input: unknown): Input;
}

interface Parts {
  definition: ToolDefinition;
  check: Check;
  run(input: unknown, context: { signal: AbortSignal }, use: ToolUse): Promise<unknown>;
}

export function runnableParts(runnable: Runnable): Parts {
  // A toolset is a class instance, which gives its definition as JSON.
  const definition = omit(copy(runnable), 'close') as unknown as ToolDefinition;
  const name = 'name' in definition ? definition.name : undefined;
  if (typeof runnable.run !== 'function')
    throw invalidOption(`The tool ${name ?? definition.type} has no run function.`);
  // The schema may have been generated, or come from a server, so the user cannot correct a keyword that is unusable.
  const schema = 'input_schema' in definition ? checkerOf(definition.input_schema as JsonSchema, () => {}) : undefined;
  return {
    definition,
    async check(input) {
      try {
        const value = runnable.parse ? await runnable.parse(copy(input)) : copy(input);
        // Some helpers' `parse` checks nothing, so the schema is checked too. Others fill in defaults that their schema
        // calls required, so a call is valid if it passes either before or after `parse`.
        const raw = await schema?.(input);
        return raw?.problems && (await schema?.(value))?.problems ? raw : { value };
      } catch (error) {
        return { problems: describe(error) };
      }
    },
    async run(input, { signal }, use) {
      const toolUse = { ...copy(use), ...(name === undefined && { input }) };
      const context = { toolUse, toolUseBlock: toolUse, signal } as BetaToolRunContext;
      const [first, second] = name === undefined ? [context, toolUse] : [input, context];
      const value = await runnable.run(first as never, second as never);
      return Array.isArray(value) ? content(value) : value;
    },
  };
}
