// `npm run bench:growth`. docs/internals/growth.md gives the method.
import { Argument, Command } from 'commander';
import { ROWS } from './growth/rows.js';
import { inFreshProcess } from './harness/processes.js';
import { against, failure, figure, percent, printTable, progress } from './harness/report.js';

const TIMEOUT_MS = 300_000;

const command = new Command('npm run bench:growth --')
  .description("Measures each feature's CPU at a usual size and at ten times it, and prints Markdown.")
  .addArgument(new Argument('[rows...]', 'default: all').choices(Object.keys(ROWS)))
  .option('-r, --rounds <n>', 'rounds of each timing', Number, 3)
  .option('-p, --profile', 'also list the functions that the larger size spends most in')
  .option('--tiny', 'tiny sizes, to check the harness')
  .parse();
const { rounds, profile, tiny } = command.opts();

const table = [];
for (const name of command.args.length > 0 ? command.args : Object.keys(ROWS)) {
  progress(name);
  const { title, size, goal } = ROWS[name];
  const sizes = tiny ? [2, 20] : [size, 10 * size];
  const what = [`${title} (\`${name}\`)`, sizes.map(figure).join(' to ')];
  try {
    const job = { name, sizes, rounds, profile };
    const { times, functions } = await inFreshProcess('growth/measure.js', 'cpuAt', job, TIMEOUT_MS);
    if (functions)
      printTable(
        name,
        ['Function', 'Own time'],
        functions.map(([where, share]) => [where, percent(share)]),
      );
    const ratio = times[1] / times[0];
    table.push([...what, `${ratio.toFixed(1)}×`, against(`${goal}×`, ratio <= goal), times.map(figure).join(' and ')]);
  } catch (error) {
    table.push([...what, failure(name, error), '', '']);
  }
}
printTable('Growth', ['Work', 'Size', 'CPU', 'Goal (at most)', 'From, in ms'], table);
