// A request that only renews the cache. The API takes no stream with `max_tokens: 0`.
import type { Anthropic } from '@anthropic-ai/sdk';
import type { Body } from '../util/api.js';
import type { Scope } from '../util/scope.js';
import type { Client } from './client.js';
import type { ApiUsage } from './cost.js';
import { asSent } from './send.js';

export async function sendRefresh(client: Client, body: Body, scope: Scope): Promise<ApiUsage | undefined> {
  const [sent, options] = asSent(client, body as Body & { stream?: false });
  const request = (client as Anthropic).beta.messages.create(sent, {
    ...options,
    signal: scope.signal,
    headers: { 'x-stopwise-request': 'refresh' },
  });
  // A gateway can answer with anything.
  return (await scope.race(request))?.usage;
}
