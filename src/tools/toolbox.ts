// An agent's tools: what the API is told, and what answers each call.
import { invalidOption } from '../errors.js';
import type { FinalCall } from '../outcome.js';
import type { ToolDefinition, ToolUse } from '../util/api.js';
import { copy, isObject } from '../util/json.js';
import type { Runnable } from './runnable.js';
import { specOf, type Tool, type ToolSpec, tool } from './tool.js';

/** One of ours, one of the SDK's runnable tools, or the definition of a server tool. */
export type AnyTool = Tool<never> | (ToolDefinition & Runnable) | ToolDefinition;

/** A tool that is made inside the list, and names no deps, is inferred to need `never`. That must not hide the rest. */
type Needs<T> =
  T extends Tool<infer Deps> ? (deps: [Deps] extends [never] ? unknown : Deps) => void : (deps: unknown) => void;

/** What all of these tools need as `deps`. */
export type DepsOf<Tools extends readonly AnyTool[]> = [Tools[number]] extends [never]
  ? unknown
  : Needs<Tools[number]> extends (deps: infer Deps) => void
    ? [Deps] extends [never]
      ? unknown
      : Deps
    : unknown;

type FinalsOf<T> = T extends { '~final': infer Final } ? Final : never;

/** What `outcome.final` can be, with these tools. */
export type FinalOf<Tools extends readonly AnyTool[]> = [FinalsOf<Tools[number]>] extends [never]
  ? FinalCall
  : FinalsOf<Tools[number]>;

export interface Toolbox {
  definitions: ToolDefinition[];
  /** The client tools, by name; a toolset by its family, such as `browser`. */
  specs: Map<string, ToolSpec>;
  /** The tools that have `enabled`. */
  switchable: { name: string; enabled: NonNullable<ToolSpec['enabled']> }[];
}

const CLIENT_TYPES = /^(custom$|bash_|text_editor_|memory_|computer_|browser_)/;

export const isServerTool = ({ type }: ToolDefinition): boolean => Boolean(type) && !CLIENT_TYPES.test(String(type));

export function nameOf(definition: ToolDefinition): string {
  if ('name' in definition) return definition.name;
  return 'mcp_server_name' in definition ? definition.mcp_server_name : definition.type.replace(/_toolset_\d+$/, '');
}

export function toolboxOf(tools: readonly AnyTool[]): Toolbox {
  const box: Toolbox = { definitions: [], specs: new Map(), switchable: [] };
  const names = new Set<string>();
  tools.forEach((given, index) => {
    if (!isObject(given)) throw invalidOption(`tools[${index}] is not a tool. Make one with tool().`);
    const spec =
      '~stopwise' in given ? specOf(given as Tool) : 'run' in given ? specOf(tool(given as never)) : undefined;
    const definition = spec?.definition ?? copy(given as ToolDefinition);
    if (!spec && !isServerTool(definition)) {
      throw invalidOption(
        `tools[${index}] is a client tool with nothing to run. Pass it to tool(), with a run function.`,
      );
    }
    const name = nameOf(definition);
    if (names.has(name)) throw invalidOption(`Two tools are named ${JSON.stringify(name)}. Rename one.`);
    if ('input_schema' in definition && !/^[\w-]{1,128}$/.test(name)) {
      throw invalidOption(`The tool name ${JSON.stringify(name)} must be letters, digits, _ and - alone.`);
    }
    names.add(name);
    box.definitions.push(definition);
    if (spec) box.specs.set(name, spec);
    if (spec?.enabled) box.switchable.push({ name, enabled: spec.enabled });
  });
  return box;
}

export const specFor = ({ specs }: Toolbox, use: ToolUse): ToolSpec | undefined =>
  specs.get(use.toolset_name ?? use.name);
