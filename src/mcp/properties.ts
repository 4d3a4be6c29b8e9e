// The API takes only letters, digits, `_`, `.` and `-` in the names of a tool's properties. Servers made from OpenAPI
// have others, such as `$filter` and `DateSent<`. The model is shown a legal name, and the server gets its own back.
import type { JsonSchema } from '../tools/schema.js';
import { defined, isObject } from '../util/json.js';
import { fingerprint } from '../util/text.js';
import { targetOf } from './schema.js';

const LEGAL = /^[\w.-]{1,64}$/;
const SIGNS: Record<string, string> = { '<': '_lt', '>': '_gt', '<=': '_lte', '>=': '_gte', '!=': '_ne' };
const COMBINATORS = ['allOf', 'anyOf', 'oneOf'];
const CONDITIONS = ['not', 'if', 'then', 'else'];
const MAX_NESTING = 20;

export interface Renamed {
  schema: JsonSchema;
  /** The server's name for each property that the model knows by another. */
  originals: Map<string, string>;
}

export function withLegalNames(root: JsonSchema): Renamed {
  const names = new Set<string>();
  atRoot(root, root, (name) => {
    names.add(name);
    return name;
  });
  const aliases = new Map<string, string>();
  for (const name of [...names].filter((each) => !LEGAL.test(each)).sort()) {
    const spelt = name.replace(/[<>]=?|!=/g, (sign) => SIGNS[sign] ?? sign).normalize('NFKD');
    const plain = spelt
      .replace(/\p{M}/gu, '')
      .replace(/[^\w.-]+/g, '_')
      .replace(/^_|_$/g, '');
    const alias =
      LEGAL.test(plain) && !names.has(plain) ? plain : `${plain.slice(0, 55)}_${fingerprint(name).slice(0, 8)}`;
    aliases.set(name, alias);
    names.add(alias);
  }
  const schema = aliases.size > 0 ? (atRoot(root, root, (name) => aliases.get(name) ?? name) as JsonSchema) : root;
  return { schema, originals: new Map([...aliases].map(([name, alias]) => [alias, name])) };
}

export const withOriginalNames = (input: unknown, { originals }: Renamed): unknown =>
  isObject(input)
    ? Object.fromEntries(Object.entries(input).map(([name, value]) => [originals.get(name) ?? name, value]))
    : input;

/** Renames in every schema that applies to the input itself. A reference is copied in, since others may share it. */
function atRoot(schema: unknown, root: JsonSchema, rename: (name: string) => string, depth = 0): unknown {
  if (!isObject(schema) || depth > MAX_NESTING) return schema;
  const inner = (part: unknown): unknown => atRoot(part, root, rename, depth + 1);
  const { $ref, ...own } = schema;
  const target = typeof $ref === 'string' ? targetOf($ref, root) : undefined;
  if (isObject(target) && target !== root) return inner({ ...target, ...own });
  const renamed: Record<string, unknown> = { ...schema };
  if (isObject(own.properties)) {
    const properties = Object.entries(own.properties).map(([name, property]) => {
      if (rename(name) === name || !isObject(property)) return [rename(name), property];
      // The tool's description is likely to use the server's name.
      const description = [property.description, `Also called ${JSON.stringify(name)}.`].filter(Boolean).join(' ');
      return [rename(name), { ...property, description }];
    });
    renamed.properties = Object.fromEntries(properties);
  }
  if (Array.isArray(own.required)) renamed.required = own.required.map(rename);
  for (const keyword of COMBINATORS) renamed[keyword] = (own[keyword] as unknown[] | undefined)?.map(inner);
  for (const keyword of CONDITIONS) renamed[keyword] = inner(own[keyword]);
  return defined(renamed);
}
