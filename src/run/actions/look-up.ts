// Answers a call to one of the loop's own tools.
import { type RecallInput, recall, recallable } from '../../loop/recall.js';
import { allowance } from '../../loop/results.js';
import { searchTools } from '../../loop/tool-search.js';
import type { Session } from '../session.js';
import type { Job, Ran } from './invoke.js';

type Needs = Pick<Session, 'thread' | 'plan' | 'readJournal'>;

export async function lookUp({ thread, plan, readJournal }: Needs, { spec, input, scope }: Job): Promise<Ran> {
  const asked = input as RecallInput;
  if (spec.builtIn === 'toolSearch') return { ending: 'succeeded', value: searchTools(thread, asked.query) };
  const sources = recallable(await scope.race(readJournal()), thread.callId);
  return { ending: 'succeeded', value: recall(sources, asked, allowance(thread, plan)) };
}
