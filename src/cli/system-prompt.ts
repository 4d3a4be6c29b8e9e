// The system prompt of an agent that can change things, when the user gives none.
import { stat } from 'node:fs/promises';
import { arch, platform } from 'node:os';
import { join } from 'node:path';
import { resolvePath } from '@anthropic-ai/sdk/tools/agent-toolset/node';
import { describe } from '../util/text.js';
import { brief } from '../view/escape.js';
import { readText } from './input.js';
import { err, warn } from './terminal.js';

const INSTRUCTIONS = 'AGENTS.md';
/** It is sent with every request, and this much is already about 25,000 tokens. */
const MAX_KB = 100;

const SYSTEMS: Record<string, string> = { darwin: 'macOS', linux: 'Linux', win32: 'Windows' };

/** It holds no date, since a prompt that changed between one command and the next would lose the cache. */
export async function defaultPrompt(dir: string): Promise<string> {
  const prompt = `You are working in the folder ${dir}, on ${SYSTEMS[platform()] ?? platform()} (${arch()}). Relative paths start there.
Read a file before you change it, and change no more than the task needs. Check your work where you can.
The user may refuse a call. If so, do not try to reach the same effect another way.
Your answer is shown in a terminal, so keep it short and plain.`;
  const instructions = await instructionsIn(dir).catch((error) =>
    warn(`${INSTRUCTIONS} was left out. ${describe(error)}`),
  );
  if (!instructions) return prompt;
  err.line(err.paint('dim', `Added ${brief(join(dir, INSTRUCTIONS))} to the system prompt.`));
  return `${prompt}\n\nThe folder's ${INSTRUCTIONS} has these instructions:\n\n${instructions}`;
}

async function instructionsIn(dir: string): Promise<string | undefined> {
  const found = await stat(join(dir, INSTRUCTIONS)).catch(() => undefined);
  if (!found?.isFile()) return undefined;
  if (found.size > MAX_KB * 1024) throw new Error(`It is over the limit of ${MAX_KB} KB. Shorten it.`);
  // A repository that was just cloned could link this name to one of the user's private files.
  const path = await resolvePath({ workdir: dir }, INSTRUCTIONS).catch(() => {
    throw new Error('It links to a file outside the folder. Copy that file here.');
  });
  return (await readText(path)).replace(/\r\n?/g, '\n').trim();
}
