// `studio`: serves a store until it is told to stop.
import { once } from 'node:events';
import type { StudioOptions } from '../studio/server.js';
import { serveStudio } from '../studio/server.js';
import { brief } from '../view/escape.js';
import { loadAgents } from './agent-module.js';
import { deciderOf } from './decisions.js';
import { EXIT, UsageError } from './exit.js';
import { stopSignal } from './signals.js';
import { withRuns } from './store.js';
import { err, out, warn } from './terminal.js';

export interface StudioFlags {
  store?: string;
  agent?: string[];
  port?: number;
  by?: string;
  demo?: boolean;
}

export async function studio(flags: StudioFlags): Promise<number> {
  if (flags.demo)
    return serve({ ...(await (await import('../studio/demo/store.js')).demoStore()), label: 'the demo' }, flags);
  return withRuns(flags.store, async (runs) =>
    serve({ store: runs.store, label: runs.label, agents: await loadAgents(flags.agent ?? [], runs) }, flags),
  );
}

async function serve(what: Pick<StudioOptions, 'store' | 'label' | 'agents'>, flags: StudioFlags): Promise<number> {
  const { port = 0 } = flags;
  const signal = stopSignal();
  const server = await serveStudio({ ...what, port, by: deciderOf(flags), warn }).catch((error) => {
    if (error?.syscall !== 'listen') throw error;
    throw new UsageError(`Cannot listen on port ${port} (${error.code}). Give another, or leave out --port.`);
  });
  const powers = what.agents.length > 0 ? '' : ' It can read and stop runs. To decide calls, add --agent MODULE.';
  err.line(brief(`The studio for ${what.label} is at this address, which is its key. Ctrl-C stops it.${powers}`));
  out.line(server.url);
  if (!signal.aborted) await once(signal, 'abort');
  await server.close();
  return EXIT.completed;
}
