// The API takes less than JSON Schema allows. What is loosened here is still enforced by the check at run time.
import { transformJSONSchema } from '@anthropic-ai/sdk/lib/transform-json-schema';
import { invalidOption } from '../errors.js';
import { isObject, omit, same } from '../util/json.js';
import type { JsonSchema } from './schema.js';

const COMBINATORS = ['anyOf', 'oneOf', 'allOf'] as const;
const PROPERTY_NAME = /^[a-zA-Z0-9_.-]{1,64}$/;
const MAX_NESTING = 20;

const propertiesOf = (schema: JsonSchema): JsonSchema => (isObject(schema.properties) ? schema.properties : {});
const requiredOf = (schema: JsonSchema): unknown[] => (Array.isArray(schema.required) ? schema.required : []);

/** A tool's schema as the API takes it: an object at the root, with no combinator there. */
export function inputSchemaOf(given: JsonSchema, owner: string): JsonSchema {
  const schema = flattened(given, given, 0);
  if (!schema) throw invalidOption(`${owner} must describe an object. Wrap any other value in one.`);
  const illegal = Object.keys(propertiesOf(schema)).find((name) => !PROPERTY_NAME.test(name));
  if (illegal === undefined) return schema;
  throw invalidOption(
    `${owner} has the property ${JSON.stringify(illegal)}. Use up to 64 letters, digits, _, . and -.`,
  );
}

/** The schema as one object, with its references and combinators resolved. `undefined` if it takes no object. */
function flattened(given: unknown, root: JsonSchema, depth: number): JsonSchema | undefined {
  if (!isObject(given) || depth > MAX_NESTING) return undefined;
  const { $ref, type = 'object' } = given;
  if (typeof $ref === 'string') {
    const target = follow($ref, root);
    return target && flattened({ ...target, ...omit(given, '$ref') }, root, depth + 1);
  }
  if (![type].flat().includes('object')) return undefined;
  let schema: JsonSchema | undefined = { ...omit(given, ...COMBINATORS), type: 'object' };
  for (const combinator of COMBINATORS) {
    const branches = given[combinator];
    if (!schema || !Array.isArray(branches)) continue;
    const objects = branches
      .map((branch) => flattened(branch, root, depth + 1))
      .filter((branch) => branch !== undefined);
    schema = objects.length > 0 ? merged(schema, objects, combinator === 'allOf') : undefined;
  }
  return schema;
}

export function follow(ref: string, root: JsonSchema): JsonSchema | undefined {
  const [start, ...steps] = ref.split('/');
  const target = steps.reduce<unknown>((parent, step) => (isObject(parent) ? parent[step] : undefined), root);
  return start === '#' && isObject(target) ? target : undefined;
}

/** One object with the properties of every branch. `all` says that each branch applies, and not just one of them. */
function merged(base: JsonSchema, branches: readonly JsonSchema[], all: boolean): JsonSchema {
  const variants = new Map<string, unknown[]>();
  for (const [name, property] of [base, ...branches].flatMap((branch) => Object.entries(propertiesOf(branch)))) {
    const seen = variants.get(name) ?? [];
    if (!seen.some((other) => same(other, property))) variants.set(name, [...seen, property]);
  }
  const properties = Object.fromEntries(
    [...variants].map(([name, list]) => [name, list.length === 1 ? list[0] : { [all ? 'allOf' : 'anyOf']: list }]),
  );
  const needed = (name: unknown): boolean => all || branches.every((branch) => requiredOf(branch).includes(name));
  const required = [...new Set([...requiredOf(base), ...branches.flatMap(requiredOf).filter(needed)])];
  const shapes = branches.map((branch) => `{${requiredOf(branch).join(', ')}}`).join(' or ');
  const description = [base.description, `Give the properties of one variant: ${shapes}.`].filter(Boolean).join(' ');
  return { ...base, properties, required, ...(!all && branches.length > 1 && { description }) };
}

/**
 * The schema in the subset that the API compiles to a grammar, for strict tools and structured output. `undefined`
 * when that would lose valid values, as it would of a record, a recursive type or one that takes anything.
 */
export function grammarOf(schema: JsonSchema): JsonSchema | undefined {
  try {
    return fitsGrammar(schema, schema, []) ? transformJSONSchema(schema) : undefined;
  } catch {
    return undefined;
  }
}

/** `trail` holds the references that led here, to notice a recursive type. */
function fitsGrammar(schema: unknown, root: JsonSchema, trail: readonly string[]): boolean {
  if (!isObject(schema)) return true;
  const { $ref, additionalProperties, patternProperties, prefixItems } = schema;
  if (typeof $ref === 'string') {
    return (
      $ref.startsWith('#/$defs/') && !trail.includes($ref) && fitsGrammar(follow($ref, root), root, [...trail, $ref])
    );
  }
  const open = schema.type === 'object' && !schema.properties && additionalProperties !== false;
  const record = isObject(additionalProperties) && Object.keys(additionalProperties).length > 0;
  if (open || record || patternProperties || prefixItems || schema.allOf) return false;
  const inner = [Object.values(propertiesOf(schema)), schema.items, schema.anyOf, schema.oneOf].flat();
  return inner.every((part) => fitsGrammar(part, root, trail));
}
