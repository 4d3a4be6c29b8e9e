// The SDK's agent toolset, with an effect and an approval rule for each tool.
import { readdir, realpath } from 'node:fs/promises';
import { join, sep } from 'node:path';
import type { BetaRunnableTool } from '@anthropic-ai/sdk/lib/tools/BetaRunnableTool';
import * as sdk from '@anthropic-ai/sdk/tools/agent-toolset/node';
import { type Tool, tool } from '../index.js';

export interface Tools {
  tools: Tool[];
  /** How to use them, for the system prompt. */
  instructions?: string;
  close(): Promise<void>;
}

interface Access {
  /** A real path. */
  dir: string;
  write?: boolean;
  shell?: boolean;
  mcp?: string;
}

const SECRET_NAME = /^ANTHROPIC_|^STOPWISE_STORE$|(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)S?(_|$)/i;
const SECRET_VALUE = /:\/\/[^\s:/]*:\S+@/;

/** What a command prints reaches the model and the store, so the shell gets no variable that looks like a secret. */
const shellEnvironment = (): NodeJS.ProcessEnv =>
  Object.fromEntries(
    Object.entries(process.env).filter(([name, value = '']) => !SECRET_NAME.test(name) && !SECRET_VALUE.test(value)),
  );

export async function toolset({ dir, write, shell, mcp }: Access, storeFolder?: string): Promise<Tools> {
  const store = storeFolder && (await realpath(storeFolder));
  const inside = store?.startsWith(join(dir, sep)) ? store : undefined;
  // A journal says what `resume` loads and allows, so the model must not be able to edit one.
  const context = { workdir: dir, env: shellEnvironment(), readOnlyRoots: inside ? [inside] : [] };
  const grep = sdk.betaGrepTool(context);
  const reads = [sdk.betaReadTool(context), sdk.betaGlobTool(context), inside ? skipping(inside, dir, grep) : grep];
  const writes = [
    ...(write ? [sdk.betaWriteTool(context), sdk.betaEditTool(context)] : []),
    ...(shell ? [sdk.betaBashTool(context)] : []),
  ];
  // MCP servers may bring enough tools to turn tool search on. Nearly every task needs these, so it must not hide them.
  const loaded = mcp ? { defer_loading: false } : {};
  return {
    tools: [
      ...reads.map((runnable) => tool({ ...runnable, ...loaded }, { effect: 'read' })),
      ...writes.map((runnable) => tool({ ...runnable, ...loaded }, { effect: 'write', approval: true })),
    ],
    close: async () => void (await Promise.all(writes.map((runnable) => runnable.close?.()))),
  };
}

const NO_MATCHES = 'no matches';

/** Without ripgrep the SDK searches hidden folders too, and every search would find itself in the run's journal. */
function skipping(store: string, dir: string, grep: BetaRunnableTool): BetaRunnableTool {
  const run: BetaRunnableTool['run'] = async (input, context) => {
    const lines = String(await grep.run(input, context)).split('\n');
    let kept = lines.filter((line) => !line.startsWith(store + sep));
    if (kept.length < lines.length && lines.at(-1)?.startsWith('[output truncated')) {
      // Journals used up the room, so search what lies beside them, one entry at a time.
      const top = await sdk.resolvePath({ workdir: dir }, input.path || '.');
      kept = [];
      for (const entry of join(top, sep).startsWith(store + sep) ? [] : await readdir(top, { withFileTypes: true })) {
        const path = join(top, entry.name);
        if (path === store || /^(\.git|node_modules)$/.test(entry.name)) continue;
        if (entry.isFile() || entry.isDirectory()) kept.push(String(await run({ ...input, path }, context)));
      }
    }
    return kept.filter((line) => line !== NO_MATCHES).join('\n') || NO_MATCHES;
  };
  return { ...grep, run };
}
