// Takes ownership of a chat's run before deciding what to do with it. If the run were read first, two requests that
// arrive together could both find it free, and the slower one would fail after its response had begun.
import { type Agent, launch, type Run } from '../agent.js';
import { own } from '../journal/own.js';
import type { Input, RunOptions } from '../options.js';
import type { Decision } from '../outcome.js';
import type { StoredRun } from '../run/read.js';
import { codeOf } from '../stores/failures.js';
import type { ChatOptions } from './options.js';
import { isRemote, type RemoteAgent, RemoteClaim, type RemoteTask } from './remote.js';
import { readChat } from './tasks.js';

/** A message sent straight after Stop can arrive while the stopped run still has its owner. These add up to 2 s. */
const BUSY_WAITS_MS = [50, 150, 300, 500, 1000];

export interface Chat {
  agent: Agent<unknown> | RemoteAgent;
  /** The run's id. */
  id: string;
  options: ChatOptions;
}

export interface Claim {
  /** Replays the whole journal. It gives `undefined` for a chat that is new. */
  read(): Promise<StoredRun | undefined>;
  /** The ids of the inputs so far, or `undefined` for a chat that is new. It is quick however old the chat is. */
  inputIds(): Promise<string[] | undefined>;
  /** `start` and `resume` hand the ownership over to a run. */
  start(input: Input, options: RunOptions): Run<unknown> | RemoteTask;
  resume(decisions?: Record<string, Decision>): Run<unknown> | RemoteTask;
  /** Gives up the ownership, unless a run has taken it over. Never rejects. */
  release(): Promise<void>;
}

/** `undefined` if the run still has another owner after each of the `waits`, which are in milliseconds. */
export async function claim({ agent, id, options }: Chat, waits = BUSY_WAITS_MS): Promise<Claim | undefined> {
  if (isRemote(agent)) {
    const remote = new RemoteClaim(agent, id, options);
    return whenFree(waits, async () => ((await remote.isBusy()) ? undefined : remote));
  }
  const { store, deps, limits, budget, onEvent } = options;
  const waitMs = waits.reduce((sum, ms) => sum + ms, 0);
  const journal = await own(store, id, { waitMs }).catch((error) =>
    codeOf(error) === 'run_busy' ? undefined : Promise.reject(error),
  );
  if (!journal) return undefined;
  const shared = { deps, limits, budget, onEvent };
  let handedOver = false;
  function handOver(run: Run<unknown>): Run<unknown> {
    handedOver = true;
    return run;
  }
  return {
    read: () => readChat({ ...store, read: (id) => store.read(id).then((run) => run && { ...run, held: false }) }, id),
    async inputIds() {
      const { state } = journal;
      return state.root.task.brief.input.length > 0 ? [...state.inputIds] : undefined;
    },
    start: (input, more) => handOver(launch(agent, { input }, { ...shared, ...more }, { journal })),
    resume: (decisions) => handOver(launch(agent, { resume: id }, { decisions, ...shared }, { journal })),
    release: async () => void (handedOver || (await journal.release())),
  };
}

/** `take` gives `undefined` while the run is busy. */
async function whenFree<T>(waits: readonly number[], take: () => Promise<T | undefined>): Promise<T | undefined> {
  const taken = await take();
  if (taken || waits.length === 0) return taken;
  await new Promise((wake) => setTimeout(wake, waits[0]));
  return whenFree(waits.slice(1), take);
}
