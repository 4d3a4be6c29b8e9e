// How a run ended, and the commands that carry it on.
import type { LimitName, Usage } from '../outcome.js';
import { type Ending, needOf, reasonOf, toneOf, usageLine } from './format.js';
import { brief, type Screen, shellWord, wholeInput } from './terminal.js';

const LIMIT_FLAGS: Partial<Record<LimitName, string>> = {
  turns: '--max-turns N',
  tokens: '--max-tokens N',
  usd: '--max-usd DOLLARS',
  timeMs: '--timeout TIME',
};

const wordsOf = (flags: string[]): string => flags.map((flag) => ` ${shellWord(flag)}`).join('');

/** `flags` are those that another command would need again. */
export function printEnding(screen: Screen, id: string, ending: Ending & { usage: Usage }, flags: string[]): void {
  const { status, usage, limit, pending = [], deferred = [] } = ending;
  const waits = pending.length + deferred.length > 0;
  const { line, paint } = screen;
  const more = wordsOf(flags);
  const resume = (label: string, extra = ''): void => {
    const words = `${extra && ` ${extra}`}${more}`;
    const command = id.startsWith('-') ? `${words} -- ${shellWord(id)}` : ` ${shellWord(id)}${words}`;
    line(`  ${paint('dim', label.padEnd(19))}stopwise resume${command}`);
  };

  line(`${paint(toneOf(status), status)} ${paint('dim', `· ${usageLine(usage)} · run ${brief(id)}`)}`);
  if (status === 'completed') return;
  if (!waits || status !== 'waiting') line(brief(reasonOf(ending)));
  for (const call of pending) {
    const callId = shellWord(call.callId);
    line(`${brief(call.name)} ${needOf(call)}:\n${wholeInput(call.input)}`);
    if (call.reason === 'approval') {
      resume('To run it:', `--approve ${callId}`);
      resume('To refuse it:', `--deny ${callId}`);
    } else {
      resume('If it did:', `--result ${callId}=VALUE`);
      resume('If it did not:', `--not-run ${callId}`);
    }
  }
  for (const call of deferred) {
    line(`${brief(call.name)} waits for its result:\n${wholeInput(call.input)}`);
    resume('To give it:', `--result ${shellWord(call.callId)}=VALUE`);
    resume('If it failed:', `--error ${shellWord(call.callId)}=TEXT`);
  }
  if (status === 'truncated' || status === 'refused') {
    // That is a new task, to which consent does not pass.
    const kept = wordsOf(flags.filter((flag) => flag !== '--yes' && flag !== '--no-yes'));
    line(`  ${paint('dim', 'To ask differently:')} stopwise run --id ${shellWord(id)}${kept} TASK`);
  } else if (status !== 'running' && !waits) resume('To carry on:', limit && LIMIT_FLAGS[limit]);
}
