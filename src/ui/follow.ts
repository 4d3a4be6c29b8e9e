// Sends a page a task of the chat as it goes on: from its live events in this process, and otherwise from the journal.
import { StopwiseError } from '../errors.js';
import { type RunView, readView } from '../view/read.js';
import type { Task } from '../view/tasks.js';
import { replyIdOf } from './ids.js';
import { type Answer, end, type Page, relay } from './response.js';
import { type Chat, POLL_MS, type Started, sleep } from './runner.js';
import { endingOf, openingOf } from './stored.js';
import type { Opening, Translator } from './translate.js';
import { recordWaiting } from './waiting.js';

/** One assistant message on its way to a page, and how much of its task that page has had. */
export class Reply {
  readonly #chat: Chat;
  readonly #page: Page;
  readonly #id: string;
  readonly #translator: Translator;
  #view: RunView | undefined;
  #task: Task | undefined;
  #sent: number;

  /** `task` is one of the view's, which is sent at once as far as it has gone, or the `inputId` of one to come. */
  constructor(chat: Chat, page: Page, view: RunView | undefined, task: Task | string, opening: Opening) {
    [this.#chat, this.#page, this.#view, this.#id] = [chat, page, view, replyIdOf(chat.id, task)];
    this.#task = typeof task === 'string' ? undefined : task;
    // Without an id, a response adds to the message that the page sent.
    this.#translator = page.begin(opening.copy ? undefined : this.#id, opening);
    this.#translator.catchUp(this.#task?.events ?? []);
    this.#sent = this.#task?.events.length ?? 0;
  }

  /** Sends what `started` adds to the task, and then its ending. It rejects if the task failed. */
  async relay(started: Started): Promise<void> {
    const known = [...(this.#task?.events ?? [])];
    const { options } = this.#chat;
    if ('abort' in started) await relay(started, this.#translator, this.#page, options);
    else await this.#followUntil(started.outcome);
    await recordWaiting(this.#chat, await end(await started.outcome, this.#translator, options), known);
  }

  /** Follows the task while another process runs it, and takes it over if that one leaves it unfinished. */
  async join(): Promise<void> {
    while (!this.#page.isGone && this.#isLatest && (this.#view?.run.status === 'running' || this.#isUnfinished)) {
      const isLeft = this.#view?.run.status !== 'running';
      // Of several pages that would take it over, the others follow the one that did.
      const turn = isLeft ? await this.#chat.runner.takeTurn(AbortSignal.abort()) : undefined;
      try {
        if (!turn) await sleep(POLL_MS);
        await this.update();
        if (turn && this.#isLatest && this.#isUnfinished)
          return await this.relay(turn.resume({ inputId: this.#task?.inputId, keepsStop: true }));
      } finally {
        await turn?.release();
      }
    }
    await this.end();
  }

  /** Sends what the task has gained in the journal. */
  async update(): Promise<void> {
    const { id, options } = this.#chat;
    if (!this.#view) this.#view = await readView(options.store, id);
    else if (!(await this.#view.update())) this.#view = undefined;
    this.#task = this.#view?.tasks.findLast((task) => replyIdOf(id, task) === this.#id);
    for (const event of this.#task?.events.slice(this.#sent) ?? []) this.#translator.pushStored(event);
    this.#sent = this.#task?.events.length ?? this.#sent;
  }

  /** Ends the message as its task stands in the journal. It rejects if the latest task has failed. */
  async end(): Promise<void> {
    const [view, task] = [this.#view, this.#task];
    const ending = view && task && (await endingOf(view, task, this.#chat.options));
    this.#translator.end(ending ?? { status: 'aborted', waiting: [] });
    const error = this.#isLatest && view?.run.error;
    if (error) throw new StopwiseError(error.code, error.message);
  }

  get #isLatest(): boolean {
    return this.#task !== undefined && this.#task === this.#view?.tasks.at(-1);
  }

  /** Whether it has yet to finish, and nobody has pressed Stop. */
  get #isUnfinished(): boolean {
    return (this.#task?.end?.status ?? 'aborted') === 'aborted' && !this.#view?.run.stopped;
  }

  async #followUntil(outcome: Promise<unknown>): Promise<void> {
    const over = Promise.allSettled([outcome]);
    for (let isOver = false; !isOver && !this.#page.isGone; await this.update())
      isOver = Boolean(await Promise.race([over, sleep(POLL_MS)]));
  }
}

/** For a page that has loaded, and asks for the latest reply. `undefined` when the chat has none. */
export async function join(chat: Chat): Promise<Answer | undefined> {
  const view = await readView(chat.options.store, chat.id, { last: 1 });
  const task = view?.tasks.at(-1);
  if (!view || !task) return undefined;
  const opening = await openingOf(view, task, chat.options);
  return (page) => new Reply(chat, page, view, task, opening).join();
}
