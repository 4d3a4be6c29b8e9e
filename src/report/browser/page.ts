// The report's script. It runs in the browser, and the build bundles it for the page to carry.
import { all, one, packedBatches, press, unpackBatch, unpackTranscript } from './dom.js';
import { follow, showTarget } from './links.js';
import { watchChart, watchTimeline, zoom } from './readings.js';
import { watchSearch } from './search.js';

const [COPIED, COPIED_MS] = ['Copied', 1500];

/** One batch a frame, so that the page answers its reader meanwhile. */
function unpackGradually(): void {
  requestAnimationFrame(() =>
    setTimeout(() => {
      const [batch] = packedBatches();
      if (!batch) return;
      unpackBatch(batch);
      unpackGradually();
    }),
  );
}

function unfoldAll(open: boolean): void {
  unpackTranscript();
  for (const details of all<HTMLDetailsElement>('#items details')) details.open = open;
}

function showStepsAs(button: HTMLButtonElement): void {
  one('.next').dataset.form = button.value;
  press(button);
}

async function copy(button: HTMLElement, text: string): Promise<void> {
  const label = button.textContent ?? '';
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    return void prompt('Copy this:', text);
  }
  if (label === COPIED) return;
  button.textContent = COPIED;
  setTimeout(() => button.replaceChildren(label), COPIED_MS);
}

const stepBeside = ({ parentElement }: HTMLElement): string =>
  one(`code.${one('.next').dataset.form}`, parentElement ?? document).textContent ?? '';

/** What each button does, by its `data-action`. */
const ACTIONS: Record<string, (button: HTMLButtonElement) => unknown> = {
  expand: () => unfoldAll(true),
  collapse: () => unfoldAll(false),
  unclamp: (button) => button.parentElement?.classList.remove('clamp'),
  form: showStepsAs,
  copy: (button) => copy(button, stepBeside(button)),
  copyValue: (button) => copy(button, button.value),
  zoom,
};

document.addEventListener('click', (event) => {
  const control = (event.target as Element).closest('button, a');
  if (control instanceof HTMLButtonElement) ACTIONS[control.dataset.action ?? '']?.(control);
  // A link to the address that the page already has fires no `hashchange`.
  else if (control instanceof HTMLAnchorElement && control.hash === location.hash) follow(control.hash);
});
addEventListener('hashchange', showTarget);
addEventListener('load', unpackGradually);

const search = document.querySelector('#search') && watchSearch();

/** Call it again once the page's content has changed. */
export function watchContent(): void {
  all('.plot').forEach(watchChart);
  all('#timeline').forEach(watchTimeline);
  search?.forget();
}

watchContent();
showTarget();
