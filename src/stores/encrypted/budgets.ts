// A budget is stored under a keyed hash of its key, so each encryption key gives it another name. It must stay one
// ledger while keys are added and retired. So the ledger stays where it began, and its other names point to it.

import type { BudgetRecord, Store } from '../store.js';
import type { Keyring } from './keyring.js';

type Budgets = Pick<Store, 'readBudget' | 'writeBudget' | 'deleteBudget'>;

const POINTER = 'stopwise:see ';
/** Points to the name that a budget had before the store was encrypted, without repeating it. */
const CLEAR = 'clear';

export function hashedBudgets(store: Store, keyring: Keyring): Budgets {
  const [read, write, remove] = [store.readBudget, store.writeBudget, store.deleteBudget];
  if (!read || !write) return {};

  /** `unused` are the hashed names that have no record. They are sorted, so that every process claims them in one order. */
  async function locate(key: string): Promise<{ home: string; record: BudgetRecord | undefined; unused: string[] }> {
    const names = (await keyring.hashes(`budget ${key}`)).sort();
    const records = await Promise.all(names.map((name) => read?.call(store, name)));
    const unused = names.filter((_, index) => !records[index]);
    const index = records.findIndex((record) => record && !record.text.startsWith(POINTER));
    if (index >= 0) return { home: names[index] as string, record: records[index], unused };
    const target = records.find(Boolean)?.text.slice(POINTER.length);
    const home = target === undefined || target === CLEAR ? key : target;
    const record = await read?.call(store, home);
    return { home: record || target ? home : (names[0] as string), record, unused };
  }

  return {
    readBudget: async (key) => (await locate(key)).record,
    async writeBudget(key, record) {
      const { home, unused } = await locate(key);
      const pointer = { version: 1, text: POINTER + (home === key ? CLEAR : home) };
      for (const name of unused) if (name !== home && !(await write.call(store, name, pointer))) return false;
      return write.call(store, home, record);
    },
    deleteBudget:
      remove &&
      (async (key) => {
        const names = [(await locate(key)).home, key, ...(await keyring.hashes(`budget ${key}`))];
        for (const name of new Set(names)) await remove.call(store, name);
      }),
  };
}
