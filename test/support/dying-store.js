/**
 * Keeps the first `survive` entries that it is given and then fails for good, as a process that died there would.
 * With `acknowledge`, the append that writes the last of them still succeeds, so the process dies at its next one.
 */
export function dying(store, survive, acknowledge) {
  let left = survive;
  const open = async (id) => {
    const writer = await store.open(id);
    const append = async (entries) => {
      const kept = entries.slice(0, Math.max(0, left));
      left -= entries.length;
      await writer.append(kept);
      if (left < (acknowledge ? 0 : 1)) throw new Error('crash');
    };
    return { ...writer, append };
  };
  return { ...store, open };
}
