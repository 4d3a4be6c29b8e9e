// One connection to one server, from its start to its end.
import type { ChildProcess } from 'node:child_process';
import { existsSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';
import type { AuthProvider, Transport } from '@modelcontextprotocol/client';
import { loadPeer } from '../util/peer.js';
import { CONNECTION_CLOSED, MAX_DELAY_MS, type McpClient } from './client.js';
import { endProcessTree } from './processes.js';
import type { Target } from './target.js';

export interface Link {
  client: McpClient;
  connect(): Promise<void>;
  /** The end of what a stdio server wrote to its standard error. */
  log(): string;
  /** Never rejects. Every call waits for the same end. */
  close(): Promise<void>;
}

/** `probe` looks for protocol 2026-07-28 or later, in place of the handshake that earlier versions begin with. */
export type NewLink = (target: Target, listeners: Listeners, probe: boolean) => Link;

export interface Listeners {
  onClose(): void;
  onToolsChanged(): void;
}

type Sdk = typeof import('@modelcontextprotocol/client') & typeof import('@modelcontextprotocol/client/stdio');

/** The client's default of 10 MiB drops the connection at a result that the loop would simply have cut. */
const MAX_MESSAGE_BYTES = 128 * 2 ** 20;
const MAX_LOG_CHARS = 20_000;
/** How long to wait for an HTTP server to confirm the end of a session. */
const END_SESSION_MS = 2000;
/** Time to read what a server wrote just before it ended. */
const DRAIN_MS = 250;

export async function loadLinks(): Promise<NewLink> {
  const load = async (): Promise<Sdk> => ({
    ...(await import('@modelcontextprotocol/client')),
    ...(await import('@modelcontextprotocol/client/stdio')),
  });
  const sdk = await loadPeer(load, '@modelcontextprotocol/client', 'connectMcp()');
  return (target, { onClose, onToolsChanged }, probe) => {
    const client = new sdk.Client(
      { name: 'stopwise', version: '1' },
      {
        versionNegotiation: { mode: probe ? 'auto' : 'legacy' },
        // From revision 2026-07-28 a client must subscribe, which this option does.
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: onToolsChanged } },
      },
    );
    // Some servers send this without having declared that they would.
    client.setNotificationHandler('notifications/tools/list_changed', onToolsChanged);
    client.onclose = onClose;
    const { transport, log = () => '' } = target.type === 'stdio' ? stdio(sdk, target) : remote(sdk, target);
    return {
      client,
      connect: () => client.connect(transport, { timeout: MAX_DELAY_MS }),
      log,
      close: () => transport.close(),
    };
  };
}

interface Wire {
  transport: Transport;
  log?: () => string;
}

/** After a failed handshake the client closes its transport itself, so our cleanup must be part of that `close`. */
function closeWith(transport: Transport, end: (close: () => Promise<void>) => Promise<void>): void {
  const close = transport.close.bind(transport);
  let ended: Promise<void> | undefined;
  transport.close = () => (ended ??= end(close).catch(() => {}));
}

function stdio(sdk: Sdk, { command, args, env, cwd }: Extract<Target, { type: 'stdio' }>): Wire {
  // Node would report this as a missing command.
  if (cwd && !existsSync(cwd)) throw new Error(`Its cwd, ${cwd}, does not exist.`);
  const transport = new sdk.StdioClientTransport({
    command,
    args,
    env,
    cwd,
    stderr: 'pipe',
    maxBufferSize: MAX_MESSAGE_BYTES,
  });
  let log = '';
  (transport.stderr as Readable).setEncoding('utf8').on('data', (text: string) => {
    log = (log + text).slice(-MAX_LOG_CHARS);
  });
  const start = transport.start.bind(transport);
  transport.start = async () => {
    await start();
    // The transport offers no other way to its process.
    const { _process: child } = transport as unknown as { _process?: ChildProcess };
    child?.once('exit', () => void releasePipes(child));
  };
  closeWith(transport, (close) => (transport.pid ? endProcessTree(transport.pid, close) : close()));
  return { transport, log: () => stripVTControlCharacters(log) };
}

/** The client notices that a server has exited only when its pipes close, and a child process can keep them open. */
async function releasePipes({ stdout, stderr }: ChildProcess): Promise<void> {
  await sleep(DRAIN_MS, undefined, { ref: false });
  // If the event loop was blocked, this timer fires before the pipes are read. `setImmediate` waits for that read.
  setImmediate(() => {
    stdout?.destroy();
    stderr?.destroy();
  });
}

function remote(sdk: Sdk, { type, url, headers, auth }: Exclude<Target, { type: 'stdio' }>): Wire {
  const watched = (address: string | URL, init?: RequestInit): Promise<Response> => {
    auth?.onHeader(new Headers(init?.headers).get('authorization') ?? '');
    return fetch(address, init);
  };
  const options = {
    requestInit: { headers },
    ...(auth && { authProvider: auth.provider as AuthProvider, fetch: watched }),
  };
  if (type === 'sse') {
    const transport = new sdk.SSEClientTransport(url, options);
    closeWith(transport, (close) => close());
    // An SSE session ends with its stream. The transport would reconnect to a new session with no handshake, so close it.
    transport.onerror = (error) => void (error instanceof sdk.SseError && transport.close());
    return { transport };
  }
  const transport = new sdk.StreamableHTTPClientTransport(url, options);
  const send = transport.send.bind(transport);
  // When a response's stream ends with no answer, the client would wait for ever. It ignores a second answer.
  transport.send = (message, options) => {
    if (!sdk.isJSONRPCRequest(message)) return send(message, options);
    const onRequestStreamEnd = (): void =>
      transport.onmessage?.({ jsonrpc: '2.0', id: message.id, error: CONNECTION_CLOSED });
    return send(message, { onRequestStreamEnd, ...options });
  };
  closeWith(transport, (close) => {
    const ended = Promise.race([transport.terminateSession(), sleep(END_SESSION_MS, undefined, { ref: false })]);
    return ended.then(close, close);
  });
  return { transport };
}
