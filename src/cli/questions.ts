// What the person at the terminal is asked: whether a call may run, and what became of one that has no result.
import type { Decision, Pending } from '../index.js';
import { brief, toJson, wholeInput } from '../view/escape.js';
import { count, needOf } from '../view/format.js';
import { diffOf } from './diff.js';
import { type Asking, ask } from './keyboard.js';
import { err } from './terminal.js';

/** More than this may have scrolled out of sight. */
const SCREENFUL = { lines: 20, characters: 1500 };

type Call = Pick<Pending, 'callId' | 'name' | 'input' | 'parsedInput'>;

interface Question<Answer> {
  title: string;
  /** The call, already made safe for the terminal. */
  shown: string;
  /** Stands just above the prompt. */
  note: string;
  prompt: string;
  /** Follows a line that is no answer. Default: `note`. */
  help?: string;
  parse(line: string): Answer | undefined;
}

export interface QuestionOptions {
  /** Who answers. It is stored with each decision. */
  by: string;
  /** Where `write` and `edit` work. Absent for the user's own agent, whose tools of those names could do anything. */
  dir: string | undefined;
  /** Gives a question the screen and the keyboard, until `done` is called. */
  makeRoom(): Omit<Asking, 'signal'> & { done(): void };
}

/** Asks one question at a time. Each method resolves to `undefined` if the call is left waiting. */
export class Questions {
  readonly #options: QuestionOptions;
  /** What "always" has been said to. It is never stored, so it ends with the process. */
  readonly #allowed = new Set<string>();
  #queue: Promise<unknown> = Promise.resolve();

  constructor(options: QuestionOptions) {
    this.#options = options;
  }

  approval(call: Call, signal: AbortSignal): Promise<Decision | undefined> {
    const { by, dir } = this.#options;
    const scope = scopeOf(call, dir);
    const always: Decision = { type: 'approve', by: `${by} (always)` };
    return this.#inTurn(async () => {
      if (this.#allowed.has(scope.key)) return always;
      const shown = (dir && (await diffOf(dir, call.name, call.input))) || inputOf(call);
      const answer = await this.#ask(signal, {
        title: `${call.name} needs approval`,
        shown,
        note: `Answer "a" to always allow ${scope.words}, until stopwise exits.`,
        prompt: `Run it${sizeOf(shown)}? [y/N]`,
        help: 'Answer y, a for always, n, or n and a reason for the model. Ctrl-D leaves the call waiting.',
        parse: approvalIn,
      });
      if (answer !== 'always') return answer && { ...answer, by };
      this.#allowed.add(scope.key);
      return always;
    });
  }

  /** About a write that was interrupted. */
  outcome(call: Call, signal: AbortSignal): Promise<Decision | undefined> {
    return this.#decide(signal, {
      title: `${call.name} ${needOf({ reason: 'unknown_outcome' })}`,
      shown: inputOf(call),
      note: 'Check, then answer y, y and its result for the model, or n. Enter leaves the call waiting.',
      prompt: 'Did it take effect? [y/n]',
      parse: outcomeIn,
    });
  }

  /** For a call whose tool said that its result would come later. */
  result(call: Call & { data?: unknown }, signal: AbortSignal): Promise<Decision | undefined> {
    return this.#decide(signal, {
      title: `${call.name} waits for its result`,
      shown: inputOf(call) + (call.data === undefined ? '' : `\n  Its tool says:\n${wholeInput(call.data)}`),
      note: 'Type the result, or "error:" and what went wrong. Enter leaves the call waiting.',
      prompt: 'Result:',
      parse: resultIn,
    });
  }

  async #decide(signal: AbortSignal, question: Question<Decision | 'later'>): Promise<Decision | undefined> {
    const answer = await this.#inTurn(() => this.#ask(signal, question));
    return answer && answer !== 'later' ? { ...answer, by: this.#options.by } : undefined;
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => undefined);
    return result;
  }

  async #ask<T>(signal: AbortSignal, { title, shown, note, prompt, help, parse }: Question<T>): Promise<T | undefined> {
    if (signal.aborted) return undefined;
    const { done, raw, typing } = this.#options.makeRoom();
    try {
      err.line(`  ${err.paint('yellow', `${brief(title)}:`)}\n${shown}\n  ${err.paint('dim', note)}`);
      for (;;) {
        const line = await ask(`  ${err.paint('bold', prompt)} `, { signal, raw, typing });
        if (line === undefined) return undefined;
        const answer = parse(line);
        if (answer) return answer;
        err.line(`  ${help ?? note}`);
      }
    } finally {
      done();
    }
  }
}

/** Where the tool's schema changes the model's input, the person must see the value that will run. */
const inputOf = ({ input, parsedInput }: Call): string =>
  parsedInput === undefined ? wholeInput(input) : `${wholeInput(input)}\n  It runs as:\n${wholeInput(parsedInput)}`;

function sizeOf(shown: string): string {
  const lines = shown.split('\n').length;
  const long = lines > SCREENFUL.lines || shown.length > SCREENFUL.characters;
  return long ? ` (${count(lines, 'line')} and ${count(shown.length, 'character')} above)` : '';
}

/** What "always" covers. A shell can do anything, so one command never vouches for another. */
function scopeOf({ name, input }: Call, dir: string | undefined): { key: string; words: string } {
  if (name === 'bash') return { key: toJson([name, input]), words: 'this exact bash command' };
  const where = dir && ['write', 'edit'].includes(name) ? `on any file in ${brief(dir)}` : 'with any input';
  return { key: toJson([name]), words: `every call to ${brief(name)} ${where}` };
}

function approvalIn(answer: string): Decision | 'always' | undefined {
  if (/^y(es)?$/i.test(answer)) return { type: 'approve' };
  if (/^a(lways)?$/i.test(answer)) return 'always';
  const no = /^(?:no?(?:[\s,:]+(.*))?)?$/i.exec(answer);
  return no ? { type: 'deny', ...(no[1] && { reason: no[1] }) } : undefined;
}

const TOOK_EFFECT = 'The call was interrupted, and the user says that it took effect. Its output was lost.';

function outcomeIn(answer: string): Decision | 'later' | undefined {
  if (answer === '') return 'later';
  if (/^no?$/i.test(answer)) return { type: 'not_run' };
  const yes = /^y(?:es)?(?:[\s,:]+(.*))?$/i.exec(answer);
  return yes ? { type: 'result', value: yes[1] || TOOK_EFFECT } : undefined;
}

function resultIn(answer: string): Decision | 'later' {
  if (answer === '') return 'later';
  const [, failure] = /^error:\s*(.+)$/i.exec(answer) ?? [];
  return failure ? { type: 'result', value: failure, isError: true } : { type: 'result', value: answer };
}
