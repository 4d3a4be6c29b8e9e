// Asks the person at the terminal about each call that needs approval.
import { createInterface } from 'node:readline';
import type { Decision, Pending } from '../index.js';
import { isObject } from '../util/json.js';
import { count } from './format.js';
import { brief, err, exact, indent } from './terminal.js';

/** More than this may have scrolled out of sight. */
const SCREENFUL = { lines: 20, characters: 1500 };

/** All of an input, never shortened. Every line is in the margin, so that none can pass for the program's own. */
export function wholeInput(input: unknown): string {
  const json = (value: unknown): string => JSON.stringify(value, null, 2) ?? '';
  const field = ([name, value]: [string, unknown]): string => {
    const label = /^[\w.-]+$/.test(name) ? name : json(name);
    const text = typeof value === 'string' && value !== '' ? value : json(value);
    return text.includes('\n') ? `${label}:\n${indent(text, '    ')}` : `${label}: ${text}`;
  };
  const fields = isObject(input) ? Object.entries(input) : [];
  return indent(exact(fields.map(field).join('\n') || json(input)), '  │ ');
}

type Request = Pending & { signal: AbortSignal };

/** `hush` holds other output back while a question is on the screen, and returns what lets it go on. */
export function prompter(hush: () => () => void): (call: Request) => Promise<Decision | undefined> {
  let answers: AsyncIterator<string> | undefined;
  let queue: Promise<unknown> = Promise.resolve();

  async function ask({ name, input, signal }: Request): Promise<Decision | undefined> {
    if (signal.aborted) return undefined;
    // The terminal keeps its own line editing, so Ctrl-C stays a signal.
    answers ??= createInterface({ input: process.stdin, terminal: false })[Symbol.asyncIterator]();
    const stopped = new Promise<undefined>((resolve) => signal.addEventListener('abort', () => resolve(undefined)));
    const shown = wholeInput(input);
    const lines = shown.split('\n').length;
    const long = lines > SCREENFUL.lines || shown.length > SCREENFUL.characters;
    const size = long ? ` (${count(lines, 'line')} and ${count(shown.length, 'character')} above)` : '';
    const carryOn = hush();
    try {
      err.line(`  ${err.paint('yellow', `${brief(name)} needs approval:`)}\n${shown}`);
      for (;;) {
        err.write(`  ${err.paint('bold', `Run it${size}? [y/N]`)} `);
        const answer = await Promise.race([answers.next(), stopped]);
        if (!answer || answer.done) return void err.line();
        const decision = decisionOf(answer.value.trim());
        if (decision) return decision;
        err.line('  Answer y, n, or n and a reason for the model. Ctrl-D leaves the call waiting.');
      }
    } finally {
      carryOn();
    }
  }

  return (call) => {
    const decision = queue.then(() => ask(call));
    queue = decision;
    return decision;
  };
}

function decisionOf(answer: string): Decision | undefined {
  if (/^y(es)?$/i.test(answer)) return { type: 'approve' };
  const no = /^(?:no?(?:[\s,:]+(.*))?)?$/i.exec(answer);
  return no ? { type: 'deny', ...(no[1] && { reason: no[1] }) } : undefined;
}
