// The commands, their flags and their help. Each command is loaded only when it is run.
import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { PLATFORMS } from '../claude/client.js';
import { withoutPasswords } from '../util/secrets.js';
import { brief } from '../view/escape.js';
import { addBulkCommand } from './bulk-command.js';
import { UsageError } from './exit.js';
import {
  collect,
  examples,
  notBlank,
  period,
  port,
  timeout,
  usd,
  wholeNumber,
  withFilters,
  withStoreOption,
} from './flags.js';
import { addRehearseCommand } from './rehearse-command.js';

const BY = 'who is deciding, for the record (default: your user name)';

const EXIT_CODES = `
Exit codes:
  0 completed   1 failed      2 bad usage or input   3 waiting
  4 limit       5 truncated   6 refused              130 aborted`;

function withTaskOptions(command: Command): Command {
  command
    .optionsGroup('Model:')
    .option('-m, --model <id>', 'the model (default: claude-sonnet-5-6)', notBlank)
    .option('--system <text>', 'the system prompt, in place of the default one and AGENTS.md', notBlank)
    .addOption(new Option('--platform <name>', 'whose client to use').choices(PLATFORMS.filter(hasPeer)))
    .optionsGroup('Tools:')
    .option('--dir <dir>', 'the folder that the file tools are confined to (default: here)', notBlank)
    .option('--write', 'add write and edit; each call needs approval')
    .option('--shell', 'add bash, which is not confined; each call needs approval')
    .option('--mcp <file>', 'add the tools of the servers in this mcpServers file', notBlank)
    .option('--agent <module>', 'use the agent that this module exports, with its own tools', notBlank)
    .option('-y, --yes', 'approve every call without asking')
    .optionsGroup('Limits, for the whole task:')
    .option('--max-turns <n>', 'replies from the model (default: 50)', wholeNumber)
    .option('--max-tokens <n>', 'input and output tokens, such as 500k', wholeNumber)
    .option('--max-usd <dollars>', 'cost in US dollars', usd)
    .option('--timeout <time>', 'running time, such as 90s or 10m', timeout)
    .optionsGroup('Options:');
  return withStoreOption(command).option('--by <name>', BY, notBlank);
}

const EVENTS_AS_JSON = 'print one event a line, as JSON';

const withConversationOptions = (command: Command): Command =>
  withTaskOptions(command)
    .option('--id <id>', 'name the run, or continue the conversation of that name', notBlank)
    .addOption(new Option('-c, --continue', 'continue the latest run that was started in this folder').conflicts('id'));

/** Google's own client is no peer of this package, so it can only come in an `--agent` module. */
const hasPeer = (platform: string): boolean => platform !== 'google';

/** With `$PROMPT` unset, `--system $PROMPT --max-usd 2` would take the limit for its text, and run without one. */
function refuseFlagsAsValues(command: Command): void {
  const flags = new Set(command.options.flatMap(({ short, long }) => [short, long]));
  for (const option of command.options) {
    const values: unknown[] = [command.getOptionValue(option.attributeName())].flat();
    const taken = values.find((value) => typeof value === 'string' && flags.has(value.split('=')[0]));
    if (taken) throw new UsageError(`${option.long} needs a value, and the flag ${taken} follows it. Give it one.`);
  }
}

/** Commander's own messages seldom name a remedy. */
function withRemedy(message: string): string {
  if (/^unknown option '[^']*\s/.test(message)) return `${message}. If it is not a flag, put it last, after --.`;
  return /[.)]$/.test(message) ? message : `${message}. See --help.`;
}

