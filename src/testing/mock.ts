import { Anthropic } from '@anthropic-ai/sdk';
import { Api, type MockOptions, type Script } from './api.js';
import type { MockBatch } from './batches.js';
import type { Bill } from './bill.js';
import { type Listening, listen } from './listen.js';
import type { MockRequest } from './script.js';

export type { MockOptions };

export interface MockClaude {
  /** Give this to any official client as its `fetch`. It never touches the network. */
  fetch(input: string | URL | Request, init?: RequestInit): Promise<Response>;
  /** A real first-party client on that `fetch`. It takes no key, address or header from the environment. */
  client(): Anthropic;
  /** Serves the mock on a loopback port, for other processes. Needs Node. */
  listen(): Promise<Listening>;
  /** Turn and summary requests, in order. An item of a batch joins them when it is answered. */
  readonly requests: MockRequest[];
  /** `count_tokens` requests, in order. */
  readonly counts: MockRequest[];
  /** Requests that only kept the cache warm, in order. */
  readonly refreshes: MockRequest[];
  /** The message batches that were created, in order. */
  readonly batches: MockBatch[];
  /** The requests, of any kind, that broke one of the API's rules. Scripted errors are not among them. */
  readonly rejected: MockRequest[];
  /** What the API would have charged so far. */
  readonly bill: Readonly<Bill>;
}

/**
 * A scripted Claude API that sits under the real SDK, and rejects what the API rejects. Each step of `script` answers
 * one request; a function answers them all.
 */
export function mockClaude(script: Script, options: MockOptions = {}): MockClaude {
  const api = new Api(script, options);
  const fetch: MockClaude['fetch'] = async (input, init = {}) => {
    const request = input instanceof Request ? input : undefined;
    const signal = init.signal ?? request?.signal;
    const body = init.body ?? request?.body;
    const raw = typeof body === 'string' ? body : await new Response(body).text();
    signal?.throwIfAborted();
    const url = new URL(request?.url ?? String(input));
    const method = (init.method ?? request?.method ?? 'GET').toUpperCase();
    return api.answer({ method, url, headers: new Headers(init.headers ?? request?.headers), raw }, signal);
  };
  const { requests, counts, refreshes, batches, rejected, bill } = api;
  return {
    fetch,
    client: () => newClient(fetch),
    listen: () => listen(fetch),
    requests,
    counts,
    refreshes,
    batches,
    rejected,
    bill,
  };
}

function newClient(fetch: MockClaude['fetch']): Anthropic {
  return new Anthropic({
    fetch,
    apiKey: 'mock-key',
    webhookKey: null,
    baseURL: 'https://mock-claude.invalid',
    logLevel: 'warn',
    defaultHeaders: withoutCustomHeaders(),
    dangerouslyAllowBrowser: true,
  });
}

/** The SDK always adds the headers in `ANTHROPIC_CUSTOM_HEADERS`, unless each is overridden by name. */
function withoutCustomHeaders(): Record<string, undefined> {
  const lines = globalThis.process?.env?.ANTHROPIC_CUSTOM_HEADERS?.split('\n') ?? [];
  return Object.fromEntries(lines.map((line) => [line.replace(/:.*/s, '').trim(), undefined]));
}
