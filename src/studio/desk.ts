// All that the studio can do to a run: decide a call, resume, and stop.
import type { Agent, Run } from '../agent.js';
import type { RunEvent } from '../events.js';
import { notFound } from '../journal/codec.js';
import { stopRun } from '../journal/stop.js';
import type { ResumeOptions } from '../options.js';
import type { Decision, Outcome } from '../outcome.js';
import type { Store } from '../stores/store.js';
import { defined, same } from '../util/json.js';
import { fateOf } from '../view/calls.js';
import { brief } from '../view/escape.js';
import { reasonOf, resultText } from '../view/format.js';
import { readStory } from '../view/story.js';
import type { Story } from '../view/turns.js';
import { decisionLabel } from '../view/wording.js';
import { Problem, problemOf } from './problem.js';
import { shownOf, type Waiting, waitingIn } from './waiting.js';

/** What became of an action, in words for the person who took it. */
export interface Answer {
  tone: 'green' | 'yellow' | 'red';
  text: string;
  /** Nothing was changed, and the same form may be sent again. */
  canRetry?: boolean;
}

/** An agent that the person who started the studio named. */
export interface Served {
  agent: Agent<unknown>;
  name: string | undefined;
  depsFor(runId: string, metadata: unknown): unknown;
}

export interface DeskOptions {
  store: Store;
  /** The only code that the studio runs. Each agent already keeps its runs in `store`. */
  agents: readonly Served[];
  /** Is stored with each decision. */
  by: string;
  /** Hears of what goes wrong after a request has been answered. */
  warn(message: string): void;
}

/** How long an action waits for a run that is busy, as it is while an earlier decision is carried out. */
const BUSY_MS = 10_000;
const RESULT_CHARACTERS = 200;

const CHOICES: Record<Waiting['reason'], string[]> = {
  approval: ['approve', 'edit', 'deny'],
  result: ['result', 'error'],
  unknown_outcome: ['result', 'not_run'],
};

const DONE = { approve: 'Approved', deny: 'Denied', result: 'Answered', not_run: 'Marked as not run' };
const CHANGED: Answer = {
  tone: 'red',
  text: 'Nothing was done: the call is no longer what you were shown. Read it again.',
};

export class Desk {
  readonly #options: DeskOptions;
  readonly #underWay = new Set<Run<unknown>>();

  constructor(options: DeskOptions) {
    this.#options = options;
  }

  /** It is found by its name alone. Nothing that the store says about modules is ever read. */
  agentOf({ run }: Story): Served | undefined {
    return this.#options.agents.find(({ name }) => name === run.agent);
  }

