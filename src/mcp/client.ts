// The two requests that stopwise makes of a server, through either major version of the MCP client.
import { isError, isObject } from '../util/json.js';
import { describe } from '../util/text.js';

/** A connected `Client` of `@modelcontextprotocol/client` 2, or of `@modelcontextprotocol/sdk` 1. */
export interface McpClient {
  request(...args: never[]): Promise<unknown>;
  callTool(...args: never[]): Promise<unknown>;
  getServerCapabilities(): { tools?: unknown } | undefined;
  getServerVersion(): { name: string } | undefined;
  getProtocolEra?(): string | undefined;
  getInstructions?(): string | undefined;
  readonly transport?: object | undefined;
}

/** A tool as its server lists it. Nothing but the name has been checked. */
export interface Listed {
  name: string;
  [field: string]: unknown;
}

export interface CallOptions {
  signal: AbortSignal;
  onprogress(progress: Record<string, unknown>): void;
}

export const MAX_DELAY_MS = 2 ** 31 - 1;
const MAX_PAGES = 1000;

/**
 * A result schema that takes anything, in the form of each version. The clients' own checks are all or nothing: one
 * bad schema would hide every tool of its server, and an odd result would report a finished write as a failure.
 */
const AS_IS = {
  '~standard': { version: 1, vendor: 'stopwise', validate: (value: unknown) => ({ value }) },
  safeParse: (data: unknown) => ({ success: true, data }),
};

async function request(client: McpClient, message: object, options: object): Promise<Record<string, unknown>> {
  const result = await client.request(...([message, AS_IS, options] as never[]));
  return isObject(result) ? result : {};
}

export interface Listing {
  tools: Listed[];
  /** Why some tools may be missing. */
  flaw?: string;
  /** What the server said, in its handshake, of how to use its tools. */
  instructions?: string | undefined;
  /** Whether arguments marked with `x-mcp-header` are sent as headers too. */
  usesHeaders?: boolean;
}

export async function listTools(client: McpClient, options: { timeout?: number } = {}): Promise<Listing> {
  const capabilities = client.getServerCapabilities();
  if (capabilities && !capabilities.tools) return { tools: [] };
  const tools = new Map<string, Listed>();
  const cursors = new Set<unknown>();
  let params: { cursor?: unknown } = {};
  let flaw: string | undefined;
  while (true) {
    // An empty cursor is a real one, but some servers send it to mean the end. Given it back, they either refuse it
    // or start again, and neither means that tools are missing.
    const page = await request(client, { method: 'tools/list', params }, options).catch((error: unknown) => {
      if (params.cursor === '' && fateOf(error) === 'answered') return { tools: [], nextCursor: null };
      throw error;
    });
    if (!Array.isArray(page.tools)) throw new Error('Its answer to tools/list has no list of tools.');
    for (const listed of page.tools) {
      if (!isObject(listed) || typeof listed.name !== 'string' || !listed.name) flaw = 'it lists a tool with no name';
      else if (!tools.has(listed.name)) tools.set(listed.name, listed as Listed);
    }
    const cursor = page.nextCursor;
    if (cursor === undefined || cursor === null) break;
    if (params.cursor === '' && cursors.has(cursor)) break;
    if (cursors.has(cursor) || cursors.add(cursor).size >= MAX_PAGES) {
      flaw = cursors.size < MAX_PAGES ? 'its list repeats a cursor' : `its list runs past ${MAX_PAGES} pages`;
      break;
    }
    params = { cursor };
  }
  const usesHeaders = client.getProtocolEra?.() === 'modern' && !('pid' in (client.transport ?? {}));
  return { tools: [...tools.values()], instructions: client.getInstructions?.(), usesHeaders, ...(flaw && { flaw }) };
}

export function callTool(client: McpClient, listed: Listed, input: unknown, given: CallOptions): Promise<unknown> {
  const params = { name: listed.name, arguments: input };
  // The loop owns the deadline. The client's own 60 seconds would end a call that the tool's policy still allows.
  const options = { ...given, timeout: MAX_DELAY_MS };
  if (client.getProtocolEra?.() !== 'modern') return request(client, { method: 'tools/call', params }, options);
  // From protocol 2026-07-28, some arguments go in headers too, which only `callTool` arranges.
  const toolDefinition = { name: listed.name, inputSchema: listed.inputSchema };
  return client.callTool(...([params, { ...options, toolDefinition }] as never[]));
}

/** How the version 1 client reports a closed connection, and so how a proxy built on it passes one on. */
export const CONNECTION_CLOSED = { code: -32000, message: 'Connection closed' };
const TIMED_OUT = -32001;
const UNREACHED = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT', 'NOT_CONNECTED'];
/** A 401 or a 403 that the clients turn into an error of its own, with no status. */
const UNAUTHORISED = ['UnauthorizedError', 'InsufficientScopeError', 'OAuthError'];
/** The client marks whatever is thrown while it gets a token. The server has not taken the request then. */
const WHILE_SIGNING_IN = Symbol.for('mcp.authSeamEscape');
/** The SSE transports give the status in their message alone. */
const SSE_STATUS = /^Error POSTing to endpoint \(HTTP (\d{3})\)/;

/**
 * What a failed request says of its call. The server `answered` with an error, or `refused` the request unread. The
 * request was `unsent`, for want of a connection or a session. Anything else is `lost`: the call may have happened.
 */
export function fateOf(error: unknown): 'answered' | 'refused' | 'unsent' | 'lost' {
  if (!isError(error)) return 'lost';
  const { code } = error as { code?: unknown };
  if (error.name === 'McpError' || error.name === 'ProtocolError') {
    const closed = code === CONNECTION_CLOSED.code && error.message.endsWith(CONNECTION_CLOSED.message);
    return closed || code === TIMED_OUT ? 'lost' : 'answered';
  }
  if (UNAUTHORISED.includes(error.constructor.name) || WHILE_SIGNING_IN in error) return 'refused';
  const status = statusOf(error);
  // The protocol answers an expired session with 404, and many servers with 400.
  if (status === 400 || status === 404) return 'unsent';
  if (status !== undefined) return status < 500 && status !== 408 && status !== 499 ? 'refused' : 'lost';
  const unreached = [error, error.cause].some((each) => isObject(each) && UNREACHED.includes(String(each.code)));
  return unreached || error.message === 'Not connected' ? 'unsent' : 'lost';
}

export function statusOf(error: Error): number | undefined {
  const { status, code } = error as { status?: unknown; code?: unknown };
  const stated = Number(SSE_STATUS.exec(error.message)?.[1]);
  return [status, code, stated].find(
    (value): value is number => typeof value === 'number' && value >= 400 && value < 600,
  );
}

/** `fetch` keeps its reason in `cause`, and the HTTP transports leave the status out of their messages. */
export function reasonOf(error: unknown): string {
  if (!isError(error)) return describe(error);
  const status = statusOf(error);
  const detail = status ? `HTTP ${status}` : isError(error.cause) ? describe(error.cause) : '';
  return detail && !SSE_STATUS.test(error.message) ? `${describe(error)} (${detail})` : describe(error);
}
