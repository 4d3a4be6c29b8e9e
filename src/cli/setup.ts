// How a run is set up: what the flags say, what the store remembers of it, and the agent that results.
import { existsSync } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { paramsToShowThinking } from '../claude/thinking.js';
import { type Agent, createAgent, type Platform, type StoredRun } from '../index.js';
import type { ServerList } from '../mcp/config.js';
import { defined, isObject, omit } from '../util/json.js';
import { describe } from '../util/text.js';
import { clientFor, defaultModel } from './client.js';
import { cannot, UsageError } from './exit.js';
import { readText } from './input.js';
import { prepareFolder, type Runs } from './store.js';
import { defaultPrompt } from './system-prompt.js';
import { brief, warn } from './terminal.js';
import { type Tools, toolset } from './toolset.js';

/** It is stored with each task, so it names files and never holds what is in them. Paths are absolute. */
export interface Setup {
  model?: string;
  system?: string;
  platform?: Platform;
  dir?: string;
  write?: boolean;
  shell?: boolean;
  mcp?: string;
  agent?: string;
  yes?: boolean;
  /** Where `mcp` or `agent` was given, which is what the relative paths in them start from. It is no flag. */
  cwd?: string;
}

/** Above this many tokens of tool definitions, the model searches for the MCP tools that it needs. */
const MANY_TOOLS = 10_000;
const CONTEXT = { recall: true, toolSearch: MANY_TOOLS };

const TOOL_FLAGS = ['dir', 'write', 'shell', 'mcp'] as const;

export function setupOf({ model, system, platform, dir, write, shell, mcp, agent, yes, cwd }: Setup): Setup {
  const paths = { dir: dir && resolve(dir), mcp: mcp && resolve(mcp), agent: agent && resolve(agent) };
  return defined({
    model,
    system,
    platform,
    write,
    shell,
    yes,
    ...paths,
    cwd: (mcp ?? agent) && (cwd ?? process.cwd()),
  });
}

/** Where the command was typed. It is read now, since `prepare` may move to the folder that a run remembers. */
const HERE = process.cwd();

export const metadataOf = (setup: Setup): unknown => ({ stopwise: { ...setup, startedIn: HERE } });

/** Whether the command line started a run in this folder. A store in the folder moves with it, so its runs all count. */
export function startedHere(metadata: unknown, { isLocal }: Runs): boolean {
  if (!isObject(metadata) || !isObject(metadata.stopwise)) return false;
  const { startedIn, cwd, dir } = metadata.stopwise;
  return isLocal || (startedIn ?? cwd ?? dir) === HERE;
}

/** That of the latest task. Unless the command line started it, `given` must say what its tools are. */
export function storedSetup({ id, events }: StoredRun, given: Setup): Setup {
  const task = events.findLast((event) => event.type === 'input' && event.from === 'task' && !event.parentCallId);
  const metadata = task?.type === 'input' ? task.metadata : undefined;
  if (isObject(metadata) && isObject(metadata.stopwise)) return setupOf(metadata.stopwise);
  if (given.agent) return {};
  throw new UsageError(`A program started run ${brief(id)}, so its tools are unknown. Name its agent with --agent.`);
}

/** The flags given now, over those that are remembered, with the defaults written out. */
export function combine(remembered: Setup, given: Setup): Setup {
  const kept: Setup = given.agent && !remembered.agent ? defined({ yes: remembered.yes }) : remembered;
  // Each platform has its own names for models.
  const moved = given.platform && given.platform !== (kept.platform ?? 'anthropic');
  const setup: Setup = { ...(moved ? omit(kept, 'model') : kept), ...given };
  if (!setup.agent) return { dir: process.cwd(), model: defaultModel(setup.platform ?? 'anthropic'), ...setup };
  const clash = TOOL_FLAGS.find((name) => setup[name]);
  if (clash) throw new UsageError(`--${clash} cannot go with --agent, which brings its own tools. Remove one.`);
  return setup;
}

