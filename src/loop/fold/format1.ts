// Reads journal format 1, by turning each of its entries into those of today's format that say the same.
import { hasStarted } from '../call.js';
import type { Entry, Fact } from '../entries.js';
import { inOrder } from '../keys.js';
import { writesSince } from '../request/writes.js';
import { callOf, type State, type Thread } from '../state.js';
import { unhandledVerdict } from '../task.js';

/** Format 1 did not store these words. They must never change, since stored thinking is bound to them. */
const WITHDRAWN = '[This content was removed, because the model declined to respond to it.]';
const SUMMARY = '[The earlier part of this conversation was replaced by this summary. The task itself is unchanged.]';
const WRITES = '[Calls with side effects so far, from the record. Do not repeat them.]';

/** `thread` is as it stood before the entry. */
export function fromFormat1(state: State, thread: Thread, entry: Entry): Entry[] {
  const made = (fact: Fact): Entry => ({ ...fact, at: entry.at, ...(entry.in !== undefined && { in: entry.in }) });
  const withdrawal = (): Entry => made({ type: 'rewrite', edit: 'withdraw', note: WITHDRAWN });
  switch (entry.type) {
    case 'input':
      return unhandledVerdict(thread.task) === 'refused' ? [withdrawal(), entry] : [entry];
    case 'end':
      return entry.status === 'refused' ? [withdrawal(), entry] : [entry];
    case 'distilled':
      return [{ ...entry, text: summaryText(thread, entry.summary) }];
    case 'start':
    case 'ask':
    case 'result':
      break;
    default:
      return [entry];
  }

  const { id, state: before, child } = callOf(thread, entry.call);
  // A call that waited for a key or for its sub-agent had this one reason for both.
  if (entry.type === 'ask' && (entry.reason as string) === 'other')
    return child ? [made({ type: 'suspend', call: id })] : [];
  // A try whose outcome was unknown had no entry of its own, and a key came with the start or the result.
  const interrupted = entry.type !== 'result' && before.is === 'started';
  const key = 'key' in entry && typeof entry.key === 'string' ? keyFrom(entry.key) : undefined;
  const claims =
    entry.type === 'start' || (entry.type === 'result' && !hasStarted(before) && !state.keys.get(key ?? ''));
  return [
    ...(interrupted ? [made({ type: 'interrupt', call: id })] : []),
    ...(claims && key !== undefined ? [made({ type: 'claim', call: id, key })] : []),
    entry,
  ];
}

/** An object's properties were stored in the order that the key function gave them. */
function keyFrom(stored: string): string {
  const [name, value] = JSON.parse(stored) as [string, string];
  return JSON.stringify([name, inOrder(value)]);
}

function summaryText(thread: Thread, summary: string): string {
  const { latest, earlier } = writesSince(thread, 0);
  const lines = [
    ...(earlier > 0 ? [`(${earlier} earlier ones)`] : []),
    ...latest.map(
      ({ name, input, result }) =>
        `${name} ${input} -> ${typeof result === 'string' ? 'outcome unknown' : result.text}`,
    ),
  ];
  return `${SUMMARY}\n${summary}${lines.length > 0 ? `\n\n${WRITES}\n- ${lines.join('\n- ')}` : ''}`;
}
