// Names that the API takes. A stored run refers to tools by name, so a name never depends on which servers are up.
import { fingerprint } from '../util/text.js';

const MAX_LENGTH = 64;

const legal = (name: string): string => name.replace(/[^\w-]+/g, '_');
const tag = (...names: string[]): string => fingerprint(JSON.stringify(names)).slice(0, 8);

/** A prefix holds no `__` and does not end in `_`, so two servers cannot spell the same name between them. */
const stem = (server: string): string => legal(server).replace(/_+/g, '_').replace(/^_|_$/g, '');

/** If two names are equal once cleaned, the one that was already clean keeps its name, and the other gets a tag. */
function clashes(name: string, all: readonly string[], clean: (name: string) => string): boolean {
  const cleaned = clean(name);
  return cleaned !== name && all.some((other) => other !== name && clean(other) === cleaned);
}

/** `servers` is every name in the configuration. */
export function prefixOf(server: string, servers: readonly string[]): string {
  return clashes(server, servers, stem) ? stem(`${server}_${tag(server)}`) : stem(server);
}

/** `prefix__tool`. A tag goes in the middle where it must, so that the tool's own name stays at the end. */
export function nameOf(prefix: string, tool: string, siblings: readonly string[]): string {
  const plain = prefix ? `${prefix}__${legal(tool)}` : legal(tool);
  if (plain.length <= MAX_LENGTH && !clashes(tool, siblings, legal)) return plain;
  const mark = `${tag(prefix, tool)}__`;
  const end = mark + legal(tool).slice(mark.length - MAX_LENGTH);
  const start = stem(prefix.slice(0, Math.max(0, MAX_LENGTH - end.length - 1)));
  return start ? `${start}_${end}` : end;
}
