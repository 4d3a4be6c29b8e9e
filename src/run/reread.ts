// Reads back the journal of a run that is under way. The state holds only the context, so `recall` looks here.
import type { Config } from './config.js';
import { familyOf } from './family.js';
import type { Journal } from './journal.js';
import { wholeJournal } from './load.js';

export function journalReader(journal: Journal, config: Config, id: string): () => Promise<readonly string[]> {
  const { store } = config;
  if (!store) {
    const kept = familyOf(config).agents.some(({ context }) => context.recall) ? journal.keepInMemory() : [];
    return async () => kept;
  }
  return async () => {
    await journal.flush();
    return wholeJournal(store, id);
  };
}
