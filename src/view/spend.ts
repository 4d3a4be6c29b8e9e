// Where a run's money went. With no known price, all of it is counted in tokens instead.
import type { Size } from './calls.js';
import { dollars, inputOf, tokens } from './format.js';
import type { EventOf } from './tasks.js';
import type { Story } from './turns.js';
import { type Call, flatItems, type Parts, type Spend, sum, type Thread, type Turn, total } from './turns.js';

type Charge = Pick<EventOf<'turn_end'>, 'usage' | 'cost'>;
export type Unit = keyof Spend;

const noParts = (): Parts => ({ input: 0, cached: 0, output: 0 });
export const noSpend = (): Spend => ({ usd: noParts(), tokens: noParts() });

export const unitOf = ({ usage }: Story): Unit => (usage.usd === undefined ? 'tokens' : 'usd');
export const amount = (value: number, unit: Unit): string => (unit === 'usd' ? dollars(value) : tokens(value));

function partsOf({ usage, cost }: Charge, unit: Unit): Parts {
  if (unit === 'usd') return cost ?? noParts();
  const { inputTokens, cacheWriteTokens, cacheReadTokens, outputTokens } = usage;
  return { input: inputTokens + cacheWriteTokens, cached: cacheReadTokens, output: outputTokens };
}

export function addCharge(spend: Spend, charge: Charge): void {
  for (const unit of ['usd', 'tokens'] as const) {
    const parts = partsOf(charge, unit);
    for (const part of ['input', 'cached', 'output'] as const) spend[unit][part] += parts[part];
  }
}

export const spentIn = (thread: Thread | undefined, unit: Unit): number =>
  sum((thread?.turns ?? []).map(({ spend }) => total(spend[unit])));

/** The results of some calls to one tool, of which `call` has the largest. */
type Results = Size & { call: Call };

/** One thing that was paid for. The `prompt` is the system prompt, the tools and the conversation's other words. */
export type Expense = { amount: number } & (
  | (Results & { on: 'result' | 'sub-agent' })
  | { on: 'prompt' | 'output' | 'miss' | 'summary' | 'failure' | 'refresh' | 'lost' }
);

/** A turn's cost is shared out by tool and not by call, which keeps the work in step with the number of turns. */
function byTool(calls: readonly Call[], earlier: readonly Results[] = []): Results[] {
  const tools = new Map(earlier.map((results) => [results.call.name, { ...results }]));
  for (const call of calls) {
    const results = tools.get(call.name) ?? { call, tokens: 0, guessed: 0 };
    const { tokens = 0, measured = false } = call.result ?? {};
    if (tokens > (results.call.result?.tokens ?? 0)) results.call = call;
    results.tokens += tokens;
    if (!measured) results.guessed += tokens;
    tools.set(call.name, results);
  }
  return [...tools.values()];
}

export interface Accounts {
  unit: Unit;
  /** The whole bill, largest first. */
  bill: Expense[];
  /** What each of the run's own turns spent the most on. */
  mainExpense: Map<Turn, Expense>;
}

export function accountsOf(story: Story): Accounts {
  const unit = unitOf(story);
  const byTurn = new Map<Turn | undefined, Expense[]>();
  for (const [turn, expense] of expensesIn(story.thread, unit))
    if (!turn?.copied && !byTurn.get(turn)?.push(expense)) byTurn.set(turn, [expense]);
  const turns = [...byTurn].map(([turn, expenses]) => ({ turn, expenses: merged(expenses) }));
  const known = turns.flatMap(({ expenses }) => expenses);
  const whole = story.usage.usd ?? inputOf(story.usage) + story.usage.outputTokens;
  return {
    unit,
    bill: merged([...known, { on: 'lost', amount: whole - sum(known.map((expense) => expense.amount)) }]),
    mainExpense: new Map(turns.flatMap(({ turn, expenses: [main] }) => (turn && main ? [[turn, main]] : []))),
  };
}

