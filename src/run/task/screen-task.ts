// Takes a new task through the guards: its input, the history that comes with it, and its data.
import { StopwiseError } from '../../errors.js';
import type { Fact } from '../../loop/entries.js';
import type { Brief } from '../../loop/task.js';
import { defined, type Json, parse, same, stringify } from '../../util/json.js';
import { redactAll } from '../../util/secrets.js';
import type { Config } from '../agent/config.js';
import { type Gate, type Screened, screenHistory, screenInput } from '../guards.js';
import { contentOf, historyOf, type NewTask } from './opening.js';

export const screensTask = (agents: readonly Config[], { fact }: NewTask): boolean =>
  agents.some(({ hooks }) => hooks.beforeInput || (hooks.afterTool && fact.history));

/** `agent` is the one that will get the task. `earlier` is the verdict of guards that have seen its input already. */
export async function screenTask(
  gate: Gate,
  agent: Config,
  task: NewTask,
  earlier?: Screened,
): Promise<NewTask | { rejected: string }> {
  const screened = earlier ?? (await screenInput(gate.agents, gate.user, task.given));
  if (screened.rejected !== undefined) return screened;
  const { data: given, ...rest } = task.fact;
  const [fact, notices]: [Fact<'input'>, Fact[]] = [rest, [...task.notices]];
  if (screened.input !== task.given) {
    const { content, unreadable, notices: more } = contentOf(agent, screened.input);
    if (!same(content, fact.content)) Object.assign(fact, { content, screened: true }, defined({ unreadable }));
    notices.push(...more);
  }
  if (fact.history) {
    const seen = await screenHistory(gate, fact.history);
    if (seen.rejected !== undefined) return seen;
    if (!same(seen.history, fact.history)) fact.history = historyOf(agent, seen.history, notices, true);
  }
  const data = given === undefined ? undefined : await screenData(gate, given);
  return { given: screened.input, fact: { ...fact, ...defined({ data }) }, notices };
}

/** It comes from the user as the input does. The guards see it as JSON, and it is dropped unless it stays so. */
async function screenData({ agents, user }: Gate, data: Json): Promise<Json | undefined> {
  const screened = await screenInput(agents, user, stringify(data), 'data');
  return screened.rejected === undefined && typeof screened.input === 'string'
    ? (parse(screened.input) as Json | undefined)
    : undefined;
}

export const isAsStored = ({ input }: Brief, { content }: Fact<'input'>, secrets: readonly string[]): boolean =>
  same(redactAll(content, secrets), input);

/**
 * For a screened input whose `inputId` began the task of `brief`. Other content throws `input_conflict`. But a guard need
 * not give the same replacement twice, so where one has replaced either, this only returns the words for a notice.
 */
export function checkRepeat(brief: Brief, fact: Fact<'input'>, secrets: readonly string[]): string | undefined {
  if (isAsStored(brief, fact, secrets)) return undefined;
  const message = `The input ${JSON.stringify(fact.inputId)} came before with other content, and this run has that one.`;
  if (fact.screened || brief.screened) return message;
  throw new StopwiseError('input_conflict', `${message} Give new content a new inputId.`);
}
