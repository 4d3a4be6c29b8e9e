// Shows a run as it goes. Off a terminal, standard output gets the answer and nothing else.
import type { Outcome, RunEvent } from '../index.js';
import { argumentsOf, count, dollars, duration, resultText, tokens } from './format.js';
import { brief, type Colour, err, indent, out, plain, toJson } from './terminal.js';

export interface View {
  show(event: RunEvent): void;
  /** Holds output back, until the function that it returns is called. */
  hush(): () => void;
}

/** One event a line. */
export const jsonView: View = {
  show(event) {
    if (event.type !== 'end' || event.outcome.status !== 'failed') return out.line(toJson(event));
    const { code, message } = event.outcome.error;
    out.line(toJson({ ...event, outcome: { ...event.outcome, error: { code, message } } }));
  },
  hush: () => () => {},
};

export class TextView implements View {
  /** Text can stream only where a person sees what is taken back. */
  readonly #live = [out, err].find((screen) => screen.isTerminal);
  #runId: string | undefined;
  #usd: number;
  /** The text of the turn under way, and whether the cursor is in the middle of it. */
  #text = '';
  #midLine = false;
  /** What has streamed to standard output. An answer that was paused spans several turns. */
  #streamed = '';
  #held: RunEvent[] | undefined;

  /** `usd` is what the task had cost before this process took it up. */
  constructor(usd = 0) {
    this.#usd = usd;
  }

  hush(): () => void {
    this.#endText();
    this.#held = [];
    return () => {
      const held = this.#held ?? [];
      this.#held = undefined;
      for (const event of held) this.show(event);
    };
  }

  show(event: RunEvent): void {
    // The end does not wait for a prompt, which the same abort is about to withdraw.
    if (this.#held && event.type !== 'end') return void this.#held.push(event);
    if (event.parentCallId === undefined) this.#runId = event.runId;
    const depth = event.runId.slice(this.#runId?.length).split('/').length - 1;
    const say = (colour: Colour, mark: string, text: string): void => {
      this.#endText();
      err.line(`${'    '.repeat(depth)}${mark ? `  ${err.paint(colour, mark)} ${text}` : err.paint(colour, text)}`);
    };
    const width = Math.max(40, (process.stderr.columns || 120) - 6 - depth * 4);
    switch (event.type) {
      case 'turn_start': {
        const context = `context ${tokens(event.contextTokens)} of ${tokens(event.window)}`;
        say('dim', '', `turn ${event.turn} · ${context}${this.#usd > 0 ? ` · ${dollars(this.#usd)} so far` : ''}`);
        break;
      }
      case 'text':
        if (depth === 0) this.#addText(event.text);
        break;
      case 'tool_call':
        say('cyan', '→', brief(`${event.name} ${argumentsOf(event.input)}`, width));
        break;
      case 'tool_progress':
        say(
          'dim',
          '…',
          brief(`${event.name}: ${typeof event.data === 'string' ? event.data : toJson(event.data)}`, width),
        );
        break;
      case 'tool_result': {
        const text = resultText(event.content).trim();
        const lines = text.split('\n').length;
        const gist = brief(
          `${event.name}: ${lines > 1 && !event.isError ? count(lines, 'line') : text || 'done'}`,
          width,
        );
        say(event.isError ? 'red' : 'green', event.isError ? '✗' : '✓', err.paint('dim', gist));
        break;
      }
      case 'turn_end':
        this.#usd += event.usage.usd ?? 0;
        break;
      case 'retry': {
        if (depth === 0) this.#text = '';
        const dropping = depth === 0 && this.#midLine ? 'Dropping that reply, and asking' : 'Asking';
        const wait = event.waitMs > 0 ? ` in ${duration(event.waitMs)}` : '';
        say('yellow', '↻', `${dropping} again${wait}: ${brief(event.reason, 300)}`);
        break;
      }
      case 'distilled':
        say('yellow', '↓', `The context was distilled from ${tokens(event.before)} to ${tokens(event.after)} tokens.`);
        break;
      case 'notice':
        say('yellow', '!', brief(event.message, 500));
        break;
      case 'end':
        this.#answer(event.outcome);
        break;
    }
  }

  #addText(text: string): void {
    if (!this.#live) {
      this.#text += text;
      return;
    }
    this.#live.write(plain(text));
    this.#midLine = !text.endsWith('\n');
    if (this.#live === out) this.#streamed += text;
  }

  /** Something follows the turn's text, so that text was not the answer. */
  #endText(): void {
    if (this.#midLine) this.#live?.line();
    if (this.#text.trim()) err.line(indent(plain(this.#text.trim()), '  '));
    [this.#text, this.#midLine] = ['', false];
  }

  #answer(outcome: Outcome<unknown>): void {
    const answer = answerOf(outcome);
    if (answer) this.#text = '';
    this.#endText();
    if (answer && !this.#streamed.endsWith(outcome.text))
      out.write(plain(answer.endsWith('\n') ? answer : `${answer}\n`));
  }
}

/** The words before a call are not an answer, though they are the last that the model said. */
function answerOf(outcome: Outcome<unknown>): string {
  if (outcome.status === 'completed')
    return typeof outcome.output === 'string' ? outcome.output : toJson(outcome.output, 2);
  const partial = outcome.status === 'truncated' || (outcome.status === 'limit' && outcome.stopReason !== 'tool_use');
  return partial ? outcome.text : '';
}
