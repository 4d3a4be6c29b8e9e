// The one place where secrets are taken out of text.

const spellings = new WeakMap<object, string[]>();

/**
 * Each secret as it is, and as JSON or a URL would spell it. The longest come first, since replacing a secret that is
 * inside another would leave the rest of that one showing.
 */
function spellingsOf(secrets: readonly string[]): string[] {
  const known = spellings.get(secrets);
  if (known) return known;
  const all = secrets.flatMap((secret) => [
    secret,
    JSON.stringify(secret).slice(1, -1),
    encodeURIComponent(secret.toWellFormed()),
  ]);
  const sorted = [...new Set(all)].sort((a, b) => b.length - a.length);
  spellings.set(secrets, sorted);
  return sorted;
}

export function redact(text: string, secrets: readonly string[]): string {
  return spellingsOf(secrets).reduce((rest, spelling) => rest.replaceAll(spelling, '[redacted]'), text);
}

/** Any JSON value, with the secrets taken out of all its strings. A value that has none is returned as it is. */
export function redactAll<T>(value: T, secrets: readonly string[]): T {
  return secrets.length > 0 && holdsSecret(value, secrets)
    ? JSON.parse(JSON.stringify(value), (_, field) => (typeof field === 'string' ? redact(field, secrets) : field))
    : value;
}

/** Whether any string in a JSON value has something to redact. */
export function holdsSecret(value: unknown, secrets: readonly string[]): boolean {
  const all = spellingsOf(secrets);
  const holds = (part: unknown): boolean => {
    if (typeof part === 'string') return all.some((spelling) => part.includes(spelling));
    return typeof part === 'object' && part !== null && Object.values(part).some(holds);
  };
  return holds(value);
}

/** For addresses, whose passwords are not known beforehand. What is left can still be used, with PGPASSWORD. */
export const withoutPasswords = (text: string): string =>
  text
    .replace(/(postgres\w*:\/\/[^\s:/]*):.*@|(:\/\/[^\s:/]*):\S*@/gi, '$1$2@')
    .replace(/(password=)[^&\s]*/gi, '$1***');
