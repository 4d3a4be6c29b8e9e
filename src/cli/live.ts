// Shows a run as it goes. Off a terminal, standard output gets the answer and nothing else.
import type { Outcome, RunEvent } from '../index.js';
import { isCall } from '../util/api.js';
import { isBlank } from '../util/text.js';
import { indent, plain, toJson } from '../view/escape.js';
import { progressLine } from './progress.js';
import { err, out } from './terminal.js';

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
  /** Where text streams. A retry can take text back, which a person can follow on a terminal and a pipe cannot. */
  readonly #live = [out, err].find((screen) => screen.isTerminal);
  #runId: string | undefined;
  #usd: number;
  /** The text of the turn under way, and whether the cursor is in the middle of it. */
  #text = '';
  #midLine = false;
  /** What has streamed to standard output. An answer that was paused spans several turns. */
  #streamed = '';
  /** Text that `beforeFinish` may yet judge. It is shown only if a call follows it. */
  #held: string | undefined;
  /** The line of thinking that is still arriving. */
  #thought = '';
  /** The events that came while output was held back. */
  #hushed: RunEvent[] | undefined;

  /** `usd` is what the task had cost before this process took it up. */
  constructor(usd = 0) {
    this.#usd = usd;
  }

  hush(): () => void {
    this.#endText();
    this.#hushed = [];
    return () => {
      const waiting = this.#hushed ?? [];
      this.#hushed = undefined;
      for (const event of waiting) this.show(event);
    };
  }

  show(event: RunEvent): void {
    // The end does not wait for a prompt, which the same abort is about to withdraw.
    if (this.#hushed && event.type !== 'end') return void this.#hushed.push(event);
    if (event.parentCallId === undefined) this.#runId = event.runId;
    // Every request that was paid for has an event with its usage: replies, failures, summaries and refreshes.
    if ('usage' in event) this.#usd += event.usage.usd ?? 0;
    const depth = event.runId.slice(this.#runId?.length).split('/').length - 1;
    if (depth === 0) this.#think(event.type === 'thinking' ? event.text : '\n');
    if (depth === 0) this.#hold(event);
    if (event.type === 'end') this.#answer(event.outcome);
    else if (event.type !== 'text') this.#tell(event, depth);
    else if (depth === 0 && this.#held === undefined) this.#addText(event.text);
  }

  #hold(event: RunEvent): void {
    if (event.type === 'turn_start') this.#held = event.screened ? '' : undefined;
    else if (this.#held === undefined) return;
    else if (event.type === 'text') this.#held += event.text;
    else if (event.type === 'turn_end' && event.kept && event.content.some(isCall) && this.#held)
      this.#addText(this.#held);
  }

  /** Current models write their notes between calls as thinking. It is shown a line at a time. */
  #think(text: string): void {
    const lines = (this.#thought + text).split('\n');
    this.#thought = lines.pop() ?? '';
    for (const line of lines.filter((line) => !isBlank(line))) {
      this.#endText();
      err.line(err.paint('dim', `  ${plain(line)}`));
    }
  }

  /** `depth` counts the sub-agents that the event came through. */
  #tell(event: RunEvent, depth: number): void {
    const margin = '    '.repeat(depth);
    if (depth === 0 && (event.type === 'retry' || event.type === 'answer_replaced')) this.#text = '';
    const line = progressLine(event, {
      width: Math.max(40, (process.stderr.columns || 120) - 6 - margin.length),
      usd: this.#usd,
      midReply: depth === 0 && this.#midLine,
    });
    if (line === undefined) return;
    this.#endText();
    err.line(margin + line);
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
    // A final tool's value never streamed, and neither did an answer that a hook replaced.
    const streamed = outcome.text !== '' && this.#streamed.endsWith(outcome.text) && !finalOf(outcome);
    if (answer && !streamed) out.write(plain(answer.endsWith('\n') ? answer : `${answer}\n`));
  }
}

const finalOf = (outcome: Outcome<unknown>): { value: unknown } | undefined =>
  outcome.status === 'completed' ? outcome.final : undefined;

/** The words before a call are not an answer, though they are the last that the model said. */
function answerOf(outcome: Outcome<unknown>): string {
  if (outcome.status === 'completed') {
    const answer = finalOf(outcome)?.value ?? outcome.output;
    return typeof answer === 'string' ? answer : toJson(answer, 2);
  }
  const partial = outcome.status === 'truncated' || (outcome.status === 'limit' && outcome.stopReason !== 'tool_use');
  return partial ? outcome.text : '';
}
