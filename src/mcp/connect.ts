import { invalidOption } from '../errors.js';
import type { Tool } from '../tools/tool.js';
import { isObject, same } from '../util/json.js';
import { aFunction, anObject, aSignal, check, positive, type Rules } from '../util/rules.js';
import { clip, describe } from '../util/text.js';
import type { Listing } from './client.js';
import { type AnyConfig, EXPECTED_SHAPE, isServer, type ServerList, serverListOf, urlOf } from './config.js';
import { prefixOf } from './names.js';
import { isSwitchedOff, restrictionsOf } from './restrictions.js';
import { hiders } from './secrets.js';
import type { Server } from './server.js';
import { type McpProblem, problemOf, SHARED, type SharedOptions, type ToolSource, toolsOf, warn } from './tools.js';
import type { Variables } from './variables.js';

const MAX_INSTRUCTIONS = 20_000;

/** An `OAuthClientProvider` or an `AuthProvider` of `@modelcontextprotocol/client`. */
export type McpAuthProvider = { tokens(...args: never[]): unknown } | { token(): unknown };

export interface ConnectMcpOptions extends SharedOptions {
  /** The servers whose `readOnlyHint` and `idempotentHint` to believe, or `true` for all. Default: none. */
  trust?: boolean | readonly string[] | undefined;
  /** Milliseconds for a server to start and list its tools, each time it connects. Default: 30,000. */
  startTimeoutMs?: number | undefined;
  /** The values for `${VAR}` and `${env:VAR}`. They can also set `workspaceFolder` and `input:id`. Default: `process.env`. */
  variables?: Variables | undefined;
  /** Gives up connecting: the servers are closed, and the promise rejects with the signal's reason. Default: none. */
  signal?: AbortSignal | undefined;
  /** Signs in to HTTP servers: providers by the server's name, or one if there is one such server. Default: none. */
  authProvider?:
    | McpAuthProvider
    | Readonly<Record<string, McpAuthProvider | undefined>>
    | ((server: string) => McpAuthProvider | undefined)
    | undefined;
  /** Is given all the tools each time that a server changes its own. Default: none. */
  onToolsChanged?: ((tools: Tool[]) => void) | undefined;
}

export interface McpConnection {
  /** For `createAgent`. A server that fails keeps its tools. When one changes its list, this becomes a new array. */
  tools: Tool[];
  /** What the servers say of how to use their tools, for the agent's `system`. It is empty if they say nothing. */
  instructions: string;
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
  signal: aSignal,
  authProvider: [
    "a provider of the MCP client's, or such providers by the name of their server",
    (value) =>
      typeof value === 'function' ||
      isProvider(value) ||
      (isObject(value) && Object.values(value).every((each) => !each || isProvider(each))),
  ],
  onToolsChanged: aFunction,
};

/**
 * Starts or connects to every server in a configuration, all at once. One that fails is reported, and the others work.
 * `config` is the path of an MCP file, or its parsed content. Options come second, so that a file cannot grant itself
 * trust.
 */
