import { writeFile } from 'node:fs/promises';
import { reportOf } from '../report/page.js';
import { brief, toJson } from '../view/escape.js';
import { count, dateOf, usageLine } from '../view/format.js';
import { endingOf } from '../view/next-steps.js';
import { readStory } from '../view/story.js';
import type { Story } from '../view/turns.js';
import { fieldsOf } from '../view/wording.js';
import { printEnding } from './ending.js';
import { cannot, EXIT } from './exit.js';
import { scriptOf } from './script/module.js';
import { findRun, idsOf, notFound, type Runs, withRuns } from './store.js';
import { err, out } from './terminal.js';
import { transcript } from './transcript.js';

export interface ShowFlags {
  store?: string;
  html?: string;
  script?: boolean;
  json?: boolean;
  full?: boolean;
}

export function show(id: string, flags: ShowFlags): Promise<number> {
  return withRuns(flags.store, async (runs) => {
    if (flags.script) out.write(scriptOf(await findRun(runs, id)));
    else if (flags.json) out.line(toJson(await findRun(runs, id)));
    else if (flags.html) await writeReport(await findStory(runs, id), flags.html, storeFlags(runs));
    else printTranscript(await findStory(runs, id), runs, Boolean(flags.full));
    return EXIT.completed;
  });
}

export async function findStory(runs: Runs, id: string): Promise<Story> {
  const story = await readStory(runs.store, id);
  if (story) return story;
  throw notFound(runs, id, await idsOf(runs));
}

/** A report is read away from the shell that wrote it, so its commands name the store in full. */
const storeFlags = ({ folder, label }: Runs): string[] => ['--store', folder ?? label];

function printTranscript(story: Story, { flags }: Runs, full: boolean): void {
  const { run, thread, tasks, usage } = story;
  const dim = (text: string): void => out.line(out.paint('dim', brief(text)));
  dim(`run ${run.id} · started ${dateOf(run.createdAt)} · last active ${dateOf(run.updatedAt)}`);
  const fields = fieldsOf(run.metadata).map(([name, value]) => `${name}: ${value}`);
  if (fields.length > 0) dim(brief(fields.join(' · '), full ? Infinity : 300));
  out.line(`${transcript(thread, full).join('\n')}\n`);
  if (tasks.length > 1) dim(`${count(tasks.length, 'task')} in all · ${usageLine(usage)}`);
  printEnding(out, run.id, endingOf(story), flags);
}

/** `flags` are those that the report's commands need to find the run. */
export async function writeReport(story: Story, path: string, flags: string[] = []): Promise<void> {
  const report = await reportOf(story, flags);
  if (path === '-') return out.write(report);
  await writeFile(path, report).catch(cannot(`write ${path}`));
  err.line(`Wrote the report to ${brief(path)}`);
}
