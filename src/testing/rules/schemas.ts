// The limits on schemas that are compiled to a grammar: strict tools and structured output.

import { asArray, asNumber, asObject, asString, isObject, type Json, reject } from '../wire.js';
import type { Subject } from './subject.js';

const MAX_STRICT_TOOLS = 20;
const MAX_OPTIONAL = 24;
const MAX_UNIONS = 16;
const BOUNDS = 'minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength maxItems'.split(' ');
const KEYWORDS = new Set(
  (
    '$schema $id $ref $defs $comment definitions type enum const title description default examples deprecated readOnly ' +
    'writeOnly format pattern properties required additionalProperties items prefixItems minItems anyOf allOf oneOf ' +
    'not if then else propertyNames patternProperties uniqueItems contains minProperties maxProperties ' +
    'contentEncoding contentMediaType'
  ).split(' '),
);

export function checkSchemas({ body, model, blocks, definitions }: Subject): void {
  // A later definition of a name replaces the earlier one.
  const latest = new Map(definitions.map((definition) => [definition.tool.name, definition]));
  const roots = [...latest.values()].flatMap(({ tool, path }): [string, Json][] =>
    tool.strict && tool.input_schema ? [[`${path}.custom`, asObject(tool.input_schema)]] : [],
  );
  if (roots.length > MAX_STRICT_TOOLS) {
    reject(
      `Too many strict tools (${roots.length}). The maximum number of strict tools supported is ${MAX_STRICT_TOOLS}. Try reducing the number of tools marked as strict.`,
    );
  }
  const format = asObject(body.output_config).format ?? body.output_format;
  if (format) {
    const { schema } = asObject(format);
    if (!isObject(schema)) reject('output_config.format.schema: Field required');
    roots.push(['output_config.format.schema', schema]);
    if (blocks.some(({ block }) => asObject(block.citations).enabled)) {
      reject('Citations cannot be enabled when output format is set.');
    }
  }

  let optional = 0;
  let unions = 0;
  for (const [path, root] of roots) {
    for (const schema of within(root)) {
      checkKeywords(schema, path, model.lacks.has('nonstandardKeywords'));
      for (const [name, property] of Object.entries(asObject(schema.properties))) {
        if (!asArray(schema.required).includes(name)) optional++;
        if (asObject(property).anyOf || Array.isArray(asObject(property).type)) unions++;
      }
    }
    checkCycles(root, path);
  }
  // The documented limit is 24 optional parameters, but a recorded request with exactly 24 was refused.
  if (optional >= MAX_OPTIONAL || unions > MAX_UNIONS) {
    reject('Schema is too complex for compilation. Try reducing the number of tools or simplifying tool schemas.');
  }
}

/** A schema and every schema nested in it. */
function within(schema: Json): Json[] {
  const named = [schema.properties, schema.$defs, schema.definitions].flatMap((map) => Object.values(asObject(map)));
  const listed = [schema.items, schema.prefixItems, schema.anyOf, schema.allOf, schema.oneOf].flat();
  return [schema, ...[...named, ...listed].filter(isObject).flatMap(within)];
}

function checkKeywords(schema: Json, path: string, standardOnly: boolean): void {
  const { type } = schema;
  if ([type].flat().includes('object') && schema.additionalProperties !== false) {
    reject(`${path}: For 'object' type, 'additionalProperties' must be explicitly set to false`);
  }
  const unsupported = Object.keys(schema).find((key) => BOUNDS.includes(key) || (standardOnly && !KEYWORDS.has(key)));
  if (unsupported) reject(`${path}: For '${type}' type, property '${unsupported}' is not supported`);
  if (asNumber(schema.minItems) > 1) {
    reject(`${path}: For 'array' type, 'minItems' values other than 0 or 1 are not supported`);
  }
  if (/\(\?<?[=!]|\\[1-9]/.test(asString(schema.pattern).replaceAll('\\\\', ''))) {
    reject(`${path}: Unsupported regex feature in pattern field: lookaround and backreferences are not supported`);
  }
  if (typeof schema.$ref === 'string' && !schema.$ref.startsWith('#')) {
    reject(`${path}: Invalid schema: External references are not supported: ${schema.$ref}`);
  }
}

export function checkCycles(root: Json, path: string): void {
  const cleared = new Set<string>();
  const visit = (ref: string, trail: string[]): void => {
    if (cleared.has(ref)) return;
    if (trail.includes(ref)) {
      const cycle = [...trail.slice(trail.indexOf(ref)), ref].map((step) => step.split('/').at(-1)).join(' -> ');
      reject(
        `${path}: Invalid schema: Circular reference detected in schema definitions: ${cycle}. Self-referencing or mutually-referencing definitions are not supported.`,
      );
    }
    const target = ref
      .split('/')
      .slice(1)
      .reduce<Json>((parent, name) => asObject(parent[name]), root);
    const { $defs, definitions, ...used } = target;
    for (const { $ref } of within(used)) if (typeof $ref === 'string') visit($ref, [...trail, ref]);
    cleared.add(ref);
  };
  visit('#', []);
}
