import { invalidOption } from '../errors.js';
import type { Tool } from '../tools/tool.js';
import { anObject, check, positive, type Rules } from '../util/rules.js';
import { describe } from '../util/text.js';
import { type AnyConfig, EXPECTED_SHAPE, isDisabled, isServer, type ServerList, serverListOf } from './config.js';
import { prefixOf } from './names.js';
import { hiders } from './secrets.js';
import { Server } from './server.js';
import { type McpProblem, problemOf, SHARED, type SharedOptions, type Source, toolsOf, warn } from './tools.js';
import type { Variables } from './variables.js';

export interface ConnectMcpOptions extends SharedOptions {
  /** The servers whose `readOnlyHint` and `idempotentHint` to believe, or `true` for all. Default: none. */
  trust?: boolean | readonly string[] | undefined;
  /** Milliseconds for a server to start and list its tools, each time it connects. Default: 30,000. */
  startTimeoutMs?: number | undefined;
  /** The values for `${VAR}` and `${env:VAR}`. They can also set `workspaceFolder` and `input:id`. Default: `process.env`. */
  variables?: Variables | undefined;
  /** Gives up connecting: the servers are closed, and the promise rejects with the signal's reason. Default: none. */
  signal?: AbortSignal | undefined;
}

export interface McpConnection {
  /** For `createAgent`. They stay the same, whatever becomes of their servers. */
  tools: Tool[];
  /** The servers and tools that were left out. */
  problems: McpProblem[];
  /** Ends every connection and child process, and resolves once they are gone. */
  close(): Promise<void>;
}

const OPTIONS: Rules<ConnectMcpOptions> = {
  ...SHARED,
  trust: ["true, false or an array of servers' names", (value) => typeof value === 'boolean' || Array.isArray(value)],
  startTimeoutMs: positive,
  variables: anObject,
  signal: ['an AbortSignal', (value) => value instanceof AbortSignal],
};

/**
 * Starts or connects to every server in a configuration, all at once. One that fails is reported, and the others work.
 * `config` is the path of an MCP file, or its parsed content. Options come second, so that a file cannot grant itself
 * trust.
 */
export async function connectMcp(config: string | AnyConfig, options: ConnectMcpOptions = {}): Promise<McpConnection> {
  // Files, links and targets are imported here, so that `mcpTools` loads none of Node's modules.
  const list = typeof config === 'string' ? await (await import('./file.js')).readMcpConfig(config) : listOf(config);
  checkOptions(options, list);
  const { trust = false, startTimeoutMs = 30_000, variables = process.env, signal, onProblem = warn } = options;
  const { targetOf } = await import('./target.js');
  const newLink = await (await import('./link.js')).loadLinks();
  const names = Object.keys(list.mcpServers);
  const servers: Server[] = [];
  const close = async (): Promise<void> => void (await Promise.all(servers.map((server) => server.close())));

  async function start(name: string): Promise<Source | McpProblem> {
    try {
      const { target, settings } = targetOf(list, name, variables);
      const hide = hiders(settings);
      const server = new Server(target, newLink, startTimeoutMs, hide.inFailures);
      servers.push(server);
      const trusted = typeof trust === 'boolean' ? trust : trust.includes(name);
      const listing = await server.start();
      return { name, prefix: prefixOf(name, names), trusted, listing, hide, call: (...args) => server.call(...args) };
    } catch (error) {
      return problemOf(name, `could not start. ${describe(error)}`);
    }
  }

  signal?.throwIfAborted();
  signal?.addEventListener('abort', close);
  try {
    const started = await Promise.all(names.filter((name) => !isDisabled(list.mcpServers[name])).map(start));
    signal?.throwIfAborted();
    const problems = started.filter((each) => 'message' in each);
    const sources = started.filter((each) => 'listing' in each);
    const tools = sources.flatMap((source) => toolsOf(source, options, (problem) => problems.push(problem)));
    for (const problem of problems) onProblem(problem);
    return { tools, problems, close };
  } catch (error) {
    await close();
    throw error;
  } finally {
    signal?.removeEventListener('abort', close);
  }
}

function listOf(config: AnyConfig): ServerList {
  const list = serverListOf(config);
  if (!list) {
    throw invalidOption(`The MCP configuration must be a path, or an object with "mcpServers". ${EXPECTED_SHAPE}`);
  }
  // Other keys belong to other programs, but an `approval` in the wrong place must not leave tools unguarded.
  const [misplaced] =
    Object.entries(config).find(([key, value]) => Object.hasOwn(OPTIONS, key) && !isServer(value)) ?? [];
  if (misplaced)
    throw invalidOption(`${misplaced} goes in the second argument of connectMcp(), not beside mcpServers.`);
  return list;
}

function checkOptions(options: ConnectMcpOptions, list: ServerList): void {
  check(options, OPTIONS, 'connectMcp()');
  const stranger = [options.trust]
    .flat()
    .find((name) => typeof name === 'string' && !Object.hasOwn(list.mcpServers, name));
  if (stranger)
    throw invalidOption(`connectMcp().trust names ${JSON.stringify(stranger)}, which is not in mcpServers.`);
}
