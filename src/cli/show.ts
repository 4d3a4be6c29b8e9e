import { writeFile } from 'node:fs/promises';
import type { StoredRun } from '../index.js';
import { cannot, EXIT } from './exit.js';
import { count, dateOf, usageLine } from './format.js';
import { printEnding } from './next-steps.js';
import { reportOf } from './report/page.js';
import { scriptOf } from './script/module.js';
import { findRun, withRuns } from './store.js';
import { storyOf } from './story.js';
import { brief, err, out, toJson } from './terminal.js';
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
    const run = await findRun(runs, id);
    if (flags.html) await writeReport(run, flags.html);
    else if (flags.script) out.write(scriptOf(run));
    else if (flags.json) out.line(toJson(run));
    else {
      const { thread, tasks, usage } = storyOf(run);
      out.line(out.paint('dim', `run ${brief(id)} · started ${dateOf(run.createdAt)}`));
      out.line(`${transcript(thread, Boolean(flags.full)).join('\n')}\n`);
      if (tasks > 1) out.line(out.paint('dim', `${count(tasks, 'task')} in all · ${usageLine(usage)}`));
      printEnding(out, id, run, runs.flags);
    }
    return EXIT.completed;
  });
}

export async function writeReport(run: StoredRun, path: string): Promise<void> {
  if (path === '-') return out.write(reportOf(run));
  await writeFile(path, reportOf(run)).catch(cannot(`write ${path}`));
  err.line(`Wrote the report to ${brief(path)}`);
}
