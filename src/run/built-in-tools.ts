// The tools that the loop itself gives the model, for `context.recall` and `context.toolSearch`.
import { hasServerSearch, isDeferred } from '../context/size.js';
import { invalidOption } from '../errors.js';
import { withDeferral } from '../loop/tool-search.js';
import { RECALL, TOOL_SEARCH } from '../loop/words.js';
import type { AgentOptions } from '../options.js';
import { specOf, type ToolOptions, type ToolSpec, tool } from '../tools/tool.js';
import { nameOf, type Toolbox } from '../tools/toolbox.js';

type BuiltIn = NonNullable<ToolSpec['builtIn']>;

const WORDS: Record<BuiltIn, Pick<ToolOptions, 'name' | 'description' | 'input'>> = {
  recall: RECALL,
  toolSearch: TOOL_SEARCH,
};

export function withBuiltInTools(given: Toolbox, { context = {}, params }: AgentOptions): Toolbox {
  const { recall = false, toolSearch = false } = context;
  const definitions = withDeferral(given, toolSearch, params?.tool_choice);
  // An agent that has the API's own search needs no second one.
  const searches = toolSearch !== false && !hasServerSearch(definitions) && definitions.some(isDeferred);
  const wanted: BuiltIn[] = [...(searches ? (['toolSearch'] as const) : []), ...(recall ? (['recall'] as const) : [])];
  const specs = wanted.map((builtIn): [string, ToolSpec] => {
    const { name } = WORDS[builtIn];
    if (definitions.some((definition) => nameOf(definition) === name))
      throw invalidOption(`context.${builtIn} adds a tool named ${name}, and the agent has one already. Rename yours.`);
    // The loop answers these itself, and never calls `run`. A recall reads the whole journal, so only one runs at a time.
    const policy = { effect: 'read', parallel: builtIn !== 'recall', run: () => undefined } as const;
    return [name, { ...specOf(tool({ ...WORDS[builtIn], ...policy })), builtIn }];
  });
  return {
    ...given,
    definitions: [...definitions, ...specs.map(([, { definition }]) => definition)],
    specs: new Map([...given.specs, ...specs]),
  };
}
