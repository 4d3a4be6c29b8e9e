// The calls to the Message Batches API.
import type { Anthropic } from '@anthropic-ai/sdk';
import type { BetaMessage } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import type { Client } from '../../claude/client.js';
import { classify } from '../../claude/errors.js';
import { quoteInexact } from '../../claude/flaws.js';
import type { Body } from '../../util/api.js';
import { defined, omit } from '../../util/json.js';
import { Scope } from '../../util/scope.js';

/** What has become of a request that was meant for a batch. */
export type News =
  /** It has no result yet. */
  | { type: 'pending'; batchId: string | undefined }
  /** `exact` is the message with the numbers that parsing would change as strings. */
  | { type: 'answered'; message: BetaMessage; exact: BetaMessage; tookMs: number }
  | { type: 'failed'; error: unknown }
  /** No batch holds it, so it cost nothing. */
  | { type: 'unsent' }
  /** It may have been billed, but its result cannot be had. */
  | { type: 'lost' };

/** Where batches are kept. */
export interface Account {
  client: Client;
  workspace: string | undefined;
}

/** These parameters belong to a batch, and not to the requests in it. */
const OF_BATCH = ['betas', 'workspace_id', 'user_profile_id'] as const;
export type BatchSettings = Pick<Body, (typeof OF_BATCH)[number]>;

export const batchSettingsOf = ({ betas, workspace_id, user_profile_id }: Body): BatchSettings =>
  defined({ betas, workspace_id, user_profile_id }) as BatchSettings;

/** A batch may be 256 MB, which takes a while to send or to fetch. */
const TIMEOUT_MS = 600_000;
/** A batch is created within this time of its tickets, even by the API's clock. */
export const CREATED_WITHIN_MS = 20 * 60_000;
const CLOCK_SKEW_MS = 5 * 60_000;

const apiOf = (client: Client) => (client as Anthropic).beta.messages.batches;

/** Each call is sent once, since a repeated creation would be a second batch, and is bounded in time. */
async function call<T>(parent: Scope, work: (options: { signal: AbortSignal; maxRetries: 0 }) => PromiseLike<T>) {
  const scope = new Scope(parent).expireIn(TIMEOUT_MS);
  try {
    return await scope.race(work({ signal: scope.signal, maxRetries: 0 }));
  } finally {
    scope.close();
  }
}

/** Resolves to the batch's id. `bodies` are by the id of each ticket. */
export async function createBatch(client: Client, settings: BatchSettings, bodies: Map<string, Body>): Promise<string> {
  const requests = [...bodies].map(([custom_id, body]) => ({ custom_id, params: omit(body, ...OF_BATCH) }));
  // Nothing stops this call, because only its answer says whether there is a batch to collect.
  const { id } = await call(new Scope(), (options) =>
    apiOf(client).create({ ...settings, requests } as never, options),
  );
  if (typeof id !== 'string') throw new Error('The answer holds no batch.');
  return id;
}

export async function cancelBatch({ client, workspace }: Account, id: string): Promise<void> {
  await call(new Scope(), (options) => apiOf(client).cancel(id, defined({ workspace_id: workspace }), options));
}

/** The ids of the batches that could hold tickets from between these times, or nothing if batches cannot be listed. */
export async function batchesBetween(account: Account, first: number, last: number, scope: Scope) {
  const params = { limit: 1000, ...defined({ workspace_id: account.workspace }) };
  try {
    return await call(scope, async (options) => {
      const ids: string[] = [];
      // The newest comes first.
      for await (const { id, created_at } of apiOf(account.client).list(params, options)) {
        const at = Date.parse(created_at);
        if (at < first - CLOCK_SKEW_MS) break;
        if (at <= last + CREATED_WITHIN_MS) ids.push(id);
      }
      return ids;
    });
  } catch (error) {
    if (scope.reason || classify(error).cure === 'wait') throw error;
    return undefined;
  }
}

/** A look for the results of some tickets, which can be repeated until `ids` is empty. */
export interface Search {
  account: Account;
  tickets: { has(id: string): boolean };
  /** The batches that may hold them, and that have yet to be read. */
  ids: Set<string>;
  found: Map<string, News>;
  /** A batch had been deleted, or its results had expired, so a ticket that is not found may have been billed. */
  isIncomplete: boolean;
}

/** Reads each batch that has ended. */
export async function advance(search: Search, scope: Scope): Promise<void> {
  const { client, workspace } = search.account;
  const params = defined({ workspace_id: workspace });
  for (const id of search.ids) {
    try {
      const batch = await call(scope, (options) => apiOf(client).retrieve(id, params, options));
      if (batch.processing_status !== 'ended') continue;
      await readResults(search, id, Date.parse(batch.ended_at ?? '') - Date.parse(batch.created_at) || 0, scope);
    } catch (error) {
      if (classify(error).status !== 404) throw error;
      search.isIncomplete = true;
    }
    search.ids.delete(id);
  }
}

function readResults({ account, tickets, found }: Search, id: string, tookMs: number, scope: Scope): Promise<void> {
  // The SDK's own method would send the key to whatever `results_url` says, past any gateway, and round long numbers.
  const path = `/v1/messages/batches/${encodeURIComponent(id)}/results`;
  const headers = defined({ 'anthropic-workspace-id': account.workspace });
  return call(scope, async (options) => {
    const { body } = await (account.client as Anthropic).get(path, { ...options, headers }).asResponse();
    for await (const line of linesOf(body)) {
      const { custom_id, result } = JSON.parse(line);
      if (tickets.has(custom_id)) found.set(custom_id, newsOf(result, line, tookMs));
    }
  });
}

async function* linesOf(body: Response['body']): AsyncIterable<string> {
  let rest = '';
  for await (const text of (body?.pipeThrough(new TextDecoderStream()) ?? []) as AsyncIterable<string>) {
    const lines = text.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() as string;
    yield* lines.filter((line) => line.trim());
  }
  if (rest.trim()) yield rest;
}

function newsOf(result: { type: string; message: BetaMessage; error: unknown }, line: string, tookMs: number): News {
  const { type, message } = result;
  if (type === 'succeeded') {
    const quoted = quoteInexact(line);
    return { type: 'answered', message, exact: quoted === line ? message : JSON.parse(quoted).result.message, tookMs };
  }
  const why = type === 'canceled' ? 'The batch was canceled' : 'The batch expired';
  const error = type === 'errored' ? result.error : { type: 'api_error', message: `${why} before this request ran.` };
  // It has the shape of the SDK's errors, so that it is classified as they are.
  return { type: 'failed', error: Object.assign(new Error(JSON.stringify(error)), { error }) };
}
