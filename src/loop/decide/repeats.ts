// Notices a model that goes round in circles: the same round again and again, or a short cycle of rounds.
import { same } from '../../util/json.js';
import { type Call, resultOf } from '../state.js';
import { noRepeats, type Repeats } from '../task.js';

/** The lengths of cycle that are looked for, in rounds. */
const PERIODS = [1, 2, 3, 4];

type Past = Repeats['rounds'][number];

const asksTheSame = (calls: readonly Pick<Call, 'use'>[], past: Past | undefined): boolean =>
  calls.length === past?.length &&
  calls.every(({ use }, i) => use.name === past[i]?.use.name && same(use.input, past[i].use.input));

const isRepeatOf = (past: Past | undefined, round: Past): boolean =>
  asksTheSame(round, past) && round.every(({ result }, i) => same(result, past?.[i]?.result));

export function noteRound(repeats: Repeats, calls: readonly Call[]): void {
  // A model that polls is waiting for something to change, whatever else it calls meanwhile.
  if (calls.some((call) => resultOf(call)?.polls)) {
    Object.assign(repeats, noRepeats());
    return;
  }
  const round: Past = calls.map((call) => ({ use: call.use, result: resultOf(call)?.content ?? '' }));
  const { rounds, streaks } = repeats;
  repeats.streaks = PERIODS.map((period, i) => (isRepeatOf(rounds.at(-period), round) ? (streaks[i] ?? 0) + 1 : 0));
  repeats.rounds = rounds.slice(1 - PERIODS.length).concat([round]);
  repeats.warned = undefined;
}

/** The cycle that has come round most often, and how many times it has. */
export function cycleOf({ streaks }: Repeats): { period: number; times: number } {
  if (!streaks.some(Boolean)) return { period: 1, times: 1 };
  const times = streaks.map((streak, i) => Math.floor(streak / (i + 1)) + 1);
  const most = Math.max(1, ...times);
  return { period: Math.max(0, times.indexOf(most)) + 1, times: most };
}

export function noteWarning(repeats: Repeats): void {
  repeats.warned = { period: cycleOf(repeats).period, ignored: false };
}

/** Whether these calls would begin the cycle once more, though the model was warned. */
export function repeatsCycle({ warned, rounds }: Repeats, calls: readonly Call[]): boolean {
  return warned !== undefined && asksTheSame(calls, rounds.at(-warned.period));
}
