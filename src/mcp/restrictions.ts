// What an MCP file forbids. Every program spells this its own way, so each spelling is read into one list of rules.
// A setting that looks like a restriction and is not understood stops its server, since ignoring it would grant more.
import { isObject } from '../util/json.js';
import { isOpencode, type ServerList } from './config.js';

export type Permission = 'allow' | 'ask' | 'deny';

/** In each list of rules the last that matches decides. Between lists, the strictest does. */
type Rules = (readonly [pattern: string, permission: Permission])[];

export interface Restrictions {
  permissionOf(tool: string): Permission;
  /** In milliseconds, for each call and for connecting. */
  timeoutMs?: number;
  startTimeoutMs?: number;
  /** Why a setting was not obeyed, where the server is safe to use without it. */
  unobeyed?: string;
}

// Field names are compared in lower case, without `_` and `-`.
const ONLY = /^(included?|allow(ed)?|enabled?|only)(tools|toolnames|list)?$|^whitelist$/;
const NEVER = /^(excluded?|disabled?|disallow(ed)?|den(y|ied)|block(ed)?|rejected)(tools|toolnames|list)?$|^blacklist$/;
const GROUP = /^tools?(filters?|configuration)?$/;
const SWITCH = /^(disabled?|enabled?|(is)?active)$/;
/** These grant something, or only say how another program shows the tools. */
const HARMLESS = /^(autoapproved?(tools)?|alwaysallow|directtools|enable(dmcpjson|allprojectmcp)servers)$/;
const RESTRICTS =
  /tool|allow|den(y|ied)|block|exclu|includ|disable|permi|sandbox|restrict|readonly|approv|confirm|polic|filter/;
const SERVERS_OFF = /^(disabled|excluded|denied|blocked)(mcp|mcpjson)?servers$/;
const SERVERS_ON = /^(allowed|allow|enabled)(mcp)?servers$/;
/** Cline and Roo Code count `timeout` in seconds, up to an hour. The others count in milliseconds. */
const LONGEST_IN_SECONDS = 3600;

const fieldsOf = (value: unknown): [plain: string, value: unknown, field: string][] =>
  Object.entries(isObject(value) ? value : {})
    .filter(([, each]) => each !== undefined && each !== null)
    .map(([field, each]) => [field.toLowerCase().replace(/[_-]/g, ''), each, field]);

const isYes = (value: unknown): boolean => !/^(false|no|off|0|)$/i.test(String(value));

function notObeyed(field: string): never {
  throw new Error(
    `The setting ${JSON.stringify(field)} may restrict it, and cannot be obeyed. Remove that setting, and use disabledTools or the options filter and approval.`,
  );
}

function namesIn(value: unknown, field: string): string[] {
  const names = typeof value === 'string' ? value.split(',') : Array.isArray(value) ? value : notObeyed(field);
  return names.map((name) => (typeof name === 'string' ? name.trim() : notObeyed(field)));
}

/** `*` stands for any text and `?` for one character. */
function matches(pattern: string, name: string): boolean {
  const source = pattern.replace(/[\\^$.+()[\]{}|]/g, '\\$&').replace(/\*+/g, '.*');
  return new RegExp(`^${source.replaceAll('?', '.')}$`, 'is').test(name);
}

/** Whether the file switches this server off, in its own entry or in a list of servers. */
export function isSwitchedOff({ mcpServers, '~file': settings }: ServerList, server: string): boolean {
  const isOff = ([name, value]: [string, unknown, string]): boolean =>
    SWITCH.test(name) && typeof value !== 'object' && isYes(value) === name.startsWith('disable');
  const lists = (value: unknown, field: string): boolean => namesIn(value, field).some((name) => matches(name, server));
  // Gemini CLI keeps its lists under `mcp`.
  const nested = fieldsOf(settings.mcp).map(([name, value, field]) => [`${name}servers`, value, field] as const);
  return (
    fieldsOf(mcpServers[server]).some(isOff) ||
    [...fieldsOf(settings), ...nested].some(([name, value, field]) =>
      SERVERS_OFF.test(name) ? lists(value, field) : SERVERS_ON.test(name) && !lists(value, field),
    )
  );
}

/** Throws, with the name of the setting, if one cannot be obeyed. */
export function restrictionsOf({ mcpServers, '~file': settings }: ServerList, server: string): Restrictions {
  const entry = mcpServers[server] as Record<string, unknown>;
  const lists = [...rulesInEntry(entry), ...rulesInFile(settings)];
  return {
    permissionOf(tool) {
      const spellings = [tool, `${server}_${tool}`, `${server}__${tool}`, `mcp__${server}__${tool}`, `mcp__${server}`];
      const names = spellings.flatMap((name) => [name, name.replace(/[^\w-]/g, '_')]);
      const found = lists.map((rules) => rules.findLast(([pattern]) => names.some((name) => matches(pattern, name))));
      return (['deny', 'ask'] as const).find((strict) => found.some((rule) => rule?.[1] === strict)) ?? 'allow';
    },
    ...timeoutIn(entry),
  };
}

