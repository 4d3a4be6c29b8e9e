// Figures and endings in words, the same in the terminal and in the report.

import type { LimitName, Pending, Usage } from '../outcome.js';
import type { ResultContent, StopDetails } from '../util/api.js';
import { isObject } from '../util/json.js';
import { figure } from '../util/text.js';
import type { StoredRun } from './stored-run.js';

export const count = (n: number, noun: string): string => `${figure(n)} ${noun}${n === 1 ? '' : 's'}`;

export function dollars(usd: number): string {
  if (usd > 0 && usd < 0.00005) return '<$0.0001';
  return `$${usd.toFixed(usd === 0 || usd >= 1 ? 2 : usd >= 0.1 ? 3 : 4)}`;
}

export function tokens(n: number): string {
  if (n < 1000) return String(Math.round(n));
  return n < 999_500 ? `${Number((n / 1000).toPrecision(3))}k` : `${Number((n / 1e6).toPrecision(3))}M`;
}

export function duration(ms: number): string {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  const pair = (large: string, small: number, unit: string): string => (small ? `${large} ${small}${unit}` : large);
  if (hours === 0) return pair(`${minutes}m`, seconds % 60, 's');
  return hours < 24 ? pair(`${hours}h`, minutes % 60, 'm') : pair(`${Math.floor(hours / 24)}d`, hours % 24, 'h');
}

/** In its largest unit alone. */
export const ageOf = (ms: number): string => duration(Math.max(1, Math.ceil(ms / 1000)) * 1000).replace(/ .*/, '');

export const dateOf = (at: number): string => `${new Date(at).toISOString().slice(0, 19).replace('T', ' ')} UTC`;

export const inputOf = (usage: Omit<Usage, 'turns'>): number =>
  usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;

export function usageLine(usage: Usage): string {
  const cached = usage.cacheReadTokens > 0 ? ` (${tokens(usage.cacheReadTokens)} cached)` : '';
  const cost = usage.usd === undefined ? 'price unknown' : dollars(usage.usd);
  const sizes = `${tokens(inputOf(usage))} tokens in${cached}, ${tokens(usage.outputTokens)} out`;
  return `${count(usage.turns, 'turn')} · ${sizes} · ${cost}`;
}

/** A call's input at a glance. */
export function argumentsOf(input: unknown): string {
  const fields = isObject(input) ? Object.entries(input) : [];
  if (fields.length === 1 && typeof fields[0]?.[1] === 'string') return fields[0][1];
  return fields.map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join(', ');
}

export function resultText(content: ResultContent): string {
  if (typeof content === 'string') return content;
  return content.map((block) => (block.type === 'text' ? block.text : `[${block.type}]`)).join('\n');
}

/** What an outcome and a stored run have in common. */
export interface Ending {
  status: StoredRun['status'];
  stopReason: string | null;
  limit?: LimitName;
  error?: { code: string; message: string };
  pending?: Pending[];
  deferred?: StoredRun['deferred'];
  stopDetails?: StopDetails | null;
  batch?: { id: string };
}

const LIMITS: Record<LimitName, string> = {
  turns: 'The task reached its limit on turns.',
  timeMs: 'The task reached its time limit.',
  tokens: 'Another request could have passed the limit on tokens.',
  taskTokens: 'Another request could have passed the task budget.',
  usd: 'Another request could have passed the limit on cost.',
  repeats: 'The model kept making the same calls, and getting the same results.',
};

export const needOf = ({ reason }: Pick<Pending, 'reason'>): string =>
  reason === 'approval' ? 'needs approval' : 'was interrupted, and may or may not have taken effect';

export function reasonOf(ending: Ending): string {
  const { status, stopReason, limit, error, pending = [], deferred = [], stopDetails, batch } = ending;
  switch (status) {
    case 'completed':
      return 'The model finished the task.';
    case 'truncated':
      return `The answer was cut short (${stopReason}).`;
    case 'refused': {
      if (stopReason === null) return 'A hook rejected the input, so the model was not asked.';
      const { category, explanation } = stopDetails?.type === 'refusal' ? stopDetails : {};
      return `The model declined to answer${category ? ` (${category})` : ''}.${explanation ? ` ${explanation}` : ''}`;
    }
    case 'limit':
      return LIMITS[limit ?? 'turns'];
    case 'aborted':
      return 'The task was stopped before it finished.';
    case 'waiting': {
      const needs = [
        ...pending.map((call) => `A call to ${call.name} ${needOf(call)}.`),
        ...deferred.map((call) => `A call to ${call.name} waits for its result.`),
      ];
      if (batch) return `Its turn waits in the Message Batch ${batch.id}.`;
      return needs.join(' ') || 'A person must decide.';
    }
    case 'failed':
      return error?.message ?? 'The task failed.';
    case 'running':
      return 'A process is working on it now.';
    case 'interrupted':
      return 'Its process ended in the middle of the task.';
  }
}

export function toneOf(status: string): 'green' | 'red' | 'yellow' {
  if (status === 'completed') return 'green';
  return ['failed', 'refused', 'damaged'].includes(status) ? 'red' : 'yellow';
}

export type Field = [name: string, value: string];

/** `customer=cus_17`, or `user.plan=pro` for a field inside another. */
export function fieldIn(text: string): Field | undefined {
  const [, name, value] = /^\s*([^=]*?)\s*=\s*(.*?)\s*$/s.exec(text) ?? [];
  return name && value ? [name, value] : undefined;
}
