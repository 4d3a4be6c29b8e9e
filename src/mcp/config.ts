// One entry of `mcpServers`, as Claude Desktop and Claude Code write it.
import { isObject } from '../util/json.js';

type Settings = Readonly<Record<string, string | number | boolean | undefined>>;

/** `${VAR}` and `${VAR:-default}` are expanded in every value. Other programs' fields are ignored. */
export interface McpServerConfig {
  /** `'stdio'`, `'http'` (or `'streamable-http'`) or `'sse'`. Default: stdio with a `command`, HTTP with a `url`. */
  type?: string | undefined;
  command?: string | undefined;
  args?: readonly (string | number)[] | undefined;
  /** Added to the few variables that a server inherits, such as `PATH` and `HOME`. */
  env?: Settings | undefined;
  /** Default: this process's working directory. */
  cwd?: string | undefined;
  url?: string | undefined;
  headers?: Settings | undefined;
  /** Default: false. */
  disabled?: boolean | undefined;
}

/** The parsed content of `claude_desktop_config.json` or `.mcp.json`. */
export interface McpConfig {
  mcpServers: Readonly<Record<string, McpServerConfig>>;
}

export type Variables = Readonly<Record<string, string | undefined>>;

export type Target =
  | { type: 'stdio'; command: string; args: string[]; env: Record<string, string>; cwd: string | undefined }
  | { type: 'http' | 'sse'; url: URL; headers: Record<string, string> };

/** A value from the configuration, under the name that it has there. */
export type Setting = readonly [name: string, value: string];

const VARIABLE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;

/** Throws an error that names the faulty field, and never its value. */
export function targetOf(entry: unknown, variables: Variables): { target: Target; settings: Setting[] } {
  if (!isObject(entry)) throw new Error('Its entry must be an object, with a command or a url.');
  const settings: Setting[] = [];

  function text(value: unknown, field: string): string {
    if (!['string', 'number', 'boolean'].includes(typeof value)) throw new Error(`Its ${field} must be a string.`);
    return String(value).replace(VARIABLE, (_, name: string, fallback?: string) => {
      const own = Object.hasOwn(variables, name) ? variables[name] : undefined;
      const found = fallback === undefined ? own : own || fallback;
      if (found === undefined) throw new Error(`Its ${field} uses the variable ${name}, which is not set.`);
      settings.push([name, found]);
      return found;
    });
  }

  function table(value: unknown, field: string): Record<string, string> {
    if (!isObject(value)) throw new Error(`Its ${field} must be an object of strings.`);
    const given = Object.entries(value).filter(([, each]) => each !== undefined);
    const pairs = given.map(([name, each]): Setting => [name, text(each, `${field}.${name}`)]);
    settings.push(...pairs);
    return Object.fromEntries(pairs);
  }

  const type = typeOf(entry);
  if (type === 'stdio') {
    const given = entry.args ?? [];
    if (!Array.isArray(given)) throw new Error('Its args must be an array of strings.');
    const args = given.map((arg, i) => text(arg, `args[${i}]`));
    settings.push(...settingsIn(args));
    const [command, env] = [text(entry.command, 'command'), table(entry.env ?? {}, 'env')];
    return { target: { type, command, args, env, cwd: entry.cwd ? text(entry.cwd, 'cwd') : undefined }, settings };
  }

  const [address, headers] = [text(entry.url, 'url'), table(entry.headers ?? {}, 'headers')];
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) throw new Error('Its url must be an http:// or https:// address.');
  settings.push(['url', address]);
  // `fetch` refuses an address that holds credentials.
  if (url.username || url.password) {
    const basic = `Basic ${Buffer.from(decoded(`${url.username}:${url.password}`)).toString('base64')}`;
    if (!Object.keys(headers).some((name) => /^authorization$/i.test(name))) headers.authorization = basic;
    settings.push(['authorization', basic]);
    [url.username, url.password] = ['', ''];
  }
  return { target: { type, url, headers }, settings };
}

function typeOf({ type, command, url }: Record<string, unknown>): Target['type'] {
  if (type === 'stdio' || type === 'sse') return type;
  if (/^(streamable[-_]?)?http$/i.test(String(type))) return 'http';
  if (type) throw new Error(`Its type ${JSON.stringify(type)} is not supported. Use "stdio", "http" or "sse".`);
  if (!command && !url) throw new Error('It has neither a command nor a url.');
  return command ? 'stdio' : 'http';
}

/** A `%` that begins no escape stands for itself, as it does in a password that was pasted in. */
export const decoded = (part: string): string =>
  new URLSearchParams(`v=${part.replace(/[+&]/g, encodeURIComponent)}`).get('v') ?? part;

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
