// Judges an answer: against the output schema, and then by each `beforeFinish`.
import { invalidOption } from '../../errors.js';
import { afterInvalidOutput } from '../../loop/decide/replies.js';
import { type Fact, notice } from '../../loop/entries.js';
import { defined, isObject } from '../../util/json.js';
import { isBlank } from '../../util/text.js';
import { askGuard } from '../guards.js';
import type { Session } from '../session.js';
import { outputOf } from './outcome.js';

type Judgement = { problems: string } | { correction: string } | { output: unknown; answer: string | undefined };

/** For an answer that would complete the task. One that does not pass is asked for again. */
export async function finish(session: Session): Promise<void> {
  const { thread, log, scratch, judges } = session;
  const judgement = await judgementOf(session);
  if (!judgement) return;
  if ('problems' in judgement) return log.record(...afterInvalidOutput(thread, judgement.problems));
  if ('correction' in judgement) return log.record({ type: 'say', why: 'hook', text: judgement.correction });
  scratch.output = { value: judgement.output };
  const passed = judges.length > 0 || thread.task.turn.screened ? true : undefined;
  log.record({ type: 'end', status: 'completed', ...defined({ answer: judgement.answer, passed }) });
}

/** For the words of a task that ends whatever is said of them. If they do not pass, they are withheld. */
export async function judge(session: Session, ending: Fact<'end'>): Promise<void> {
  const judgement = await judgementOf(session);
  if (!judgement) return;
  if ('output' in judgement)
    return session.log.record({ ...ending, ...defined({ answer: judgement.answer }), passed: true });
  const why = 'problems' in judgement ? 'is not valid output' : 'did not pass hooks.beforeFinish';
  session.log.record(notice('answer_withheld', `The answer ${why}, and no turn is left to correct it.`), ending);
}

/** There is none if a steer arrived meanwhile, which calls for another answer. */
async function judgementOf(session: Session): Promise<Judgement | undefined> {
  const { turn, course } = session.thread.task;
  const [{ unhandled }, { final }] = [turn, course];
  const judgement = await askJudges(session);
  return turn.unhandled === unhandled && course.final === final ? judgement : undefined;
}

async function askJudges(session: Session): Promise<Judgement> {
  const { thread, user, scope } = session;
  let answer: string | undefined;
  let checked = await scope.race(outputOf(session, undefined, thread.task.turn.text));
  if (checked.problems !== undefined) return { problems: checked.problems };
  for (const beforeFinish of session.judges) {
    const context: Parameters<typeof beforeFinish>[0] = user.turnContext({
      text: answer ?? thread.task.turn.text,
      output: checked.value,
    });
    const verdict: unknown = await askGuard(user, beforeFinish, context, 'hooks.beforeFinish');
    if (typeof verdict === 'string' && !isBlank(verdict)) return { correction: verdict.toWellFormed() };
    if (!verdict || typeof verdict !== 'object') continue;
    // A guard that answers in another shape meant to do something, so the answer is not let through.
    if (!isObject(verdict) || typeof verdict.replace !== 'string')
      throw invalidOption('hooks.beforeFinish must return a correction, { replace } with text, or nothing.');
    answer = verdict.replace.toWellFormed();
    checked = await scope.race(outputOf(session, answer));
    if (checked.problems !== undefined)
      throw invalidOption(
        `hooks.beforeFinish replaced the answer with one that fails the output schema:\n${checked.problems}`,
      );
  }
  return { output: checked.value, answer };
}
