// Every input, turn and call, in order.
import { blocksOf, type Message, textOf } from '../util/api.js';
import { editOf, fateOf, isInterruptedWrite } from '../view/calls.js';
import { brief } from '../view/escape.js';
import { argumentsOf, count, dateOf, dollars, tokens } from '../view/format.js';
import { spentIn } from '../view/spend.js';
import type { Call, Input, Note, Result, Story, Thread, Turn } from '../view/turns.js';
import {
  callFigures,
  callLabels,
  contentOf,
  decisionLabel,
  editLabel,
  FATES,
  INTERRUPTED_WRITE,
  type Label,
  missText,
  noteText,
  odditiesOf,
  ownFieldsOf,
  SPEAKERS,
  turnFigures,
  WITHHELD,
} from '../view/wording.js';
import { blockHtml, clock, comparedInputs, inputHtml, json, labelled, prose, resultHtml } from './blocks.js';
import { badge, fold, type Html, html, type Part, packed, section } from './html.js';
import { anchorOf, callLink, hrefOf, turnLink, turnName } from './links.js';

/** A thread with more turns than this opens folded, but for its last. */
const UNFOLDED_TURNS = 12;
/** A run with more turns than this is slow to build all at once, so most of it is packed. */
export const LONG_TURNS = 100;
/** How many entries the page unpacks at a time. */
const BATCH = 20;

export function transcriptSection({ thread, run }: Story): Html {
  const buttons = html`<div class="buttons"><button id="expand" data-action="expand">Expand all</button><button id="collapse" data-action="collapse">Collapse all</button></div>`;
  const items = threadHtml(thread, run.createdAt);
  const long = thread.turns.length > LONG_TURNS;
  const list = html`<div id="items" class="searched${long && ' long'}">${long ? inBatches(items) : items}</div>`;
  return section('transcript', 'Transcript', list, buttons);
}

/** The first entries and the last are there from the start, since a reader looks at those first. */
function inBatches(items: readonly Part[]): Part {
  const middle = items.slice(BATCH, -BATCH);
  const batches = Array.from({ length: Math.ceil(middle.length / BATCH) }, (_, i) =>
    middle.slice(i * BATCH, (i + 1) * BATCH),
  );
  return [items.slice(0, BATCH), batches.map((batch) => packed(batch, batch.length)), items.slice(-BATCH)];
}

const dayOf = (at: number): string => dateOf(at).slice(0, 10);

function threadHtml(thread: Thread, since: number): Part[] {
  const { items, turns } = thread;
  const showsModel = new Set(turns.map(({ request }) => request.model)).size > 1;
  return items.map((item, i) => {
    const newDay =
      dayOf(item.at) !== dayOf(items[i - 1]?.at ?? since) && html`<p class="item day">${dayOf(item.at)}</p>`;
    if (item.type !== 'turn') return [newDay, noteHtml(item)];
    const open = item === turns.at(-1) || turns.length <= UNFOLDED_TURNS;
    return html`${newDay}<details class="item turn${item.undone && ' undone'}" id="${anchorOf(item)}"${open && html` open`}>${turnSummary(item, showsModel)}<div class="body">${turnBody(item)}</div></details>`;
  });
}

const permalink = (target: Turn | Call, name: string): Html =>
  html`<a class="permalink" href="${hrefOf(target)}" aria-label="Link to ${name}">${'id' in target ? 'Link' : `#${anchorOf(target)}`}</a>`;

function turnSummary(turn: Turn, showsModel: boolean): Html {
  const { calls, notes, miss, reply } = turn;
  const names = [...new Set(calls.map(({ name }) => name))].join(', ');
  const said = brief(textOf(reply?.content ?? []), 140);
  const fates = new Set(calls.map(fateOf));
  const labels: [shown: boolean, Label][] = [
    ...odditiesOf(turn).map((text): [boolean, Label] => [true, { text, tone: 'yellow' }]),
    [calls.some(isInterruptedWrite), INTERRUPTED_WRITE],
    [fates.has('failed'), { text: 'tool error', tone: 'red' }],
    [fates.has('denied'), FATES.denied],
    [fates.has('open'), FATES.open],
    [calls.some(editOf), { text: 'edited', tone: 'blue' }],
    [notes.some(({ type }) => type === 'retry'), { text: 'retried', tone: 'yellow' }],
    [miss !== undefined, { text: 'cache miss', tone: 'yellow' }],
  ];
  const figures = [...(showsModel ? [turn.request.model] : []), ...turnFigures(turn)];
  const badges = labels.map(([shown, label]) => shown && badge(label));
  return html`<summary><b>Turn ${turn.number}</b><span class="gist">${names && html`<code>${brief(names, 80)}</code> `}${said}</span>${badges}<span class="figures">${figures.map((figure) => html`<span>${figure}</span> `)}${clock(turn.at)}</span></summary>`;
}

