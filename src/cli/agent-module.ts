// The module that `--agent` names.
import { Console } from 'node:console';
import { stat } from 'node:fs/promises';
import { pathToFileURL } from 'node:url';
import { configOf } from '../agent.js';
import type { Agent } from '../index.js';
import { isEncrypted } from '../stores/encrypted/store.js';
import { isObject } from '../util/json.js';
import { describe } from '../util/text.js';
import { cannot, UsageError } from './exit.js';
import type { Runs } from './store.js';

export interface AgentModule {
  agent: Agent<unknown>;
  name: string | undefined;
  /** As exported: the `deps` of every run, or a function that gives those of one. */
  deps?: unknown;
  depsFor(runId: string, metadata: unknown): unknown;
}

/** Each agent keeps its runs in `runs`, whatever store it was made with. */
export async function loadAgents(paths: readonly string[], { store }: Runs): Promise<AgentModule[]> {
  const modules: AgentModule[] = [];
  for (const path of paths) {
    const module = await loadAgent(path);
    const own = configOf(module.agent)?.store;
    if (own && isEncrypted(own) && !isEncrypted(store))
      throw new UsageError(
        `The agent of ${path} encrypts its runs, and this command would not. Set STOPWISE_KEYS to its keys.`,
      );
    const twin = paths[modules.findIndex(({ name }) => name === module.name)];
    if (twin) throw new UsageError(`The agents of ${twin} and ${path} cannot be told apart. Give each its own name.`);
    modules.push({ ...module, agent: module.agent.with({ store }) });
  }
  return modules;
}

export async function loadAgent(path: string): Promise<AgentModule> {
  await stat(path).catch(cannot(`load ${path}`));
  // What the module and its tools log is progress, and must not mix with the answer or the events.
  globalThis.console = new Console(process.stderr);
  const module: Record<string, unknown> = await import(pathToFileURL(path).href).catch((error) => {
    throw new UsageError(`Cannot load ${path}: ${whyNotLoaded(path, error)}`);
  });
  // A module that was compiled to CommonJS has all of its exports under `default`.
  const exported = { ...module, ...(isObject(module.default) && module.default.__esModule ? module.default : {}) };
  // The module may have its own copy of stopwise, so an agent is recognised by its methods.
  const agent = [exported.default, exported.agent].find(
    (value) => isObject(value) && 'with' in value && 'start' in value,
  );
  if (!agent) throw new UsageError(`${path} exports no agent. End it with: export default createAgent({ ... })`);
  const { deps } = exported;
  const depsFor: AgentModule['depsFor'] = (...run) => (typeof deps === 'function' ? deps(...run) : deps);
  return { agent: agent as Agent<unknown>, name: configOf(agent)?.name, deps, depsFor };
}

function whyNotLoaded(path: string, error: NodeJS.ErrnoException): string {
  if (error?.code === 'ERR_UNKNOWN_FILE_EXTENSION' && /\.[cm]?tsx?$/.test(path))
    return 'this Node runs only JavaScript. Compile it, or set NODE_OPTIONS="--import tsx".';
  // Node does not tell an importer where in a module its syntax is wrong.
  return error instanceof SyntaxError ? `${describe(error)}. To see where, run it with node.` : describe(error);
}
