// A hand-off. The agent that takes over screens what the user has said in this task, as it would if asked directly.
import { hasThinking } from '../../history/edits.js';
import type { Answer } from '../../loop/decide/results.js';
import { swapsFrom } from '../../loop/decide/swap.js';
import type { Fact } from '../../loop/entries.js';
import { addressOf, type Call } from '../../loop/state.js';
import { handoffRejected } from '../../loop/words.js';
import { agentAt, pathAfter } from '../agent/graph.js';
import { asInput, screenInput } from '../guards.js';
import type { Session } from '../session.js';
import { contentOf } from '../task/opening.js';

/** The hand-off's answer, and the facts that go before it. */
export async function takeOver(session: Session, call: Call, answer: Answer): Promise<[Answer, Fact[]]> {
  const { firstAgent, thread, user, plan } = session;
  const path = pathAfter(firstAgent, thread.handoffs, call.use.name);
  const successor = agentAt(firstAgent, path);
  const [target] = successor.targets;
  const { beforeInput } = successor.hooks;
  const hasSeen = session.reach(addressOf(thread)).guards.some(({ hooks }) => hooks.beforeInput === beforeInput);
  const swaps: Fact<'swap'>['swaps'] = [];
  for (const said of beforeInput && !hasSeen ? thread.task.brief.said : []) {
    const screened = await screenInput([successor], user, asInput(said), 'handoff');
    if (screened.rejected !== undefined) {
      const rejection: Fact = { type: 'reject', reason: screened.rejected, call: call.id };
      return [{ kind: 'error', value: handoffRejected(screened.rejected), unrun: true }, [rejection]];
    }
    swaps.push(...swapsFrom(said, contentOf(successor, screened.input).content));
  }
  const unbind = (plan.target.binds || target.binds) && hasThinking(thread.messages);
  return [
    { ...answer, handoff: { path, model: target.model } },
    swaps.length > 0 ? [{ type: 'swap', swaps, unbind }] : [],
  ];
}
