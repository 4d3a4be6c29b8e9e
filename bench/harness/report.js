// Tables go to standard output as Markdown, and progress to standard error.
import { TimedOut } from './processes.js';

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

export const figure = (value) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const against = (goal, met) => `${goal}, ${met ? 'met' : '**missed**'}`;

export function printTable(title, head, rows) {
  const line = (cells) => `| ${cells.join(' | ')} |`;
  console.log([`### ${title}`, '', line(head), `${'|---'.repeat(head.length)}|`, ...rows.map(line), ''].join('\n'));
}

export const progress = (text) => console.error(text);

/** The cell for a measurement that failed. Only a peer may time out without failing the command. */
export function failure(what, error, peer = false) {
  progress(`${what}: ${error.message}`);
  const late = error instanceof TimedOut;
  if (!(late && peer)) process.exitCode = 1;
  return late ? error.message : 'failed';
}
