// One item of a job: its first try, and the one retry that it may have.
import type { Agent } from '../agent.js';
import { roundUsd } from '../claude/cost.js';
import { type ErrorCode, StopwiseError } from '../errors.js';
import { deleteRun } from '../journal/delete.js';
import { entriesOf } from '../journal/look.js';
import { mayStartOver } from '../loop/batch/ticket.js';
import { newTask } from '../loop/task.js';
import { usageOf } from '../loop/views.js';
import type { Input, RunOptions } from '../options.js';
import type { Outcome, Status, Usage } from '../outcome.js';
import type { Store } from '../stores/store.js';
import { same } from '../util/json.js';
import { aName, anything, check, required } from '../util/rules.js';
import { describe } from '../util/text.js';
import type { Job } from './job.js';

interface Setting {
  job: Job;
  agent: Agent<unknown>;
  store: Store | undefined;
  isTemporary: boolean;
  options: Pick<RunOptions, 'budget' | 'limits'> & { retry?: readonly Status[] | undefined };
}

type Given = Pick<RunOptions, 'deps' | 'metadata'> & { id: string; input: Input };

/** The `inputId` of each try. They are what makes an item that comes again the same task. */
const [FIRST, RETRY] = ['item', 'item-retry'];

/** With these the stored run is not this item's to try, or cannot be read. */
const NOT_TAKEN_UP: readonly ErrorCode[] = [
  'input_conflict',
  'wrong_agent',
  'run_busy',
  'journal_damaged',
  'journal_too_new',
  'key_needed',
];

const ITEM = { id: required(aName), input: anything, deps: anything, metadata: anything };

/** The item's own errors are its outcome. This rejects only if the store fails. */
export async function runItem(setting: Setting, item: Given): Promise<Outcome<unknown>> {
  const { store, isTemporary } = setting;
  let outcome = await tryOnce(setting, item, { inputId: FIRST });
  if (await hasSecondTry(setting, item.id, outcome)) {
    const second = await tryOnce(setting, item, { inputId: RETRY, replaces: FIRST });
    outcome = { ...second, usage: addUsage(outcome.usage, second.usage) };
  }
  if (store && isTemporary) await deleteRun(store, item.id);
  return outcome;
}

/** Whether the item is to start over, or an earlier run of the job has already made it. */
async function hasSecondTry({ job, store, options }: Setting, id: string, first: Outcome<unknown>): Promise<boolean> {
  const isWanted = options.retry?.includes(first.status) === true;
  if (!store || job.isStopped || (!isWanted && first.status === 'completed')) return false;
  if (first.status === 'failed' && NOT_TAKEN_UP.includes(first.error.code)) return false;
  const entries = await entriesOf(store, id);
  const inputIds = entries.flatMap((entry) => (entry.type === 'input' && !entry.in ? [entry.inputId] : []));
  return inputIds.includes(RETRY) || (isWanted && same(inputIds, [FIRST]) && mayStartOver(entries));
}

async function tryOnce({ job, agent, options }: Setting, item: Given, ids: RunOptions): Promise<Outcome<unknown>> {
  const { id, input, deps, metadata } = item;
  const { budget, limits } = options;
  let usage = usageOf(newTask([]));
  try {
    check(item, ITEM, 'An item');
    return await job.run(
      (seat, again) =>
        again
          ? agent.start({ resume: id }, { deps, budget, ...seat })
          : agent.start(input, { id, ...ids, deps, metadata, budget, limits, ...seat }),
      (spent) => (usage = spent),
    );
  } catch (cause) {
    const error =
      cause instanceof StopwiseError
        ? cause
        : new StopwiseError('hook_failed', `A hook threw: ${describe(cause)}`, { cause });
    return {
      status: 'failed',
      error,
      runId: id,
      text: '',
      messages: [],
      stopReason: null,
      usage,
      notices: [],
      failedCalls: 0,
    };
  }
}

function addUsage(a: Usage, b: Usage): Usage {
  return {
    turns: a.turns + b.turns,
    inputTokens: a.inputTokens + b.inputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    cacheReadTokens: a.cacheReadTokens + b.cacheReadTokens,
    cacheWriteTokens: a.cacheWriteTokens + b.cacheWriteTokens,
    ...(a.usd !== undefined && b.usd !== undefined && { usd: roundUsd(a.usd + b.usd) }),
  };
}
