// With `context.toolSearch`, tools are declared with `defer_loading`, and the model loads those that it needs.
//
// A search answers with `tool_reference` blocks, which the API expands in place. The request's own `tools` never change,
// so the cache and the thinking stay valid. The search is a client tool, and not the API's own, because it can then leave
// out the tools that are off, and what it loads is known before the request that pays for it.
import { rankTools, type Searchable } from '../../context/search.js';
import { isDeferred, weighTools } from '../../context/size.js';
import { content } from '../../tools/results.js';
import { nameOf, type Toolbox } from '../../tools/toolbox.js';
import type { Params, ToolDefinition } from '../../util/api.js';
import { omit } from '../../util/json.js';
import type { Thread } from '../state.js';
import { noToolFound } from '../words.js';

/** The most tools that one search loads: by their description, and by their exact names. */
const [MAX_FOUND, MAX_NAMED] = [5, 20];
const MAX_LISTED = 500;

/** The agent's definitions, with those that can wait for a search deferred. */
export function withDeferral(
  { definitions, specs }: Toolbox,
  toolSearch: boolean | number,
  choice: Params['tool_choice'],
): ToolDefinition[] {
  if (toolSearch === false || (toolSearch !== true && weighTools(definitions).likely <= toolSearch)) return definitions;
  return definitions.map((definition) => {
    // Anthropic's own tools have no description to search, and code can call only a tool that is loaded.
    if (!('input_schema' in definition) || definition.defer_loading === false) return definition;
    if (definition.allowed_callers?.some((caller) => caller !== 'direct')) return definition;
    // The model would not think to search for the way to finish or to hand over.
    const spec = specs.get(definition.name);
    if (spec?.final || spec?.handoff || (choice?.type === 'tool' && choice.name === definition.name)) return definition;
    return { ...omit(definition, 'cache_control'), defer_loading: true } as ToolDefinition;
  });
}

/** What the search tool answers. It looks among the tools in force, so it never loads one that is off. */
export function searchTools({ setup }: Thread, query: string): unknown {
  const allInView = setup?.frozen?.tools.every((definition) => !isDeferred(definition));
  const tools = allInView ? [] : (setup?.prompt?.tools.filter(isDeferred) ?? []);
  const names = tools.map(nameOf);
  const words: string[] = query.toLowerCase().match(/[\w-]+/g) ?? [];
  const named = names.filter((name) => words.includes(name.toLowerCase()));
  const onlyNames = named.length > 0 && named.length >= new Set(words).size;
  const found = onlyNames
    ? named.slice(0, MAX_NAMED)
    : [...new Set([...named, ...rankTools(query, tools.map(searchable)).map((i) => names[i] as string)])].slice(
        0,
        MAX_FOUND,
      );
  if (found.length === 0) return noToolFound(names.slice(0, MAX_LISTED), names.length);
  return content(found.map((tool_name) => ({ type: 'tool_reference', tool_name })));
}

function searchable(definition: ToolDefinition): Searchable {
  const { description = '', input_schema } = 'input_schema' in definition ? definition : {};
  const properties = Object.entries((input_schema?.properties ?? {}) as Record<string, { description?: unknown }>);
  const parameters = properties.map(([name, schema]) => `${name} ${schema?.description ?? ''}`).join(' ');
  return { name: nameOf(definition), description, parameters };
}
