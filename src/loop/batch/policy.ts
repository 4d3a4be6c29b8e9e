// How a job sends a turn: directly or in a batch, and with which cache markers. It is a pure function of prices, sizes
// and what the job's other tasks have shown.
//
// A batch halves every price, but it may miss the cache, and only a 1h entry lasts from one batch to the next. A write
// to the cache pays only if the task goes on. So each way is priced over the turns that the task is likely to have left.
import { LIFETIME_MS, type Ttl } from '../../claude/cache.js';
import { WRITE_FACTOR } from '../../claude/cost.js';
import type { Prices } from '../../claude/models.js';

export interface Choice {
  lane: 'direct' | 'batch';
  ttl: Ttl | undefined;
  /** Where the last marker goes: after the prompt that tasks share, where the task's own entry ends, or at the end. */
  upTo: 'prompt' | 'entry' | 'end';
}

interface Tally {
  count: number;
  sum: number;
}

/** What the tasks with one model and one prompt have shown. */
export interface Experience {
  /** For each turn, whether the task went on after it. */
  wentOn: Tally[];
  /** In tokens: a reply, and the growth of the prompt from one turn to the next. */
  output: Tally;
  growth: Tally;
  /** Whether a request in a batch read the shared prompt, and its own history, when it should have. */
  hits: { prompt: Tally; history: Tally };
  /** How long each request spent in its batch. */
  batchMs: Tally;
  /** The size of a task's first prompt as the API measured it, over the size that was estimated. */
  scale: Tally;
  /** In tokens: the shared prompt as the cache counts it, which is 0 if it is too short to be cached. */
  shared?: number;
}

export interface Situation {
  /** For each lane that is open. Only their ratios matter. */
  prices: { direct: Prices; batch?: Prices | undefined };
  /** The agent's own setting, unless it is `'auto'`. */
  cache: Ttl | false | undefined;
  /** In tokens: the request, the part of it that tasks share, and the shortest prefix that the model caches. */
  size: number;
  shared: number;
  minimum: number;
  /** The task's own live entry in the cache. */
  entry: { ttl: Ttl; tokens: number } | undefined;
  /** How many replies the task has had. */
  turn: number;
  hasTools: boolean;
  /** How many of the job's turns are in batches now. */
  inBatches: number;
}

/** The range of hit rates that the API's documentation gives for a batch. */
const HIT_RATES = { low: 0.3, high: 0.98 };
/** The first batch is this small. Each later one is at most `GROWTH` times all before it, until the rate is known. */
export const FIRST_BATCH = 16;
const GROWTH = 4;
const ENOUGH_RESULTS = 200;
/** A choice is safe to make for every task if no plausible hit rate makes it this much dearer than the best. */
const TOLERANCE = 0.04;
/** A batch is worked through at the API's own pace, so a 5m entry is taken to be hit this much less often. */
const SHORT_LIFE = 0.9;
/** Turns further off than this hardly bear on the next. */
const HORIZON = 24;
/** In tokens, until the job has seen a reply. */
const USUAL_TURN = 500;

const newTally = (): Tally => ({ count: 0, sum: 0 });

export const newExperience = (): Experience => ({
  wentOn: [],
  output: newTally(),
  growth: newTally(),
  hits: { prompt: newTally(), history: newTally() },
  batchMs: newTally(),
  scale: newTally(),
});

export function addTo(tally: Tally, value: number): void {
  tally.count++;
  tally.sum += value;
}

export function turnTally({ wentOn }: Experience, turn: number): Tally {
  wentOn[turn] ??= newTally();
  return wentOn[turn];
}

/** The mean, with a guess that counts for `weight` samples. */
export const meanOf = ({ count, sum }: Tally, guess: number, weight: number): number =>
  (sum + guess * weight) / (count + weight);

/** Nothing, if the turn should wait for the batches that are out, since the hit rate that they show will decide it. */
export function choose(situation: Situation, experience: Experience): Choice | undefined {
  const choices = choicesIn(situation);
  const rates = ratesOf(experience);
  const costsAt = (bound: keyof typeof rates): number[] => costsOf(choices, situation, experience, rates[bound]);
  const likely = cheapestOf(costsAt('likely'));
  const results = experience.batchMs.count;
  if (!situation.prices.batch || results >= ENOUGH_RESULTS) return choices[likely];

  const [low, high] = [costsAt('low'), costsAt('high')];
  const tolerance = results === 0 ? 1e-9 : TOLERANCE;
  if ([low, high].every((costs) => (costs[likely] as number) <= Math.min(...costs) * (1 + tolerance)))
    return choices[likely];
  // Only a request that hopes for hits can show whether there are any.
  const hopeful = choices[cheapestOf(high)] as Choice;
  const hasRoom = situation.inBatches < Math.max(FIRST_BATCH, GROWTH * results);
  return hopeful.lane === 'direct' || hasRoom ? hopeful : undefined;
}

const cheapestOf = (costs: number[]): number => costs.indexOf(Math.min(...costs));

