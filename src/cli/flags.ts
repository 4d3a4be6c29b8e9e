// The flags that several commands share, and the values of flags as people type them.
import { type Command, InvalidArgumentError } from 'commander';
import { type Field, fieldIn } from '../view/format.js';

const NUMBER = String.raw`(\d+(?:\.\d+)?|\.\d+)`;
const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

function positive(value: number, expected: string): number {
  if (value > 0) return value;
  throw new InvalidArgumentError(`Give ${expected}.`);
}

/** `50000`, `50,000`, `50_000` or `50k`. */
export function wholeNumber(text: string): number {
  const bare = /^\d{1,3}([,_]\d{3})+$/.test(text) ? text.replace(/[,_]/g, '') : text;
  const [, digits, suffix = ''] = new RegExp(`^${NUMBER}([km]?)$`).exec(bare.trim().toLowerCase()) ?? [];
  const whole = suffix !== '' || !digits?.includes('.');
  const value = Number(`${digits}e${{ k: 3, m: 6 }[suffix] ?? 0}`);
  return positive(whole && Number.isSafeInteger(value) ? value : 0, 'a whole number above 0, such as 20 or 500k');
}

export function usd(text: string): number {
  const [, digits] = new RegExp(`^\\$?${NUMBER}$`).exec(text.trim()) ?? [];
  return positive(Number(digits), 'US dollars above 0, such as 2 or 0.50');
}

/** In milliseconds: `90s`, `5m`, `1h30m`, `30d`. */
export function period(text: string): number {
  const part = new RegExp(`${NUMBER}\\s*(ms|[smhdw])\\s*`, 'g');
  const parts = text.trim().replace(part, '') === '' ? [...text.matchAll(part)] : [];
  const ms = parts.reduce((sum, [, digits, unit = '']) => sum + Number(digits) * (UNITS[unit] ?? 0), 0);
  return positive(Math.ceil(ms), 'a time above 0 with its unit (ms, s, m, h, d or w), such as 90s or 30d');
}

/** A bare number is seconds, as for `timeout` and `sleep`. */
export const timeout = (text: string): number => period(/^[\d.]+$/.test(text) ? `${text}s` : text);

export function notBlank(text: string): string {
  if (text.trim() !== '') return text;
  throw new InvalidArgumentError('It cannot be empty.');
}

export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

const STATUSES = 'completed failed waiting limit truncated refused aborted running interrupted damaged'.split(' ');

export function statuses(text: string, earlier: string[] = []): string[] {
  const given = text.split(',').map((status) => status.trim().toLowerCase());
  if (given.every((status) => STATUSES.includes(status))) return [...earlier, ...given];
  throw new InvalidArgumentError(`Give any of ${STATUSES.join(', ')}.`);
}

function field(text: string, earlier: Field[] = []): Field[] {
  const given = fieldIn(text);
  if (given) return [...earlier, given];
  throw new InvalidArgumentError('Give FIELD=VALUE, such as customer=cus_17.');
}

export function port(text: string): number {
  if (/^\d+$/.test(text) && Number(text) < 65_536) return Number(text);
  throw new InvalidArgumentError('Give a number up to 65535, or 0 for any free port.');
}

export const examples = (...lines: string[]): string => `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;

export const withStoreOption = (command: Command): Command =>
  command.option(
    '--store <where>',
    'where runs are kept: a folder or a postgres:// URL (default: $STOPWISE_STORE, or .stopwise)',
    notBlank,
  );

export interface FilterFlags {
  status?: string[];
  agentName?: string;
  metadata?: Field[];
  search?: string;
  olderThan?: number;
  newerThan?: number;
  limit?: number;
}

export const withFilters = (command: Command): Command =>
  command
    .option('--status <list>', 'only these statuses, such as waiting,failed', statuses)
    .option('--agent-name <name>', 'only those of the agent with this name', notBlank)
    .option('--metadata <field=value>', 'only those with this in their metadata; can be repeated', field)
    .option('--search <text>', 'only those with this in their id or task', notBlank)
    .option('--older-than <time>', 'only those last active before this, such as 30d', period)
    .option('--newer-than <time>', 'only those active since, such as 2h', period)
    .option('-n, --limit <n>', 'at most this many', wholeNumber);
