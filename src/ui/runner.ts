// Where a chat's tasks run: in this process, or on Temporal's workers.
import { configOf, launch, type Run, screen } from '../agent.js';
import { invalidOption } from '../errors.js';
import type { Journal } from '../journal/journal.js';
import { look } from '../journal/look.js';
import { own } from '../journal/own.js';
import type { Input, ResumeOptions, RunOptions } from '../options.js';
import type { Decision, Outcome, Pending } from '../outcome.js';
import { agentGraphOf } from '../run/agent/graph.js';
import { codeOf } from '../stores/failures.js';
import type { Block } from '../util/api.js';
import { isObject } from '../util/json.js';
import { runStateOf } from '../view/stored-run.js';
import type { ChatOptions } from './options.js';

/** How often to look again at a task that runs somewhere else, in milliseconds. */
export const POLL_MS = 100;

export const sleep = (ms: number): Promise<void> => new Promise((wake) => setTimeout(wake, ms));

export interface Chat {
  /** The run's id. */
  id: string;
  options: ChatOptions;
  runner: Runner;
}

interface Runner {
  /** Whether a `beforeFinish` hook may judge an answer. A worker's hooks are not known here. */
  judgesAnswers: boolean;
  /** Waits until nothing else is answering the chat. It gives `undefined` if `signal` aborts first. */
  takeTurn(signal: AbortSignal): Promise<Turn | undefined>;
  /** What would be stored of an input, or `undefined` if a guard rejects it. */
  screen(input: Block[]): Promise<Block[] | undefined | 'unknown'>;
}

/** A task on a worker has no live events, so its page is sent the stored ones. */
export type Started = Run<unknown> | { outcome: Promise<Outcome<unknown>> };

/** One request's hold on the chat, so that what it has read is still true when it acts. */
export interface Turn {
  inputIds: Iterable<string>;
  /** The calls that need a decision, of any task. */
  pending: Pending[];
  start(input: Input, options: RunOptions): Started;
  /** `inputId` is that of the latest task. With `keepsStop`, a task that was stopped stays so. */
  resume(how: { inputId: string | undefined; decisions?: Record<string, Decision>; keepsStop?: boolean }): Started;
  /** Does nothing once a task has been started or resumed. Never rejects. */
  release(): Promise<unknown>;
}

/** What a chat needs of a `temporalClient`. */
export interface RemoteAgent {
  start(input: Input, options: Omit<RunOptions, 'signal' | 'deps' | 'onEvent'>): Promise<{ inputId: string }>;
  decide(id: string, decisions: Record<string, Decision>, options: Pick<ResumeOptions, 'budget'>): Promise<void>;
  resume(id: string, options: Pick<ResumeOptions, 'limits' | 'budget'>): Promise<void>;
  status(id: string): Promise<{ status: string; stopped?: true }>;
  outcome(id: string, options: { inputId?: string | undefined }): Promise<Outcome<unknown>>;
}

export function runnerFor(agent: unknown, options: ChatOptions): Runner {
  if (isObject(agent) && 'decide' in agent) return onWorkers(agent as unknown as RemoteAgent, options);
  const config = configOf(agent);
  if (!config) throw invalidOption('chatResponse() needs an agent, from createAgent, or a temporalClient.');
  const { store, id, deps, limits, budget, onEvent } = options;
  const shared = { deps, limits, budget, onEvent };

  function turnOn(journal: Journal): Turn {
    let run: Run<unknown> | undefined;
    return {
      ...factsOf(id, journal),
      start: (input, more) => (run = launch(agent, { input }, { ...shared, ...more }, { journal })),
      resume: ({ decisions, keepsStop }) =>
        (run = launch(agent, { resume: id }, { ...shared, decisions }, { journal, keepsStop })),
      release: async () => run ?? journal.release(),
    };
  }

  return {
    judgesAnswers: agentGraphOf(config).agents.some(({ hooks }) => hooks.beforeFinish),
    takeTurn: (signal) => own(store, id, { waitMs: Infinity, signal }).then(turnOn, unless('run_busy')),
    screen: (input) => screen(agent, input, { runId: id, deps }),
  };
}

/** Nothing is owned here. Two requests that both find the chat free are safe, since its workflow takes them in turn. */
function onWorkers(runs: RemoteAgent, options: ChatOptions): Runner {
  const { store, id, limits, budget, deps, onEvent, onDisconnect = 'continue' } = options;
  if (deps !== undefined || onEvent !== undefined)
    throw invalidOption('deps and onEvent cannot travel to a worker. Give them to temporalWorker.');
  if (onDisconnect !== 'continue')
    throw invalidOption(
      'A task on a worker goes on when its page goes away. Leave onDisconnect out, and stop it with stopRun.',
    );
  const after = (sent: Promise<unknown>, inputId: string | undefined): Started => ({
    outcome: sent.then(() => runs.outcome(id, { inputId })),
  });

  async function resume({ decisions = {}, keepsStop }: Parameters<Turn['resume']>[0]): Promise<void> {
    if (Object.keys(decisions).length > 0) await runs.decide(id, decisions, { budget });
    else if (!keepsStop || !(await runs.status(id)).stopped) await runs.resume(id, { limits, budget });
  }

  return {
    judgesAnswers: false,
    screen: async () => 'unknown',
    async takeTurn(signal) {
      while ((await runs.status(id).catch(unless('run_not_found')))?.status === 'running') {
        await sleep(POLL_MS);
        if (signal.aborted) return undefined;
      }
      return {
        ...factsOf(id, await look(store, id)),
        start: (input, more) => after(runs.start(input, { id, limits, budget, ...more }), more.inputId),
        resume: (how) => after(resume(how), how.inputId),
        async release() {},
      };
    },
  };
}

function factsOf(id: string, run: Pick<Journal, 'state' | 'owner'> | undefined): Pick<Turn, 'inputIds' | 'pending'> {
  if (!run) return { inputIds: new Set(), pending: [] };
  return { inputIds: run.state.inputIds, pending: runStateOf(id, run.state, run.owner).pending };
}

export const unless =
  (code: string) =>
  (error: unknown): undefined => {
    if (codeOf(error) !== code) throw error;
  };
