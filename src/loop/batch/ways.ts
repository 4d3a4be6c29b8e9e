// Puts a thread's state to the policy of its job, and tells the policy what each reply has shown.
import type { Marks } from '../../claude/cache.js';
import { type ApiUsage, pricesOf, usualPrices } from '../../claude/cost.js';
import { isCall, type Params } from '../../util/api.js';
import { liveEntriesOf, marksToRead, settingsOf } from '../cache/schedule.js';
import type { Fact, Ticket } from '../entries.js';
import { lacks, type Plan, sizeOf } from '../request/plan.js';
import type { Thread } from '../state.js';
import {
  addTo,
  type Choice,
  choose,
  type Experience,
  meanOf,
  readableBy,
  type Situation,
  turnTally,
} from './policy.js';

/** How a turn is sent. */
export interface Way {
  /** Takes the place of the task's own choice of cache markers. */
  marks?: Marks | false;
  batch?: Pick<Ticket, 'reads'>;
}

export interface JobSoFar {
  experience: Experience;
  mayBatch: boolean;
  inBatches: number;
}

/** The agent's prompt and tools are long enough to be cached, so that one task can write them for all the others. */
export const sharesCache = (thread: Thread, plan: Plan): boolean =>
  plan.cache !== false && !lacks(thread, plan, 'cache') && plan.prefix.likely >= plan.target.cacheMinimum;

/** Nothing, if the turn should wait for the job's batches to end. */
export function wayFor(thread: Thread, plan: Plan, params: Params, job: JobSoFar): Way | undefined {
  const { target, prefix } = plan;
  // An estimate can be off by half, which is more than the difference between two ways.
  const scale = meanOf(job.experience.scale, 1, 0.01);
  const size = sizeOf(thread, plan).likely * (thread.measured === undefined ? scale : 1);
  const pricesFor = (batch: boolean) =>
    pricesOf({ target, params, ttl: undefined, batch }, size) ??
    pricesOf({ target: { ...target, ownPrices: usualPrices }, params, ttl: undefined, batch }, size);
  // A sub-agent's parent stays in memory while it works, and a repair may take many tries.
  const mayBatch = job.mayBatch && !thread.parent && !thread.trial;
  const entry = thread.cached?.settings === settingsOf(params) ? liveEntriesOf(thread, thread.now).at(-1) : undefined;
  const setting = typeof plan.cache === 'object' ? undefined : plan.cache;
  const situation: Situation = {
    prices: { direct: pricesFor(false) ?? usualPrices, batch: mayBatch ? pricesFor(true) : undefined },
    cache: lacks(thread, plan, 'cache') ? false : mayBatch && lacks(thread, plan, 'long_cache') ? '5m' : setting,
    size,
    shared: Math.min(job.experience.shared ?? prefix.likely * scale, size),
    minimum: target.cacheMinimum,
    entry,
    turn: thread.task.turn.replies,
    hasTools: target.tools.length > 0,
    inBatches: job.inBatches,
  };
  const choice = choose(situation, job.experience);
  if (!choice) return undefined;

  const { lane, ttl, upTo } = choice;
  const way: Way = lane === 'batch' ? { batch: readsOf(choice, situation) } : {};
  // The task's own policy knows how its tools pause, and so which lifetime suits a direct turn.
  if (situation.cache !== undefined || (lane === 'direct' && upTo === 'end')) return way;
  if (!ttl) return { ...way, marks: false };
  if (upTo === 'entry' && entry) return { ...way, marks: marksToRead(thread, entry) };
  return { ...way, marks: upTo === 'end' ? { ttl } : { ttl, messages: 0 } };
}

function readsOf(choice: Choice, { entry, shared, minimum }: Situation): Pick<Ticket, 'reads'> {
  const own = readableBy(choice, entry);
  if (own > 0) return { reads: own };
  return choice.ttl && shared >= minimum ? { reads: 'prompt' } : {};
}

/** Call this before the reply is recorded. */
export function learnFromReply(experience: Experience, thread: Thread, plan: Plan, reply: Fact<'reply'>): void {
  const { replies, reply: before, request } = thread.task.turn;
  addTo(turnTally(experience, replies), leadsOn(reply, plan) ? 1 : 0);
  addTo(experience.output, reply.spend.output);
  if (request && thread.measured === undefined) addTo(experience.scale, reply.prompt / Math.max(1, request.size));
  // A request that marks only the shared prompt measures it, unless a server tool made the API read it again.
  const cached = reply.spend.read + reply.spend.write;
  if (request && !request.cache && request.lost.write > 0 && cached <= reply.prompt) experience.shared = cached;
  if (!before) return;
  addTo(experience.growth, Math.max(0, reply.prompt - before.prompt));
  // That reply looked like the last, but a hook or a correction asked for another.
  const earlier = turnTally(experience, replies - 1);
  if (!leadsOn(before, plan)) earlier.sum = Math.min(earlier.count, earlier.sum + 1);
}

const leadsOn = ({ verdict, content }: Fact<'reply'>, { toolbox }: Plan): boolean =>
  verdict === 'resend' ||
  (content.some(isCall) && !content.some((block) => isCall(block) && toolbox.specs.get(block.name)?.final));

export function learnFromBatch(experience: Experience, { reads }: Ticket, usage: ApiUsage, tookMs: number): void {
  addTo(experience.batchMs, tookMs);
  const read = usage.cache_read_input_tokens ?? 0;
  // A prompt that was neither read nor written was too short to be cached.
  if (reads === undefined || read + (usage.cache_creation_input_tokens ?? 0) === 0) return;
  if (reads === 'prompt') addTo(experience.hits.prompt, read > 0 ? 1 : 0);
  else addTo(experience.hits.history, Math.min(1, read / reads));
}
