import { worstPrices } from '../../claude/cost.js';
import { sum, weigh, weighMessages } from '../../context/size.js';
import type { Fact, Reached } from '../../loop/entries.js';
import { LEAST_REPLY } from '../../loop/limits/admission.js';
import { balanceOf, outputFor } from '../../loop/limits/ledger.js';
import { admit, ceilingsOf, spent } from '../../loop/limits/limits.js';
import { thinkingBudgetOf } from '../../loop/request/body.js';
import { newTask } from '../../loop/task.js';
import type { Session } from '../session.js';
import { budgetsOf } from './budgets.js';
import { readLedger } from './ledger-keeper.js';
import { storeOf } from './shared-budget.js';

/** The limit that would end the task of this input before its first request. Nothing is recorded or reserved. */
export async function limitBeforeStart(session: Session, input: Fact<'input'>): Promise<Reached | undefined> {
  const { state, thread, plan, agent, firstAgent, shared, scope } = session;
  const task = newTask(input.content, input);
  const { messages } = state.bookmarks.get(input.replaces ?? '')?.conversation ?? thread;
  const prompt = sum(sum(plan.prefix, weighMessages(messages)), weigh(input.content)).likely;
  const { target, cache } = plan;
  const prices = worstPrices(
    { target, params: target.params, ttl: typeof cache === 'object' ? '5m' : cache || undefined },
    prompt,
  );
  const least = thinkingBudgetOf(target.params) + LEAST_REPLY;
  const quote = { isTurn: true, prompt, prices, output: least, least };

  const own = [{ limits: ceilingsOf(firstAgent.limits, task.brief.limits), task, depth: 0 }];
  const admission = admit(own, quote);
  const reached = spent(own) ?? (admission.type === 'limit' ? admission.reached : undefined);
  if (reached || !prices) return reached;
  for (const { budget } of budgetsOf({ agent, firstAgent, shared, thread: { ...thread, task }, parent: undefined })) {
    const { key, usd } = budget;
    const balance = balanceOf(JSON.parse((await scope.race(readLedger(storeOf(budget), key))).text), Date.now());
    if (outputFor(usd - balance.spent - balance.batched, { ...quote, prices }) < least)
      return { limit: 'usd', depth: 0, shared: { key, usd } };
  }
  return undefined;
}
