// One schema gives the JSON Schema that the model sees, the type of a value, and a check at run time.
import type { OutputUnit } from '@cfworker/json-schema';
import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import type { FromSchema, JSONSchema } from 'json-schema-to-ts';
import { invalidOption } from '../errors.js';
import { copy, isObject, omit, parse } from '../util/json.js';
import { clip, describe } from '../util/text.js';
import { forValidator } from './checkable.js';

export type JsonSchema = { readonly [keyword: string]: unknown };

/** Any Standard Schema (Zod, Valibot, ArkType and others), or plain JSON Schema. */
export type Schema = StandardSchemaV1 | JsonSchema;

/** The type of a value that passed the schema. JSON Schema must be written in place, or `as const`. */
export type Infer<S> = S extends StandardSchemaV1
  ? StandardSchemaV1.InferOutput<S>
  : string extends keyof S
    ? Record<string, unknown>
    : S extends JSONSchema
      ? FromSchema<S>
      : Record<string, unknown>;

export type Checked = { value: unknown; problems?: undefined } | { problems: string };

/** It never throws. The value that it is given belongs to the history, so it works on a copy. */
export type Check = (value: unknown) => Promise<Checked>;

interface Issue {
  path: readonly PropertyKey[];
  message: string;
}

const MAX_ISSUES = 10;

function isStandard(schema: unknown): schema is StandardSchemaV1 {
  return (isObject(schema) || typeof schema === 'function') && '~standard' in schema;
}

/** `owner` names the option in messages, and `remedy` says what to do about a schema that yields no JSON Schema. */
export function jsonSchemaOf(schema: unknown, owner: string, remedy: string): JsonSchema {
  if (!isStandard(schema) && !isObject(schema)) throw invalidOption(`${owner} must be a schema.`);
  if (!isStandard(schema) && Object.values(schema).some(isStandard)) {
    throw invalidOption(`${owner} is a plain object of schemas. Wrap it in an object schema, such as z.object().`);
  }
  try {
    if (!isStandard(schema)) return omit(copy(schema), '$schema');
    const { jsonSchema } = schema['~standard'] as Partial<StandardJSONSchemaV1.Props>;
    if (!jsonSchema) throw new Error(`this ${schema['~standard'].vendor} schema has no converter`);
    return omit(copy(jsonSchema.input({ target: 'draft-2020-12' })), '$schema');
  } catch (cause) {
    throw invalidOption(`${owner} yields no JSON Schema: ${describe(cause)}. ${remedy}`, cause);
  }
}

/** Refuses a JSON Schema that would fail every value, unless `onUncheckable` lets the faulty keyword be skipped. */
export function checkerOf(schema: Schema, onUncheckable: (why: string) => void = refuse): Check {
  const validate = isStandard(schema) ? standardValidator(schema) : jsonValidator(schema, onUncheckable);
  return async (given) => {
    try {
      const result = await validate(copy(given));
      return 'issues' in result ? { problems: explain(result.issues, given) } : result;
    } catch (error) {
      return { problems: clip(describe(error), 2000) };
    }
  };
}

function refuse(why: string): never {
  throw invalidOption(`A JSON Schema cannot be used: ${why}. Correct it, or remove that keyword.`);
}

type Validate = (value: unknown) => Promise<{ value: unknown } | { issues: Issue[] }>;

function standardValidator(schema: StandardSchemaV1): Validate {
  return async (value) => {
    const result = await schema['~standard'].validate(value);
    if (!result.issues) return { value: result.value };
    const keyOf = (step: PropertyKey | StandardSchemaV1.PathSegment): PropertyKey =>
      typeof step === 'object' ? step.key : step;
    return {
      issues: Array.from(result.issues, ({ path = [], message }) => ({ path: Array.from(path, keyOf), message })),
    };
  };
}

function jsonValidator(schema: JsonSchema, onUncheckable: (why: string) => void): Validate {
  const draft = /draft-0?([467])/.exec(String(schema.$schema))?.[1];
  // The validator writes to its schema, so it gets a copy.
  const own = forValidator(copy(schema), onUncheckable);
  // Not imported with the rest: it is the slowest to load, and a Standard Schema never needs it.
  const validator = import('@cfworker/json-schema').then(
    ({ Validator }) => new Validator(own, draft === '4' ? '4' : draft ? '7' : '2020-12', false),
  );
  // If it fails to load, each check reports that. This only prevents an unhandled rejection.
  validator.catch(() => undefined);
  return async (value) => {
    const { valid, errors } = (await validator).validate(withoutPrototypes(value));
    return valid ? { value } : { issues: errors.filter((error) => isCause(error, errors)).map(toIssue) };
  };
}

/** The validator looks for properties with `in`, which would find `constructor` on every object. */
function withoutPrototypes(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutPrototypes);
  if (!isObject(value)) return value;
  const fields = Object.entries(value).map(([key, field]) => [key, withoutPrototypes(field)]);
  return Object.setPrototypeOf(Object.fromEntries(fields), null);
}

/** The validator repeats each failure at every level above it, and again as an extra property. Only the first is of use. */
function isCause({ keyword, instanceLocation }: OutputUnit, all: readonly OutputUnit[]): boolean {
  if (keyword === 'false') return all.find((other) => other.instanceLocation === instanceLocation)?.keyword === 'false';
  return !['properties', 'additionalProperties', 'items', 'prefixItems', '$ref', 'allOf'].includes(keyword);
}

function toIssue({ keyword, instanceLocation, error }: OutputUnit): Issue {
  const path = instanceLocation.split('/').slice(1).map(decodeURIComponent);
  return { path, message: keyword === 'false' ? 'This property is not allowed.' : error };
}

function explain(issues: readonly Issue[], given: unknown): string {
  const lines = issues.slice(0, MAX_ISSUES).map(({ path, message }) => {
    const value = path.reduce((parent, key) => (parent as Record<PropertyKey, unknown> | undefined)?.[key], given);
    const encoded = typeof value === 'string' && /^\s*[[{]/.test(value) && parse(value) !== undefined;
    const hint = encoded ? ' (This is JSON inside a string. Send the value itself.)' : '';
    return `- ${clip(path.map(String).join('.') || '(root)', 200)}: ${clip(message, 400)}${hint}`;
  });
  if (issues.length > MAX_ISSUES) lines.push(`- and ${issues.length - MAX_ISSUES} more`);
  return lines.join('\n');
}
