// The repairs that may answer a rejection, from the least loss to the most. docs/internals/rejections.md says what each loses.
import type { Fault } from '../../claude/errors.js';
import type { Feature } from '../../claude/platforms.js';
import type { Cut } from '../../context/cut.js';
import { blocksIn, type Change, type Placed } from '../../history/changes.js';
import { dropStaleCitations } from '../../history/citations.js';
import { withoutStaleReferences } from '../../history/edits.js';
import type { PlacedMedia } from '../../history/media.js';
import { repairWithin } from '../../history/repair.js';
import { REJECTED, replaceBlocks, type StandIn } from '../../history/stand-ins.js';
import { nameOf } from '../../tools/toolbox.js';
import { isMedia, type Message } from '../../util/api.js';
import { copy, same } from '../../util/json.js';
import { keptBlocks } from '../context/distillation.js';
import { type Fact, notice } from '../entries.js';
import { isTransient } from '../fold/setup.js';
import { isAttachment } from '../request/attachments.js';
import { placesOfResults, withholding } from '../request/briefing.js';
import { dropContainer, dropMedia, dropThinking, splice } from '../request/history-edits.js';
import type { Plan } from '../request/plan.js';
import type { Thread } from '../state.js';
import { cutsToFit, dropOlderRounds, type Keeping } from './forced-cuts.js';
import { fitOutput, lowerMaxTokens, withoutExtras, withoutFeature, withoutFeatures } from './parameters.js';
import {
  citedBlocks,
  lineUps,
  mentionedKinds,
  namedBlocks,
  perishables,
  suspectMedia,
  suspectsOfCure,
  unacceptedBlocks,
} from './suspects.js';

/** The facts of a repair, or a cut that needs a summary first. No facts means that it would change nothing. */
export type Guess = Fact[] | Cut | typeof UNCHANGED;

/** A gateway can turn a good request away once, and any repair would then seem to be the cure. */
export const UNCHANGED = 'unchanged' as const;

/** What the repairs of one rejection are made from. */
interface Case {
  thread: Thread;
  plan: Plan;
  rejection: Fault;
}

/** An error names one block at a time. After this many, all the others of that type go at once. */
const MAX_ONE_BY_ONE = 16;

const THIS_TASK_ALONE: Keeping = { rounds: 'none', writes: 'inputs' };
const WITHOUT_RESULTS: Keeping = { ...THIS_TASK_ALONE, results: false };
/** A list of the steps cures a block whose shape is at fault. If its words are, the list would only quote them again. */
const FEWER_ROUNDS: Keeping[] = [
  { rounds: 'half', steps: true, tasks: true, writes: 'all' },
  { rounds: 'none', steps: true, tasks: true, writes: 'all' },
  { rounds: 'half', tasks: true, writes: 'inputs' },
  { rounds: 'none', tasks: true, writes: 'inputs' },
  THIS_TASK_ALONE,
  WITHOUT_RESULTS,
  // A write's input goes last of all, since it keeps the model from repeating the write.
  { rounds: 'none', writes: 'names' },
  { rounds: 'none', results: false, writes: 'names' },
];
const LATEST_ROUND: Keeping = { rounds: 'latest', steps: true, tasks: true, writes: 'all' };

export function* guessesFor(thread: Thread, plan: Plan, rejection: Fault): Generator<Guess> {
  const it: Case = { thread, plan, rejection };
  const named = namedBlocks(thread.messages, rejection);
  // Nothing else can help, unless the attachment is text and can be sent as that.
  if (named.some((placed) => isAttachment(thread, placed))) return yield replacing(it, named, 'words');
  let tried = false;
  for (const guess of byCause(it)) {
    tried ||= !Array.isArray(guess) || guess.length > 0;
    yield guess;
  }
  const { cure, guessed, paths } = rejection;
  const isAboutContent = cure === 'thinking' || cure === 'container' || cure === 'media';
  const hasLead = tried || named.length > 0 || (cure === 'media' && suspectMedia(thread.messages, '').length > 0);
  if (cure === 'history' || (guessed && !(isAboutContent && hasLead))) yield* ladder(it, hasLead);
  // Whatever its words suggest, an error that points into the messages is about them.
  else if (paths || isAboutContent) yield* lastResorts(it);
}

