// A rehearsal as a page: what differs, and each changed task beside its recording, from where the two part.
import type { Rehearsal, RehearsedTask, Write } from '../rehearse/options.js';
import { isMissingOrUnreadable, type RecordedTask, readRecording } from '../rehearse/recording.js';
import {
  type Change,
  changeText,
  costsOf,
  gapsIn,
  gradedIn,
  quietText,
  taskName,
  verdictText,
} from '../rehearse/summary.js';
import type { Store } from '../stores/store.js';
import { textOf } from '../util/api.js';
import { same } from '../util/json.js';
import { clip, figure } from '../util/text.js';
import { count, dollars } from '../view/format.js';
import type { Call } from '../view/turns.js';
import { comparedInputs, inputHtml, labelled, prose, resultHtml } from './blocks.js';
import { badge, fold, type Html, html, type Part, section, shortList } from './html.js';
import { standalonePage } from './page.js';

const TONES = { same: 'blue', changed: 'red', inconclusive: 'yellow', diverged: 'yellow', not_run: 'grey' } as const;

/** Where the recorded runs are, and the rehearsal's own. */
export interface Stores {
  store: Store;
  into: Store;
}

export async function rehearsalPage(rehearsal: Rehearsal, changes: readonly Change[], stores: Stores): Promise<string> {
  const { verdict, tasks, usage } = rehearsal;
  const total = gradedIn(rehearsal).length;
  const title = changes[0] ? changeText(changes[0], total) : quietText(rehearsal);
  const diverged = tasks.filter(({ status }) => status === 'diverged');
  const changed = tasks.filter(({ status }) => status === 'changed');
  const shown = [...new Set([...changes.flatMap((change) => change.tasks), ...changed, ...diverged])];
  const anchors = new Map(shown.map((task, i) => [task, `task-${i + 1}`]));
  const panels: Html[] = [];
  for (const [task, id] of anchors) panels.push(await taskSection(task, id, stores));
  const rows = changes.map((change) => {
    const links = change.tasks.map((task) => html`<a href="#${anchors.get(task)}">${taskName(task)}</a>`);
    const chance =
      change.baseline !== undefined && html` <span class="soft">(the baseline: ${figure(change.baseline)})</span>`;
    return fold(html`${changeText(change, total)}${chance}`, shortList(links, 20));
  });
  const gaps = gapsIn(rehearsal).map((text) => html`${text}`);
  const stat = (name: string, value: string, note: string): Html =>
    html`<div><dt>${name}</dt><dd><b>${value}</b><span>${note}</span></dd></div>`;
  const costs = new Map(costsOf(rehearsal));
  const stats = [
    stat('Tasks', figure(total), `${figure(tasks.length - total)} not run`),
    stat('Changed', figure(changed.length), `${figure(diverged.length)} diverged`),
    ['Candidate', 'Baseline', 'Recorded'].map((name) =>
      stat(name, costs.get(name.toLowerCase()) ?? '–', 'for each task'),
    ),
    stat('This rehearsal', dollars(usage.usd ?? 0), 'in all'),
  ];
  const body = html`<main><header class="top"><h1 dir="auto">${title}</h1></header>
${section('verdict', 'Is it more than chance?', html`<p>${verdictText(rehearsal)}</p>`, badge({ text: verdict, tone: TONES[verdict] }))}
<dl class="stats">${stats}</dl>
${rows.length > 0 && section('changes', 'What differs?', rows)}
${gaps.length > 0 && section('gaps', 'What could it not show?', shortList(gaps))}
${panels}</main>`;
  return standalonePage(`Rehearsal: ${verdict}`, body);
}

/** Nothing, if the run has been deleted since, or the agent's guard rejected the input. */
async function taskIn(store: Store, id: string | undefined, number: number): Promise<RecordedTask | undefined> {
  try {
    return id === undefined ? undefined : (await readRecording(store, id)).tasks[number - 1];
  } catch (error) {
    if (isMissingOrUnreadable(error)) return undefined;
    throw error;
  }
}

async function taskSection(task: RehearsedTask, id: string, { store, into }: Stores): Promise<Html> {
  const { runId, rehearsalId, number, status, reason, baseline } = task;
  const [was, is] = [await taskIn(store, runId, number), await taskIn(into, rehearsalId, number)];
  const [before, after] = [was?.calls ?? [], is?.calls ?? []];
  const apart = before.findIndex(({ name, input }, i) => name !== after[i]?.name || !same(input, after[i].input));
  const shared = apart < 0 ? before.length : apart;
  const steps = Array.from(
    { length: Math.max(before.length, after.length) - shared },
    (_, i) => [before[shared + i], after[shared + i]] as const,
  );
  const body = [
    was && labelled('The task', prose(textOf(was.input.content, '\n'))),
    shared > 0 &&
      fold(
        `Both begin with the same ${shared === 1 ? 'call' : count(shared, 'call')}`,
        before.slice(0, shared).map((call) => callHtml('', call)),
      ),
    steps.map(([left, right]) => stepHtml(left, right)),
    answersHtml(task, was?.text ?? ''),
    (reason || baseline) && html`<p class="soft">${reason} ${baseline && BASELINE[baseline.status]}</p>`,
  ];
  return section(
    id,
    clip(taskName(task), 120),
    html`<div class="stack">${body}</div>`,
    badge({ text: status, tone: TONES[status] }),
  );
}

const BASELINE = {
  same: 'The baseline made the recorded writes.',
  changed: 'The baseline differs from the recording too.',
  diverged: 'The baseline diverged.',
  not_run: 'The baseline did not run.',
};

const sideBySide = (left: Part, right: Part): Html => html`<div class="compared">${left}${right}</div>`;

function stepHtml(left: Call | undefined, right: Call | undefined): Html {
  if (left && right?.name === left.name)
    return comparedInputs([`Recorded: ${left.name}`, left.input], [`Rehearsed: ${right.name}`, right.input]);
  const side = (label: string, call: Call | undefined): Html =>
    call ? callHtml(`${label}: `, call) : labelled(label, html`<p class="soft">No call</p>`);
  return sideBySide(side('Recorded', left), side('Rehearsed', right));
}

function callHtml(label: string, { name, input, result, late }: Call): Html {
  const answer = late ?? result;
  return labelled(`${label}${name}`, [inputHtml(input), answer && fold('Its result', resultHtml(answer.content))]);
}

function answersHtml({ recorded, made, text }: RehearsedTask, recordedText: string): Html {
  const [was, is] = [recorded, made].map((writes): Write | undefined => writes.find(({ name }) => name === 'output'));
  if (was && is) return comparedInputs(['Recorded output', was.input], ['Rehearsed output', is.input]);
  return sideBySide(labelled('Recorded answer', prose(recordedText)), labelled('Rehearsed answer', prose(text)));
}
