// The transcript of the report.
import { type Block, isServerCall, type ResultBlock, textOf } from '../../util/api.js';
import { isObject } from '../../util/json.js';
import { argumentsOf } from '../format.js';
import type { Call, Note, Thread, Turn } from '../story.js';
import { brief, exact } from '../terminal.js';
import { callState, contentOf, noteText, oddityOf, SPEAKERS, turnFigures } from '../wording.js';
import { type Html, html, type Part } from './html.js';

/** A run with more turns than this opens folded, but for its last. */
const UNFOLDED_TURNS = 12;
/**
 * Past this, a folded turn's markup stays in a comment until it is wanted, which spares the browser building it.
 * No text can end the comment, because every `>` in text is escaped.
 */
export const LONG_TURNS = 100;
const IMAGE = /^data:image\/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+$/;

type Folding = 'open' | 'folded' | 'packed';

export function threadHtml(thread: Thread, nested = false): Part {
  const last = thread.findLast((item) => item.type === 'turn');
  const open = (turn: Turn): boolean => turn === last || (last?.number ?? 0) <= UNFOLDED_TURNS;
  const packed = !nested && (last?.number ?? 0) > LONG_TURNS;
  const state = (turn: Turn): Folding => (open(turn) ? 'open' : packed ? 'packed' : 'folded');
  return thread.map((item) => (item.type === 'turn' ? turnHtml(item, state(item), nested) : noteHtml(item)));
}

// A browser drops a line break that comes straight after the tag, so each gets one to drop.
const code = (text: string): Html => html`<pre>\n${text}</pre>`;
const fold = (title: string, body: Part): Html =>
  html`<details class="aside"><summary>${title}</summary>${body}</details>`;

function blockHtml(block: Block | ResultBlock): Html {
  if (block.type === 'text') return html`<p class="said" dir="auto">${block.text.trim()}</p>`;
  if (block.type === 'thinking')
    return fold('Thinking', html`<p class="said" dir="auto">${block.thinking || 'Not shown by the API.'}</p>`);
  if (block.type === 'image' && block.source.type === 'base64') {
    const url = `data:${block.source.media_type};base64,${block.source.data}`;
    if (IMAGE.test(url)) return html`<img alt="An image in the conversation" loading="lazy" src="${url}">`;
  }
  const opaque = (key: string, value: unknown): unknown =>
    /^(data|encrypted_\w+)$/.test(key) && typeof value === 'string' && /^[\w+/=-]{200,}$/.test(value)
      ? `(${value.length} characters)`
      : value;
  const name = 'name' in block && (block.type === 'tool_use' || isServerCall(block)) ? ` ${block.name}` : '';
  return fold(block.type + name, code(JSON.stringify(block, opaque, 2)));
}

function noteHtml(note: Note): Html {
  if (note.type === 'input') {
    return html`<div class="item input ${note.from}"><h3>${SPEAKERS[note.from]}</h3>${note.content.map(blockHtml)}</div>`;
  }
  if (note.type !== 'distilled') return html`<p class="item note ${note.type}">${noteText(note)}</p>`;
  return html`<details class="item note distilled"><summary>${noteText(note)}</summary><p class="said" dir="auto">${note.summary}</p></details>`;
}

function turnHtml(turn: Turn, folding: Folding, nested: boolean): Html {
  const content = contentOf(turn);
  const calls = new Map(turn.calls.map((call) => [call.id, call]));
  const names = [...new Set(turn.calls.map(({ name }) => name))].join(', ');
  const flags = [
    oddityOf(turn),
    turn.notes.some(({ type }) => type === 'retry') && 'retried',
    turn.calls.some(({ result }) => result?.isError) && 'tool error',
  ];
  const body = content.map((block) => {
    const call = block.type === 'tool_use' && calls.get(block.id);
    return call ? callHtml(call) : blockHtml(block);
  });
  const inside = [turn.notes.map(noteHtml), body];
  return html`<details class="item turn"${!nested && html` id="turn-${turn.number}"`}${folding === 'open' && html` open`}><summary><b>Turn ${turn.number}</b><span class="gist">${names && html`<code>${brief(names, 80)}</code> `}${brief(textOf(content), 140)}</span>${flags.map((flag) => flag && html`<span class="flag">${flag}</span>`)}<span class="figures">${turnFigures(turn)}</span></summary><div class="body">${folding === 'packed' ? html`<!-- ${inside} -->` : inside}</div></details>`;
}

function callHtml(call: Call): Html {
  const { name, input, result, thread, id } = call;
  const state = !result ? 'open' : result.isError ? 'error' : 'ok';
  const blocks =
    typeof result?.content === 'string' ? [{ type: 'text' as const, text: result.content }] : result?.content;
  return html`<details class="call ${state}"${!result && html` open`}><summary><code>${name}</code><span class="gist">${brief(argumentsOf(input), 140)}</span>${thread.length > 0 && html`<span class="flag agent">sub-agent</span>`}<span class="figures">${state === 'error' && 'error · '}${callState(call)}</span></summary><div class="body"><h4>Input <span>${id}</span></h4>${inputHtml(input)}${thread.length > 0 && html`<div class="thread">${threadHtml(thread, true)}</div>`}${blocks && html`<h4>Result</h4>${blocks.map((block) => (block.type === 'text' ? code(block.text) : blockHtml(block)))}`}</div></details>`;
}

/** Text of several lines, such as a file's, is shown as its lines. */
export function inputHtml(input: unknown): Html {
  const field = ([name, value]: [string, unknown]): string =>
    typeof value === 'string' && value.includes('\n')
      ? `${name}:\n  ${value.replaceAll('\n', '\n  ')}`
      : `${name}: ${JSON.stringify(value, null, 2)}`;
  return code(exact((isObject(input) && Object.entries(input).map(field).join('\n')) || JSON.stringify(input)));
}
