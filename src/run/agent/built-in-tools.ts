// The tools that the loop itself gives the model, for `context.recall` and `context.toolSearch`.
import { hasServerSearch, isDeferred } from '../../context/size.js';
import { invalidOption } from '../../errors.js';
import { withDeferral } from '../../loop/request/tool-search.js';
import { RECALL, TOOL_SEARCH } from '../../loop/words.js';
import type { AgentOptions } from '../../options.js';
import { specOf, type ToolOptions, type ToolSpec, tool } from '../../tools/tool.js';
import { nameOf, type Toolbox } from '../../tools/toolbox.js';

type BuiltIn = NonNullable<ToolSpec['builtIn']>;

const WORDS: Record<BuiltIn, Pick<ToolOptions, 'name' | 'description' | 'input'>> = {
  recall: RECALL,
  toolSearch: TOOL_SEARCH,
};

const made: Partial<Record<BuiltIn, ToolSpec>> = {};

/** The loop answers these itself, and never calls `run`. A recall reads the whole journal, so only one runs at a time. */
function specFor(builtIn: BuiltIn): ToolSpec {
  const policy = { effect: 'read', parallel: builtIn !== 'recall', run: () => undefined } as const;
  made[builtIn] ??= { ...specOf(tool({ ...WORDS[builtIn], ...policy })), builtIn };
  return made[builtIn];
}

export function withBuiltInTools(given: Toolbox, { context = {}, params }: AgentOptions): Toolbox {
  const { recall = 'auto', toolSearch = false } = context;
  const definitions = withDeferral(given, toolSearch, params?.tool_choice);
  // An agent that has the API's own search needs no second one.
  const searches = toolSearch !== false && !hasServerSearch(definitions) && definitions.some(isDeferred);
  const isTaken = (name: string): boolean => definitions.some((definition) => nameOf(definition) === name);
  // Nobody asked for the default, so it gives way to a tool of the agent's own.
  const recalls = recall === 'auto' ? !isTaken(RECALL.name) : recall;
  const wanted: BuiltIn[] = [...(searches ? (['toolSearch'] as const) : []), ...(recalls ? (['recall'] as const) : [])];
  const specs = wanted.map((builtIn): [string, ToolSpec] => {
    const { name } = WORDS[builtIn];
    if (isTaken(name))
      throw invalidOption(`context.${builtIn} adds a tool named ${name}, and the agent has one already. Rename yours.`);
    return [name, specFor(builtIn)];
  });
  // Under `'auto'`, the planner adds the definition once there is something to recall.
  const declared = specs.filter(([, { builtIn }]) => builtIn !== 'recall' || recall === true);
  return {
    ...given,
    definitions: [...definitions, ...declared.map(([, { definition }]) => definition)],
    specs: new Map([...given.specs, ...specs]),
  };
}
