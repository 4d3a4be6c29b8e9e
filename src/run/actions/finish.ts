import { notice } from '../../loop/entries.js';
import { invalidOutput } from '../../loop/words.js';
import { isBlank, redact } from '../../util/text.js';
import { outputOf } from '../outcome.js';
import type { Session } from '../session.js';

const MAX_CORRECTIONS = 2;

/** Judges a final answer. */
export async function finish(session: Session): Promise<void> {
  const { task } = session.thread;
  const { last, text } = task;
  const { beforeFinish } = session.config.hooks;
  const checked = await session.scope.race(outputOf(session));
  const judged = beforeFinish && checked.problems === undefined && task.last === last;
  const more =
    judged && (await session.call<unknown>(() => beforeFinish(session.turnContext({ text, output: checked.value }))));
  // Steering that came meanwhile calls for another answer.
  if (task.last !== last) return;

  if (typeof more === 'string' && !isBlank(more)) {
    session.record({ type: 'say', why: 'hook', text: redact(more, session.shared.secrets).toWellFormed() });
  } else if (checked.problems === undefined) {
    session.output = checked;
    session.record({ type: 'end', status: 'completed' });
  } else if (task.strikes.output < MAX_CORRECTIONS) {
    const told = notice('nudged', `The answer is not valid output, and is asked for again:\n${checked.problems}`);
    session.record({ type: 'say', why: 'output', text: invalidOutput(checked.problems) }, told);
  } else {
    const message = `The answer was not valid output after ${MAX_CORRECTIONS} corrections. Loosen or describe the schema:\n${checked.problems}`;
    session.record({ type: 'end', status: 'failed', error: { code: 'invalid_output', message } });
  }
}
