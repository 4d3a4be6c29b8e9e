// Runs a conversation's tasks for `run`, `resume` and `chat`: shows each as it goes, and asks about calls that wait.
import { configOf } from '../agent.js';
import type { Agent, Decision, Limits, Outcome, Pending, Run, RunEvent } from '../index.js';
import { codeOf } from '../stores/failures.js';
import { defined } from '../util/json.js';
import { brief } from '../view/escape.js';
import { readView } from '../view/read.js';
import type { Conversation } from './conversation.js';
import { deciderOf } from './decisions.js';
import { EXIT, UsageError } from './exit.js';
import { canAsk } from './keyboard.js';
import { jsonView, TextView, type View } from './live.js';
import { prepare, type Ready } from './prepare.js';
import { type QuestionOptions, Questions } from './questions.js';
import { metadataOf } from './setup.js';
import { err } from './terminal.js';

export interface TaskFlags {
  store?: string;
  json?: boolean;
  by?: string;
  maxTurns?: number;
  maxTokens?: number;
  maxUsd?: number;
  timeout?: number;
}

type Decisions = Record<string, Decision>;
/** A new task, or the latest one again. */
export type Work = { input: string } | { decisions: Decisions };

/** A chat's input line, which must get out of the way of a question and of the answer. */
export interface InputLine {
  readonly isTyping: boolean;
  hide(): void;
  restore(): void;
}

/** Sets the agent up, lends it to `use`, and closes its shell and servers afterwards. */
export async function withOperator(
  conversation: Conversation,
  flags: TaskFlags,
  { heading, signal, inputLine }: { heading: string; signal: AbortSignal; inputLine?: InputLine },
  use: (operator: Operator) => Promise<number>,
): Promise<number> {
  const { id, setup, runs } = conversation;
  const ready = await prepare(setup, runs, signal).catch((error) =>
    signal.aborted ? undefined : Promise.reject(error),
  );
  if (!ready) return EXIT.aborted;
  try {
    const parts = [`${heading} ${id}`, setup.model, setup.agent ?? setup.dir, setup.yes && 'every call approved'];
    if (!flags.json) err.line(err.paint('dim', brief(parts.filter(Boolean).join(' · '))));
    const deps = await ready.depsFor?.(id, conversation.stored?.metadata);
    return await use(new Operator(conversation, flags, { ...ready, deps }, inputLine));
  } catch (error) {
    // The library's remedy is an option that only the user's own agent can set.
    if (setup.agent || codeOf(error) !== 'unknown_price') throw error;
    throw new UsageError(
      `--max-usd needs the price of ${setup.model}, which is unknown. Use another --model, or --max-tokens in its place.`,
    );
  } finally {
    await ready.close();
  }
}

export class Operator {
  /** The task under way. */
  run: Run<unknown> | undefined;
  view: View = jsonView;
  readonly #conversation: Conversation;
  readonly #flags: TaskFlags;
  readonly #agent: Agent<unknown>;
  readonly #deps: unknown;
  readonly #inputLine: InputLine | undefined;
  /** Absent when nobody is at a terminal, and then a call waits in the store. */
  readonly #questions: Questions | undefined;