export function flagsOf(setup: Setup): string[] {
  return Object.entries(omit(setup, 'cwd')).flatMap(([name, value]) =>
    typeof value === 'string' ? [`--${name}`, value] : [value ? `--${name}` : `--no-${name}`],
  );
}

export interface Ready {
  agent: Agent<unknown>;
  deps?: unknown;
  /** The real path that the file tools are confined to. Absent for the user's own agent. */
  dir?: string;
  close(): Promise<void>;
}

export async function prepare(setup: Setup, runs: Runs, signal: AbortSignal): Promise<Ready> {
  const { model = '', system, platform, cwd } = setup;
  // On another machine, or after a move, the folder may be gone, and then this one is the best there is.
  if (cwd && existsSync(cwd)) process.chdir(cwd);
  if (setup.agent) {
    const { agent, deps } = await loadAgent(setup.agent);
    const overrides = defined({
      model: setup.model,
      system,
      platform,
      client: platform && (await clientFor(platform)),
    });
    await prepareFolder(runs);
    return { agent: agent.with({ ...overrides, store: runs.store }), deps, close: async () => {} };
  }

  const dir = await realpath(setup.dir ?? '.').catch(cannot(`work in ${setup.dir}`));
  if (!(await stat(dir)).isDirectory()) throw new UsageError(`--dir takes a folder, and ${dir} is a file.`);
  const servers = setup.mcp ? await readServers(setup.mcp) : undefined;
  const client = await clientFor(platform ?? 'anthropic');
  await prepareFolder(runs);
  const sets = [await toolset({ ...setup, dir }, runs.folder), ...(servers ? [await connect(servers, signal)] : [])];
  const close = async (): Promise<void> => void (await Promise.all(sets.map((set) => set.close())));
  try {
    const tools = sets.flatMap((set) => set.tools);
    const prompt = system ?? (setup.write || setup.shell ? await defaultPrompt(dir) : undefined);
    const options = { params: paramsToShowThinking(model), context: CONTEXT, store: runs.store };
    return { agent: createAgent({ client, model, system: prompt, tools, ...options }), dir, close };
  } catch (error) {
    await close();
    throw error;
  }
}

async function loadAgent(path: string): Promise<Omit<Ready, 'close'>> {
  await stat(path).catch(cannot(`load ${path}`));
  // What the module and its tools log is progress, and must not mix with the answer or the events.
  globalThis.console = new console.Console(process.stderr);
  const module: Record<string, unknown> = await import(pathToFileURL(path).href).catch((error) => {
    throw new UsageError(`Cannot load ${path}: ${whyNotLoaded(path, error)}`);
  });
  // A module that was compiled to CommonJS has all of its exports under `default`.
  const exported = { ...module, ...(isObject(module.default) && module.default.__esModule ? module.default : {}) };
  // By shape, since the module may have its own copy of stopwise.
  const agent = [exported.default, exported.agent].find(
    (value) => isObject(value) && 'with' in value && 'start' in value,
  );
  if (!agent) throw new UsageError(`${path} exports no agent. End it with: export default createAgent({ ... })`);
  return { agent: agent as Agent<unknown>, deps: exported.deps };
}

function whyNotLoaded(path: string, error: NodeJS.ErrnoException): string {
  if (error?.code === 'ERR_UNKNOWN_FILE_EXTENSION' && /\.[cm]?tsx?$/.test(path))
    return 'this Node runs only JavaScript. Compile it, or set NODE_OPTIONS="--import tsx".';
  // Node does not tell an importer where in a module its syntax is wrong.
  return error instanceof SyntaxError ? `${describe(error)}. To see where, run it with node.` : describe(error);
}

async function readServers(path: string): Promise<ServerList> {
  const { parseMcpConfig } = await import('../mcp/file.js');
  return parseMcpConfig(await readText(path), path);
}

async function connect(config: ServerList, signal: AbortSignal): Promise<Tools> {
  const { connectMcp } = await import('../mcp/index.js');
  return connectMcp(config, {
    // The user chose these servers. What one does not call read-only still needs approval.
    trust: true,
    approval: (tool) => tool.effect !== 'read',
    signal,
    onProblem: ({ message }) => warn(message),
  });
}
