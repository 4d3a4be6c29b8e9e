import { CONTENDERS } from '../contenders/index.js';
import { inFreshProcess } from '../harness/processes.js';
import { failure, printTable, progress } from '../harness/report.js';

export async function faults({ contenders, timeoutMs }) {
  const names = contenders.filter((name) => name !== 'bare');
  if (!names.length) return;
  progress(`faults: ${names.join(', ')}`);
  // Nothing is timed and most of it is waiting, so the contenders play at once.
  const columns = await Promise.all(
    names.map((contender) =>
      inFreshProcess('harness/observe.js', 'playFaults', { contender, idleMs: 2000, hangMs: 12_000 }, 6 * timeoutMs)
        .then((verdicts) => new Map(verdicts))
        .catch((error) => failure(`faults, ${contender}`, error)),
    ),
  );
  const titles = [...(columns.find((column) => column instanceof Map)?.keys() ?? [])];
  const cell = (column, title) => (column instanceof Map ? column.get(title) : column);
  const tally = (column) =>
    ['✓', '~', '✗'].map((mark) => titles.filter((title) => cell(column, title).startsWith(mark)).length).join(' / ');
  printTable(
    'Faults: what each loop did (requests sent)',
    ['Fault', ...names.map((name) => CONTENDERS[name].title)],
    [
      ...titles.map((title) => [title, ...columns.map((column) => cell(column, title))]),
      ['**Right ✓ / gave up and said so ~ / harm ✗**', ...columns.map(tally)],
    ],
  );
}
