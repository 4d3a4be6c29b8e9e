// The agents that a run can reach, through sub-agents and hand-offs.
import { invalidOption, StopwiseError } from '../../errors.js';
import type { Identity } from '../../loop/entries.js';
import { identityOf } from '../../loop/identity.js';
import type { Address } from '../../loop/state.js';
import type { ToolSpec } from '../../tools/tool.js';
import { fingerprint } from '../../util/text.js';
import type { Config } from './config.js';

export { keyOf } from '../../loop/keys.js';

const MAX_AGENTS = 200;
export const MAX_DEPTH = 5;

export interface AgentGraph {
  agents: Config[];
  secrets: string[];
  /** For the fingerprint of each tool that has a key, those of the other such tools with its name. */
  namesakes: Map<string, string[]>;
  /** That of the first agent. */
  identity: Identity;
}

const subAgentsOf = ({ toolbox }: Config): Config[] =>
  [...toolbox.specs.values()].flatMap(({ agent }) => (agent ? [agent.config as Config] : []));

const successorsOf = ({ toolbox }: Config): Config[] =>
  [...toolbox.specs.values()].flatMap(({ handoff }) => (handoff ? [handoff() as Config] : []));

const successorsMadeOf = ({ toolbox }: Config): Config[] =>
  [...toolbox.specs.values()].flatMap(({ successor }) => (successor ? [successor as Config] : []));

/** `first`, and all that `next` leads to from it. */
function reachable(first: Config, next: (agent: Config) => Config[]): Config[] {
  const found = new Set([first]);
  for (const agent of found) {
    for (const other of next(agent)) found.add(other);
    if (found.size > MAX_AGENTS)
      throw invalidOption(`A run can reach at most ${MAX_AGENTS} agents. Make each once, and have to() return it.`);
  }
  return [...found];
}

const graphs = new WeakMap<Config, AgentGraph>();

/** Not found when an agent is made, since a hand-off may name an agent that is made later. */
export function agentGraphOf(first: Config): AgentGraph {
  const known = graphs.get(first);
  if (known) return known;
  const agents = reachable(first, (agent) => [...subAgentsOf(agent), ...successorsOf(agent)]);
  for (const agent of agents) checkFinalTools(agent, successorsOf);
  if (depthOf(first, (agent) => reachable(agent, successorsOf)) > MAX_DEPTH) throw tooDeep();
  const keyed = agents.flatMap(({ toolbox }) => [...toolbox.specs].filter(([, { key }]) => key));
  const namesakes = keyed.map(([name, spec]): [string, string[]] => [
    idOf(spec),
    keyed.flatMap(([other, its]) => (other === name && idOf(its) !== idOf(spec) ? idOf(its) : [])),
  ]);
  const agentGraph = {
    agents,
    secrets: [...new Set(agents.flatMap(({ secrets }) => secrets))],
    namesakes: new Map(namesakes),
    identity: {
      ...(first.name !== undefined && { name: first.name }),
      ...identityOf(first.targets[0]),
      ...(agents.some(({ hooks }) => hooks.afterTool) && { guarded: true as const }),
    },
  };
  graphs.set(first, agentGraph);
  return agentGraph;
}

const ids = new WeakMap<ToolSpec, string>();

/** Two tools are the same tool if the model is told the same of both. */
export function idOf(spec: ToolSpec): string {
  const { name, description, input_schema } = spec.definition as unknown as Record<string, unknown>;
  const id = ids.get(spec) ?? fingerprint(JSON.stringify([name, description, input_schema]));
  ids.set(spec, id);
  return id;
}

/** How deep sub-agents nest below an agent. It gives up past `MAX_DEPTH`, since hand-offs can make a circle. */
export function depthOf(agent: Config, peersOf = (one: Config): Config[] => [one]): number {
  let [depth, level] = [-1, [agent]];
  for (; level.length > 0 && depth <= MAX_DEPTH; depth++)
    level = [...new Set(level.flatMap(peersOf).flatMap(subAgentsOf))];
  return depth;
}

export const tooDeep = (): Error => invalidOption(`Sub-agents nest at most ${MAX_DEPTH} deep. Flatten them.`);

/** An agent's output schema also holds for the agents that it hands over to. */
function checkFinalTools(first: Config, next: (agent: Config) => Config[]): void {
  const specs = first.output ? reachable(first, next).flatMap(({ toolbox }) => [...toolbox.specs]) : [];
  const [name] = specs.find(([, { final }]) => final) ?? [];
  if (name === undefined) return;
  throw invalidOption(
    `The final tool ${name} cannot go with an output schema, since it ends the task with no answer. Remove output, and read outcome.final.`,
  );
}

/** Each agent along a path of hand-offs. It ends early at one that a deployment has since removed. */
export function agentsAlong(first: Config, path: readonly string[]): Config[] {
  const agents = [first];
  for (const name of path) {
    const next = agents.at(-1)?.toolbox.specs.get(name)?.handoff?.();
    if (!next) break;
    agents.push(next as Config);
  }
  return agents;
}

export const agentAt = (first: Config, path: readonly string[]): Config =>
  path.length === 0 ? first : (agentsAlong(first, path).at(-1) as Config);

/** The path after one more hand-off. To hand back shortens it, so that it stays short however long a chat goes on. */
export function pathAfter(first: Config, path: readonly string[], name: string): string[] {
  const agents = agentsAlong(first, path);
  const longer = [...path.slice(0, agents.length - 1), name];
  const visited = agents.indexOf(agentAt(first, longer));
  return visited < 0 ? longer : path.slice(0, visited);
}

export interface Reach {
  /** There is none if a deployment has removed a step on the way. */
  agent: Config | undefined;
  /** The agent that its thread began with. */
  first: Config;
  /** Those whose guards apply there, innermost first: on each thread, the agent in charge and the one that it began with. */
  guards: Config[];
}

export function reach(root: Config, address: Address): Reach {
  let [first, agent, above] = [root, root, [] as Config[]];
  const guards = (): Config[] => [...new Set([agent, first, ...above])];
  for (const name of address) {
    const spec = agent.toolbox.specs.get(name);
    if (spec?.handoff) agent = spec.handoff() as Config;
    else if (!spec?.agent) return { agent: undefined, first, guards: guards() };
    else {
      above = guards();
      first = agent = spec.agent.config as Config;
    }
  }
  return { agent, first, guards: guards() };
}

export function unknownPrice(model: string): StopwiseError {
  return new StopwiseError(
    'unknown_price',
    `limits.usd needs the price of ${model}, which is unknown. Set modelInfo.prices.`,
  );
}

export function checkPrices(agents: readonly Config[]): void {
  for (const target of agents.flatMap(({ targets }) => targets)) {
    if (!target.prices) throw unknownPrice(target.model);
  }
}

/** What can be checked when an agent is made. The rest waits for `agentGraphOf`. */
export function checkAgent(agent: Config): void {
  checkFinalTools(agent, successorsMadeOf);
  if (agent.budget || agent.limits.usd < Infinity)
    checkPrices(reachable(agent, (one) => [...subAgentsOf(one), ...successorsMadeOf(one)]));
}

/** For a run with no store. It is not checked when an agent is made, since a sub-agent may use its parent's. */
export function checkApprovals(first: Config): void {
  for (const agent of first.approve ? [] : reachable(first, successorsOf)) {
    for (const [name, { approval, agent: sub }] of agent.approve ? [] : agent.toolbox.specs) {
      if (approval)
        throw invalidOption(`The tool ${name} needs approval. Give the agent a store to wait in, or approve.`);
      if (sub) checkApprovals(sub.config as Config);
    }
  }
}
