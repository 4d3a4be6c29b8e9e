// The API checks every tool's schema against JSON Schema 2020-12, and one failure rejects the whole request.
// Older dialects are translated. A keyword that means nothing is dropped: the server still checks its own input.
import type { JsonSchema } from '../tools/schema.js';
import { copy, isObject, parse } from '../util/json.js';

type Draft = Record<string, unknown>;
/** Gives the keyword's legal value, or `undefined` to drop it. */
type Mend = (value: unknown) => unknown;

const TYPES = new Map(
  Object.entries({
    string: 'str text',
    integer: 'int long',
    number: 'float double',
    boolean: 'bool',
    array: 'list',
    object: 'dict',
    null: 'none',
  }).flatMap(([type, aliases]) => [type, ...aliases.split(' ')].map((alias) => [alias, type] as const)),
);

const isString = (value: unknown): value is string => typeof value === 'string';
const only =
  (holds: (value: unknown) => boolean): Mend =>
  (value) =>
    holds(value) ? value : undefined;
const mapOf =
  (mend: Mend, keeps: (key: string) => boolean = () => true): Mend =>
  (value) => {
    if (!isObject(value)) return undefined;
    return Object.fromEntries(Object.entries(value).flatMap(([key, each]) => (keeps(key) ? [[key, mend(each)]] : [])));
  };

const names: Mend = (value) => (Array.isArray(value) ? [...new Set(value.filter(isString))] : undefined);
const schemas: Mend = (value) => (Array.isArray(value) && value.length > 0 ? value.map(subschema) : undefined);

const RULES: [keywords: string, mend: Mend][] = [
  ['items contains not if then else propertyNames contentSchema', optionalSchema],
  ['additionalProperties unevaluatedItems unevaluatedProperties', optionalSchema],
  ['allOf anyOf oneOf prefixItems', schemas],
  ['properties $defs definitions dependentSchemas', mapOf(subschema)],
  ['patternProperties', mapOf(subschema, isPattern)],
  ['dependentRequired', mapOf(names)],
  ['dependencies', mapOf((value) => names(value) ?? subschema(value))],
  ['required', names],
  ['type', typeOf],
  ['enum examples', only(Array.isArray)],
  ['minimum maximum exclusiveMinimum exclusiveMaximum', only(Number.isFinite)],
  ['multipleOf', only((value) => Number.isFinite(value) && Number(value) > 0)],
  ['minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains', only(isCount)],
  ['title description format contentEncoding contentMediaType $comment', only(isString)],
  ['uniqueItems deprecated readOnly writeOnly', only((value) => typeof value === 'boolean')],
  ['pattern', only(isPattern)],
  ['$anchor', only((value) => isString(value) && /^[A-Za-z_][\w.-]*$/.test(value))],
  [
    '$ref',
    (value) => (isString(value) ? value.replace(/(?<!\/properties)\/items\/(\d+)/g, '/prefixItems/$1') : undefined),
  ],
  // These would change the dialect, or what a reference is relative to.
  ['$schema $id id $vocabulary $dynamicAnchor $dynamicRef $recursiveAnchor $recursiveRef', () => undefined],
];

const KEYWORDS = new Map(RULES.flatMap(([keywords, mend]) => keywords.split(' ').map((keyword) => [keyword, mend])));

/** Throws, with the reason, if the model could not be told what the tool takes. */
export function normalise(given: unknown): JsonSchema {
  const root = isString(given) ? parse(given) : (given ?? {});
  if (!isObject(root)) throw new Error('Its inputSchema is not an object.');
  const schema = copy(subschema(copy(root))) as JsonSchema;
  const all = within(schema);
  const broken = all.find(({ $ref }) => isString($ref) && !resolves($ref, schema, all));
  if (broken) throw new Error(`Its inputSchema refers to ${JSON.stringify(broken.$ref)}, which it does not hold.`);
  return schema;
}

function subschema(given: unknown): unknown {
  if (typeof given === 'boolean') return given;
  // A bare type's name is a common shorthand.
  if (!isObject(given)) return isString(given) ? subschema({ type: given }) : {};
  const mended = Object.entries(modernised(given)).map(([keyword, value]) => {
    const mend = KEYWORDS.get(keyword);
    return [keyword, mend ? mend(value) : value];
  });
  return Object.fromEntries(mended);
}