  constructor(
    conversation: Conversation,
    flags: TaskFlags,
    { agent, deps, dir }: Ready & { deps: unknown },
    inputLine?: InputLine,
  ) {
    const by = deciderOf(flags);
    const questions = canAsk() ? new Questions({ by, dir, makeRoom: () => this.#makeRoom() }) : undefined;
    const own = configOf(agent)?.approve;
    const yes: Decision | undefined = conversation.setup.yes ? { type: 'approve', by: `${by} (--yes)` } : undefined;
    // The agent's own rule comes first, so that a call which it denies stays denied.
    const approve: typeof own = async (call) => (await own?.(call)) ?? yes ?? questions?.approval(call, call.signal);
    this.#agent = yes || questions ? agent.with({ approve }) : agent;
    this.#conversation = conversation;
    this.#flags = flags;
    this.#deps = deps;
    this.#inputLine = inputLine;
    this.#questions = questions;
  }

  /** Works until the task ends, or waits for something that the person at the terminal leaves open. */
  async perform(work: Work, signal: AbortSignal): Promise<Outcome<unknown>> {
    const spent = 'input' in work ? 0 : this.#conversation.stored?.usage.usd;
    if (!this.#flags.json) this.view = new TextView(spent);
    const asked = new Set<string>();
    let outcome = await this.#start(work, signal);
    while (outcome.status === 'waiting') {
      const decisions = await this.#askAbout(outcome, asked, signal);
      if (!decisions) break;
      outcome = await this.#start({ decisions }, signal);
    }
    return outcome;
  }

  /**
   * If an abort or a limit cut a write off, asks what became of it, and stores the answer without carrying on.
   * Returns the writes that are still in doubt.
   */
  async settleInterrupted({ status }: Outcome<unknown>, signal: AbortSignal): Promise<Pending[]> {
    if (status !== 'aborted' && status !== 'limit') return [];
    const { id, runs } = this.#conversation;
    const view = await readView(runs.store, id, { last: 1 });
    const pending = view?.run.pending.filter(({ reason }) => reason === 'unknown_outcome') ?? [];
    const decisions = await this.#askAbout({ pending, deferred: [] }, new Set(), signal);
    if (!decisions) return pending;
    // The task stops again at once, for the reason that it did before.
    const stop = status === 'aborted' ? AbortSignal.abort() : signal;
    await this.#agent.resume(id, { decisions, deps: this.#deps, signal: stop });
    return pending.filter(({ callId }) => !Object.hasOwn(decisions, callId));
  }

  async #start(work: Work, signal: AbortSignal): Promise<Outcome<unknown>> {
    const { id, setup, runs } = this.#conversation;
    const { maxTurns: turns, maxTokens: tokens, maxUsd: usd, timeout: timeMs } = this.#flags;
    const limits: Limits = defined({ turns, tokens, usd, timeMs });
    const options = { signal, limits, deps: this.#deps };
    this.#inputLine?.restore();
    this.run =
      'input' in work
        ? this.#agent.start(work.input, { ...options, id, metadata: metadataOf(runs, id, setup) })
        : this.#agent.start({ resume: id }, { ...options, ...work });
    try {
      for await (const event of this.run) this.#show(event);
      return await this.run.outcome;
    } finally {
      this.#inputLine?.hide();
      this.run = undefined;
    }
  }

  #show(event: RunEvent): void {
    if (event.type === 'end') this.#inputLine?.hide();
    this.view.show(event);
  }

  /** Asks about interrupted and deferred calls, once each. The loop itself asks for each approval as it comes. */
  async #askAbout(
    { pending, deferred }: Pick<Extract<Outcome, { status: 'waiting' }>, 'pending' | 'deferred'>,
    asked: Set<string>,
    signal: AbortSignal,
  ): Promise<Decisions | undefined> {
    const interrupted = pending.filter(({ reason }) => reason === 'unknown_outcome');
    const decisions: [string, Decision][] = [];
    for (const call of [...interrupted, ...deferred].filter(({ callId }) => !asked.has(callId))) {
      asked.add(call.callId);
      const decision = await this.#questions?.['reason' in call ? 'outcome' : 'result'](call, signal);
      if (decision) decisions.push([call.callId, decision]);
    }
    return decisions.length > 0 ? Object.fromEntries(decisions) : undefined;
  }

  #makeRoom(): ReturnType<QuestionOptions['makeRoom']> {
    const typing = this.#inputLine?.isTyping;
    this.#inputLine?.hide();
    const showAgain = this.view.hush();
    const done = (): void => {
      showAgain();
      if (this.run) this.#inputLine?.restore();
    };
    return { raw: this.#inputLine !== undefined, typing, done };
  }
}
