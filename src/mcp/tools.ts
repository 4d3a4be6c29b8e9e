// From a server's list to the loop's tools.
import { invalidOption, UnknownOutcome } from '../errors.js';
import { type Effect, specOf, type Tool, type ToolContext, type ToolPolicy, tool, toolOf } from '../tools/tool.js';
import { defined, isObject } from '../util/json.js';
import { aFunction, aString, check, oneOf, type Rules } from '../util/rules.js';
import { clip, describe } from '../util/text.js';
import {
  type CallOptions,
  callTool,
  fateOf,
  type Listed,
  type Listing,
  listTools,
  type McpClient,
  reasonOf,
} from './client.js';
import { nameOf, prefixOf } from './names.js';
import { type Renamed, withLegalNames, withOriginalNames } from './properties.js';
import type { Restrictions } from './restrictions.js';
import { resultValue } from './results.js';
import { hasSoundHeaders, normalise } from './schema.js';
import type { Hide } from './secrets.js';

/** A server's tool, as `filter`, `override` and `approval` see it. */
export interface McpTool {
  server: string;
  /** As the server spells it, with no prefix. */
  name: string;
  description: string;
  /** How the loop treats it: `'write'`, unless the server is trusted or the tool overridden. */
  effect: Effect;
  /** The server's own claims, such as `readOnlyHint`. */
  annotations: Readonly<Record<string, unknown>>;
}

/** A server or a tool that was left out, and why. */
export interface McpProblem {
  server: string;
  /** Absent when the problem is the server's. */
  tool?: string;
  /** One line that names the server and the tool, with no secret from the configuration. */
  message: string;
}

export interface SharedOptions {
  /** Which tools the model gets. Default: all. */
  filter?: ((tool: McpTool) => boolean) | undefined;
  /** Sets a tool's options, as for `tool()`. They win over annotations and over `approval`. Default: none. */
  override?:
    | ((tool: McpTool) => (ToolPolicy<Record<string, unknown>> & { defer_loading?: boolean }) | undefined)
    | undefined;
  /** Whether a person must agree before a call runs. Default: false. */
  approval?: boolean | ((tool: McpTool, input: Record<string, unknown>) => boolean | PromiseLike<boolean>) | undefined;
  /** Told of each server or tool that is left out. Default: a line on `console.warn`. */
  onProblem?: ((problem: McpProblem) => void) | undefined;
}

export interface McpToolsOptions extends SharedOptions {
  /** The prefix of the tools' names, or `''` for none. Default: the name that the server gives itself. */
  name?: string | undefined;
  /** Whether to believe the server's `readOnlyHint` and `idempotentHint`. Default: false. */
  trust?: boolean | undefined;
}

export const SHARED: Rules<SharedOptions> = {
  filter: aFunction,
  override: aFunction,
  approval: ['true, false or a function', (value) => typeof value === 'boolean' || typeof value === 'function'],
  onProblem: aFunction,
};

/** A server, however it is reached. */
export interface ToolSource {
  name: string;
  prefix: string;
  trusted: boolean;
  listing: Listing;
  /** What its configuration forbids. No option overrides that. */
  restrictions?: Restrictions;
  hide: { inResults: Hide; inFailures: Hide };
  call(listed: Listed, input: unknown, options: CallOptions): Promise<unknown>;
}

/** Thrown by a source that had no connection to send a call on. */
export class Unsent extends Error {}

/** The tools of a client that you connect, reconnect and close yourself. */
export async function mcpTools(client: McpClient, options: McpToolsOptions = {}): Promise<Tool[]> {
  if (typeof client?.getServerCapabilities !== 'function')
    throw invalidOption('mcpTools() must be given an MCP Client.');
  check(options, { ...SHARED, name: aString, trust: oneOf(true, false) }, 'mcpTools()');
  const name = options.name ?? client.getServerVersion()?.name ?? 'mcp';
  const source: ToolSource = {
    name,
    prefix: prefixOf(name, []),
    trusted: options.trust ?? false,
    listing: await listTools(client),
    hide: { inResults: String, inFailures: String },
    call: (...args) => callTool(client, ...args),
  };
  return toolsOf(source, options, options.onProblem ?? warn);
}

export const warn = ({ message }: McpProblem): void => console.warn(`stopwise: ${message}`);

/** A server wrote part of the message and a terminal may show it, so control characters are removed. */
export function problemOf(server: string, what: string, tool?: string): McpProblem {
  const message = `The MCP server ${JSON.stringify(server)} ${what}`.replace(/[\s\p{Cc}]+/gu, ' ').trim();
  return { server, ...defined({ tool }), message: clip(message, 2000) };
}

