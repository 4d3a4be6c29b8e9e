// `chat`: one task after another, in one conversation.
import { createInterface } from 'node:readline';
import type { Outcome, StoredRun } from '../index.js';
import { isBlank } from '../util/text.js';
import { brief, shellWord } from '../view/escape.js';
import { reasonOf, toneOf, usageLine } from '../view/format.js';
import { Composer } from './composer.js';
import { type Conversation, type ConversationFlags, earlierRun, forNewTask } from './conversation.js';
import { printEnding } from './ending.js';
import { EXIT } from './exit.js';
import { canAsk } from './keyboard.js';
import { type Operator, type TaskFlags, withOperator } from './operator.js';
import { stopSignal } from './signals.js';
import { withRuns } from './store.js';
import { err, PROGRAM } from './terminal.js';

const RECAP_CHARACTERS = 300;

export function chat(words: string[], flags: ConversationFlags & TaskFlags): Promise<number> {
  return withRuns(flags.store, async (runs) => {
    const conversation = forNewTask(runs, await earlierRun(runs, flags), flags);
    const heading = conversation.stored ? 'continuing chat' : 'chat';
    const first = [words.join(' ')].filter((text) => !isBlank(text));
    if (canAsk()) return new Chat(conversation, first).hold(flags, heading);
    const signal = stopSignal();
    return withOperator(conversation, flags, { heading, signal }, (operator) =>
      answerLines(operator, conversation, first, signal),
    );
  });
}

/** Without a terminal, each line of the input is a message, and the first task that does not complete ends the chat. */
async function answerLines(
  operator: Operator,
  { id, again }: Conversation,
  first: string[],
  signal: AbortSignal,
): Promise<number> {
  async function* messages(): AsyncGenerator<string> {
    yield* first;
    if (!signal.aborted) yield* createInterface({ input: process.stdin, crlfDelay: Infinity, signal });
  }
  for await (const line of messages()) {
    if (isBlank(line)) continue;
    const outcome = await operator.perform({ input: line.trim() }, signal);
    printEnding(err, id, outcome, again);
    if (outcome.status !== 'completed') return EXIT[outcome.status];
  }
  return signal.aborted ? EXIT.aborted : EXIT.completed;
}

/** A chat with a person at a terminal. */
class Chat {
  readonly #conversation: Conversation;
  /** Messages that no task has taken yet. */
  readonly #inbox: string[];
  readonly #killed = stopSignal(['SIGTERM', 'SIGHUP']);
  /** Stops whatever is under way now: the start of the servers, a task, or a question. */
  #current = new AbortController();
  #operator: Operator | undefined;
  #leaving = false;
  #wake: (() => void) | undefined;
  readonly #composer = new Composer({
    onMessage: (text) => void this.#deliver(text),
    onStop: () => this.#current.abort(),
    onLeave: () => this.#leave(),
    hush: () => this.#operator?.view.hush() ?? (() => {}),
  });

  constructor(conversation: Conversation, first: string[]) {
    this.#conversation = conversation;
    this.#inbox = first;
    process.on('SIGINT', () => this.#current.abort());
    this.#killed.addEventListener('abort', () => {
      this.#current.abort();
      this.#leave();
    });
  }

  hold(flags: TaskFlags, heading: string): Promise<number> {
    const options = { heading, signal: this.#freshSignal(), inputLine: this.#composer };
    return withOperator(this.#conversation, flags, options, async (operator) => {
      this.#operator = operator;
      err.line(err.paint('dim', 'Type while it works to steer it. Ctrl-C stops a task, and Ctrl-D leaves.'));
      const { stored } = this.#conversation;
      if (stored) printRecap(stored);
      let isStored = stored !== undefined;
      try {
        for (let input = await this.#nextMessage(); input !== undefined; input = await this.#nextMessage()) {
          const outcome = await operator.perform({ input }, this.#freshSignal());
          isStored = true;
          printStatus(outcome);
          if (!this.#leaving) await operator.settleInterrupted(outcome, this.#freshSignal());
        }
      } finally {
        this.#composer.close();
      }
      const { id, again } = this.#conversation;
      const command = [`${PROGRAM} chat --id`, ...[id, ...again].map(shellWord)].join(' ');
      if (isStored) err.line(`${err.paint('dim', 'To come back:')} ${command}`);
      return this.#killed.aborted ? EXIT.aborted : EXIT.completed;
    });
  }

  #freshSignal(): AbortSignal {
    this.#current = new AbortController();
    return this.#current.signal;
  }

  async #nextMessage(): Promise<string | undefined> {
    if (this.#inbox.length === 0 && !this.#leaving) {
      err.line();
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        this.#composer.prompt();
      });
      this.#composer.hide();
    }
    return this.#leaving ? undefined : this.#inbox.shift();
  }

  /** A message that comes too late to steer its task starts the next one. */
  async #deliver(text: string): Promise<void> {
    if (await this.#operator?.run?.steer(text)) return;
    this.#inbox.push(text);
    this.#wake?.();
  }

  /** A write that is under way may finish first, so that leaving puts nothing in doubt. */
  #leave(): void {
    this.#leaving = true;
    this.#composer.close();
    this.#operator?.run?.pause();
    this.#wake?.();
  }
}

/** Reminds someone who comes back of where the conversation stood. */
function printRecap(run: StoredRun): void {
  const ending = run.status === 'completed' ? run.text : reasonOf(run);
  err.line(err.paint('dim', `\n> ${brief(run.task, RECAP_CHARACTERS)}\n${brief(ending, RECAP_CHARACTERS)}`));
}

/** Unlike `run`, a chat prints no `resume` command, since the next message carries the conversation on. */
function printStatus(outcome: Outcome<unknown>): void {
  const { status, usage } = outcome;
  err.line(`${err.paint(toneOf(status), status)} ${err.paint('dim', `· ${usageLine(usage)}`)}`);
  if (status !== 'completed' && status !== 'aborted') err.line(brief(reasonOf(outcome)));
}