function optionalSchema(value: unknown): unknown {
  return value === null || value === undefined ? undefined : subschema(value);
}

/** The forms of drafts 3 to 7 and of OpenAPI 3.0. */
function modernised(given: Draft): Draft {
  const { additionalItems, nullable, ...schema } = given;
  if (Array.isArray(given.items)) Object.assign(schema, { prefixItems: given.items, items: additionalItems });
  if (given.exclusiveMinimum === true) Object.assign(schema, { exclusiveMinimum: given.minimum, minimum: undefined });
  if (given.exclusiveMaximum === true) Object.assign(schema, { exclusiveMaximum: given.maximum, maximum: undefined });
  if (nullable === true && given.type) schema.type = [given.type, 'null'].flat();
  const properties = Object.entries(isObject(given.properties) ? given.properties : {});
  const marked = properties.flatMap(([name, each]) => (isObject(each) && each.required === true ? name : []));
  if (marked.length > 0) schema.required = [given.required, marked].flat();
  return schema;
}

function typeOf(value: unknown): unknown {
  const types = [...new Set([value].flat().map((each) => TYPES.get(String(each).toLowerCase())))];
  if (value === null || types.length === 0 || types.includes(undefined)) return undefined;
  return Array.isArray(value) ? types : types[0];
}

function isCount(value: unknown): boolean {
  return Number.isInteger(value) && Number(value) >= 0;
}

/** A pattern in another language's dialect, such as `(?P<name>…)`, would make every call fail its check. */
function isPattern(value: unknown): boolean {
  try {
    return isString(value) && Boolean(new RegExp(value, 'u'));
  } catch {
    return false;
  }
}

/** Every object that could be a schema. Sample values are data, whatever keys they have. */
function within(value: unknown, named = false): Draft[] {
  if (Array.isArray(value)) return value.flatMap((each) => within(each));
  if (!isObject(value)) return [];
  if (named) return Object.values(value).flatMap((each) => within(each));
  const inner = Object.entries(value).filter(
    ([key]) => !['const', 'default', 'enum', 'example', 'examples'].includes(key),
  );
  return [value, ...inner.flatMap(([key, each]) => within(each, ['properties', '$defs', 'definitions'].includes(key)))];
}

function resolves(ref: string, root: JsonSchema, all: readonly Draft[]): boolean {
  if (!/^#(\/|$)/.test(ref)) return all.some(({ $anchor }) => $anchor && `#${$anchor}` === ref);
  const target = targetOf(ref, root);
  return isObject(target) || typeof target === 'boolean';
}

/** What a JSON pointer such as `#/$defs/a` refers to. */
export function targetOf(ref: string, root: JsonSchema): unknown {
  const steps = decodeURIComponent(ref).split('/').slice(1);
  const keys = steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
  return keys.reduce<unknown>((parent, key) => (parent as Draft | null | undefined)?.[key], root);
}

const HEADER = 'x-mcp-header';

/**
 * Over HTTP, revision 2026-07-28 also sends marked arguments as headers, and forbids a tool whose marks are invalid.
 * Each must be a distinct header's name, on a string, integer or boolean that `properties` alone lead to.
 */
export function hasSoundHeaders(schema: unknown): boolean {
  const below = (parent: unknown): Draft[] =>
    Object.values(isObject(parent) && isObject(parent.properties) ? parent.properties : {})
      .filter(isObject)
      .flatMap((property) => [property, ...below(property)]);
  const allowed = new Set(below(schema).filter(({ type }) => /^(string|integer|boolean)$/.test(String(type))));
  const marked = within(schema).filter((each) => HEADER in each);
  const headers = marked.map((each) => (allowed.has(each) && isString(each[HEADER]) ? each[HEADER].toLowerCase() : ''));
  return headers.every((name, i) => /^[\w!#$%&'*+.^`|~-]+$/.test(name) && headers.indexOf(name) === i);
}
