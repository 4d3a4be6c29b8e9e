// Commands travel as JSON. This packs the values that JSON would change, and unpacks them on the worker.
import type { Limits, SharedBudget } from '../options.js';
import type { Decision } from '../outcome.js';
import { sharedBudget } from '../run/request/shared-budget.js';
import type { Store } from '../stores/store.js';
import { readResult } from '../tools/read-result.js';
import { content, isContent } from '../tools/results.js';
import { defined, parse, stringify } from '../util/json.js';
import { Scope } from '../util/scope.js';
import type { SentBudget, SentDecision, SentLimits } from './protocol.js';

const asJson = (value: unknown): unknown => (value === undefined ? undefined : parse(stringify(value)));

type ById<Value> = Readonly<Record<string, Value>>;

const mapValues = <From, To>(record: ById<From>, map: (value: From) => To): ById<To> =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, map(value)]));

/** How long a result that is a stream or a `Response` may take to read. */
const READ_MS = 60_000;

export async function readDecisions(decisions: ById<Decision>): Promise<ById<Decision>> {
  const scope = new Scope().expireIn(READ_MS);
  const read = async ([callId, decision]: [string, Decision]) =>
    [
      callId,
      decision.type === 'result' ? { ...decision, value: await readResult(decision.value, scope) } : decision,
    ] as const;
  return Object.fromEntries(await Promise.all(Object.entries(decisions).map(read)).finally(() => scope.close()));
}

export function packDecisions(decisions: ById<Decision>): ById<SentDecision> {
  return mapValues(decisions, (decision): SentDecision => {
    if (decision.type !== 'result') return decision;
    const { value, isError, by, seen } = decision;
    if (!isContent(value)) return { ...decision, value: packResult(value) };
    const options = { data: asJson(value.data), pin: value.pin, isError: value.isError };
    return { type: 'content', blocks: value.blocks, options, ...defined({ text: value.text, isError, by, seen }) };
  });
}

/** Text reaches the model as it is, so a value whose JSON is a string, such as a Date, is sent with its quotes. */
function packResult(value: unknown): unknown {
  if (typeof value === 'string') return value;
  const json = asJson(value);
  return typeof json === 'string' ? stringify(json) : json;
}

export function unpackDecisions(decisions: ById<SentDecision>): ById<Decision> {
  return mapValues(decisions, (sent): Decision => {
    if (sent.type !== 'content') return sent;
    const { blocks, text, options, isError, by, seen } = sent;
    return { type: 'result', value: content(text ?? blocks, options), isError, by, seen };
  });
}

export const unpackLimits = (limits: SentLimits | undefined): Limits | undefined =>
  limits && mapValues<unknown, unknown>(limits, (value) => value ?? Infinity);

export const packBudget = (budget: SharedBudget | undefined): SentBudget | undefined =>
  budget && { key: budget.key, usd: budget.usd };

export const unpackBudget = (store: Store, sent: SentBudget | undefined): SharedBudget | undefined =>
  sent && sharedBudget(store, sent.key, { usd: sent.usd ?? Infinity });
