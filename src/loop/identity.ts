// Whose run this is. Another agent would finish it with the wrong prompt, tools and guards.
import { StopwiseError } from '../errors.js';
import { nameOf } from '../tools/toolbox.js';
import { textOf } from '../util/api.js';
import { fingerprint } from '../util/text.js';
import type { Identity, Prompt } from './entries.js';
import type { State } from './state.js';
import { RECALL, TOOL_SEARCH } from './words.js';

/** Any agent may have these, so they tell none apart. */
const BUILT_IN: readonly string[] = [RECALL.name, TOOL_SEARCH.name];

export const identityOf = ({ system, tools }: Prompt): Identity => ({
  system: fingerprint(textOf(system ?? '')),
  tools: tools.map(nameOf).filter((name) => !BUILT_IN.includes(name)),
});

/** Throws `wrong_agent`. A new input may come from an agent with no name, whatever its prompt and tools. */
export function checkIdentity(state: State, first: Identity, inCharge: Identity, use: 'input' | 'resume'): void {
  const { agent, root } = state;
  if (agent?.name !== undefined) {
    if (agent.name === first.name) return;
    const mine = first.name === undefined ? 'has no name' : `is ${JSON.stringify(first.name)}`;
    throw wrongAgent(`This run belongs to the agent ${JSON.stringify(agent.name)}, and this one ${mine}.`);
  }
  // Release 0.2 stored only the prompt of the agent in charge.
  const stored = agent ?? (root.setup?.prompt && identityOf(root.setup.prompt));
  if (use === 'input' || !stored || stored.tools.length === 0) return;
  const resembles = ({ system, tools }: Identity): boolean =>
    system === stored.system || tools.some((name) => stored.tools.includes(name));
  if (!resembles(first) && !resembles(inCharge))
    throw wrongAgent('This run was begun by an agent with another prompt, and with none of the tools of this one.');
}

/** Its calls were never meant to run. */
export function checkNoRehearsal({ isRehearsal }: State): void {
  if (isRehearsal)
    throw new StopwiseError('wrong_agent', 'This run is a rehearsal, so only rehearse() can carry it on.');
}

const wrongAgent = (why: string): StopwiseError =>
  new StopwiseError('wrong_agent', `${why} Use its own agent, or pass adopt: true to take it over.`);
