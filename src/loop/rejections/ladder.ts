// The repairs that may answer a rejection, from the least loss to the most. docs/rejections.md says what each loses.
import type { Fault } from '../../claude/errors.js';
import type { Cut } from '../../context/cut.js';
import { blocksIn, type Change, type Placed } from '../../history/changes.js';
import { dropStaleCitations } from '../../history/citations.js';
import { withoutStaleReferences } from '../../history/edits.js';
import { mediaIn, type PlacedMedia } from '../../history/media.js';
import { repairWithin } from '../../history/repair.js';
import { REJECTED, replaceBlocks, type StandIn } from '../../history/stand-ins.js';
import { nameOf } from '../../tools/toolbox.js';
import { isMedia } from '../../util/api.js';
import { copy, same } from '../../util/json.js';
import { keptBlocks } from '../distillation.js';
import { dropContainer, dropMedia, dropThinking, splice } from '../edits.js';
import { type Fact, notice } from '../entries.js';
import type { Plan } from '../plan.js';
import type { Thread } from '../state.js';
import { cutsToFit, dropOlderRounds, type Keeping } from './forced-cuts.js';
import { fitOutput, lowerMaxTokens, withoutCacheExtras, withoutFeature } from './parameters.js';
import {
  citedBlocks,
  hasUrl,
  lineUps,
  mentionedKinds,
  namedBlocks,
  perishables,
  suspectMedia,
  unacceptedBlocks,
} from './suspects.js';

/** The facts of a repair, or a cut that needs a summary first. No facts means that it would change nothing. */
export type Guess = Fact[] | Cut;

/** What the repairs of one rejection are made from. */
interface Case {
  thread: Thread;
  plan: Plan;
  rejection: Fault;
}

/** An error names one block at a time. After this many, all the others of that type go at once. */
const MAX_ONE_BY_ONE = 16;

const THIS_TASK_ALONE: Keeping = { rounds: 'none', writes: 'inputs' };
/** A list of the steps cures a block whose shape is at fault. If its words are, the list would only quote them again. */
const FEWER_ROUNDS: Keeping[] = [
  { rounds: 'half', steps: true, tasks: true, writes: 'all' },
  { rounds: 'none', steps: true, tasks: true, writes: 'all' },
  { rounds: 'half', tasks: true, writes: 'inputs' },
  { rounds: 'none', tasks: true, writes: 'inputs' },
  THIS_TASK_ALONE,
  // A write's input goes last of all, since it keeps the model from repeating the write.
  { rounds: 'none', writes: 'names' },
];
const LATEST_ROUND: Keeping = { rounds: 'latest', steps: true, tasks: true, writes: 'all' };

export function* guessesFor(thread: Thread, plan: Plan, rejection: Fault): Generator<Guess> {
  const it: Case = { thread, plan, rejection };
  yield* byCause(it);
  // Whatever its words suggest, an error that points into the messages is about them.
  if (rejection.paths) yield* lastResorts(it);
}

function* byCause(it: Case): Generator<Guess> {
  const { thread, plan, rejection } = it;
  const { cure, message } = rejection;
  const { messages } = thread;
  switch (cure) {
    case undefined:
    case 'failover':
      return;
    case 'max_tokens':
      return yield lowerMaxTokens(thread, message);
    // A 429 comes here only for a prompt that no wait lets through.
    case 'wait':
    case 'distill':
      yield fitOutput(thread, plan, message);
      return yield* cutsToFit(thread, plan, message);
    case 'bytes':
    case 'documents': {
      const media = mediaIn(messages).filter(({ block }) => cure === 'bytes' || block.type === 'document');
      yield dropMedia(plan, media.slice(0, Math.ceil(media.length / 2)), 'the request was too large');
      return yield* cutsToFit(thread, plan, message);
    }
    case 'urls':
      return yield replacing(it, blocksIn(messages).filter(hasUrl), 'note');
    case 'thinking':
      yield withoutThinking(it);
      return yield* lastResorts(it);
    case 'container':
      yield thread.container ? dropContainer(thread) : [];
      return yield* lastResorts(it);
    case 'media':
      yield* namedFirst(it);
      for (const media of lineUps(suspectMedia(messages, message), true)) yield replacing(it, media, 'note');
      return yield* lastResorts(it);
    case 'history':
      return yield* ladder(it);
    case 'cache':
      yield withoutFeature(thread, plan, 'long_cache', message);
      return yield withoutFeature(thread, plan, cure, message);
    default:
      return yield withoutFeature(thread, plan, cure, message);
  }
}

