// A validator that strips or ignores a misspelt property lets a write run without it: `amount_cents` for an optional
// `amountCents` would refund the whole order. So an object that lists properties is closed, unless its schema opens it.
import { isObject, same } from '../util/json.js';
import { clip } from '../util/text.js';
import { unicodePattern } from './patterns.js';
import type { Check, JsonSchema } from './schema.js';
import { follow } from './wire-schema.js';

const MAX_LISTED = 10;

/** `check`, which also refuses the properties that `schema` does not know. */
export function closed(check: Check, schema: JsonSchema): Check {
  return async (value) => {
    const checked = await check(value);
    if (checked.problems !== undefined) return checked;
    const paths = unknownIn([schema], value, checked.value, schema).slice(0, MAX_LISTED);
    const lines = paths.map(
      (path) => `- ${clip(path, 200)}: This property is unknown. Check its spelling, or leave it out.`,
    );
    return paths.length > 0 ? { problems: lines.join('\n') } : checked;
  };
}

/** `value` has passed all of `schemas`, and the validator made `parsed` of it. */
function unknownIn(schemas: readonly unknown[], value: unknown, parsed: unknown, root: JsonSchema): string[] {
  if (typeof value !== 'object' || value === null) return [];
  const parts = schemas.flatMap((schema) => partsOf(schema, value, root, []));
  const lists = parts.some(({ properties }) => isObject(properties));
  const isOpen = parts.some((part) => Boolean(part.additionalProperties ?? part.unevaluatedProperties));
  // The schema alone cannot say which branch of a union the validator took, nor what a vague `jsonSchema` hides.
  const isVague = !lists || parts.some(({ anyOf, oneOf }) => anyOf ?? oneOf);
  const strips = isVague && isPlain(parsed) && Object.keys(parsed).every((key) => Object.hasOwn(value, key));

  return Object.entries(value).flatMap(([key, field]) => {
    const own = Array.isArray(value) ? parts.map((part) => itemOf(part, Number(key))) : parts.flatMap(named(key));
    const isUnknown = (lists && own.length === 0) || (strips && !Object.hasOwn(parsed, key));
    if (!Array.isArray(value) && !isOpen && isUnknown) return [key];
    const inner = own.length > 0 ? own : parts.map(({ additionalProperties }) => additionalProperties);
    const made = (parsed as Record<string, unknown> | undefined)?.[key];
    return unknownIn(inner, field, made, root).map((path) => `${key}.${path}`);
  });
}

const isPlain = (value: unknown): value is object => isObject(value) && value.constructor === Object;
const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** A schema, and all that it brings in for this value. `trail` holds those that led here, since a reference can circle. */
function partsOf(schema: unknown, value: object, root: JsonSchema, trail: readonly unknown[]): JsonSchema[] {
  if (!isObject(schema) || trail.includes(schema)) return [];
  const expand = (part: unknown): JsonSchema[] => partsOf(part, value, root, [...trail, schema]);
  const { $ref, allOf, anyOf, oneOf, dependentSchemas } = schema;
  const branches = [...listOf(anyOf), ...listOf(oneOf)].map(expand).filter(([branch, target]) => {
    return branch && mayMatch(branch, value) && (!branch.$ref || !target || mayMatch(target, value));
  });
  const always = [
    typeof $ref === 'string' && follow($ref, root),
    ...listOf(allOf),
    schema.then,
    schema.else,
    ...Object.values(dependentSchemas ?? {}),
  ];
  return [schema, ...always.flatMap(expand), ...branches.flat()];
}

/** Rules out the branches of a union that are plainly for other values. */
function mayMatch({ type, required, properties }: JsonSchema, value: object): boolean {
  if (type && ![type].flat().includes(Array.isArray(value) ? 'array' : 'object')) return false;
  if (!listOf(required).every((key) => Object.hasOwn(value, String(key)))) return false;
  return Object.entries(value).every(([key, field]) => {
    const tag = isObject(properties) && properties[key];
    const allowed = isObject(tag) && ('const' in tag ? [tag.const] : tag.enum);
    return !Array.isArray(allowed) || allowed.some((each) => same(each, field));
  });
}

const named =
  (key: string) =>
  ({ properties, patternProperties, required }: JsonSchema): unknown[] => [
    ...(isObject(properties) && Object.hasOwn(properties, key) ? [properties[key]] : []),
    ...(listOf(required).includes(key) ? [true] : []),
    ...Object.entries(patternProperties ?? {}).flatMap(([pattern, inner]) =>
      new RegExp(unicodePattern(pattern) ?? '', 'u').test(key) ? [inner] : [],
    ),
  ];

function itemOf({ prefixItems, items, additionalItems }: JsonSchema, index: number): unknown {
  return listOf(prefixItems ?? items)[index] ?? (Array.isArray(items) ? additionalItems : items);
}
