// The studio's script. It runs in the browser, on top of the report's.
import { all, one } from '../../report/browser/dom.js';
import type { Answer } from '../desk.js';
import { isSteady, refresh, settle, watchServer } from './live.js';

const NO_ANSWER: Answer = {
  tone: 'red',
  text: 'The studio did not answer, so this may or may not have been done. Start it again, and look at the run.',
};

async function send(form: HTMLFormElement, submitter: HTMLElement | null): Promise<void> {
  const body = new URLSearchParams([...new FormData(form, submitter)] as string[][]);
  const card = form.closest<HTMLElement>('[data-item]');
  if (card) settle(card, { tone: 'yellow', text: 'Sending your decision…', isPending: true });
  const answer: Answer = await fetch(form.action, { method: 'POST', body })
    .then((response) => response.json())
    .catch(() => NO_ANSWER);
  if (card) settle(card, answer);
  else tell(answer);
  refresh();
}

const TOLD_MS = 6000;

/** Stop and Resume may be gone by the time that they are answered, so the answer goes in the toolbar. */
function tell({ tone, text }: Answer): void {
  for (const earlier of all('#notices .told')) earlier.remove();
  const line = Object.assign(document.createElement('p'), { className: `told ${tone}`, textContent: text });
  line.onclick = () => line.remove();
  one('#notices').append(line);
  if (tone === 'green') setTimeout(() => line.remove(), TOLD_MS);
}

document.addEventListener('submit', (event) => {
  const form = event.target as HTMLFormElement;
  if (form.method !== 'post') return;
  event.preventDefault();
  if (isSteady()) void send(form, event.submitter);
});

document.addEventListener('click', ({ target }) => {
  const button = (target as Element).closest<HTMLElement>('[data-action="edit"]');
  const footer = button?.parentElement;
  if (!button || !footer) return;
  const isEditing = footer.classList.toggle('editing');
  button.setAttribute('aria-expanded', String(isEditing));
  // Beside an edit, a plain Approve would run the value that is no longer on screen.
  one<HTMLButtonElement>('.as-is button', footer).disabled = isEditing;
  if (isEditing) one('textarea', footer).focus();
});

watchServer();