  /** Resolves once the call has its result, or cannot get one yet. The task goes on in the background. */
  async decide(form: URLSearchParams): Promise<Answer> {
    const [story, served] = await this.#find(form);
    const callId = form.get('call') ?? '';
    const call = waitingIn(story.run).find((each) => each.callId === callId);
    if (!call) return tooLate(story, callId);
    const seen = jsonIn(form, 'seen');
    if (form.get('reason') !== call.reason || !same(seen, shownOf(call))) return CHANGED;
    // A message that came since the card was drawn may well be "cancel that".
    if (Number(form.get('later')) < (call.laterMessages?.length ?? 0)) return CHANGED;
    const decision = { ...decisionIn(form, call), seen, by: this.#options.by };

    let isTaken = false;
    const settled = await this.#carryOn(story, served, { decisions: { [callId]: decision } }, (event) => {
      if (!('callId' in event) || event.callId !== callId) return false;
      isTaken ||= event.type === 'decision' && event.decision === decision.type && event.by === decision.by;
      return isTaken && ['tool_result', 'late_result', 'deferred'].includes(event.type);
    });
    const done = DONE[decision.type];
    if ('type' in settled) return verdictOn(settled, done, decision.type === 'approve');
    const ignored = settled.ignored?.find((each) => each.callId === callId);
    const [now] = await this.#find(form);
    if (ignored?.reason === 'blocked')
      throw new Problem(
        400,
        'Nothing was done, since the agent’s guard did not pass that input. Change it, and try again.',
      );
    if (ignored) return ignored.reason === 'changed' ? CHANGED : tooLate(now, callId);
    const still = waitingIn(now.run).find((each) => each.callId === callId);
    if (still?.reason === 'unknown_outcome')
      return { tone: 'red', text: `${done}, but it was cut off and may have taken effect. Check, and then say which.` };
    if (still) return { tone: 'red', text: `It has not run, and still waits. ${reasonOf(settled)} Read it again.` };
    return { tone: 'yellow', text: `${done}, but it has not run yet. ${reasonOf(settled)}` };
  }

  /** Resolves once the task is under way, or has stopped again. */
  async resume(form: URLSearchParams): Promise<Answer> {
    const [story, served] = await this.#find(form);
    const [limit, figure] = [form.get('limit'), Number(form.get('figure'))];
    if (limit && limit !== story.run.limit)
      throw new Problem(409, 'The run is no longer at that limit. Look at it again.');
    if (limit && !(figure > 0 && figure < Infinity)) throw new Problem(400, 'Give a limit above 0.');
    const limits = limit ? { [limit]: limit === 'timeMs' ? Math.round(figure * 1000) : figure } : undefined;
    const settled = await this.#carryOn(story, served, { limits }, ({ type }) => type === 'turn_start');
    if ('type' in settled || settled.status === 'completed') return { tone: 'green', text: 'Resumed.' };
    return { tone: 'yellow', text: `It stopped again. ${reasonOf(settled)}` };
  }

  async stop(form: URLSearchParams): Promise<Answer> {
    if (await stopRun(this.#options.store, runIdIn(form)))
      return { tone: 'green', text: 'Asked to stop. A write that is under way finishes first.' };
    return { tone: 'yellow', text: 'Too late: the task had already finished, or was waiting.' };
  }

  /** A pause lets a write finish, so that closing the studio puts nothing in doubt. */
  async close(): Promise<void> {
    for (const run of this.#underWay) run.pause();
    await Promise.allSettled([...this.#underWay].map(({ outcome }) => outcome));
  }

  async #find(form: URLSearchParams): Promise<[Story, Served]> {
    const id = runIdIn(form);
    const story = await readStory(this.#options.store, id);
    if (!story) throw notFound(id);
    const served = this.agentOf(story);
    if (!served) throw new Problem(403, needsAgent(story));
    return [story, served];
  }

  /** Resolves to the first event that `isEnough`, or else to the outcome. */
  async #carryOn(
    { run: { id, metadata } }: Story,
    { agent, depsFor }: Served,
    options: ResumeOptions<unknown>,
    isEnough: (event: RunEvent) => boolean,
  ): Promise<RunEvent | Outcome<unknown>> {
    const deps = await depsFor(id, metadata);
    return new Promise((resolve, reject) => {
      let fail: (error: unknown) => void = reject;
      const onEvent = (event: RunEvent): void => {
        if (!isEnough(event)) return;
        resolve(event);
        fail = (error) => this.#options.warn(`Run ${id} broke off. ${problemOf(error).message}`);
      };
      const run = agent.start({ resume: id }, { ...options, deps, waitMs: BUSY_MS, onEvent });
      this.#underWay.add(run);
      run.outcome.then(resolve, (error) => fail(error)).finally(() => this.#underWay.delete(run));
    });
  }
}

export const needsAgent = ({ run: { agent } }: Story): string =>
  `To act on this run, start the studio with --agent and the module that exports ${agent === undefined ? 'its agent, which has no name' : `the agent ${brief(agent, 80)}`}.`;

function jsonIn(form: URLSearchParams, field: string): unknown {
  try {
    return JSON.parse(form.get(field) ?? '');
  } catch (error) {
    throw new Problem(
      400,
      `Nothing was done, since that is not JSON: ${(error as Error).message}. Mend it, and try again.`,
    );
  }
}

/** An id is any string, and a form would alter some, so it is sent as JSON. */
const runIdIn = (form: URLSearchParams): string => String(jsonIn(form, 'run'));

function decisionIn(form: URLSearchParams, { reason }: Waiting): Decision {
  const [choice, text] = [form.get('choice') ?? '', form.get('text')?.trim() || undefined];
  if (!CHOICES[reason].includes(choice))
    throw new Problem(400, `This call takes one of: ${CHOICES[reason].join(', ')}.`);
  if (choice === 'approve' || choice === 'not_run') return { type: choice };
  if (choice === 'edit') return { type: 'approve', input: jsonIn(form, 'text') };
  if (choice === 'deny') return { type: 'deny', ...defined({ reason: text }) };
  if (!text) throw new Problem(400, 'Say what the result was, for the model to read.');
  return { type: 'result', value: text, isError: choice === 'error' };
}

function verdictOn(event: RunEvent, done: string, ran: boolean): Answer {
  if (!ran) return { tone: 'green', text: `${done}. The model will be told.` };
  if (event.type !== 'tool_result' && event.type !== 'late_result')
    return { tone: 'green', text: `${done}. It ran, and now waits for its result.` };
  const result = brief(resultText(event.content), RESULT_CHARACTERS);
  return event.isError
    ? { tone: 'red', text: `${done}, but it failed. The model is told: ${result}` }
    : { tone: 'green', text: `${done}: ${result}` };
}

function tooLate({ calls }: Story, callId: string): Answer {
  const call = calls.get(callId);
  if (!call) throw new Problem(404, 'The run has no such call. Load the page again.');
  const decided = call.decisions.at(-1);
  const why = decided
    ? `It was already ${decisionLabel(decided).text}${decided.reason ? ` (${brief(decided.reason, 100)})` : ''}`
    : `It no longer waits${fateOf(call) === 'not_run' ? ', and did not run' : ''}`;
  return { tone: 'red', text: `Too late, so this changed nothing. ${why}.` };
}