/** `done` is given the command's exit code. */
export function program(done: (code: number) => void): Command {
  const { version } = createRequire(import.meta.url)('../../package.json');
  const root = new Command('stopwise')
    .description("Runs Claude's tool loop, and says why it stopped.")
    .version(version)
    // Otherwise a task that starts with -V would print the version, and exit as if it were completed.
    .enablePositionalOptions()
    .hook('preAction', (_, command) => refuseFlagsAsValues(command))
    .exitOverride()
    .configureOutput({
      outputError(text, write) {
        const message = brief(withoutPasswords(text.replace(/^error: /, '')));
        write(`stopwise: ${withRemedy(message)}\n`);
      },
    })
    .addHelpText(
      'after',
      examples(
        'stopwise demo',
        'stopwise studio --demo',
        'stopwise run "What does note.txt say?" --dir notes',
        'stopwise chat --write --shell',
        'stopwise show 3f9a1c07b2de --html report.html',
        'stopwise check request.json --fix > fixed.json',
      ),
    )
    .addHelpText('after', EXIT_CODES);

  withConversationOptions(root.command('run'))
    .summary('run a task')
    .description(
      'Runs a task. The answer goes to standard output, and progress to standard error. Unless you add more, the tools are read, glob and grep.',
    )
    .argument('[task...]', 'what to do (default: standard input)')
    .option('--json', EVENTS_AS_JSON)
    .addHelpText(
      'after',
      examples(
        'stopwise run "What does note.txt say?" --dir notes',
        'stopwise run "Fix the failing test" --write --shell --max-usd 2',
        'stopwise run -c "And the second one?"',
        'stopwise run --agent ./support.js --json < ticket.txt',
      ),
    )
    .addHelpText('after', EXIT_CODES)
    .action(async (words, flags) => done(await (await import('./run.js')).run(words, flags)));

  withConversationOptions(root.command('chat'))
    .summary('hold a conversation')
    .description(
      'Holds a conversation, in which each message is a task. Type while it works to steer it. Ctrl-C stops the task, and Ctrl-D leaves.',
    )
    .argument('[message...]', 'the first message')
    .addHelpText('after', examples('stopwise chat --write --shell', 'stopwise chat -c'))
    .action(async (words, flags) => done(await (await import('./chat.js')).chat(words, flags)));

  const resume = root
    .command('resume')
    .summary('carry on a run that stopped')
    .description('Carries on an unfinished task, set up as it was before. Flags given now replace those given then.')
    .argument('<id>', 'the run')
    .optionsGroup('Decisions, each of which can be repeated:')
    .option('--approve <call>', 'run a call that waits for approval', collect)
    .option('--deny <call>', 'refuse it', collect)
    .option('--reason <text>', 'tell the model why it was refused')
    .option('--result <call=value>', 'give the result of a call that was deferred or interrupted', collect)
    .option('--error <call=text>', 'say that such a call failed', collect)
    .option('--not-run <call>', 'an interrupted call did not take effect', collect);
  withTaskOptions(resume)
    .option('--json', EVENTS_AS_JSON)
    .addOption(new Option('--no-yes', 'ask again, in a task that began with --yes').helpGroup('Tools:'))
    .addHelpText(
      'after',
      examples(
        'stopwise resume 3f9a1c07b2de --approve toolu_01A',
        'stopwise resume 3f9a1c07b2de --result toolu_01A="Refund 881 was paid"',
        'stopwise resume 3f9a1c07b2de --max-turns 100',
      ),
    )
    .addHelpText('after', EXIT_CODES)
    .action(async (id, flags) => done(await (await import('./run.js')).resume(id, flags)));

  withStoreOption(withFilters(root.command('runs')))
    .summary('list or delete stored runs')
    .description('Lists stored runs, the latest first, or deletes them.')
    .argument('[id...]', 'only these runs')
    .option('--delete', 'delete them; one that waits or was interrupted needs its id, --status or --metadata')
    .option('--json', 'print one run a line, as JSON')
    .addHelpText(
      'after',
      examples(
        'stopwise runs --status waiting',
        'stopwise runs --metadata customer=cus_17',
        'stopwise runs --older-than 30d --delete',
      ),
    )
    .action(async (ids, flags) => done(await (await import('./runs.js')).runs(ids, flags)));

  withStoreOption(root.command('show'))
    .summary("print a run's transcript, report or replay script")
    .description("Prints a run's transcript, and why it stopped.")
    .argument('<id>', 'the run')
    .option('--full', 'shorten no input, result or thinking')
    .addOption(new Option('--html <file>', 'write a self-contained report; - is standard output').argParser(notBlank))
    .addOption(new Option('--script', 'print a test that replays the run').conflicts('html'))
    .addOption(new Option('--json', 'print the run as readRun gives it').conflicts(['html', 'script']))
    .addHelpText(
      'after',
      examples(
        'stopwise show 3f9a1c07b2de --html report.html',
        'stopwise show 3f9a1c07b2de --script > incident.test.mjs',
      ),
    )
    .action(async (id, flags) => done(await (await import('./show.js')).show(id, flags)));

  withStoreOption(root.command('studio'))
    .summary('see runs and decide their calls, in a browser')
    .description('Serves a store to you alone, and prints its address. Without --agent it can only read and stop runs.')
    .option('--agent <module>', 'decide and resume the runs of the agent that this exports; can be repeated', collect)
    .option('--port <n>', 'the port on 127.0.0.1 (default: any free one)', port)
    .option('--by <name>', BY, notBlank)
    .addOption(new Option('--demo', 'serve sample runs on a scripted model, with no key').conflicts(['store', 'agent']))
    .addHelpText('after', examples('stopwise studio --demo', 'stopwise studio --store ./runs --agent ./support.js'))
    .action(async (flags) => done(await (await import('./studio.js')).studio(flags)));

  withStoreOption(root.command('tend'))
    .summary('resume runs that lost their process, and end expired waits')
    .description('Looks after the runs of named agents until it is stopped. Any number can run at once.')
    .requiredOption('--agent <module>', 'tend the runs of the agent that this exports; can be repeated', collect)
    .option('--keep <time>', 'also delete its runs once they have been idle this long, such as 90d', period)
    .option('--once', 'make one pass, and exit')
    .option('--json', 'print each outcome as a line of JSON')
    .addHelpText(
      'after',
      examples('stopwise tend --agent ./support.js', 'stopwise tend --agent ./support.js --once --keep 90d'),
    )
    .action(async (flags) => done(await (await import('./tend.js')).tend(flags)));

  root
    .command('check')
    .summary('say why the API would reject a history')
    .description(
      'Says why the API would reject a history, from any loop. It reads a JSON array of messages, a request body or JSON Lines, and never changes the file.',
    )
    .argument('[file]', 'the history (default: standard input)')
    .option('--fix', 'print the repaired history, and the repairs to standard error')
    .option('--json', 'list the problems as JSON')
    .addHelpText(
      'after',
      `${examples('stopwise check request.json', 'stopwise check --fix < history.jsonl > fixed.jsonl')}

Exit codes:
  0 sound, or made sound by --fix   1 has problems   2 cannot be read`,
    )
    .action(async (file, flags) => done(await (await import('./check.js')).check(file, flags)));

  addBulkCommand(root, done);
  addRehearseCommand(root, done);

  root
    .command('demo')
    .summary('watch a run survive being killed, with no key')
    .description('Runs a task with a scripted model, kills its process in the middle of a payment, and resumes it.')
    .option('--html <file>', 'write its report too', notBlank)
    .addHelpText('after', examples('stopwise demo --html report.html'))
    .action(async (flags) => done(await (await import('./demo/demo.js')).demo(flags)));

  return root;
}
