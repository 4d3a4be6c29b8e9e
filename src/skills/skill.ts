// Finds skills in a folder, and reads the front matter of each SKILL.md.
import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, isAbsolute, join, relative, sep } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { parseDocument } from 'yaml';
import { isObject } from '../util/json.js';
import { clip, figure } from '../util/text.js';

/** In bytes. */
const MAX_FILE = 5_000_000;
const MAX_DESCRIPTION = 2000;
/** How many folders deep a skill, or one of its files, is looked for. */
const MAX_DEPTH = 4;
const FRONT_MATTER = /^\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$/ms;
/** A plain value with `: ` or ` #` in it, which YAML would refuse or cut short. People write prose there. */
const PROSE = /^(description: +)([^\s"'>|[{].*(?:\n[ \t]+\S.*)*)/m;

export interface Skill {
  name: string;
  description: string;
  /** With its links resolved. */
  folder: string;
  instructions: string;
}

const isHidden = (name: string): boolean => name.startsWith('.') || name === 'node_modules';
const isFolder = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;

/** The path of each SKILL.md. The folders inside a skill are its own, so they are not searched. */
export function findSkills(folder: string, onError: (path: string, error: unknown) => void, depth = 0): string[] {
  const names = readdirSync(folder).sort();
  const own = names.find((name) => /^skill\.md$/i.test(name));
  if (own) return [join(folder, own)];
  return names.flatMap((name) => {
    const path = join(folder, name);
    try {
      return depth < MAX_DEPTH && !isHidden(name) && isFolder(path) ? findSkills(path, onError, depth + 1) : [];
    } catch (error) {
      onError(path, error);
      return [];
    }
  });
}

/** Throws, with the cause, if the file is malformed. It gives nothing for a skill that the model may not use. */
export function readSkill(file: string): Skill | undefined {
  const folder = realpathSync(join(file, '..'));
  const text = legacyHookDecode(readWithin(folder, basename(file))).replace(/\r\n?/g, '\n');
  const match = FRONT_MATTER.exec(text);
  if (match?.index !== 0) throw new Error('It must begin with a name and a description, between two lines of ---.');
  const fields = fieldsOf(match[1] ?? '');
  if (!/^(false|no|off|0|)$/i.test(String(fields['disable-model-invocation'] ?? ''))) return undefined;
  if (fields['disallowed-tools'])
    throw new Error("Its disallowed-tools cannot be obeyed. Leave them out of the agent's tools.");
  const { name = basename(join(file, '..')), description } = fields;
  if (typeof name !== 'string' || !/^\S.{0,99}$/.test(name.trim())) throw new Error('Its name must be one short line.');
  if (typeof description !== 'string' || !description.trim()) throw new Error('It has no description that is text.');
  return {
    name: name.trim(),
    description: clip(description.trim().replace(/\s+/g, ' '), MAX_DESCRIPTION),
    folder,
    instructions: text.slice(match[0].length).trim(),
  };
}

function fieldsOf(source: string): Record<string, unknown> {
  // Text that was pasted from a page has spaces that YAML does not count as such.
  const quoted = source.replaceAll('\u00a0', ' ').replace(PROSE, (_, key: string, prose: string) => {
    // The empty lines keep the line numbers of errors true.
    return key + JSON.stringify(prose.trim()) + prose.replace(/[^\n]/g, '');
  });
  // With the failsafe schema every value is text, so a skill may be named 2024.
  const document = parseDocument(`\n${quoted}`, { schema: 'failsafe' });
  const [error] = document.errors;
  if (error) throw new Error(`Its front matter is not YAML: ${error.message.replace(/:\n.*/s, '')}.`);
  const fields: unknown = document.toJS();
  if (!isObject(fields)) throw new Error('Its front matter must have the fields name and description.');
  return Object.fromEntries(
    Object.entries(fields).map(([key, value]) => [key.toLowerCase().replaceAll('_', '-'), value]),
  );
}

/** The real path of a file, if it is in `folder` and not hidden. Links are followed first, so none leads out. */
function locate(folder: string, path: string): string | undefined {
  const isInside = (target: string): boolean => {
    const steps = relative(folder, target);
    return !isAbsolute(steps) && !steps.split(sep).some(isHidden);
  };
  const given = isAbsolute(path) ? path : join(folder, path.replaceAll('\\', '/'));
  try {
    const real = isInside(given) && realpathSync(given);
    return real && isInside(real) && statSync(real).isFile() ? real : undefined;
  } catch {
    return undefined;
  }
}

/** A path outside the folder gets the same error as a missing one, so nothing is learned of what lies outside. */
export function readWithin(folder: string, path: string): Uint8Array {
  const file = locate(folder, path);
  if (!file) throw new Error(`There is no file ${JSON.stringify(clip(path, 200))} inside the skill's folder.`);
  const { size } = statSync(file);
  if (size > MAX_FILE) throw new Error(`The file has ${figure(size)} bytes, and the most is ${figure(MAX_FILE)}.`);
  return readFileSync(file);
}

/** The files beside a skill's SKILL.md, as paths from its folder. */
export function* filesOf(folder: string, below = '', depth = 0): Generator<string> {
  for (const entry of readdirSync(join(folder, below), { withFileTypes: true })) {
    const path = below + entry.name;
    if (isHidden(entry.name) || /^skill\.md$/i.test(path)) continue;
    if (entry.isDirectory() && depth < MAX_DEPTH) yield* filesOf(folder, `${path}/`, depth + 1);
    else if (locate(folder, path)) yield path;
  }
}
