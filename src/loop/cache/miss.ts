// Explains a turn that had to write what the cache should still have held.
import { costOfMiss, type Spend, type Tariff } from '../../claude/cost.js';
import type { CacheMiss } from '../../events.js';
import { defined } from '../../util/json.js';
import { figure } from '../../util/text.js';
import type { Fact } from '../entries.js';
import { forcesCall } from '../request/body.js';
import type { Thread } from '../state.js';
import { livesAt } from './policy.js';

const ADVICE: Record<CacheMiss['cause'], string> = {
  system_changed:
    'The system prompt changed. Keep what varies, such as a timestamp, out of it, and give that in the input or with hooks.remind.',
  tools_changed: 'The tools changed. Keep their definitions and their order the same from turn to turn.',
  model_changed: 'The model changed, and each model has a cache of its own. Switch models less often.',
  messages_changed: 'An earlier message changed. Look for a gateway or middleware that alters requests.',
  params_changed: 'A parameter changed: tool_choice, thinking, effort, speed or the output format. Keep these steady.',
  unknown:
    'The cause is unknown. The API may have dropped the entry early, or a gateway may alter requests or spread them over accounts.',
};

/** In tokens. No model caches less, so a smaller miss is not worth a notice. */
const LEAST_MISS = 512;

const isCause = (reason: string | undefined): reason is CacheMiss['cause'] => Object.hasOwn(ADVICE, reason ?? '');

export interface Answered {
  tariff: Tariff;
  prompt: number;
  spend: Spend;
  /** The API's own diagnosis, where it gave one. */
  reason: string | undefined;
}

/** For the turn in flight, whose reply is about to be recorded. A task hears of each cause once. */
export function cacheMissNotice(thread: Thread, answered: Answered): Fact[] {
  const { cached, task } = thread;
  const { request } = task.turn;
  if (!cached || !request?.cache || task.course.wrapUp) return [];
  const expected = cached.entries.findLast((entry) => livesAt(entry, request.at))?.tokens ?? 0;
  const tokens = Math.min(expected, answered.prompt) - answered.spend.read;
  return tokens < LEAST_MISS ? [] : explain({ tokens, expected, cached, written: request.cache }, task, answered);
}

interface Miss {
  /** The tokens that were not read, of those that were `expected` to be. */
  tokens: number;
  expected: number;
  cached: NonNullable<Thread['cached']>;
  written: NonNullable<Fact<'request'>['cache']>;
}

function explain(
  { tokens, expected, cached, written }: Miss,
  task: Thread['task'],
  { tariff, prompt, reason }: Answered,
): Fact[] {
  // To move from 5m entries to 1h ones writes them again, on purpose.
  const upgraded = written.ttl === '1h' && cached.entries.at(-1)?.ttl === '5m';
  const known = cached.lostTo ?? (cached.settings === written.settings ? undefined : 'params_changed');
  const cause = isCause(reason) ? reason : (known ?? 'unknown');
  // Editing on the server loses a little of the cache as a matter of course, so a small miss needs a known cause.
  if (cause === 'unknown' && (upgraded || tokens < expected / 2)) return [];
  // The loop itself changes `tool_choice`, once a forced one is satisfied and around a last turn.
  if (cause === 'params_changed' && (forcesCall(tariff.target.params) || cached.wasLastTurn)) return [];
  if (task.course.misses.includes(cause)) return [];

  const usd = costOfMiss(tariff, prompt, tokens, written.ttl);
  const cost = usd === undefined ? '' : `, which cost $${usd.toFixed(usd < 0.1 ? 4 : 2)} more than to read them`;
  const message = `The cache missed ${figure(tokens)} tokens${cost}. ${ADVICE[cause]}`;
  return [{ type: 'notice', code: 'cache_miss', message, miss: { cause, tokens, ...defined({ usd }) } }];
}
