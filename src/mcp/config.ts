// A list of MCP servers, in any of the shapes that editors and Claude's apps keep one.
import { isObject } from '../util/json.js';

type Settings = Readonly<Record<string, string | number | boolean | null | undefined>>;

/**
 * Variables such as `${VAR}` and `${workspaceFolder}` are filled in every value. Other programs' fields are ignored,
 * unless they restrict the server: those are obeyed, or the server is not started.
 */
export interface McpServerConfig {
  /**
   * `'stdio'`, `'http'` (or `'streamable-http'`) or `'sse'`. Default: stdio with a `command`, HTTP with a `url`. HTTP
   * falls back to SSE for a server that has only that.
   */
  type?: string | undefined;
  /** An array holds the command and then its arguments. */
  command?: string | readonly string[] | undefined;
  args?: readonly (string | number)[] | undefined;
  /** Added to the few variables that a server inherits, such as `PATH` and `HOME`. */
  env?: Settings | undefined;
  /** A `.env` file with more variables for the server. `env` wins over it. Default: none. */
  envFile?: string | undefined;
  /** Default: this process's working directory. */
  cwd?: string | undefined;
  url?: string | undefined;
  headers?: Settings | undefined;
  /** Default: false. */
  disabled?: boolean | undefined;
  /** The only tools to offer, by the server's names for them. `*` stands for any text. Default: all. */
  includeTools?: readonly string[] | undefined;
  /** Tools never to offer. Default: none. */
  disabledTools?: readonly string[] | undefined;
  /** How long each call may take, in milliseconds. Default: ten minutes. */
  timeoutMs?: number | undefined;
}

type Servers = Readonly<Record<string, McpServerConfig>>;

/** The parsed content of `claude_desktop_config.json` or `.mcp.json`. */
export interface McpConfig {
  mcpServers: Servers;
}

/** Also VS Code's shape, opencode's, and servers by name with no wrapper. */
export type AnyConfig =
  McpConfig | { servers: Servers; inputs?: readonly object[] | undefined } | { mcp: Servers } | Servers;

/** A configuration in one shape. */
export interface ServerList extends McpConfig {
  /** VS Code's descriptions of the values that it asks the user for. */
  inputs: Record<string, unknown>[];
  /** The project that the file belongs to, if its place says so. */
  workspaceFolder?: string | undefined;
  /** The whole configuration, whose other settings may restrict the servers. */
  '~file': Record<string, unknown>;
}

export const EXPECTED_SHAPE = 'It should read: { "mcpServers": { "name": { "command": ... } } }';

/** Windsurf calls the address `serverUrl`, and Gemini CLI `httpUrl`. */
export const urlOf = (entry: Record<string, unknown>): unknown => entry.url ?? entry.serverUrl ?? entry.httpUrl;

export const isServer = (entry: unknown): boolean =>
  isObject(entry) && (typeof [entry.command].flat()[0] === 'string' || typeof urlOf(entry) === 'string');

export const isOpencode = ({ type }: Record<string, unknown>): boolean => type === 'local' || type === 'remote';

/** Nothing, if the value holds no list of servers. */
export function serverListOf(config: unknown): ServerList | undefined {
  if (!isObject(config)) return undefined;
  // VS Code's settings.json nests the list under `mcp`, opencode keeps it there, and Zed calls it `context_servers`.
  const nested = isObject(config.mcp) ? config.mcp : {};
  const direct = Object.values(nested).every(isObject) && !('servers' in nested) ? config.mcp : undefined;
  const wrapped = [config.mcpServers, config.servers, nested.servers, direct, config.context_servers]
    .filter(isObject)
    .filter((list) => !isServer(list));
  const bare = Object.fromEntries(Object.entries(config).filter(([, entry]) => isObject(entry)));
  const servers =
    wrapped.find((list) => Object.keys(list).length > 0) ??
    wrapped[0] ??
    (Object.values(bare).some(isServer) && !isServer(config) ? bare : undefined);
  if (!servers) return undefined;
  return {
    mcpServers: servers as Servers,
    inputs: [config.inputs ?? nested.inputs].flat().filter(isObject),
    workspaceFolder: typeof config.workspaceFolder === 'string' ? config.workspaceFolder : undefined,
    // The command line reads a file early, and passes on the list that it got.
    '~file': isObject(config['~file']) ? config['~file'] : config,
  };
}
