// From one server's entry to the process to start or the address to reach.
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
// Not by name, since `parseEnv` came in Node 20.12 and only an `envFile` needs it.
import util from 'node:util';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { isObject } from '../util/json.js';
import { describe } from '../util/text.js';
import { isOpencode, type ServerList, urlOf } from './config.js';
import { decoded } from './secrets.js';
import { Filler, type Setting, type Variables } from './variables.js';

export type Target =
  | { type: 'stdio'; command: string; args: string[]; env: Record<string, string>; cwd: string | undefined }
  | { type: 'http' | 'sse'; url: URL; headers: Record<string, string>; auth?: Auth | undefined };

export interface Auth {
  provider: object;
  /** Is shown each `Authorization` header that is sent, so that it can be kept out of results. */
  onHeader(value: string): void;
}

/** Throws an error that names the faulty field, and never its value. */
export function targetOf(
  list: ServerList,
  name: string,
  variables: Variables,
): { target: Target; settings: Setting[] } {
  const entry: unknown = list.mcpServers[name];
  if (!isObject(entry)) throw new Error('Its entry must be an object, with a command or a url.');
  const hasBareVariables = isOpencode(entry);
  const filler = new Filler(list, variables);
  const settings: Setting[] = [];
  const found = (target: Target): ReturnType<typeof targetOf> => ({ target, settings: [...filler.used, ...settings] });

  function text(value: unknown, field: string): string {
    if (!['string', 'number', 'boolean'].includes(typeof value)) throw new Error(`Its ${field} must be a string.`);
    return hasBareVariables ? filler.fillBare(String(value), field) : filler.fill(String(value), field);
  }

  function table(value: unknown, field: string): Record<string, string> {
    if (!isObject(value)) throw new Error(`Its ${field} must be an object of strings.`);
    const given = Object.entries(value).filter(([, each]) => each !== undefined && each !== null);
    const pairs = given.map(([key, each]): Setting => [key, text(each, `${field}.${key}`)]);
    settings.push(...pairs);
    return Object.fromEntries(pairs);
  }

  const type = typeOf(entry);
  if (type === 'stdio') {
    const given = entry.args ?? [];
    if (!Array.isArray(given)) throw new Error('Its args must be an array of strings.');
    const [program, ...first] = [entry.command].flat();
    const args = [...first, ...given].map((arg, i) => text(arg, `args[${i}]`));
    settings.push(...settingsIn(args));
    const command = text(program, 'command');
    const filed = entry.envFile ? readEnvFile(resolve(filler.workspaceFolder, text(entry.envFile, 'envFile'))) : {};
    settings.push(...Object.entries(filed));
    const env = { ...filed, ...table(entry.environment ?? {}, 'environment'), ...table(entry.env ?? {}, 'env') };
    const cwd = entry.cwd ? text(entry.cwd, 'cwd') : undefined;
    // opencode starts a server in its project's folder.
    return found({
      type,
      command,
      args,
      env,
      cwd: isOpencode(entry) ? resolve(filler.workspaceFolder, cwd ?? '') : cwd,
    });
  }

  const [address, headers] = [text(urlOf(entry), 'url'), table(entry.headers ?? {}, 'headers')];
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) throw new Error('Its url must be an http:// or https:// address.');
  settings.push(['url', address]);
  // `fetch` refuses an address that holds credentials.
  if (url.username || url.password) {
    const basic = `Basic ${Buffer.from(decoded(`${url.username}:${url.password}`)).toString('base64')}`;
    if (!Object.keys(headers).some((key) => /^authorization$/i.test(key))) headers.authorization = basic;
    settings.push(['authorization', basic]);
    [url.username, url.password] = ['', ''];
  }
  return found({ type, url, headers });
}

function readEnvFile(path: string): Record<string, string> {
  try {
    return util.parseEnv(legacyHookDecode(readFileSync(path))) as Record<string, string>;
  } catch (error) {
    throw new Error(`Its envFile cannot be read: ${describe(error)}`);
  }
}

function typeOf(entry: Record<string, unknown>): Target['type'] {
  const { type, command } = entry;
  if (type === 'stdio' || type === 'sse') return type;
  if (type === 'local') return 'stdio';
  if (/^((streamable[-_]?)?http|remote)$/i.test(String(type))) return 'http';
  if (type) throw new Error(`Its type ${JSON.stringify(type)} is not supported. Use "stdio", "http" or "sse".`);
  if (!command && !urlOf(entry)) throw new Error('It has neither a command nor a url.');
  return command ? 'stdio' : 'http';
}

/** An argument can be a whole command line, as it is for `sh -c`. */
function settingsIn(args: readonly string[]): Setting[] {
  const lines = args.filter((arg) => /\s/.test(arg)).map((arg) => arg.replace(/["']/g, '').split(/\s+/));
  return [args, ...lines].flatMap((words) => words.flatMap((word, i) => readingsOf(word, words[i - 1])));
}

/**
 * An argument is named by the flag before it, or by its own `name=`. Both are kept, since a key in base64 has an `=`
 * too. The name `-` is for one that has neither.
 */
function readingsOf(arg: string, previous = ''): Setting[] {
  const pair = /^(-H|--headers?)$/.test(previous) ? /^([\w-]+)[=:] ?(.+)$/s : /^([\w-]+)(?:=|: )(.+)$/s;
  const [, name, value] = pair.exec(arg) ?? [];
  const own: Setting[] = name && value ? [[name, value]] : [];
  if (arg.startsWith('-')) return own;
  if (previous.startsWith('-') && !previous.includes('=')) return [...own, [previous, arg]];
  return [...own, [arg.includes('://') ? 'url' : '-', arg]];
}