function* byCause(it: Case): Generator<Guess> {
  const { thread, plan, rejection } = it;
  const { cure, message } = rejection;
  const { messages } = thread;
  const notOwn = (placed: Placed): boolean => !isAttachment(thread, placed);
  switch (cure) {
    case undefined:
    case 'failover':
    case 'history':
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
      const media = suspectsOfCure(messages, cure).filter(notOwn) as PlacedMedia[];
      yield dropMedia(plan, media.slice(0, Math.ceil(media.length / 2)), 'the request was too large');
      return yield* cutsToFit(thread, plan, message);
    }
    case 'urls':
      return yield replacing(it, suspectsOfCure(messages, cure), 'note');
    case 'thinking':
      return yield withoutThinking(it);
    case 'container':
      return yield thread.container ? dropContainer(thread) : [];
    case 'media':
      yield* namedFirst(it);
      for (const media of lineUps(suspectMedia(messages, message).filter(notOwn), true))
        yield replacing(it, media, 'note');
      return;
    case 'cache':
      yield withoutFeature(thread, plan, 'long_cache', message);
      return yield withoutFeature(thread, plan, cure, message);
    // The API compiles the strict tools and the output schema into one grammar, and its error names neither.
    case 'format':
      for (const features of [['strict'], ['format'], ['strict', 'format']] satisfies Feature[][])
        if (features[0] !== 'strict' || !/output/i.test(message))
          yield withoutFeatures(thread, plan, features, message);
      return;
    default:
      return yield withoutFeature(thread, plan, cure, message);
  }
}

/** For a cause that is not known. With no lead at all, the history is the last thing to be blamed. */
function* ladder(it: Case, hasLead: boolean): Generator<Guess> {
  const { thread, plan, rejection } = it;
  const { messages } = thread;
  const { message } = rejection;
  const aboutCitations = /citation/i.test(message);
  const mentioned = mentionedKinds(perishables(messages), message);
  const extras = rejection.paths ? [] : withoutExtras(thread, plan, message);
  // Words about something that the request does not have are doubted only where there is a history to lose.
  const isUnknown = rejection.cure === 'history' || messages.length > 1;
  if (rejection.guessed && !hasLead && mentioned.length === 0) yield* isUnknown ? [UNCHANGED, ...extras] : extras;
  yield byTheKnownRules(it);
  if (aboutCitations) yield changing(it, dropStaleCitations(messages));
  yield* namedFirst(it);
  yield thinkingIfBound(it);
  if (aboutCitations) yield replacing(it, citedBlocks(messages), 'words');
  for (const blocks of lineUps(mentioned, false)) yield replacing(it, blocks, 'words');

  // Nothing that the error says has helped.
  yield* extras;
  yield withoutThinking(it);
  yield withoutFeature(thread, plan, 'system_message', message);
  if (!rejection.paths) yield withoutFeatures(thread, plan, ['strict', 'format'], message);
  yield withoutPerishables(it);
  const media = suspectMedia(messages, '').filter((placed) => !isAttachment(thread, placed));
  for (const some of lineUps(media, false)) yield replacing(it, some, 'note');
  // A pin or a late result goes only if the request is rejected with it and accepted without.
  const results = [...placesOfResults(thread).values()];
  const isResult = new Set(results.flat().map(({ block }) => block));
  const unaccepted = unacceptedBlocks(messages);
  yield replacing(
    it,
    unaccepted.filter(({ block }) => !isResult.has(block)),
    'note',
  );
  for (const places of results.slice(-MAX_ONE_BY_ONE).toReversed()) yield replacing(it, places, 'note');
  yield replacing(it, unaccepted, 'note');
  for (const keep of FEWER_ROUNDS) yield dropOlderRounds(thread, plan, keep, message);
}

/** The error's words have misled, since what they point to has not helped. */
function* lastResorts(it: Case): Generator<Guess> {
  const { thread, plan, rejection } = it;
  yield* namedFirst(it);
  if (!rejection.paths) yield* withoutExtras(thread, plan, rejection.message).slice(0, 1);
  yield withoutThinking(it);
  yield withoutPerishables(it);
  for (const keep of [LATEST_ROUND, THIS_TASK_ALONE, WITHOUT_RESULTS])
    yield dropOlderRounds(thread, plan, keep, rejection.message);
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
  const becomesNote = ({ block }: Placed): boolean => isMedia(block) && (by === 'note' || block.source.type !== 'text');
  const targets = blocks.filter((placed) => {
    if (isAttachment(thread, placed)) return isMedia(placed.block) && !becomesNote(placed);
    // The loop's own system messages go as a whole, when the request does without them.
    if (isTransient(thread.messages[placed.path[0]] as Message)) return false;
    return by === 'words' || !task.some((said) => same(said, placed.block));
  });
  if (targets.every(becomesNote)) return dropMedia(plan, targets as PlacedMedia[], REJECTED);
  const edits = changing(it, replaceBlocks(thread.messages, targets, by));
  if (by === 'words' || edits.length === 0) return edits;
  // A pin or a late result would otherwise be stated again at once.
  const gone = new Set(targets.map(({ path }) => path.slice(0, 2).join()));
  const calls = [...placesOfResults(thread)].filter(([, places]) => places.some(({ path }) => gone.has(path.join())));
  return [
    ...edits,
    ...withholding(
      thread,
      calls.map(([call]) => call),
      REJECTED,
    ),
  ];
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
