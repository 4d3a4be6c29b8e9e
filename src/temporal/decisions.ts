// A decision travels as JSON, which would turn a Map into {} and `content([...])` into ordinary data.
import type { Decision } from '../outcome.js';
import { content, isContent } from '../tools/results.js';
import { stringify } from '../util/json.js';
import type { SentDecision } from './protocol.js';

type ById<Value> = Readonly<Record<string, Value>>;

const mapValues = <From, To>(record: ById<From>, map: (value: From) => To): ById<To> =>
  Object.fromEntries(Object.entries(record).map(([callId, value]) => [callId, map(value)]));

export function pack(decisions: ById<Decision>): ById<SentDecision> {
  return mapValues(decisions, (decision): SentDecision => {
    if (decision.type !== 'result') return decision;
    const { value = '' } = decision;
    if (isContent(value)) return { type: 'content', blocks: value.blocks };
    return { type: 'result', value: typeof value === 'string' ? value : stringify(value) };
  });
}

export function unpack(decisions: ById<SentDecision>): ById<Decision> {
  return mapValues(
    decisions,
    (sent): Decision => (sent.type === 'content' ? { type: 'result', value: content(sent.blocks) } : sent),
  );
}
