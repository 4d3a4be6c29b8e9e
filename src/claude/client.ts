// What the loop needs of a client, and how it tells the official ones apart.

/**
 * Any official client. The type is structural, and loose about parameters, because each cloud package may bring its
 * own copy of the SDK.
 */
export interface Client {
  beta: { messages: { create(body: never, options?: never): unknown } };
}

/**
 * `aws` is Claude Platform on AWS, `bedrock` and `mantle` are `AnthropicBedrock` and `AnthropicBedrockMantle`, and
 * `google` is `AnthropicGoogleCloud`.
 */
export const PLATFORMS = ['anthropic', 'aws', 'bedrock', 'mantle', 'vertex', 'google', 'foundry'] as const;
export type Platform = (typeof PLATFORMS)[number];

export interface ModelInfo {
  /** The context window, in tokens. Default: the table's, else 200,000. */
  window?: number | undefined;
  /** The most output in one reply, in tokens. Default: the table's, else 32,000. */
  maxOutput?: number | undefined;
  /** In US dollars a million tokens. `cacheRead` defaults to a tenth of `input`. Default: the table's. */
  prices?: { input: number; output: number; cacheRead?: number | undefined } | undefined;
}

const fieldsOf = (client: Client): Record<string, unknown> => client as unknown as Record<string, unknown>;

/** Tells the clients apart by their fields, because a minifier renames their classes. */
export function platformOf(client: Client): Platform {
  if ('awsSecretKey' in client) return 'bedrock';
  if ('projectId' in client && 'region' in client) return 'vertex';
  if ('project' in client && 'location' in client) return 'google';
  if ('awsRegion' in client) return 'workspaceId' in client ? 'aws' : 'mantle';
  return 'resource' in client ? 'foundry' : 'anthropic';
}

export const regionOf = (client: Client): unknown => fieldsOf(client).region;

export function idleTimeoutOf(client: Client): number {
  const { streamIdleTimeout = 300_000 } = fieldsOf(client);
  return typeof streamIdleTimeout === 'number' && streamIdleTimeout > 0 ? streamIdleTimeout : Infinity;
}

/** Whether the client fetches its own tokens, so that a 401 may only mean that one has expired. */
export const renewsCredentials = (client: Client): boolean => Boolean(fieldsOf(client).credentials);

const SECRET_FIELDS = ['apiKey', 'authToken', 'accessToken', 'awsSecretKey', 'awsSecretAccessKey', 'awsSessionToken'];
const SHORTEST_SECRET = 10;
const ONE_OR_TWO_WORDS = /^([A-Z]?[a-z]{1,20}|[A-Z]{1,20})([-_ ]([A-Z]?[a-z]{1,20}|[A-Z]{1,20}))?$/;
/** Six consonants in a row suggest random letters, and a password that someone made up often holds one of these words. */
const SIGN_OF_SECRET = /[^aeiouy_ -]{6}|^sk[-_]|secret|passw|token|key/i;

/** A gateway that needs no key is given a word such as `placeholder`. Redacting that would garble honest text. */
function isPlaceholder(value: string): boolean {
  return value.length < SHORTEST_SECRET || (ONE_OR_TWO_WORDS.test(value) && !SIGN_OF_SECRET.test(value));
}

export function secretsOf(client: Client): string[] {
  const values = SECRET_FIELDS.map((name) => fieldsOf(client)[name]);
  return values.filter((value): value is string => typeof value === 'string' && !isPlaceholder(value));
}