/** For a cause that is not known. */
function* ladder(it: Case): Generator<Guess> {
  const { thread, plan, rejection } = it;
  const { messages } = thread;
  const aboutCitations = /citation/i.test(rejection.message);
  yield byTheKnownRules(it);
  if (aboutCitations) yield changing(it, dropStaleCitations(messages));
  yield* namedFirst(it);
  yield thinkingIfBound(it);
  if (aboutCitations) yield replacing(it, citedBlocks(messages), 'words');
  for (const blocks of lineUps(mentionedKinds(perishables(messages), rejection.message), false))
    yield replacing(it, blocks, 'words');

  // Nothing that the error says has helped.
  if (!rejection.paths) yield withoutCacheExtras(thread, plan, rejection.message);
  yield withoutThinking(it);
  yield withoutFeature(thread, plan, 'system_message', rejection.message);
  yield withoutPerishables(it);
  for (const media of lineUps(suspectMedia(messages, ''), false)) yield replacing(it, media, 'note');
  yield replacing(it, unacceptedBlocks(messages), 'note');
  for (const keep of FEWER_ROUNDS) yield dropOlderRounds(thread, plan, keep, rejection.message);
}

/** The error's words have misled, since what they point to has not helped. */
function* lastResorts(it: Case): Generator<Guess> {
  const { thread, plan, rejection } = it;
  yield* namedFirst(it);
  yield withoutThinking(it);
  yield withoutPerishables(it);
  for (const keep of [LATEST_ROUND, THIS_TASK_ALONE]) yield dropOlderRounds(thread, plan, keep, rejection.message);
}

function withoutPerishables(it: Case): Fact[] {
  const { messages } = it.thread;
  return replacing(it, [...perishables(messages), ...citedBlocks(messages)], 'words');
}

function* namedFirst(it: Case): Generator<Guess> {
  const { messages, trial } = it.thread;
  const named = namedBlocks(messages, it.rejection);
  const isAlike = ({ block }: Placed): boolean => named.some((each) => each.block.type === block.type);
  const many = (trial?.earlier.length ?? 0) >= MAX_ONE_BY_ONE;
  yield replacing(it, many ? blocksIn(messages).filter(isAlike) : named, 'words');
  yield replacing(it, named, 'note');
}

const withoutThinking = ({ thread, rejection }: Case): Fact[] =>
  dropThinking(thread, `the API rejected the request: ${rejection.message}`);

/** Where thinking is bound to the history, every edit drops it too. If that alone is the cure, no edit may take the credit. */
const thinkingIfBound = (it: Case): Fact[] => (it.plan.target.binds ? withoutThinking(it) : []);

function byTheKnownRules(it: Case): Fact[] {
  const { thread, plan } = it;
  const declared = new Set(plan.target.tools.map(nameOf));
  const repaired = repairWithin(thread.messages, plan.target.media).messages;
  const sound = withoutStaleReferences(repaired, (name) => declared.has(name));
  return withNotice(it, splice(thread, plan, sound));
}

function replacing(it: Case, blocks: readonly Placed[], by: StandIn): Fact[] {
  const { thread, plan } = it;
  // Without the task's own words, the model would answer something else and the task would still complete.
  const task = keptBlocks(thread).filter(({ type }) => type === 'text');
  const targets = blocks.filter(({ block }) => by === 'words' || !task.some((said) => same(said, block)));
  const becomesNote = ({ block }: Placed): boolean => isMedia(block) && (by === 'note' || block.source.type !== 'text');
  if (targets.every(becomesNote)) return dropMedia(plan, targets as PlacedMedia[], REJECTED);
  return changing(it, replaceBlocks(thread.messages, targets, by));
}

function changing(it: Case, changes: Change[]): Fact[] {
  // A copy, so that the state is the same whether this entry was just made or read back.
  const edit: Fact = { type: 'rewrite', edit: 'blocks', changes: copy(changes), unbind: it.plan.target.binds };
  return withNotice(it, changes.length > 0 ? [edit] : []);
}

function withNotice({ rejection }: Case, edits: Fact[]): Fact[] {
  const told = notice(
    'history_repaired',
    `The history was repaired, because the API rejected it: ${rejection.message}`,
  );
  return edits.length > 0 ? [...edits, told] : [];
}
