// A sub-agent is a thread in its parent's journal, so it is resumed, and never restarted.

import { hasEndedForGood, sharedLimitOf } from '../../loop/decide/schedule.js';
import { threadOf } from '../../loop/fold/apply.js';
import type { Call, Thread } from '../../loop/state.js';
import { lastWords, subAgentStopped, taskRejected } from '../../loop/words.js';
import type { Input } from '../../options.js';
import { thrownValue } from '../../tools/results.js';
import type { SubAgent } from '../../tools/tool.js';
import { defined } from '../../util/json.js';
import type { Config } from '../agent/config.js';
import { agentAt } from '../agent/graph.js';
import { gateFor, screenInput } from '../guards.js';
import type { Session } from '../session.js';
import { contentOf } from '../task/opening.js';
import { outcomeOf } from '../task/outcome.js';
import { Trace } from '../tracing.js';
import type { Job, Ran } from './invoke.js';

type Drive = (session: Session) => Promise<void>;

export async function delegate(
  parent: Session,
  call: Call,
  job: Job,
  span: Trace | undefined,
  drive: Drive,
): Promise<Ran> {
  const task = call.child ? undefined : await taskFor(parent, call, job);
  if (task && 'ending' in task) return task;
  const thread = threadOf(parent.state, call.id);
  const session = parent.subAgent(thread);
  try {
    if (task)
      session.log.record(
        { type: 'input', content: task.content, ...defined({ unreadable: task.unreadable }) },
        ...task.notices,
      );
    else if (!hasEndedForGood(thread)) session.log.record({ type: 'open' });
    if (!thread.task.end) {
      const { target, secrets } = session.plan;
      session.log.trace = span && Trace.agent(target, session.user.runId, secrets, { name: call.use.name, call: span });
      await drive(session);
    }
  } finally {
    session.scope.close();
  }
  const outcome = await outcomeOf(session);
  if (outcome.status === 'completed')
    return { ending: 'succeeded', value: outcome.final ? outcome.final.value : outcome.output };
  const error = new Error(subAgentStopped(outcome));
  const suspended = outcome.status === 'waiting' || sharedLimitOf(parent.thread, parent.plan, call);
  return {
    ending: suspended ? 'suspended' : 'failed',
    value: error.message + lastWords(outcome.text),
    failure: { error },
  };
}

/** The sub-agent's input, once it has passed the guards; or else how the call ends without it. */
async function taskFor(parent: Session, call: Call, { spec, input }: Job): Promise<ReturnType<typeof contentOf> | Ran> {
  const { user, scope, log } = parent;
  const { config, prompt } = spec.agent as SubAgent;
  const earlier: Thread | undefined = call.session === undefined ? undefined : parent.thread.sessions.get(call.session);
  const agent = agentAt(config as Config, earlier?.handoffs ?? []);
  let written: Input;
  try {
    written = await user.call(() => prompt(input));
    contentOf(agent, written);
  } catch (error) {
    scope.check();
    return { ending: 'failed', value: thrownValue(error), failure: { error } };
  }
  const screened = await screenInput([agent, config as Config, ...gateFor(parent, call).agents], user, written, 'task');
  if (screened.rejected === undefined) return contentOf(agent, screened.input);
  log.record({ type: 'reject', reason: screened.rejected, call: call.id });
  const error = new Error(taskRejected(screened.rejected));
  return { ending: 'failed', value: error.message, failure: { error } };
}