export function toolsOf(source: ToolSource, options: SharedOptions, report: (problem: McpProblem) => void): Tool[] {
  const { tools, flaw } = source.listing;
  if (flaw) report(problemOf(source.name, `may have more tools than were found: ${flaw}.`));
  if (source.restrictions?.unobeyed) report(problemOf(source.name, source.restrictions.unobeyed));
  const siblings = tools.map(({ name }) => name);
  // Some servers list in a new order each time, which would forfeit the prompt cache at every restart.
  const sorted = tools.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  return sorted.flatMap((listed) => {
    const found = describeTool(source, listed);
    const permission = source.restrictions?.permissionOf(listed.name);
    if (permission === 'deny') return [];
    if (options.filter && !atOnce('filter', options.filter(found))) return [];
    const plain = { name: nameOf(source.prefix, listed.name, siblings), description: found.description };
    const input = usableSchema(listed, plain.name, source.listing);
    if (typeof input === 'string') {
      const what = `has the tool ${JSON.stringify(listed.name)}, which was set aside. ${input}`;
      report(problemOf(source.name, source.hide.inResults(what), listed.name));
      return [];
    }
    const policy = defined(atOnce('override', options.override?.(found)));
    const effect = policy.effect ?? found.effect;
    const { approval: asks } = options;
    const approval =
      typeof asks === 'function' ? (value: Record<string, unknown>) => asks({ ...found, effect }, value) : asks;
    const run = (value: unknown, context: ToolContext): Promise<unknown> =>
      runCall(source, listed, effect, value, context);
    const { timeoutMs } = source.restrictions ?? {};
    const demanded = permission === 'ask' && { approval: true };
    const made = tool({ approval, timeoutMs, ...policy, ...demanded, ...plain, effect, input: input.schema, run });
    return input.originals.size > 0 ? takingAliases(made, input) : made;
  });
}

/** The names are restored as the input is checked, so that `approval` and `key` see what the server will. */
function takingAliases(made: Tool, renamed: Renamed): Tool {
  const spec = specOf(made);
  return toolOf({
    ...spec,
    async check(input) {
      const checked = await spec.check(input);
      return checked.problems === undefined ? { value: withOriginalNames(checked.value, renamed) } : checked;
    },
  });
}

/** An async function's promise would be read as a yes, or as no options, which could leave a tool without approval. */
function atOnce<T>(option: string, answer: T): T {
  if (!(answer instanceof Promise)) return answer;
  answer.catch(() => {});
  throw invalidOption(`${option} must return its answer, not a promise. It cannot be an async function.`);
}

function describeTool({ name: server, trusted, hide }: ToolSource, listed: Listed): McpTool {
  const annotations = isObject(listed.annotations) ? listed.annotations : {};
  const claimed =
    annotations.readOnlyHint === true ? 'read' : annotations.idempotentHint === true ? 'idempotent' : 'write';
  const words = [listed.description, listed.title, annotations.title].find((each) => each && typeof each === 'string');
  const description = hide.inResults(String(words ?? listed.name));
  return { server, name: listed.name, description, effect: trusted ? claimed : 'write', annotations };
}

/** The schema, or why the tool cannot be offered. The user's options play no part, so a mistake in them still throws. */
function usableSchema(listed: Listed, name: string, { usesHeaders }: Listing): Renamed | string {
  if (isObject(listed.execution) && listed.execution.taskSupport === 'required') {
    return 'It runs only as an MCP task, which is not supported.';
  }
  try {
    if (usesHeaders && !hasSoundHeaders(listed.inputSchema)) return 'Its inputSchema has an invalid x-mcp-header.';
    const renamed = withLegalNames(normalise(listed.inputSchema));
    tool({ name, description: '', input: renamed.schema, run() {} });
    return renamed;
  } catch (error) {
    return describe(error).replace(/^tool\(".*?"\)\.input/, 'Its inputSchema');
  }
}

/** The code tells the loop that the call is not in doubt, though its message may quote a broken connection. */
const certainFailure = (message: string): Error => Object.assign(new Error(message), { code: 'NOT_SENT' });

async function runCall(
  source: ToolSource,
  listed: Listed,
  effect: Effect,
  input: unknown,
  context: ToolContext,
): Promise<unknown> {
  const { inResults, inFailures } = source.hide;
  const onprogress = ({ progress, total, message }: Record<string, unknown>): void =>
    context.progress(
      defined({ progress, total, message: typeof message === 'string' ? inResults(message) : undefined }),
    );
  // No `cause` is kept, since it would carry the address and headers along.
  const result = await source.call(listed, input, { signal: context.signal, onprogress }).catch((error: unknown) => {
    const fate = error instanceof Unsent ? 'unsent' : fateOf(error);
    if (fate === 'answered') throw certainFailure(inResults(describe(error)));
    const [server, reason] = [`MCP server ${JSON.stringify(source.name)}`, clip(inFailures(reasonOf(error)), 2000)];
    if (fate === 'refused')
      throw certainFailure(`The ${server} refused the request, so the call did not run: ${reason}`);
    if (fate === 'unsent')
      throw certainFailure(`The call did not reach the ${server}, so it did not run and can be made again: ${reason}`);
    const lost = `The ${server} was lost during the call: ${reason}`;
    throw effect === 'read' ? new Error(lost) : new UnknownOutcome(lost);
  });
  return resultValue(result, inResults);
}
