import { type Command, InvalidArgumentError } from 'commander';
import type { Status } from '../outcome.js';
import type { BulkFlags } from './bulk.js';
import { examples, notBlank, usd, wholeNumber, withStoreOption } from './flags.js';

const RETRIABLE: readonly Status[] = ['failed', 'refused', 'truncated', 'limit'];

function retriable(text: string, earlier: Status[] = []): Status[] {
  const given = text.split(',').map((status) => status.trim().toLowerCase() as Status);
  if (given.every((status) => RETRIABLE.includes(status))) return [...earlier, ...given];
  throw new InvalidArgumentError(`Give any of ${RETRIABLE.join(', ')}.`);
}

export function addBulkCommand(root: Command, done: (exitCode: number) => void): void {
  const command = root
    .command('bulk')
    .description('run an agent on every task in a file, and print the outcomes as JSON Lines')
    .argument('<file>', 'JSON Lines or CSV, with an id and an input for each task; - for standard input')
    .requiredOption('--agent <module>', 'a module whose default export is the agent', notBlank)
    .option('--batch', 'use the Message Batches API, at half the price, where that is cheaper')
    .option('--max-usd <dollars>', 'cost of the whole job, over all its runs', usd)
    .option('--max-turns <n>', "replies from the model for each task (default: the agent's)", wholeNumber)
    .option('--concurrency <n>', 'tasks at work at once (default: 20)', wholeNumber)
    .option('--retry <statuses>', 'start these over, once, such as failed,refused', retriable);
  withStoreOption(command)
    .addHelpText(
      'after',
      examples(
        'stopwise bulk tasks.jsonl --agent invoices.js --batch --max-usd 50 > results.jsonl',
        'stopwise bulk tasks.csv --agent invoices.js --retry refused,truncated > results.jsonl',
      ),
    )
    .action(async (file: string, flags: BulkFlags) => done(await (await import('./bulk.js')).bulk(file, flags)));
}
