/** Comparing costs the square of this, and two ids that differ only later are near enough. */
const COMPARED = 64;

/** Up to three candidates that `typed` is a part of, or a few keystrokes from, nearest first. */
export function nearest(typed: string, candidates: readonly string[]): string[] {
  const fold = (text: string): string => text.trim().toLowerCase().slice(0, COMPARED);
  const word = fold(typed);
  return candidates
    .map((id) => ({ id, edits: fold(id).includes(word) ? 0.5 : distance(word, fold(id)) }))
    .filter(({ edits }) => edits <= Math.max(2, word.length / 3))
    .sort((a, b) => a.edits - b.edits || a.id.localeCompare(b.id))
    .slice(0, 3)
    .map(({ id }) => id);
}

/** Levenshtein's. */
function distance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    let [left, diagonal] = [i, i];
    row = row.map((above, j) => {
      left = j === 0 ? i + 1 : Math.min(above + 1, left + 1, diagonal + (a[i] === b[j - 1] ? 0 : 1));
      diagonal = above;
      return left;
    });
  }
  return row[b.length] as number;
}
