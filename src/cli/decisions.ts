// The decisions that `resume` takes as flags.
import { userInfo } from 'node:os';
import type { Decision, StoredRun } from '../index.js';
import { defined } from '../util/json.js';
import { UsageError } from './exit.js';

export interface DecisionFlags {
  approve?: string[];
  deny?: string[];
  reason?: string;
  result?: string[];
  error?: string[];
  notRun?: string[];
  by?: string;
}

/** The name that is stored with a decision. */
export function deciderOf({ by }: Pick<DecisionFlags, 'by'>): string {
  try {
    return by ?? userInfo().username;
  } catch {
    // A container's user often has no name.
    return 'the command line';
  }
}

export function decisionsOf(flags: DecisionFlags, run: StoredRun): Record<string, Decision> {
  const decisions = new Map<string, Decision>();
  for (const [callId, decision] of givenIn(flags)) {
    if (decisions.has(callId)) throw new UsageError(`The call ${callId} has two decisions. Give one.`);
    checkFits(callId, decision, run);
    decisions.set(callId, { ...decision, by: deciderOf(flags) });
  }
  return Object.fromEntries(decisions);
}

type Given = [callId: string, decision: Decision];

function givenIn({ approve = [], deny = [], result = [], error = [], notRun = [], reason }: DecisionFlags): Given[] {
  if (reason !== undefined && deny.length === 0) throw new UsageError('--reason explains a denial. Add --deny CALL.');
  return [
    ...approve.map((call): Given => [call, { type: 'approve' }]),
    ...deny.map((call): Given => [call, { type: 'deny', ...defined({ reason }) }]),
    ...notRun.map((call): Given => [call, { type: 'not_run' }]),
    ...result.map((pair) => resultIn(pair, false)),
    ...error.map((pair) => resultIn(pair, true)),
  ];
}

function resultIn(pair: string, isError: boolean): Given {
  const at = pair.indexOf('=');
  if (at >= 1) return [pair.slice(0, at), { type: 'result', value: pair.slice(at + 1), ...(isError && { isError }) }];
  const [flag, example] = isError ? ['--error', 'The card was declined'] : ['--result', 'Refund 881 was paid'];
  throw new UsageError(`${flag} takes CALL=VALUE, such as ${flag} toolu_01="${example}".`);
}

function checkFits(callId: string, { type }: Decision, { events, pending, deferred, overdue }: StoredRun): void {
  if (!events.some((event) => event.type === 'tool_call' && event.callId === callId)) {
    const waits = [...pending, ...deferred].map((call) => `${call.callId} (${call.name})`).join(', ');
    throw new UsageError(`The run has no call "${callId}". It waits for ${waits || 'no call'}.`);
  }
  if (type !== 'result' && [...deferred, ...overdue].some((call) => call.callId === callId))
    throw new UsageError(`The call ${callId} has run, and waits for its result. Give that with --result or --error.`);
  const interrupted = pending.some((call) => call.callId === callId && call.reason === 'unknown_outcome');
  if (interrupted && (type === 'approve' || type === 'deny'))
    throw new UsageError(`The call ${callId} has already started. Say what became of it, with --result or --not-run.`);
}
