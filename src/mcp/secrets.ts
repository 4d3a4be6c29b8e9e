// Which values in a server's configuration are secrets. Servers and HTTP clients repeat what they were given, so
// these are redacted from all that they say.
import { redact } from '../util/secrets.js';
import type { Setting } from './variables.js';

export type Hide = (text: string) => string;

const SECRET_NAME =
  /key|token(?!s)|secret|passw|passphrase|credential|cookie|auth(?!or(?!i))|\b(pass|pwd|pat|dsn|sig)\b/i;
const CREDENTIAL = /\b(?:Bearer|Basic|Token) +([\w.~+/=-]+)/gi;
/** One field of a connection string, or of JSON, inside a single value. */
const FIELD = /([\w-]{1,64})(?:=|": *")([^";& ]+)(?=$|[";&]| \w+=)/g;
const RANDOM_RUN = /[a-z\d]{16,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/gi;
const PATH = /^([/~.]|[a-z]:[\\/])/i;
/** A shorter value would match all over ordinary text. */
const SHORTEST = 6;
const TOKENS_KEPT = 20;

/**
 * Results lose only what looks like a secret: hiding `NODE_ENV=production` or a folder's name would corrupt the files
 * that a tool reads. The report of a failed start or connection is no such data, so it loses every value from `env`,
 * `headers` and `url` but paths.
 */
export function hiders(settings: readonly Setting[]): {
  inResults: Hide;
  inFailures: Hide;
  learn(header: string): void;
} {
  const secrets = settings.flatMap(secretsIn);
  const values = settings.flatMap(([name, value]) => (name.startsWith('-') || PATH.test(value) ? [] : value));
  const [inResults, inFailures] = [hider(secrets), hider([...secrets, ...values])];
  // An OAuth provider's tokens are known only once they are sent.
  let headers: string[] = [];
  let inTokens: Hide = String;
  return {
    inResults: (text) => inResults(inTokens(text)),
    inFailures: (text) => inFailures(inTokens(text)),
    learn(header) {
      if (headers.includes(header)) return;
      headers = [...headers, header].slice(-TOKENS_KEPT);
      inTokens = hider(headers.flatMap((value) => secretsIn(['authorization', value])));
    },
  };
}

function secretsIn([name, value]: Setting): string[] {
  const named = isSecretName(name);
  if (value.includes('://') && URL.canParse(value)) return [...(named ? [value] : []), ...secretsInUrl(new URL(value))];
  const tokens = Array.from(value.matchAll(CREDENTIAL), ([, token = '']) => token);
  const fields = Array.from(value.matchAll(FIELD)).flatMap(([, key = '', field = '']) =>
    isSecretName(key) ? field : [],
  );
  return [...(named || isRandom(value) ? [value] : []), ...tokens, ...fields];
}

function secretsInUrl({ protocol, username, password, pathname, searchParams }: URL): string[] {
  // Web APIs take a key in the place of a user's name.
  const login = password || (protocol.startsWith('http') ? username : '');
  const parts = [login, ...[username, ...pathname.split('/')].filter(isRandom)];
  return [...parts, ...parts.map(decoded), ...[...searchParams].flatMap(secretsIn)];
}

const isSecretName = (name: string): boolean => name !== 'PWD' && SECRET_NAME.test(name.replaceAll('_', ' '));

function isRandom(value: string): boolean {
  return !PATH.test(value) && (value.match(RANDOM_RUN) ?? []).some((run) => /\d/.test(run) && /[a-z]/i.test(run));
}

function hider(values: readonly string[]): Hide {
  const secrets = values.map((value) => value.trim()).filter((value) => value.length >= SHORTEST);
  return (text) => redact(text, secrets);
}

/** A `%` that begins no escape stands for itself, as it does in a password that was pasted in. */
export const decoded = (part: string): string =>
  new URLSearchParams(`v=${part.replace(/[+&]/g, encodeURIComponent)}`).get('v') ?? part;
