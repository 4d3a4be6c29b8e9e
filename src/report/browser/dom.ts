export const all = <E extends HTMLElement = HTMLElement>(selector: string, within: ParentNode = document): E[] => [
  ...within.querySelectorAll<E>(selector),
];

/** For an element that the page always has. */
export const one = <E extends HTMLElement = HTMLElement>(selector: string, within: ParentNode = document): E =>
  within.querySelector(selector) as E;

/** The markup that a long run keeps in a comment until it is wanted, if `box` still has any. */
export const packedIn = (box: Element): string | undefined =>
  box.firstChild instanceof Comment ? box.firstChild.data : undefined;

/** Replaces all that `box` holds with its packed markup. */
export function unpack(box: Element): void {
  const markup = packedIn(box);
  if (markup !== undefined) box.innerHTML = markup;
}

/** The batches of the transcript that are still packed. */
export const packedBatches = (within?: ParentNode): HTMLElement[] => all('#items > .packed', within);

export function unpackBatch(batch: HTMLElement): void {
  batch.outerHTML = packedIn(batch) ?? '';
}

export const unpackTranscript = (): void => packedBatches().forEach(unpackBatch);

/** Opens all that hides an element, and returns the `details` that it had to open. */
export function reveal(element: Element): HTMLDetailsElement[] {
  const opened: HTMLDetailsElement[] = [];
  for (let box: Element | null = element; box; box = box.parentElement) {
    box.removeAttribute('hidden');
    box.classList.remove('clamp');
    if (!(box instanceof HTMLDetailsElement) || box.open) continue;
    box.open = true;
    opened.push(box);
  }
  return opened;
}

/** Marks one button of a group as the one that is pressed. */
export function press(button: HTMLElement): void {
  for (const other of all('button', button.parentElement ?? button))
    other.setAttribute('aria-pressed', String(other === button));
}