/** One line for each tool and each other kind of expense, largest first. */
function merged(expenses: readonly Expense[]): Expense[] {
  const largestFirst = (a: Expense, b: Expense): number => b.amount - a.amount;
  const lines = new Map<string, Expense>();
  for (const expense of expenses.toSorted(largestFirst)) {
    const key = 'call' in expense ? `${expense.on} ${expense.call.name}` : expense.on;
    const line = lines.get(key);
    if (!line) lines.set(key, { ...expense });
    else line.amount += expense.amount;
    if (line && 'call' in line && 'call' in expense)
      Object.assign(line, { tokens: line.tokens + expense.tokens, guessed: line.guessed + expense.guessed });
  }
  // What is left after rounding is no expense.
  return [...lines.values()].filter((line) => line.amount > 1e-9).sort(largestFirst);
}

/** Each with the turn whose `spend` includes it. */
function* expensesIn(thread: Thread, unit: Unit): Generator<[Turn | undefined, Expense]> {
  /** The calls whose results are in the context: those that a reply has read, and those that the next will. */
  let [read, unread]: [Call[], Call[]] = [[], []];
  let readByTool: Results[] = [];
  const forget = (turns: readonly Turn[]): void => {
    const gone = new Set(turns);
    read = read.filter(({ turn }) => !gone.has(turn));
    readByTool = byTool(read);
    unread = unread.filter(({ turn }) => !gone.has(turn));
  };
  let turn = thread.turns[0];

  for (const item of thread.items) {
    if (item.type === 'turn') turn = item;
    const reading = item.type === 'turn' ? dearestTry(item, unit) : undefined;
    for (const each of flatItems({ ...thread, items: [item] })) {
      if (each.type === 'distilled') forget(each.replaced);
      else if (each.type === 'rewind') forget(each.undone);
      else if ('usage' in each && each !== reading) yield [turn, { on: each.type, amount: total(partsOf(each, unit)) }];
    }
    if (item.type !== 'turn' || !item.reply || !reading) continue;
    for (const expense of expensesOfReading(item, reading, readByTool, byTool(unread), unit)) yield [item, expense];
    const replied = partsOf(item.reply, unit);
    yield [item, { on: 'output', amount: replied.output }];
    if (reading !== item.reply)
      yield [item, { on: 'failure', amount: partsOf(reading, unit).output + replied.input + replied.cached }];
    for (const call of item.calls)
      yield [item, { on: 'sub-agent', call, tokens: 0, guessed: 0, amount: spentIn(call.thread, unit) }];
    read.push(...unread);
    readByTool = byTool(unread, readByTool);
    unread = item.calls;
  }
}

/**
 * A turn has to read its context once. A try that fails may have paid for that and left it in the cache, and then the
 * failure has cost only the cheaper reading that follows it.
 */
function dearestTry({ reply, notes }: Turn, unit: Unit): Charge | undefined {
  const uncached = (charge: Charge): number => partsOf(charge, unit).input;
  // A try from before a summary read another context.
  const failures = notes
    .slice(notes.findLastIndex(({ type }) => type === 'distilled') + 1)
    .filter((note) => note.type === 'failure');
  return reply && failures.reduce<Charge>((most, each) => (uncached(each) > uncached(most) ? each : most), reply);
}

/**
 * A result is paid for on every turn that has it in its context: at the uncached price on the first, and mostly at the
 * cached price after that. So each reply's input is shared out among the results that it read, by their size.
 */
function expensesOfReading({ miss }: Turn, reading: Charge, read: Results[], unread: Results[], unit: Unit): Expense[] {
  const [paid, counted] = [partsOf(reading, unit), partsOf(reading, 'tokens')];
  const sizeOf = (results: Results): number => results.tokens;
  const missed = unit === 'usd' ? (miss?.usd ?? 0) : 0;
  const newTokens = Math.min(counted.input, sum(unread.map(sizeOf)));
  const oldTokens = counted.input + counted.cached - newTokens;
  const forNew = (paid.input * newTokens) / (counted.input || 1);
  const forOld = Math.max(0, paid.input + paid.cached - forNew - missed);
  const share = (tools: Results[], cost: number, among: number): Expense[] => {
    const perToken = cost / (Math.max(among, sum(tools.map(sizeOf))) || 1);
    return tools.map((results) => ({ ...results, on: 'result', amount: results.tokens * perToken }));
  };
  const results = [...share(unread, forNew, newTokens), ...share(read, forOld, oldTokens)];
  return [
    ...results,
    { on: 'miss', amount: paid.input + paid.cached - forNew - forOld },
    { on: 'prompt', amount: forNew + forOld - sum(results.map((result) => result.amount)) },
  ];
}
