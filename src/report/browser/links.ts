// Follows a link to a turn or a call, which may be folded, packed or hidden by a search.
import { packedBatches, packedIn, reveal, unpackBatch } from './dom.js';

function find(id: string): HTMLElement | null {
  if (!document.getElementById(id)) {
    const holder = packedBatches().find((batch) => packedIn(batch)?.includes(` id="${id}"`));
    if (holder) unpackBatch(holder);
  }
  return document.getElementById(id);
}

/** Shows what the page's address names. */
export function showTarget(): void {
  // This decodes as `decodeURIComponent` does, but takes a mistyped address without throwing.
  const target = find(new URLSearchParams(`id=${location.hash.slice(1)}`).get('id') ?? '');
  if (!(target instanceof HTMLDetailsElement)) return;
  reveal(target);
  target.scrollIntoView();
  target.querySelector('summary')?.focus({ preventScroll: true });
}

/** The address changes too, so that it can be shared, and Back returns to where the reader was. */
export function follow(href: string): void {
  if (location.hash !== href) location.hash = href;
  showTarget();
}
