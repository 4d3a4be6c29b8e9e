// Answers a call to one of the loop's own tools.
import type { SearchedText } from '../../context/passages.js';
import { Gatherer, type RecallInput, recall } from '../../loop/context/recall.js';
import { allowance } from '../../loop/decide/results.js';
import { searchTools } from '../../loop/request/tool-search.js';
import { followEdit } from '../../view/tasks.js';
import type { Session } from '../session.js';
import type { Job, Ran } from './invoke.js';

type Needs = Pick<Session, 'thread' | 'plan' | 'readJournal'>;

export async function lookUp(session: Needs, { spec, input, scope }: Job): Promise<Ran> {
  const { thread, plan } = session;
  const asked = input as RecallInput;
  if (spec.builtIn === 'toolSearch') return { ending: 'succeeded', value: searchTools(thread, asked.query) };
  const sources = await scope.race(sourcesOf(session, asked.source));
  return { ending: 'succeeded', value: recall(sources, asked, allowance(thread, plan)) };
}

interface Task {
  previous: Task | undefined;
  undone: boolean;
}

/** All that the thread can recall, but for the tasks that an edit has undone. */
async function sourcesOf({ thread, readJournal }: Needs, wanted: string | undefined): Promise<SearchedText[]> {
  const gatherer = new Gatherer<Task>(thread, wanted);
  const byInputId = new Map<string | undefined, Task>();
  // An imported history comes before the first task, and stays if that is edited.
  let task: Task = { previous: undefined, undone: false };
  let next = task;
  for await (const entry of readJournal()) {
    if (entry.type === 'input' && entry.in === undefined) {
      gatherer.add({ ...entry, content: [] }, task);
      const previous = entry.replaces === undefined ? next : byInputId.get(entry.replaces)?.previous;
      followEdit(next, previous);
      next = { previous, undone: false };
      byInputId.set(entry.inputId, next);
      gatherer.add({ ...entry, history: [] }, next);
      // The calls that were still open are answered before the history goes back, and belong to the task before.
      if (entry.replaces === undefined) task = next;
    } else {
      if (entry.type === 'rewind') task = next;
      gatherer.add(entry, task);
    }
  }
  return gatherer.sources.filter((source) => !source.task.undone);
}