/** Where two cost the same, the earlier is taken. */
const DIRECT: Choice[] = (['end', 'entry', 'prompt'] as const).map((upTo) => ({ lane: 'direct', ttl: '5m', upTo }));
const ALL: Choice[] = [
  ...DIRECT,
  { lane: 'batch', ttl: undefined, upTo: 'prompt' },
  { lane: 'batch', ttl: '5m', upTo: 'prompt' },
  ...(['prompt', 'entry', 'end'] as const).map((upTo): Choice => ({ lane: 'batch', ttl: '1h', upTo })),
];

function choicesIn({ prices, cache }: Situation): Choice[] {
  if (cache === undefined) return prices.batch ? ALL : DIRECT;
  const lanes = prices.batch ? (['direct', 'batch'] as const) : (['direct'] as const);
  return lanes.map((lane) => ({ lane, ttl: cache || undefined, upTo: 'end' }));
}

interface Rates {
  prompt: number;
  history: number;
}

/** Until a task has tried to read its own history in a batch, that is taken to hit as the shared prompt does. */
function ratesOf({ hits }: Experience): Record<'low' | 'likely' | 'high', Rates> {
  const { low, high } = HIT_RATES;
  const prompt = rangeOf(hits.prompt, { low, likely: (low + high) / 2, high });
  const history = rangeOf(hits.history, prompt);
  const at = (bound: keyof Range): Rates => ({ prompt: prompt[bound], history: history[bound] });
  return { low: at('low'), likely: at('likely'), high: at('high') };
}

type Range = Record<'low' | 'likely' | 'high', number>;

/** Two standard errors either way. */
function rangeOf(hits: Tally, guess: Range): Range {
  if (hits.count === 0) return guess;
  const likely = meanOf(hits, guess.likely, 1);
  const error = 2 * Math.sqrt((likely * (1 - likely)) / (hits.count + 1));
  return { low: Math.max(0, likely - error), likely, high: Math.min(1, likely + error) };
}

/** For each choice: the cost of this turn, and of the turns after it if each of those is sent in its cheapest way. */
function costsOf(choices: Choice[], situation: Situation, experience: Experience, rates: Rates): number[] {
  const { size, turn, entry, minimum, hasTools } = situation;
  const output = meanOf(experience.output, USUAL_TURN, 0.1);
  const growth = meanOf(experience.growth, USUAL_TURN, 0.1);
  const outlastsBatch = meanOf(experience.batchMs, 0, 0.1) < LIFETIME_MS['1h'];

  /** What the rest of the task costs, by the entry that the turn before leaves for it. */
  let rest = { none: 0, '5m': 0, '1h': 0 };
  const costsAt = (ahead: number, held: Situation['entry']): number[] => {
    const tokens = size + ahead * growth;
    // With nothing else to go by, a task with tools lasts as long again as it has.
    const guess = hasTools ? (turn + ahead + 2) / (turn + ahead + 3) : 0;
    const goesOn = meanOf(experience.wentOn[turn + ahead] ?? newTally(), guess, 0.25);
    return choices.map((choice) => {
      const { lane, ttl, upTo } = choice;
      const lasts = lane === 'direct' || (ttl === '1h' && outlastsBatch);
      const left = ttl && upTo === 'end' && tokens >= minimum && lasts ? ttl : 'none';
      return costOfTurn(choice, situation, { tokens, output, held }, rates) + goesOn * rest[left];
    });
  };
  for (let ahead = HORIZON; ahead > 0; ahead--) {
    const tokens = size + (ahead - 1) * growth;
    const least = (ttl?: Ttl): number => Math.min(...costsAt(ahead, ttl && { ttl, tokens }));
    rest = { none: least(), '5m': least('5m'), '1h': least('1h') };
  }
  return costsAt(0, entry);
}

/** The tokens of the task's own entry that a request which is sent this way can read. */
export const readableBy = ({ lane, ttl, upTo }: Choice, entry: Situation['entry']): number =>
  entry && ttl && upTo !== 'prompt' && (lane === 'direct' || entry.ttl === '1h') ? entry.tokens : 0;

function costOfTurn(
  choice: Choice,
  { prices: byLane, shared, minimum }: Situation,
  { tokens, output, held }: { tokens: number; output: number; held: Situation['entry'] },
  rates: Rates,
): number {
  const { lane, ttl, upTo } = choice;
  const prices = byLane[lane] as Prices;
  const own = readableBy(choice, held);
  if (upTo === 'entry' && own === 0) return Infinity;
  const wanted = !ttl ? 0 : upTo === 'end' ? tokens : upTo === 'entry' ? own : shared;
  const marked = wanted < minimum ? 0 : wanted;
  const hitRate = lane === 'direct' ? 1 : own > 0 ? rates.history : rates.prompt * (ttl === '5m' ? SHORT_LIFE : 1);
  const read = hitRate * Math.min(marked, own || (shared < minimum ? 0 : shared));
  const written = (marked - read) * (ttl ? WRITE_FACTOR[ttl] : 0);
  return read * prices.cacheRead + (written + tokens - marked) * prices.input + output * prices.output;
}
