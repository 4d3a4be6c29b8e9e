// How a task ended, and what to do next, in the terminal.
import type { Usage } from '../outcome.js';
import { brief, wholeInput } from '../view/escape.js';
import { reasonOf, toneOf, usageLine } from '../view/format.js';
import { choicesOf, type StoredEnding, type Template } from '../view/next-steps.js';
import { limitText, sentence } from '../view/wording.js';
import { PROGRAM, type Screen } from './terminal.js';

const textOf = (template: Template): string =>
  template.map((part) => (typeof part === 'string' ? part : part.blank)).join('');

export function printEnding(
  screen: Screen,
  id: string,
  ending: StoredEnding & { usage: Usage },
  flags: string[],
): void {
  const { status, usage, reached, pending = [], deferred = [] } = ending;
  const { line, paint } = screen;
  line(`${paint(toneOf(status), status)} ${paint('dim', `· ${usageLine(usage)} · run ${brief(id)}`)}`);
  // Each call that waits gives its own reason.
  const toldByCalls = status === 'waiting' && pending.length + deferred.length > 0;
  if (status !== 'completed' && !toldByCalls) line(brief(reasonOf(ending)));
  if (reached) line(brief(sentence(limitText(reached))));
  for (const { call, steps } of choicesOf(id, ending, { program: PROGRAM, flags })) {
    if (call) line(`${brief(call.name)} ${call.need}:\n${wholeInput(call.input)}`);
    if (call?.parsedInput !== undefined) line(`  It runs as:\n${wholeInput(call.parsedInput)}`);
    for (const message of call?.laterMessages ?? []) line(`  Said since: ${brief(message)}`);
    for (const { label, command, code } of steps)
      line(`  ${paint('dim', `${label}: `.padEnd(19))}${textOf(command ?? code)}`);
  }
}
