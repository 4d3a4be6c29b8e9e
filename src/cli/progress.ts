// The line that tells of an event, while a run goes on.
import type { RunEvent } from '../index.js';
import { isObject } from '../util/json.js';
import { brief, toJson } from '../view/escape.js';
import { argumentsOf, count, dollars, duration, resultText, tokens } from '../view/format.js';
import { type Colour, err } from './terminal.js';

export interface Situation {
  /** The room on the line, in columns. */
  width: number;
  /** What the task has cost so far. */
  usd: number;
  /** Part of a reply is on the screen. */
  midReply: boolean;
}

const DECIDED = { approve: 'approved', deny: 'denied', result: 'result given', not_run: 'marked as not run' };

const marked = (colour: Colour, mark: string, text: string): string => `  ${err.paint(colour, mark)} ${text}`;
const notice = (text: string): string => marked('yellow', '!', brief(text, 500));

/** `undefined` for an event that has no line. */
export function progressLine(event: RunEvent, { width, usd, midReply }: Situation): string | undefined {
  const dim = (text: string): string => err.paint('dim', brief(text, width));
  switch (event.type) {
    case 'turn_start': {
      const context = `context ${tokens(event.contextTokens)} of ${tokens(event.window)}`;
      return dim(`turn ${event.turn} · ${context}${usd > 0 ? ` · ${dollars(usd)} so far` : ''}`);
    }
    case 'tool_call':
    case 'server_tool_call':
      return marked('cyan', '→', brief(`${event.name} ${argumentsOf(event.input)}`, width));
    case 'tool_progress': {
      const data = typeof event.data === 'string' ? event.data : toJson(event.data);
      return marked('dim', '…', brief(`${event.name}: ${data}`, width));
    }
    case 'tool_result':
    case 'late_result': {
      const text = resultText(event.content).trim();
      const lines = text.split('\n').length;
      const name = event.type === 'late_result' ? `${event.name}, late` : event.name;
      const gist = dim(`${name}: ${lines > 1 && !event.isError ? count(lines, 'line') : text || 'done'}`);
      return event.isError ? marked('red', '✗', gist) : marked('green', '✓', gist);
    }
    case 'server_tool_result': {
      const fault = isObject(event.content) ? event.content.error_code : undefined;
      return marked(fault ? 'red' : 'green', fault ? '✗' : '✓', dim(`${event.name}: ${fault ?? 'done'}`));
    }
    case 'decision':
      return marked('dim', '·', dim(`${DECIDED[event.decision]}${event.by ? ` by ${event.by}` : ''}`));
    case 'deferred':
      return marked('yellow', '…', brief(`${event.name}: its result will come later`, width));
    case 'final':
      return marked('dim', '·', dim(`${event.name} ends the task`));
    case 'handoff':
      return marked('cyan', '⇒', brief(`${event.name} hands the conversation over, to ${event.model}`, width));
    case 'reminder':
      return marked('dim', '·', dim(`reminder: ${event.text}`));
    case 'rewind':
      return notice(`The conversation goes back to before the input ${event.inputId}.`);
    case 'input_rejected':
      return notice(`The input was rejected: ${event.reason}`);
    case 'answer_replaced':
      return notice('A hook replaced the answer.');
    case 'answer_rejected':
      return notice('A hook sent the answer back to the model.');
    case 'retry': {
      const wait = event.waitMs > 0 ? ` in ${duration(event.waitMs)}` : '';
      const asking = midReply ? 'Dropping that reply, and asking' : 'Asking';
      return marked('yellow', '↻', `${asking} again${wait}: ${brief(event.reason, 300)}`);
    }
    case 'distilled': {
      const sizes = `from ${tokens(event.before)} to ${tokens(event.after)} tokens`;
      return marked('yellow', '↓', `The context was distilled ${sizes}.`);
    }
    case 'notice':
      return notice(event.message);
    default:
      return undefined;
  }
}
