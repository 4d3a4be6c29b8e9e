#!/usr/bin/env node
import { CommanderError } from 'commander';
import { codeOf } from '../stores/failures.js';
import { withoutPasswords } from '../util/secrets.js';
import { describe } from '../util/text.js';
import { brief } from '../view/escape.js';
import { EXIT, UsageError } from './exit.js';
import { program } from './program.js';
import { err } from './terminal.js';

/** The library's errors that mean a command was wrong, and not that something broke. */
const MISUSE = [
  'invalid_option',
  'unknown_price',
  'run_not_found',
  'run_busy',
  'missing_peer',
  'wrong_agent',
  'key_needed',
  'input_conflict',
];

function explain(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT.usage;
  err.line(`${err.paint('red', 'stopwise:')} ${brief(withoutPasswords(describe(error)))}`);
  if (codeOf(error) === 'key_needed') err.line('The command line takes keys from STOPWISE_KEYS.');
  if (!(error instanceof UsageError)) return MISUSE.includes(codeOf(error) as string) ? EXIT.usage : EXIT.failed;
  for (const line of error.advice) err.line(line);
  return EXIT.usage;
}

let code = 0;
// A reader such as `head` closes the pipe once it has seen enough. Any other error, such as a full disk, is a failure.
process.stdout.on('error', (error) => {
  if (error.code !== 'EPIPE') process.exitCode ??= explain(new Error(`Cannot write the output: ${error.message}`));
});
process.stderr.on('error', () => {});
// Google's client looks for credentials in its constructor, where nothing can catch the failure.
process.on('unhandledRejection', (error) => process.exit(explain(error)));

try {
  await program((result) => {
    code = result;
  }).parseAsync();
} catch (error) {
  code = explain(error);
}

// A user's agent, or a tool that ignored its signal, may hold the process open, so it ends once its output is out.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write('', flushed))),
);
setImmediate(() => process.exit(process.exitCode ?? code));
