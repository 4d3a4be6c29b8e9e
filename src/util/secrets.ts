import { isObject } from './json.js';
import { redact } from './text.js';

/** Any JSON value, with the secrets taken out of all its strings. A value that has none is returned as it is. */
export function redactAll<T>(value: T, secrets: readonly string[]): T {
  return secrets.length > 0 && holdsAny(value, secrets)
    ? JSON.parse(JSON.stringify(value), (_, field) => (typeof field === 'string' ? redact(field, secrets) : field))
    : value;
}

function holdsAny(value: unknown, secrets: readonly string[]): boolean {
  if (typeof value === 'string') return secrets.some((secret) => value.includes(secret));
  const parts = Array.isArray(value) ? value : isObject(value) ? Object.values(value) : [];
  return parts.some((part) => holdsAny(part, secrets));
}
