// A pattern that does not compile, or a reference that leads nowhere, makes the validator throw on every value. The
// tool would be offered to the model, and could never be called.
import { isObject } from '../util/json.js';
import { unicodePattern } from './patterns.js';

type Draft = Record<string, unknown>;

/** These hold sample values, whose keys are not keywords. */
const DATA = ['const', 'default', 'enum', 'example', 'examples'];
/** These hold schemas under names, which are not keywords either. */
const NAMED = ['properties', 'patternProperties', 'dependentSchemas', 'dependencies', '$defs', 'definitions'];

/** Changes a private copy of a schema so that the validator can use it. A keyword that it cannot is reported and removed. */
export function forValidator(root: Draft, onUncheckable: (why: string) => void): Draft {
  const respell = (pattern: string): string | undefined => {
    const usable = unicodePattern(pattern);
    if (usable === undefined) onUncheckable(`the pattern /${pattern}/ is not a regular expression of JavaScript's`);
    return usable;
  };
  const schemas = schemasIn(root);
  // An id changes what a reference is relative to, which only the validator can follow.
  const hasIds = schemas.slice(1).some(({ $id, id }) => typeof ($id ?? id) === 'string');
  for (const schema of schemas) {
    const { pattern, patternProperties, $ref } = schema;
    if (typeof pattern === 'string') schema.pattern = respell(pattern);
    if (isObject(patternProperties)) {
      // Properties that an unusable pattern was meant to allow must not be refused as extra ones.
      const entries = Object.entries(patternProperties).map(([key, inner]) => {
        const usable = respell(key);
        return usable === undefined ? ['', true] : [usable, inner];
      });
      schema.patternProperties = Object.fromEntries(entries);
    }
    if (typeof $ref === 'string' && !hasIds && leadsNowhere($ref, root)) {
      onUncheckable(`it refers to ${JSON.stringify($ref)}, which it does not hold`);
      delete schema.$ref;
    }
  }
  return root;
}

function schemasIn(value: unknown): Draft[] {
  if (Array.isArray(value)) return value.flatMap(schemasIn);
  if (!isObject(value)) return [];
  const inner = Object.entries(value).flatMap(([keyword, field]) => {
    if (DATA.includes(keyword)) return [];
    return schemasIn(NAMED.includes(keyword) && isObject(field) ? Object.values(field) : field);
  });
  return [value, ...inner];
}

function leadsNowhere(ref: string, root: Draft): boolean {
  if (!ref.startsWith('#')) return (root.$id ?? root.id) === undefined;
  if (!ref.startsWith('#/')) return false;
  // A pointer is also part of a URL, so a name in it may be percent-encoded.
  const child = (parent: unknown, step: string): unknown => {
    const name = step.replaceAll('~1', '/').replaceAll('~0', '~');
    const fields = Object.entries(parent ?? {});
    return fields.find(([key]) => [key, encodeURI(key), encodeURIComponent(key)].includes(name))?.[1];
  };
  return ref.split('/').slice(1).reduce(child, root) === undefined;
}
