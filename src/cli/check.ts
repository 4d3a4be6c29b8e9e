import type { HistoryProblem } from '../history/problems.js';
import { repairHistory } from '../history/repair.js';
import type { Message } from '../util/api.js';
import { brief, toJson } from '../view/escape.js';
import { count } from '../view/format.js';
import { EXIT, UsageError } from './exit.js';
import { type HistoryFile, parseHistoryFile } from './history-file.js';
import { nameOf, readText } from './input.js';
import { err, out, type Screen } from './terminal.js';

export interface CheckFlags {
  fix?: boolean;
  json?: boolean;
}

interface Problem extends Pick<HistoryProblem, 'path' | 'message' | 'remedy'> {
  rule: string;
  messageIndex?: number;
  /** Counts from 1, in a file that has several. */
  history?: number;
}

const REQUEST_BYTES = 32 * 2 ** 20;

export async function check(given: string | undefined, { fix, json }: CheckFlags): Promise<number> {
  if (given === undefined && process.stdin.isTTY) throw new UsageError('Name a file to check, or pipe one in.');
  const path = given ?? '-';
  const name = nameOf(path);
  const file = parseHistoryFile(await readText(path), name);
  const { session, unfixable } = file;
  if (fix && unfixable) {
    throw new UsageError(
      `${name} is in another library's format, and a repair would ruin it: ${unfixable}. Convert it to Claude's messages first.`,
    );
  }
  const results = file.histories.map((messages) => repairHistory(messages));
  const gather = (pick: (result: (typeof results)[number]) => Problem[]): Problem[] =>
    results.flatMap((result, i) =>
      pick(result).map((found) => (results.length > 1 ? { history: i + 1, ...found } : found)),
    );
  const lasting = gather(({ messages }) => beyondRepair(messages, file));
  const problems = [...gather(({ repairs }) => repairs), ...lasting];

  if (fix) out.write(file.write(results.map(({ messages }) => messages)));
  const screen = fix ? err : out;
  if (json) screen.line(file.restore(toJson(problems, 2)));
  else {
    screen.write(file.restore(problems.map((problem) => describe(problem, file, screen)).join('')));
    const size = count(file.histories.flat().length, 'message');
    const hint = problems.length > lasting.length && !unfixable ? ' Add --fix to print a repaired copy.' : '';
    screen.line(
      `${brief(name)}: ${fix && problems.length > 0 ? repairsMade(problems.length, lasting.length) : verdict(size, problems.length) + hint}`,
    );
    if (session) explainSession(session, fix);
  }
  return (fix ? lasting : problems).length > 0 ? EXIT.failed : EXIT.completed;
}

function explainSession({ program, leftOut }: NonNullable<HistoryFile['session']>, fix: boolean | undefined): void {
  err.line(`It was read as a session of ${program}.`);
  if (leftOut > 0) {
    const kinds = "such as abandoned branches, sub-agents' messages and what a summary replaced";
    err.line(`It left out ${count(leftOut, 'line')} that the model would not see next, ${kinds}.`);
  }
  if (fix) err.line("The output is its conversation as the API's messages. Do not save it over the session.");
}

function beyondRepair(messages: Message[], { restore }: HistoryFile): Problem[] {
  const path = 'messages';
  if (messages.length === 0) {
    return [{ rule: 'no_messages', path, message: 'No message has any content.', remedy: 'Add a user message.' }];
  }
  if (Buffer.byteLength(restore(JSON.stringify(messages))) <= REQUEST_BYTES) return [];
  const remedy = 'Shorten the longest results, or summarise the oldest messages.';
  return [{ rule: 'too_large', path, message: 'The history is over the 32 MB that a request takes.', remedy }];
}

function describe(problem: Problem, { session }: HistoryFile, { paint }: Screen): string {
  const { history, path, messageIndex, rule, message, remedy } = problem;
  const line = messageIndex === undefined ? undefined : session?.placeOf(messageIndex);
  const place = [history && `history ${history}`, line && brief(line), path].filter(Boolean).join(', ');
  return `${paint('bold', place)}  ${paint('red', rule)}\n  ${brief(message, 500)}\n  ${paint('dim', `Remedy: ${remedy}`)}\n\n`;
}

const verdict = (size: string, problems: number): string =>
  `${problems === 0 ? 'no problems' : count(problems, 'problem')} in ${size}.`;

const repairsMade = (problems: number, lasting: number): string =>
  `made ${count(problems - lasting, 'repair')}${lasting ? `, and left ${count(lasting, 'problem')} to you` : ''}.`;
