// What a distillation keeps word for word, and where it cuts.

import { type Cut, cutOf } from '../../context/cut.js';
import { sum, weigh, weighMessages } from '../../context/size.js';
import { digest } from '../../context/summary.js';
import { dropStaleCitations } from '../../history/citations.js';
import { withoutThinking } from '../../history/edits.js';
import { type Block, blocksOf, type Message, textBlock } from '../../util/api.js';
import { copy } from '../../util/json.js';
import type { Fact } from '../entries.js';
import { distilled, mainTasks, without } from '../fold/transcript.js';
import { latestWithin, noRoomFor, resultsToCarry } from '../request/briefing.js';
import { type Plan, sizeOf, windowOf } from '../request/plan.js';
import { transientIn } from '../request/reminders.js';
import { writesSince } from '../request/writes.js';
import type { Thread } from '../state.js';
import { CURRENT_TASK, EARLIER_TASKS, type Quoting, summaryText } from '../words.js';

/** Shares of the threshold. Together with the summary they leave the next distillation many turns away. */
const SHARE = { rounds: 1 / 5, mainTasks: 1 / 8, otherTasks: 1 / 40 };

/** The blocks of the history that no cut frees. */
export const keptBlocks = ({ task, summary }: Thread): Block[] =>
  summary ? [...task.brief.pinned, summary.block] : task.brief.pinned;

/** How many tokens of recent rounds a distillation keeps. */
export const keptTokensOf = (thread: Thread, plan: Plan): number => windowOf(thread, plan).threshold * SHARE.rounds;

/** A distillation that frees less of the window than this is not worth a summary, until the window is all but full. */
const WORTH = 0.15;

export function isWorthASummary(thread: Thread, plan: Plan, { frees }: Cut): boolean {
  const { window, threshold } = windowOf(thread, plan);
  return frees >= Math.min(WORTH * window, threshold / 4);
}

export function cutFor(thread: Thread, plan: Plan, keep: 'recent' | 'latest' | 'none', size?: number): Cut {
  const { window } = windowOf(thread, plan);
  const total = size ?? sizeOf(thread, plan).likely;
  // The prefix is a cautious estimate too, so it takes no more than its share of a measured size.
  const prefix = Math.min(plan.prefix.likely, total / 2);
  const room = {
    size: total - prefix,
    keep: keep === 'recent' ? keptTokensOf(thread, plan) : 0,
    most: keep === 'none' ? -1 : 0.9 * window - prefix,
  };
  const { from, frees } = cutOf(thread.messages, keptBlocks(thread), room);
  const carried = [
    ...earlierTasks(thread, plan, from),
    ...resultsToCarry(thread, plan, thread.messages.slice(from)).blocks,
  ];
  const scale = room.size / Math.max(1, weighMessages(thread.messages).likely);
  return { from, frees: frees - weigh(carried).likely * scale };
}

/** What the user said in earlier tasks, to be copied from the messages before `from`. */
function earlierTasks(thread: Thread, plan: Plan, from: number): Block[] {
  const { threshold } = windowOf(thread, plan);
  const kept = new Set(thread.messages.slice(from).flatMap(blocksOf));
  const tasks = thread.earlier.map((said) => said.filter((block) => !kept.has(block)));
  const within = (some: Block[][], share: number): Block[][] => latestWithin(some, (said) => said, threshold * share);
  const main = within(mainTasks(tasks), SHARE.mainTasks);
  const others = within(
    tasks.filter((task) => !main.includes(task)),
    SHARE.otherTasks,
  );
  const said = tasks.filter((task) => main.includes(task) || others.includes(task)).flat();
  return said.length > 0 ? [textBlock(EARLIER_TASKS), ...said, textBlock(CURRENT_TASK)] : [];
}

const MAX_SUMMARY_CHARS = 40_000;

/** At most a fifth of the threshold, as for the rounds kept. */
export const summaryCharsOf = (thread: Thread, plan: Plan): number =>
  Math.min(MAX_SUMMARY_CHARS, Math.floor(windowOf(thread, plan).threshold / 2));

/** What a summary is made from. A reminder was for its own turn, so no summary is to repeat it. */
export const messagesBefore = ({ messages }: Thread, from: number): Message[] =>
  without(messages.slice(0, from), transientIn(messages, 0));

/** A list of the steps before `from`, which stands in for a summary and needs no model. */
export const digestOf = (thread: Thread, plan: Plan, from: number): string =>
  digest(
    messagesBefore(thread, from),
    keptBlocks(thread),
    thread.summary?.text ?? '',
    summaryCharsOf(thread, plan) / 2,
  );

/** Without `carried.tasks` earlier tasks go with the rounds, and without `carried.results` pins and late results do. */
export function distillationFacts(
  thread: Thread,
  plan: Plan,
  { from }: Pick<Cut, 'from'>,
  { summary, by }: Pick<Fact<'distilled'>, 'summary' | 'by'>,
  carried: { tasks: boolean; results: boolean; writes: Quoting } = { tasks: true, results: true, writes: 'all' },
): Fact[] {
  const earlier = carried.tasks ? earlierTasks(thread, plan, from) : [];
  const { blocks: pinned, lostPins } = carried.results
    ? resultsToCarry(thread, plan, thread.messages.slice(from))
    : { blocks: [], lostPins: () => [] };
  const omit = transientIn(thread.messages, from);
  const shape = {
    from,
    text: summaryText(summary, writesSince(thread, 0), carried.writes),
    // Copies, so that the state is the same whether this entry was just made or read back.
    ...(earlier.length > 0 && { earlier: copy(earlier) }),
    ...(pinned.length > 0 && { pinned: copy(pinned) }),
    ...(omit.length > 0 && { omit }),
  };
  const before = sizeOf(thread, plan).likely;
  const was = sum(plan.prefix, weighMessages(thread.messages)).likely;
  const { messages } = distilled(thread, shape);
  const is = sum(plan.prefix, weighMessages(messages)).likely;
  // The rounds that are kept may cite sources in those that go.
  const changes = copy(dropStaleCitations(plan.target.binds ? withoutThinking(messages) : messages, thread.messages));
  const after = Math.round((before * is) / was);
  return [
    ...noRoomFor(lostPins()),
    { type: 'distilled', summary, by, before, after, ...shape, unbind: plan.target.binds },
    ...(changes.length > 0 ? [{ type: 'rewrite', edit: 'blocks', changes } as const] : []),
  ];
}
