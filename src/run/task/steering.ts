// Takes steers from a run's handle to its journal, in the order that they were sent.
import { invalidOption } from '../../errors.js';
import type { Journal } from '../../journal/journal.js';
import { onCommand } from '../../loop/command.js';
import { textOf } from '../../util/api.js';
import { defined } from '../../util/json.js';
import { isBlank } from '../../util/text.js';
import { screenInput } from '../guards.js';
import type { Session } from '../session.js';
import { type Dispatch, earlierVerdict } from './dispatch.js';

type Needs = Pick<Session, 'state' | 'thread' | 'agents' | 'user' | 'scope' | 'log'>;

export class Steering {
  readonly #dispatch: Dispatch | undefined;
  #open: { session: Needs; journal: Journal } | undefined;
  /** Steers that came before the run was open. */
  #early: (() => void)[] | undefined = [];
  #screening: Promise<unknown> | undefined;

  constructor(dispatch: Dispatch | undefined) {
    this.#dispatch = dispatch;
  }

  begin(session: Needs, journal: Journal): void {
    this.#open = { session, journal };
    this.#sendEarly();
  }

  end(): void {
    this.#open = undefined;
    this.#sendEarly();
  }

  /** Resolves to whether the steer is in the journal. */
  send(text: string, id: string | undefined): Promise<boolean> {
    if (typeof text !== 'string' || isBlank(text)) throw invalidOption('steer() needs some text.');
    if (!this.#early) return this.#send(text, id);
    return new Promise((resolve) => this.#early?.push(() => resolve(this.#send(text, id))));
  }

  /** Set while a steer is with the guards. It resolves once they have seen every steer sent so far. */
  get screening(): Promise<unknown> | undefined {
    return this.#screening;
  }

  #sendEarly(): void {
    const early = this.#early ?? [];
    this.#early = undefined;
    for (const send of early) send();
  }

  async #send(text: string, id: string | undefined): Promise<boolean> {
    // A run that is being handed to another process stores nothing more, so that process must be sent the steer.
    if (!this.#open || this.#open.journal.sealed) return false;
    const { session, journal } = this.#open;
    const wasScreened = id !== undefined && this.#dispatch?.screenings.has(id);
    const guarded = wasScreened || session.agents.some(({ hooks }) => hooks.beforeInput);
    const added = guarded ? this.#inOrder(() => this.#screen(session, text, id)) : this.#add(session, text, id);
    if (!(added instanceof Promise ? await added : added)) return false;
    return journal.flush().then(
      () => true,
      () => false,
    );
  }

  #inOrder(screen: () => Promise<boolean>): Promise<boolean> {
    const added = Promise.resolve(this.#screening).then(screen);
    const done = (): void => {
      if (this.#screening === screening) this.#screening = undefined;
    };
    const screening = added.then(done, done);
    this.#screening = screening;
    return added;
  }

  async #screen(session: Needs, text: string, id: string | undefined): Promise<boolean> {
    const { state, thread, agents, user, scope, log } = session;
    const { done } = onCommand(state, { type: 'steer', text, id });
    if (done) return done === 'repeated';
    const screened =
      earlierVerdict(this.#dispatch, id, thread, text) ??
      (await screenInput(agents, user, text, 'steer').catch((error) =>
        scope.reason ? undefined : Promise.reject(error),
      ));
    if (!screened || !this.#open || this.#open.journal.sealed || thread.task.end) return false;
    // A hand-off that came meanwhile has brought guards that have not seen it.
    const others = session.agents.filter((agent) => agent.hooks.beforeInput && !agents.includes(agent));
    if (screened.rejected === undefined && others.length > 0)
      return this.#screen(session, textOf(screened.input, '\n'), id);
    if (screened.rejected === undefined) return this.#add(session, textOf(screened.input, '\n'), id);
    log.record({ type: 'reject', reason: screened.rejected, ...defined({ inputId: id }) });
    return false;
  }

  #add({ state, log }: Needs, text: string, id: string | undefined): boolean {
    const { done, facts } = onCommand(state, { type: 'steer', text, id });
    if (!facts || isBlank(text)) return done === 'repeated';
    log.record(...facts);
    return true;
  }
}
