import type { IncomingMessage, ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';

export interface Listening {
  /** A client's `baseURL`, such as `http://127.0.0.1:49152`. */
  url: string;
  /** Stops the server and drops its open connections. */
  close(): Promise<void>;
}

type Fetch = (url: string, init: RequestInit) => Promise<Response>;

/** Serves a `fetch` function on a free loopback port. */
export async function listen(fetch: Fetch): Promise<Listening> {
  // Named through a variable, so that a bundler for the browser does not try to resolve it.
  const specifier = 'node:http';
  const http: typeof import('node:http') = await import(/* webpackIgnore: true */ /* @vite-ignore */ specifier);
  const server = http.createServer((request, response) => {
    // The client should get what was written before the drop. `destroy` would discard it, so the socket is ended.
    relay(fetch, request, response).catch(() => response.socket?.end());
  });
  await new Promise<void>((resolve, reject) => server.once('error', reject).listen(0, '127.0.0.1', resolve));
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

async function relay(fetch: Fetch, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const gone = new AbortController();
  response.once('close', () => gone.abort());
  let body = '';
  for await (const chunk of request.setEncoding('utf8')) body += chunk;
  const headers = Object.entries(request.headers).map(([name, value]): [string, string] => [name, String(value)]);
  const answer = await fetch(`http://127.0.0.1:${request.socket.localPort}${request.url}`, {
    method: request.method,
    headers,
    body,
    signal: gone.signal,
  });
  response.writeHead(answer.status, Object.fromEntries(answer.headers)).flushHeaders();
  for await (const chunk of answer.body ?? []) await new Promise((written) => response.write(chunk, written));
  response.end();
}
