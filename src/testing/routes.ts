// Reads each platform's form of a request as the first-party one.

import { parseOr } from './events.js';
import type { MockRequest } from './script.js';
import { asArray, asObject, asString, isObject, type Json, type Platform } from './wire.js';

/** An HTTP request. */
export interface Call {
  method: string;
  url: URL;
  headers: Headers;
  raw: string;
}

export interface Incoming {
  request: MockRequest;
  platform: Platform;
  /** The body as it came. */
  raw: string;
  /** Whether the body was a JSON object. */
  parsed: boolean;
  /** The API version that the client asked for. */
  version: string;
  /** Whether the endpoint is tied to one region, which costs 10% more. */
  regional: boolean;
}

const FIRST_PARTY = /\/v1\/messages(?:(\/count_tokens)|\/batches)?$/;
const BEDROCK = /\/model\/(.+)\/(invoke|invoke-with-response-stream|count-tokens)$/;
const VERTEX = /\/locations\/([^/]+)\/publishers\/anthropic\/models\/(.+):(?:rawPredict|streamRawPredict)$/;
const CREDENTIALS = /authorization|api-key|token|cookie/;

/** Nothing, if the platform serves no such path. With none chosen, the path says which it is. */
export function route({ url, headers, raw }: Call, chosen: Platform | undefined): Incoming | undefined {
  const path = url.pathname;
  const json = parseOr(raw, undefined);
  const found = readPath(path, asObject(json), chosen);
  if (!found || found.platform !== (chosen ?? found.platform)) return undefined;
  const { anthropic_version, anthropic_beta, ...body } = found.body;
  const betas = anthropic_beta ? asArray(anthropic_beta) : (headers.get('anthropic-beta')?.split(',') ?? []);
  const request: MockRequest = {
    kind: found.count ? 'count' : kindOf(headers, body),
    path,
    headers: Object.fromEntries([...headers].filter(([name]) => !CREDENTIALS.test(name))),
    betas: betas.map((beta) => asString(beta).trim()).filter(Boolean),
    body: body as unknown as MockRequest['body'],
  };
  const version = asString(anthropic_version ?? headers.get('anthropic-version'));
  return { request, platform: found.platform, raw, parsed: isObject(json), version, regional: found.regional };
}

function kindOf(headers: Headers, body: Json): MockRequest['kind'] {
  const purpose = headers.get('x-stopwise-request');
  if (purpose === 'refresh' || body.max_tokens === 0) return 'refresh';
  return purpose === 'summary' ? 'summary' : 'turn';
}

function readPath(
  path: string,
  body: Json,
  chosen: Platform | undefined,
): { platform: Platform; body: Json; count: boolean; regional: boolean } | undefined {
  const [, id, action] = BEDROCK.exec(path) ?? [];
  if (id) {
    const model = decodeURIComponent(id);
    const count = action === 'count-tokens';
    const stream = action === 'invoke-with-response-stream' ? { stream: true } : {};
    const inner = count ? unwrapCount(body) : body;
    return { platform: 'bedrock', body: { ...inner, model, ...stream }, count, regional: isRegional(model) };
  }
  const [, region, name] = VERTEX.exec(path) ?? [];
  if (name) {
    const count = name === 'count-tokens';
    const model = count ? body.model : decodeURIComponent(name);
    return { platform: 'vertex', body: { ...body, model }, count, regional: region !== 'global' };
  }
  const match = FIRST_PARTY.exec(path);
  if (!match || chosen === 'bedrock' || chosen === 'vertex') return undefined;
  return {
    platform: chosen ?? 'anthropic',
    body,
    count: Boolean(match[1]),
    regional: isRegional(asString(body.model)),
  };
}

/** Ids such as `us.anthropic.…`, alone or in an ARN. */
const isRegional = (model: string): boolean => /(?:^|\/)(?!global\.)[a-z-]+\.anthropic\./.test(model);

/** Bedrock counts a whole InvokeModel body, to which the client has added a `max_tokens`. */
function unwrapCount(body: Json): Json {
  const base64 = asString(asObject(asObject(body.input).invokeModel).body);
  const bytes = Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
  const { max_tokens, ...inner } = asObject(parseOr(new TextDecoder().decode(bytes), {}));
  return inner;
}

/** The id under which a model answers, which lacks the platform's prefixes and suffixes. */
export function answeringId(model: string): string {
  return model
    .replace(/^.*anthropic\./, '')
    .replace(/-v\d+(:\d+)?$/, '')
    .replace('@', '-');
}