export async function connectMcp(config: string | AnyConfig, options: ConnectMcpOptions = {}): Promise<McpConnection> {
  // What needs Node's modules is imported here, so that `mcpTools` loads none of them.
  const list = typeof config === 'string' ? await (await import('./file.js')).readMcpConfig(config) : listOf(config);
  checkOptions(options, list);
  const { trust = false, variables = process.env, signal, onProblem = warn } = options;
  const [{ targetOf }, { Server }] = await Promise.all([import('./target.js'), import('./server.js')]);
  const newLink = await (await import('./link.js')).loadLinks();
  const names = Object.keys(list.mcpServers);
  const servers: Server[] = [];
  const close = async (): Promise<void> => void (await Promise.all(servers.map((server) => server.close())));
  const offers = new Map<ToolSource, Tool[]>();
  const problems: McpProblem[] = [];
  let isReady = false;

  const connection: McpConnection = { tools: [], instructions: '', problems, close };

  function report(problem: McpProblem): void {
    if (problems.some(({ message }) => message === problem.message)) return;
    problems.push(problem);
    onProblem(problem);
  }

  function offer(source: ToolSource): void {
    offers.set(source, toolsOf(source, options, report));
    connection.tools = [...offers.values()].flat();
    connection.instructions = instructionsOf(offers);
  }

  /** Nothing awaits this, so what an option throws is reported, and the tools stay as they were. */
  function follow(source: ToolSource, listing: Listing | Error): void {
    try {
      if (listing instanceof Error) throw listing;
      if (same(listing.tools, source.listing.tools)) return;
      source.listing = listing;
      if (!isReady) return;
      offer(source);
      options.onToolsChanged?.(connection.tools);
    } catch (error) {
      report(problemOf(source.name, `changed its tools, and they could not be taken up. ${describe(error)}`));
    }
  }

  async function start(name: string): Promise<ToolSource | McpProblem[]> {
    try {
      if (isSwitchedOff(list, name)) return [];
      const restrictions = restrictionsOf(list, name);
      const { target, settings } = targetOf(list, name, variables);
      const hide = hiders(settings);
      const provider = target.type === 'stdio' ? undefined : providerFor(name, options);
      const authorised = provider ? { ...target, auth: { provider, onHeader: hide.learn } } : target;
      const startTimeoutMs = options.startTimeoutMs ?? restrictions.startTimeoutMs ?? 30_000;
      const server = new Server(authorised, newLink, startTimeoutMs, hide.inFailures);
      servers.push(server);
      const source: ToolSource = {
        name,
        prefix: prefixOf(name, names),
        trusted: typeof trust === 'boolean' ? trust : trust.includes(name),
        listing: await server.start(),
        restrictions,
        hide,
        call: (...args) => server.call(...args),
      };
      server.onListing = (listing) => follow(source, listing);
      return source;
    } catch (error) {
      return [problemOf(name, `could not start. ${describe(error)}`)];
    }
  }

  signal?.throwIfAborted();
  signal?.addEventListener('abort', close);
  try {
    const started = (await Promise.all(names.map(start))).flat();
    signal?.throwIfAborted();
    for (const each of started) if ('message' in each) report(each);
    for (const each of started) if ('listing' in each) offer(each);
    isReady = true;
    return connection;
  } catch (error) {
    await close();
    throw error;
  } finally {
    signal?.removeEventListener('abort', close);
  }
}

function instructionsOf(offers: ReadonlyMap<ToolSource, readonly Tool[]>): string {
  const sections = [...offers].flatMap(([{ name, prefix, listing, hide }, tools]) => {
    const words = tools.length > 0 && listing.instructions?.trim();
    const heading = `The MCP server ${JSON.stringify(name)} says this of its tools, whose names begin with ${prefix}__:`;
    return words ? `${heading}\n${clip(hide.inResults(words), MAX_INSTRUCTIONS)}` : [];
  });
  return sections.join('\n\n');
}

const isProvider = (value: unknown): value is McpAuthProvider =>
  isObject(value) && (typeof value.token === 'function' || typeof value.tokens === 'function');

function providerFor(server: string, { authProvider: given }: ConnectMcpOptions): McpAuthProvider | undefined {
  if (typeof given === 'function') return given(server);
  return isProvider(given) ? given : given && Object.hasOwn(given, server) ? given[server] : undefined;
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
  const { trust, authProvider } = options;
  const named = {
    trust: [trust].flat(),
    authProvider: isProvider(authProvider) ? [] : Object.keys(authProvider ?? {}),
  };
  for (const [option, names] of Object.entries(named)) {
    const stranger = names.find((name) => typeof name === 'string' && !Object.hasOwn(list.mcpServers, name));
    if (stranger)
      throw invalidOption(`connectMcp().${option} names ${JSON.stringify(stranger)}, which is not in mcpServers.`);
  }
  const entries = Object.values(list.mcpServers).filter(isObject) as Record<string, unknown>[];
  if (entries.some((entry) => isProvider(entry.authProvider)))
    throw invalidOption('authProvider goes in the second argument of connectMcp(), under the name of its server.');
  // One server's token must never be sent to another.
  if (isProvider(authProvider) && entries.filter(urlOf).length > 1)
    throw invalidOption('There are several servers with a url, so give authProvider by name: { tickets: provider }.');
}