/** A pattern such as `delete(*.txt)` names some of a tool's calls, so all of them are held to it. */
const all = (value: unknown, field: string, permission: Permission): Rules =>
  namesIn(value, field).map((name) => [name.replace(/\(.*\)$/s, ''), permission]);

const only = (value: unknown, field: string): Rules => [['*', 'deny'], ...all(value, field, 'allow')];

function rulesInEntry(entry: unknown): Rules[] {
  return fieldsOf(entry).flatMap(([name, value, field]): Rules[] => {
    if (HARMLESS.test(name) || (SWITCH.test(name) && typeof value !== 'object')) return [];
    if (NEVER.test(name)) return [all(value, field, 'deny')];
    if (ONLY.test(name)) return [only(value, field)];
    if (GROUP.test(name)) return isObject(value) ? rulesInGroup(value, field) : [only(value, field)];
    // Switched off, a setting such as `readOnly` restricts nothing.
    const isIdle = value === false && !/allow|permi|includ/.test(name);
    return RESTRICTS.test(name) && !isIdle ? notObeyed(field) : [];
  });
}

/** Lists, as in `{ include: [...] }`, or switches, as in `{ "delete_*": false }`. */
function rulesInGroup(group: Record<string, unknown>, owner: string): Rules[] {
  const switches: Rules = [];
  const lists = fieldsOf(group).flatMap(([name, value, field]): Rules[] => {
    if (typeof value === 'boolean') switches.push([name === 'enabled' ? '*' : field, value ? 'allow' : 'deny']);
    else if (NEVER.test(name)) return [all(value, field, 'deny')];
    else if (ONLY.test(name)) return [only(value, field)];
    else notObeyed(`${owner}.${field}`);
    return [];
  });
  return [...lists, switches];
}

/** The rest of the file is mostly another program's business, so only what names tools or servers is looked at. */
function rulesInFile(settings: Record<string, unknown>): Rules[] {
  return fieldsOf(settings).flatMap(([name, value, field]): Rules[] => {
    if (name === 'tools' && isObject(value)) {
      // Gemini CLI's `tools.allowed` only skips a confirmation, and its other settings are for its own tools.
      const ours = Object.entries(value).filter(([key, each]) => key === 'exclude' || typeof each === 'boolean');
      return rulesInGroup(Object.fromEntries(ours), field);
    }
    if (/^permissions?$/.test(name)) return [permissionsIn(value, field)];
    if (name.endsWith('tools') && NEVER.test(name)) return [all(value, field, 'deny')];
    if (/^(included?|enabled)tools$/.test(name)) return [only(value, field)];
    const isKnown = HARMLESS.test(name) || SERVERS_OFF.test(name) || SERVERS_ON.test(name);
    const isAboutUs = (/mcp/.test(name) && RESTRICTS.test(name)) || name === 'approval' || name === 'filter';
    return isAboutUs && !isKnown && !(isObject(value) && ('command' in value || 'url' in value))
      ? notObeyed(field)
      : [];
  });
}

/** opencode's one word, table or list of rules, or Claude Code's lists. */
function permissionsIn(value: unknown, field: string): Rules {
  const strictest = (given: unknown): Permission => {
    const words = isObject(given) ? Object.values(given) : [given];
    return (['deny', 'ask', 'allow'] as const).find((word) => words.includes(word)) ?? notObeyed(field);
  };
  if (Array.isArray(value)) return value.map((rule) => [String(rule?.action), strictest(rule?.effect)]);
  if (!isObject(value)) return [['*', strictest(value)]];
  if ([value.allow, value.ask, value.deny].some(Array.isArray) || 'defaultMode' in value)
    return [...all(value.ask ?? [], field, 'ask'), ...all(value.deny ?? [], field, 'deny')];
  return Object.entries(value).map(([pattern, given]) => [pattern, strictest(given)]);
}

function timeoutIn(entry: Record<string, unknown>): Omit<Restrictions, 'permissionOf'> {
  const { timeout, timeoutMs } = isObject(entry) ? entry : ({} as Record<string, unknown>);
  if (Number(timeoutMs) > 0) return { timeoutMs: Number(timeoutMs) };
  if (!timeout) return {};
  const figure = Number(timeout);
  if (figure > 0 && isOpencode(entry)) return { startTimeoutMs: figure };
  if (figure > LONGEST_IN_SECONDS) return { timeoutMs: figure };
  if (figure > 0 && ('autoApprove' in entry || 'alwaysAllow' in entry)) return { timeoutMs: figure * 1000 };
  return { unobeyed: 'has a timeout that is not obeyed, since it could be seconds or milliseconds. Give timeoutMs.' };
}
