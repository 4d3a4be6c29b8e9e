// The tools with which a model uses Agent Skills. All of them only read.
import { extname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { invalidOption } from '../errors.js';
import { content } from '../tools/results.js';
import { type Tool, tool } from '../tools/tool.js';
import type { ResultBlock } from '../util/api.js';
import { aFunction, aName, check } from '../util/rules.js';
import { describe } from '../util/text.js';
import { filesOf, findSkills, readSkill, readWithin, type Skill } from './skill.js';

/** A longer list of skills is not put in every request. The model asks for it. */
const MAX_LIST_CHARS = 16_000;
const MAX_FILES_LISTED = 200;
const MEDIA: Record<string, string> = {
  '.png': 'image/png',
  '.jpg': 'image/jpeg',
  '.jpeg': 'image/jpeg',
  '.gif': 'image/gif',
  '.webp': 'image/webp',
  '.pdf': 'application/pdf',
};

/** A skill that was left out, and why. */
export interface SkillProblem {
  path: string;
  /** One line, which names the file. */
  message: string;
}

export interface SkillsOptions {
  /** Told of each skill that is left out. Default: a line on `console.warn`. */
  onProblem?: ((problem: SkillProblem) => void) | undefined;
}

/**
 * Tools that list the skills in a folder, load one, and read the files beside it. They run nothing. Each SKILL.md is
 * read now, and one that is malformed is left out and listed in `problems`.
 */
export function skills(dir: string | URL, options: SkillsOptions = {}): Tool[] & { problems: SkillProblem[] } {
  if (!(dir instanceof URL || aName[1](dir))) throw invalidOption('skills() needs the path of a folder.');
  check(options, { onProblem: aFunction }, 'skills()');
  const { onProblem = ({ message }: SkillProblem) => console.warn(`stopwise: ${message}`) } = options;
  const problems: SkillProblem[] = [];
  const report = (path: string, error: unknown): void => {
    problems.push({
      path,
      message: `The skill ${path} was left out. ${describe(error)}`.replace(/[\s\p{Cc}]+/gu, ' '),
    });
  };
  const byName = new Map<string, Skill>();
  for (const file of skillFilesIn(dir instanceof URL ? fileURLToPath(dir) : dir, report)) {
    try {
      const skill = readSkill(file);
      const first = skill && byName.get(skill.name);
      if (first && first.folder !== skill.folder) throw new Error(`The one in ${first.folder} has the same name.`);
      if (skill) byName.set(skill.name, skill);
    } catch (error) {
      report(file, error);
    }
  }
  for (const problem of problems) onProblem(problem);
  return Object.assign(byName.size > 0 ? toolsFor(byName) : [], { problems });
}

function skillFilesIn(dir: string, report: (path: string, error: unknown) => void): string[] {
  try {
    const files = findSkills(dir, report);
    if (files.length === 0) report(dir, 'It has no SKILL.md, and nor has any folder in it.');
    return files;
  } catch (error) {
    throw invalidOption(`skills() cannot read the folder ${dir}: ${describe(error)}`, error);
  }
}

function toolsFor(byName: ReadonlyMap<string, Skill>): Tool[] {
  const list = [...byName.values()].map(({ name, description }) => `- ${name}: ${description}`).join('\n');
  const inView = list.length <= MAX_LIST_CHARS ? `The skills are:\n${list}` : 'Find the skills with list_skills.';
  const name = { type: 'string', description: "The skill's name." } as const;
  // A model that had to search for these tools would not know that there are skills to use.
  const policy = { effect: 'read', defer_loading: false } as const;

  function skillNamed(wanted: string): Skill {
    const skill = byName.get(wanted);
    if (!skill) throw new Error(`There is no skill ${JSON.stringify(wanted)}. See their names with list_skills.`);
    return skill;
  }

  return [
    tool({
      name: 'list_skills',
      description: 'Lists every skill, by name and description.',
      input: { type: 'object', properties: {} },
      ...policy,
      run: () => list,
    }),
    tool({
      name: 'load_skill',
      description: `Loads a skill: instructions for one kind of task. Load a skill before you begin a task that it describes. ${inView}`,
      input: { type: 'object', properties: { name }, required: ['name'] },
      ...policy,
      run: (input) => content(pageOf(skillNamed(input.name)), { pin: `skill:${input.name}` }),
    }),
    tool({
      name: 'read_skill_file',
      description: 'Reads a file that a skill refers to. It cannot run one.',
      input: {
        type: 'object',
        properties: { name, path: { type: 'string', description: "From the skill's folder, such as forms/a.md." } },
        required: ['name', 'path'],
      },
      ...policy,
      run: (input) => resultOf(input.path, readWithin(skillNamed(input.name).folder, input.path)),
    }),
  ];
}

function pageOf({ instructions, folder }: Skill): string {
  const files = [...filesOf(folder)].sort();
  if (files.length === 0) return instructions;
  const more = files.length > MAX_FILES_LISTED ? [`and ${files.length - MAX_FILES_LISTED} more`] : [];
  return [instructions, '', 'Its files, for read_skill_file:', ...files.slice(0, MAX_FILES_LISTED), ...more].join('\n');
}

function resultOf(path: string, bytes: Uint8Array): unknown {
  const media_type = MEDIA[extname(path).toLowerCase()];
  if (media_type) {
    const source = { type: 'base64', media_type, data: Buffer.from(bytes).toString('base64') };
    return content([{ type: media_type.startsWith('image/') ? 'image' : 'document', source } as ResultBlock]);
  }
  const text = legacyHookDecode(bytes);
  if (text.includes('\0')) throw new Error('It is a binary file. Only text, images and PDFs can be read.');
  return text;
}
