// The flags of `stopwise rehearse`.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { collect, examples, notBlank, usd, wholeNumber, withFilters, withStoreOption } from './flags.js';
import type { RehearseFlags } from './rehearse.js';

/** `0.05` or `5%`. */
function share(text: string): number {
  const value = Number(text.replace(/%$/, '')) / (text.endsWith('%') ? 100 : 1);
  if (text.trim() !== '' && value >= 0 && value <= 1) return value;
  throw new InvalidArgumentError('Give a share, such as 0.05 or 5%.');
}

const EXIT_CODES = '\nExit codes: 0 same, 7 changed (or --check found something), 8 inconclusive.';

export function addRehearseCommand(root: Command, done: (exitCode: number) => void): void {
  const command = root
    .command('rehearse')
    .description('see what a changed agent would have done on stored runs; no write runs')
    .requiredOption('--agent <module>', 'the candidate: a module that exports an agent', notBlank)
    .option('--baseline <module>', "today's agent, to tell a change from chance", notBlank)
    .option('--max-usd <usd>', 'the most that the whole rehearsal may cost', usd)
    .addOption(
      new Option('--check', 'only check schemas, approvals, keys and resumes, with no request').conflicts([
        'baseline',
        'html',
      ]),
    );
  withFilters(withStoreOption(command))
    .option('--trials <n>', 'how often each agent tries each task (default: 1)', wholeNumber)
    .option('--concurrency <n>', 'how many tasks are at work at once (default: 8)', wholeNumber)
    .option('--margin <share>', 'the fall in agreement that still counts as the same (default: 10%)', share)
    .option('--ignore <tool>', 'leave this tool ungraded; can be repeated', collect)
    .option('--live-reads', 'run a read for real if the recording cannot answer it')
    .option('--batch', 'use the Message Batches API where that is cheaper')
    .option('--into <where>', 'where its own runs are kept', notBlank, '.stopwise-rehearsals')
    .option('--fresh', 'ask every task again, and do not carry on from an earlier try')
    .option('--html <file>', 'write each changed task beside its recording', notBlank)
    .option('--junit <file>', 'write JUnit XML', notBlank)
    .option('--json', 'print the whole result as JSON')
    .addHelpText(
      'after',
      examples(
        'stopwise rehearse --agent next.js --baseline today.js --newer-than 7d --max-usd 20',
        'stopwise rehearse --agent next.js --check',
      ),
    )
    .addHelpText('after', EXIT_CODES)
    .action(async (flags: RehearseFlags) => done(await (await import('./rehearse.js')).rehearseCommand(flags)));
}