function turnBody(turn: Turn): Html {
  const { request, reply, reminder, notes, miss, withheld } = turn;
  const said = contentOf(turn).map((part) => (part.type === 'call' ? callHtml(part.call) : blockHtml(part)));
  const { inputTokens = 0, cacheWriteTokens = 0, cacheReadTokens = 0, outputTokens = 0 } = reply?.usage ?? {};
  const usage = `${tokens(cacheReadTokens)} cached, ${tokens(inputTokens + cacheWriteTokens)} uncached, ${tokens(outputTokens)} out`;
  return html`${[
    reminder !== undefined && fold(`Reminder: ${brief(reminder, 80)}`, prose(reminder)),
    notes.map(noteHtml),
    miss && html`<p class="note notice">${missText(miss)}</p>`,
    said,
    withheld && html`<p class="hint">${WITHHELD}</p>`,
  ]}<p class="about"><span>${request.model}</span>${reply && html`<span>${usage}</span>`}${permalink(turn, turnName(turn))}</p>`;
}

function callHtml(call: Call): Html {
  const { name, input, thread, deferred, result, late, decisions, waits } = call;
  const [fate, edit] = [fateOf(call), editOf(call)];
  const inputs = edit
    ? comparedInputs(['The model’s input', input], [editLabel(call), edit.input])
    : labelled('Input', inputHtml(input));
  const spent = spentIn(thread, 'usd');
  const figures = [...(spent > 0 ? [dollars(spent)] : []), ...callFigures(call)].join(' · ');
  const open = fate === 'open' || fate === 'unknown';
  return html`<details class="call ${fate}" id="${anchorOf(call)}"${open && html` open`}><summary><code>${name}</code><span class="gist">${brief(argumentsOf(edit?.input ?? input), 140)}</span>${callLabels(call).map(badge)}<span class="figures">${figures}</span></summary><div class="body">${[
    inputs,
    decisions.map(
      (decision) =>
        html`<p class="note decision">${clock(decision.at)} ${decisionLabel(decision).text}${decision.reason !== undefined && `: ${decision.reason}`}</p>`,
    ),
    thread && html`<div class="thread">${threadHtml(thread, call.turn.at)}</div>`,
    deferred?.data !== undefined && labelled('Deferred with', json(deferred.data)),
    result && answerHtml(result.kind === 'later' ? 'What the model was told meanwhile' : 'Result', result),
    late && answerHtml('Late result', late),
  ]}<p class="about"><span class="id">${call.id}</span>${call.effect && html`<span>${call.effect === 'agent' ? 'sub-agent' : call.effect}</span>`}${clock(call.tries[0]?.from ?? waits[0]?.from ?? call.turn.at)}${permalink(call, `this call to ${name}`)}</p></div></details>`;
}

const answerHtml = (label: string, { content, data }: Result): Part => [
  labelled(label, resultHtml(content)),
  data !== undefined && labelled('Data for the application, which the model does not see', json(data)),
];

function noteHtml(note: Note): Html {
  if (note.type === 'input') return inputItem(note);
  const text = html`<span>${noteText(note)}${noteLink(note)}</span>${clock(note.at)}`;
  if (note.type === 'distilled')
    return html`<details class="item note distilled"><summary>${text}</summary>${prose(note.text)}</details>`;
  const body = note.type === 'answer_replaced' && prose(note.text);
  return html`<div class="item note ${note.type}"><p>${text}</p>${body}</div>`;
}

function noteLink(note: Note): Part {
  if (note.type === 'late_result') return html` See ${callLink(note.call)}.`;
  if (note.type === 'rewind' && note.undone[0]) return html` See ${turnLink(note.undone[0])}.`;
  return note.type === 'setup' && html` <a href="#given">See what it was given.</a>`;
}

function inputItem({ from, content, history, undone, at, inputId, metadata }: Input): Html {
  const earlier =
    history?.length &&
    fold(`The history that it began with: ${count(history.length, 'message')}`, history.map(messageHtml));
  // The command line stores its flags with every task, and the page's heading has them.
  const fields = [...(inputId === undefined ? [] : [['input', inputId]]), ...ownFieldsOf(metadata)];
  const about =
    fields.length > 0 &&
    html`<p class="about">${fields.map(([name, value]) => html`<span>${name}: ${value}</span>`)}</p>`;
  return html`<div class="item input ${from}${undone && ' undone'}"><header><h3>${SPEAKERS[from]}</h3>${undone && badge({ text: 'undone by an edit', tone: 'yellow' })}${clock(at)}</header>${earlier || ''}${content.map(blockHtml)}${about}</div>`;
}

const messageHtml = (message: Message): Html => labelled(message.role, blocksOf(message).map(blockHtml));
