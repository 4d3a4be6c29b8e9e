// Builds the agent that a setup describes: the user's own, or one with the file tools and MCP servers.
import { existsSync } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { paramsToShowThinking } from '../claude/thinking.js';
import { type Agent, createAgent } from '../index.js';
import type { ServerList } from '../mcp/config.js';
import { defined } from '../util/json.js';
import { type AgentModule, loadAgents } from './agent-module.js';
import { clientFor } from './client.js';
import { cannot, UsageError } from './exit.js';
import { readText } from './input.js';
import type { Setup } from './setup.js';
import { prepareFolder, type Runs } from './store.js';
import { defaultPrompt } from './system-prompt.js';
import { warn } from './terminal.js';
import { type Tools, toolset } from './toolset.js';

/** Above this many tokens of tool definitions, the model searches for the MCP tools that it needs. */
const MANY_TOOLS = 10_000;
const CONTEXT = { recall: true, toolSearch: MANY_TOOLS };

export interface Ready extends Partial<Pick<AgentModule, 'depsFor'>> {
  agent: Agent<unknown>;
  /** The real path that the file tools are confined to. Absent for the user's own agent. */
  dir?: string;
  close(): Promise<void>;
}

export async function prepare(setup: Setup, runs: Runs, signal: AbortSignal): Promise<Ready> {
  const { model = '', system, platform, cwd } = setup;
  // The folder that the run remembers may be gone, as on another machine. The current folder then has to do.
  if (cwd && existsSync(cwd)) process.chdir(cwd);
  if (setup.agent) {
    const [{ agent, depsFor }] = (await loadAgents([setup.agent], runs)) as [AgentModule];
    const overrides = defined({
      model: setup.model,
      system,
      platform,
      client: platform && (await clientFor(platform)),
    });
    await prepareFolder(runs);
    return { agent: agent.with(overrides), depsFor, close: async () => {} };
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
    const own = setup.write || setup.shell ? () => defaultPrompt(dir) : () => '';
    const prompt =
      system ?? ([await own(), ...sets.map((set) => set.instructions)].filter(Boolean).join('\n\n') || undefined);
    const options = { params: paramsToShowThinking(model), context: CONTEXT, store: runs.store };
    return { agent: createAgent({ client, model, system: prompt, tools, ...options }), dir, close };
  } catch (error) {
    await close();
    throw error;
  }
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
