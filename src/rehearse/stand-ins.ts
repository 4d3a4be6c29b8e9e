// The copy of an agent that a rehearsal runs. The loop is the ordinary one, and the copy has no code that could write.
import { invalidOption } from '../errors.js';
import type { Hooks } from '../options.js';
import type { Config } from '../run/agent/config.js';
import { agentGraphOf } from '../run/agent/graph.js';
import type { Store } from '../stores/store.js';
import type { ToolSpec } from '../tools/tool.js';
import { isServerTool, nameOf } from '../tools/toolbox.js';
import type { ToolUse } from '../util/api.js';
import { isObject } from '../util/json.js';

/** The API's own tools that only read. Any other, one that is newer than this release included, may have effects. */
const READING_SERVER_TOOL = /^(web_search|web_fetch|tool_search_tool|advisor)(_|$)/;

/** Answers a call in its tool's place. `live` runs the real tool, and is given only for a read. */
export type StandIn = (call: {
  use: Pick<ToolUse, 'id' | 'name' | 'input'>;
  /** The input as the schema gives it. */
  value: unknown;
  context: Parameters<ToolSpec['run']>[1];
  isFinal: boolean;
  live: (() => unknown) | undefined;
}) => unknown;

/** Throws if the API itself could write on behalf of any agent that a run can reach. */
export function checkServerTools(first: Config): void {
  for (const { toolbox, targets } of agentGraphOf(first).agents) {
    const unsafe = toolbox.definitions.find(
      (tool) => isServerTool(tool) && !READING_SERVER_TOOL.test(String(tool.type)),
    );
    if (unsafe) throw runsAtTheApi(`The server tool ${nameOf(unsafe)} (${unsafe.type})`);
    for (const { params } of targets) checkParams(params);
  }
}

function checkParams(params: unknown): void {
  if (isObject(params) && Array.isArray(params.mcp_servers) && params.mcp_servers.length > 0)
    throw runsAtTheApi('A server in params.mcp_servers');
}

const runsAtTheApi = (what: string): Error =>
  invalidOption(
    `${what} can have effects, which a rehearsal cannot hold back. Rehearse a copy of the agent without it.`,
  );

/** Copies an agent and all that it leads to. Each copy names what it keeps, so nothing new gets in unnoticed. */
export function withStandIns(first: Config, store: Store, standIn: StandIn): Config {
  const copies = new Map<Config, Config>();

  function copyOf(agent: Config): Config {
    const known = copies.get(agent);
    if (known) return known;
    const specs = new Map<string, ToolSpec>();
    const copy: Config = {
      ...agent,
      rehearses: true,
      store,
      budget: undefined,
      approve: () => true,
      // To refresh the cache after a task would spend money after the rehearsal had reported its cost.
      cache: typeof agent.cache === 'object' ? { keepWarmMs: 0 } : agent.cache,
      hooks: hooksOf(agent.hooks),
      toolbox: { ...agent.toolbox, specs },
    };
    copies.set(agent, copy);
    for (const [name, spec] of agent.toolbox.specs) specs.set(name, specOf(name, spec));
    return copy;
  }

  function specOf(name: string, spec: ToolSpec): ToolSpec {
    const { definition, effect, parallel, timeoutMs, check, approval, enabled, final, key, polls } = spec;
    const kept = { definition, effect, parallel, timeoutMs, check, approval, enabled, final, key, polls };
    const { agent, handoff, builtIn } = spec;
    // The loop performs these three itself, and their `run` is its own.
    if (builtIn) return spec;
    if (agent) return { ...kept, run: spec.run, agent: { ...agent, config: copyOf(agent.config as Config) } };
    if (handoff) return { ...kept, run: spec.run, handoff: () => copyOf(handoff() as Config) };
    const isFinal = final === true;
    return {
      ...kept,
      run(value, context, use) {
        const live = effect === 'read' ? () => spec.run(value, context, use) : undefined;
        return standIn({ use, value, context, isFinal, live });
      },
      // A write that was in doubt when the task began must be settled before the model can be asked.
      async recover(value, context) {
        const use = { id: context.callId, name, input: value };
        return { type: 'result', value: await standIn({ use, value, context, isFinal, live: undefined }) };
      },
    };
  }

  return copyOf(first);
}

function hooksOf({ beforeInput, beforeRequest, remind, afterTool, beforeFinish }: Hooks): Hooks {
  const checked: Hooks['beforeRequest'] = async (request) => {
    const changes = await beforeRequest?.(request);
    checkParams({ ...request.params, ...changes });
    return changes ?? undefined;
  };
  return { beforeInput, beforeRequest: beforeRequest && checked, remind, afterTool, beforeFinish };
}
