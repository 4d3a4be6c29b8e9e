// How a run is set up: what the flags say, and what the store remembers of it.
import { resolve } from 'node:path';
import type { Platform, StoredRun } from '../index.js';
import { defined, isObject, omit } from '../util/json.js';
import { brief, shellWord } from '../view/escape.js';
import { startsTask } from '../view/tasks.js';
import { defaultModel } from './client.js';
import { UsageError } from './exit.js';
import { signatureOf } from './signature.js';
import type { Runs } from './store.js';

/** The flags that choose the agent. They are stored with each task, so they hold absolute paths and no file's content. */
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
  /** The folder in which `mcp` or `agent` was given. Relative paths in those files start there. No flag sets it. */
  cwd?: string;
}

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

export const metadataOf = (runs: Runs, id: string, setup: Setup): unknown => ({
  stopwise: { ...setup, startedIn: HERE, signature: signatureOf(runs, id, setup) },
});

/** Whether the command line started a run in this folder. A store in the folder moves with it, so its runs all count. */
export function startedHere(metadata: unknown, { isLocal }: Runs): boolean {
  if (!isObject(metadata) || !isObject(metadata.stopwise)) return false;
  const { startedIn, cwd, dir } = metadata.stopwise;
  return isLocal || (startedIn ?? cwd ?? dir) === HERE;
}

/** The setup of the run's latest task. A run that a program started has none, so `given` must name its agent. */
export function storedSetup(runs: Runs, { id, events }: StoredRun, given: Setup): Setup {
  const metadata = events.findLast(startsTask)?.metadata;
  if (!isObject(metadata) || !isObject(metadata.stopwise)) {
    if (given.agent) return {};
    throw new UsageError(`A program started run ${brief(id)}, so its tools are unknown. Name its agent with --agent.`);
  }
  const { signature, startedIn: _, ...setup } = metadata.stopwise as Setup & { signature?: string; startedIn?: string };
  return signature && signature === signatureOf(runs, id, setup) ? setup : unsigned(id, setup, given);
}

/** Of a setup that this user is not known to have stored, only what cannot reach this machine is obeyed. */
function unsigned(id: string, { model, system, platform, dir, write, shell, mcp, agent }: Setup, given: Setup): Setup {
  const powers = defined({ write, shell, mcp, agent });
  const elsewhere = dir !== undefined && dir !== HERE && !given.dir;
  const chosen = TOOL_FLAGS.some((name) => given[name]);
  if (given.agent || (!elsewhere && (chosen || Object.keys(powers).length === 0)))
    return defined({ model, system, platform });
  const flags = flagsOf({ ...(elsewhere && { dir }), ...powers }).map(shellWord);
  throw new UsageError(
    `Run ${brief(id)} was stored by another user, in another place or by an earlier release, so its flags are not obeyed.`,
    [`If you trust them, give them again: ${flags.join(' ')}`],
  );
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
