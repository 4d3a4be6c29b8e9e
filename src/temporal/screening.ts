// Temporal stores every request in a workflow's history. So that the guards still see text before anything stores it,
// the client runs them, and sends the worker only what they let through.
import { invalidOption } from '../errors.js';
import { notFound } from '../journal/codec.js';
import { Journal } from '../journal/journal.js';
import { entriesOf, look, stateAfter } from '../journal/look.js';
import { warn } from '../journal/store-calls.js';
import type { Decision, Ignored } from '../outcome.js';
import type { Config } from '../run/agent/config.js';
import { agentGraphOf } from '../run/agent/graph.js';
import { type Decisions, screen } from '../run/call/decisions.js';
import { Feed } from '../run/feed.js';
import { isWithoutDeps, screenInput } from '../run/guards.js';
import { PauseControl } from '../run/pause-control.js';
import { Session } from '../run/session.js';
import type { Screening } from '../run/task/dispatch.js';
import type { NewTask } from '../run/task/opening.js';
import { checkRepeat, screenTask } from '../run/task/screen-task.js';
import type { Store } from '../stores/store.js';
import { textOf } from '../util/api.js';
import { Scope } from '../util/scope.js';
import type { Queued } from './protocol.js';

/** Sent in the place of an input that was rejected. The worker records the rejection, and never reads this. */
const REJECTED = '(rejected)';

const NEEDS_DEPS =
  "A guard reads deps, and this temporalClient has none, so nothing was sent. The client runs the guards, to keep what they remove out of Temporal's history. Give temporalClient the deps that temporalWorker has.";

type ScreenedInput = Pick<Queued<'input'>, 'input' | 'history' | 'data' | 'screening'>;

export class Screener {
  readonly #first: Config;
  readonly #store: Store;
  readonly #makeDeps: ((runId: string) => unknown) | undefined;

  constructor(first: Config, store: Store, makeDeps: ((runId: string) => unknown) | undefined) {
    this.#first = first;
    this.#store = store;
    this.#makeDeps = makeDeps;
  }

  /** `history` is as the caller gave it. Where no guard is to see it, the worker repairs it, and gives the notices. */
  async input(id: string, task: NewTask, history: ScreenedInput['history']): Promise<ScreenedInput> {
    const journal = await this.#journalOf(id);
    if (!this.#has('beforeInput') && !(history && this.#has('afterTool'))) {
      await this.#checkRepeat(journal, task);
      return { input: task.given, history, data: task.fact.data };
    }
    const { replaces = '' } = task.fact;
    if (journal.state.inputIds.has(replaces)) await journal.bookmark(replaces);
    return this.#inSession(journal, async (session) => {
      const { handoffs } = session.thread;
      // An edit also undoes the hand-offs that came after the input that it replaces.
      const before = journal.state.bookmarks.get(replaces)?.conversation.handoffs;
      const agents = before ? session.reach(before).guards : session.agents;
      const screened = await screenTask({ agents, user: session.user }, session.agent, task);
      if ('rejected' in screened) return { input: REJECTED, screening: { handoffs, ...screened } };
      await this.#checkRepeat(journal, screened);
      const { history, data, screened: replaced } = screened.fact;
      return { input: screened.given, history, data, screening: { handoffs, replaced, whole: true } };
    });
  }

  async steer(id: string, text: string): Promise<{ text: string; screening?: Screening }> {
    if (!this.#has('beforeInput')) return { text };
    return this.#inSession(await this.#journalOf(id), async ({ agents, user, thread: { handoffs } }) => {
      const screened = await screenInput(agents, user, text, 'steer');
      const { rejected } = screened;
      const left = rejected === undefined ? textOf(screened.input, '\n') : REJECTED;
      if (left.trim() === '') throw invalidOption('hooks.beforeInput must leave some text in a steer.');
      return { text: left, screening: { handoffs, rejected } };
    });
  }

  /** A decision that can change nothing is not shown to the guards, so only the fact that it was ignored is sent. */
  async decisions(
    id: string,
    given: Decisions,
  ): Promise<{ decisions: Decisions; ignored?: Ignored[]; screening?: Screening }> {
    const journal = await this.#journalOf(id);
    if (!journal.state.header) throw notFound(id);
    const verdictOn = (callId: string, decision: Decision) =>
      journal.verdictOn({ type: 'decide', callId, decision, at: Date.now() }).done as Ignored['reason'] | undefined;
    // This also refuses a call that the run has never had.
    for (const [callId, decision] of Object.entries(given)) verdictOn(callId, decision);
    if (!this.#has('afterTool') || !Object.values(given).some(holdsText)) return { decisions: given };
    return this.#inSession(journal, async (session) => {
      const [passed, ignored]: [[string, Decision][], Ignored[]] = [[], []];
      for (const [callId, decision] of Object.entries(given)) {
        const screened = await screen(session, callId, decision);
        const reason = screened.blocked ? 'blocked' : verdictOn(callId, decision);
        for (const notice of screened.notices) if ('message' in notice) warn(String(notice.message));
        if (reason) ignored.push({ callId, reason });
        else passed.push([callId, screened.decision]);
      }
      return { decisions: Object.fromEntries(passed), ignored, screening: { handoffs: session.thread.handoffs } };
    });
  }

  #has(guard: 'beforeInput' | 'afterTool'): boolean {
    return agentGraphOf(this.#first).agents.some(({ hooks }) => hooks[guard]);
  }

  /** It has no writer, so nothing that is added to it is stored. */
  async #journalOf(id: string): Promise<Journal> {
    return new Journal(id, { ...(await look(this.#store, id)), store: this.#store });
  }

  /** A worker would refuse it too, but `outcome` does not ask a worker about an input whose task has finished. */
  async #checkRepeat({ id, state }: Journal, { fact }: NewTask): Promise<void> {
    const { inputId = '' } = fact;
    if (!state.inputIds.has(inputId)) return;
    const then = inputId === state.inputId ? state : stateAfter(id, await entriesOf(this.#store, id), inputId);
    if (then) checkRepeat(then.root.task.brief, fact, agentGraphOf(this.#first).secrets);
  }

  async #inSession<Result>(journal: Journal, work: (session: Session) => Promise<Result>): Promise<Result> {
    const { id } = journal;
    const [agentGraph, scope] = [agentGraphOf(this.#first), new Scope()];
    const shared = {
      ...{
        id,
        journal,
        agentGraph,
        secrets: agentGraph.secrets,
        feed: new Feed(undefined),
        pauseControl: new PauseControl(scope),
      },
      ...{ deps: await this.#makeDeps?.(id), lacksDeps: !this.#makeDeps, thrown: new Map(), budget: undefined },
      ...{
        settlements: new Set<Promise<void>>(),
        streamingIds: new Set<string>(),
        readJournal: () => journal.readEntries(),
      },
    };
    return work(new Session(shared, this.#first, journal.state.root, scope)).catch((error) => {
      throw isWithoutDeps(error) ? invalidOption(NEEDS_DEPS) : error;
    });
  }
}

const holdsText = (decision: Decision): boolean =>
  decision.type === 'result' ||
  ('reason' in decision && decision.reason !== undefined) ||
  ('input' in decision && decision.input !== undefined);
