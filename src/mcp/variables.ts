// The `${…}` variables of Claude Code, VS Code, Cursor and Windsurf, and the `{…}` ones of opencode.
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, resolve, sep } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { describe } from '../util/text.js';
import type { ServerList } from './config.js';

export type Variables = Readonly<Record<string, string | undefined>>;

/** A value from the configuration, under the name that it has there. */
export type Setting = readonly [name: string, value: string];

/** Braces may nest once, as in `${A:-${B}}`. */
const VARIABLE = /\$\{((?:[^{}]|\{[^{}]*\})*)\}/g;
/** Such as `${1}`, `${name%.txt}` and `${name:+yes}`, which belong to the script of an `sh -c`. */
const SHELL_SYNTAX = /^[\d@*#!]|^\w+([%#/[^,]|:[+=?\d])/;

/** Fills in the variables of one server's entry. */
export class Filler {
  /** The values that came from outside the file, any of which may be a secret. */
  readonly used: Setting[] = [];
  readonly workspaceFolder: string;
  readonly #inputs: ServerList['inputs'];
  readonly #variables: Variables;

  constructor({ inputs, workspaceFolder = process.cwd() }: ServerList, variables: Variables) {
    this.#inputs = inputs;
    this.#variables = variables;
    this.workspaceFolder = variables.workspaceFolder ?? workspaceFolder;
  }

  /** Throws an error that names the variable, if it has no value. */
  fill(text: string, field: string): string {
    return text.replace(VARIABLE, (whole, inside: string) => {
      if (field.startsWith('args') && SHELL_SYNTAX.test(inside)) return whole;
      const [name = '', fallback] = inside.split(/:-(.*)/s);
      const value = this.#valueOf(name);
      if (fallback !== undefined && !value) return this.#use(name, this.fill(fallback, field));
      if (value === undefined) throw new Error(`Its ${field} uses the variable ${whyUnfilled(name)}`);
      return value;
    });
  }

  /** opencode writes `{env:NAME}` and `{file:path}`. GitHub Copilot's entries have the same types, and `${NAME}`. */
  fillBare(text: string, field: string): string {
    const parts = text.split(/(?<!\$)\{((?:env|file):[^{}]+)\}/);
    const fillPart = (part: string, i: number): string => {
      if (i % 2 === 0) return this.fill(part, field);
      return part.startsWith('env:')
        ? this.fill(`\${${part}}`, field)
        : this.#fileAt(part.slice('file:'.length), field);
    };
    return parts.map(fillPart).join('');
  }

  #fileAt(path: string, field: string): string {
    try {
      const bytes = readFileSync(resolve(this.workspaceFolder, path.replace(/^~(?=\/)/, homedir())));
      return this.#use('secret', legacyHookDecode(bytes).trim());
    } catch (error) {
      throw new Error(`Its ${field} names a file that cannot be read: ${describe(error)}`);
    }
  }

  #valueOf(name: string): string | undefined {
    if (name.startsWith('input:')) return this.#inputOf(name);
    if (name.startsWith('env:')) return this.#given(name.slice('env:'.length));
    return this.#given(name) ?? this.#builtIn(name);
  }

  #given(name: string): string | undefined {
    const value = Object.hasOwn(this.#variables, name) ? this.#variables[name] : undefined;
    return value && this.#use(name, value);
  }

  /** VS Code would ask the user. There is nobody to ask here, so the answer comes from a variable or the default. */
  #inputOf(name: string): string | undefined {
    const input = this.#inputs.find(({ id }) => `input:${id}` === name);
    const preset = typeof input?.default === 'string' && input.default ? input.default : undefined;
    const value = this.#given(name) ?? this.#given(variableFor(name)) ?? preset;
    return value && this.#use(input?.password ? 'password' : name, value);
  }

  #builtIn(name: string): string | undefined {
    switch (name) {
      case 'workspaceFolder':
      case 'workspaceRoot':
      case 'CLAUDE_PROJECT_DIR':
        return this.workspaceFolder;
      case 'workspaceFolderBasename':
        return basename(this.workspaceFolder);
      case 'userHome':
        return homedir();
      case 'cwd':
        return process.cwd();
      case 'pathSeparator':
      case '/':
        return sep;
      default:
        return undefined;
    }
  }

  #use(name: string, value: string): string {
    this.used.push([name, value]);
    return value;
  }
}

/** `input:api-key` is read from `INPUT_API_KEY`. */
const variableFor = (input: string): string => input.replace(/\W/g, '_').toUpperCase();

function whyUnfilled(name: string): string {
  if (name.startsWith('input:')) return `${name}, which an editor would ask you for. Set ${variableFor(name)}.`;
  if (/^(env:)?\w+$/.test(name)) return `${name}, which is not set.`;
  return `${name}, which only an editor can fill. Write its value in its place.`;
}
