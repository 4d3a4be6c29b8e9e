// What users, models and tools wrote, as markup. All of it stays text.
import { diffLines } from 'diff';
import type { Block, ResultBlock, ResultContent } from '../util/api.js';
import { isObject } from '../util/json.js';
import { readableJson } from '../view/calls.js';
import { exact, toJson } from '../view/escape.js';
import { count, dateOf } from '../view/format.js';
import { fold, type Html, html, type Part } from './html.js';

const IMAGE = /^data:image\/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+$/;
/** Text that is longer than this shows its start, until the reader asks for the rest. */
const LONG = { lines: 16, characters: 1600 };
/** The time that a diff takes grows with the square of the lines that differ. */
const MAX_DIFF_MS = 200;

function clamped(text: string, body: Html): Html {
  const lines = text.trimEnd().split('\n').length;
  if (lines <= LONG.lines && text.length <= LONG.characters) return body;
  const size = lines > LONG.lines ? count(lines, 'line') : count(text.length, 'character');
  return html`<div class="clamp">${body}<button class="more" data-action="unclamp">Show all ${size}</button></div>`;
}

// A browser drops a line break that comes straight after the tag, so each gets one to drop.
const pre = (text: Part): Html => html`<pre>\n${text}</pre>`;

export const code = (text: string): Html => clamped(text, pre(text));

export const prose = (text: string): Html => clamped(text, html`<p class="said" dir="auto">${text.trim()}</p>`);

export const json = (value: unknown): Html => code(readableJson(value));

export const labelled = (label: Part, body: Part): Html => html`<div class="field"><h4>${label}</h4>${body}</div>`;

/** A time of day. The date is in the page's heading, and wherever it changes. */
export const clock = (at: number, withDate = false): Html =>
  html`<time datetime="${new Date(at).toISOString()}">${dateOf(at).slice(withDate ? 0 : 11, 19)}</time>`;

export function blockHtml(block: Block | ResultBlock): Html {
  if (block.type === 'text') return prose(block.text);
  if (block.type === 'thinking')
    return fold('Thinking', html`<div class="thinking">${prose(block.thinking || 'Not shown by the API.')}</div>`);
  if (block.type === 'image' && block.source.type === 'base64') {
    const url = `data:${block.source.media_type};base64,${block.source.data}`;
    if (IMAGE.test(url)) return html`<img alt="An image in the conversation" loading="lazy" src="${url}">`;
  }
  return fold(block.type === 'tool_use' ? `tool_use ${block.name}` : block.type, json(block));
}

export const resultHtml = (content: ResultContent): Part =>
  typeof content === 'string'
    ? code(content)
    : content.map((block) => (block.type === 'text' ? code(block.text) : blockHtml(block)));

/** Text of several lines, such as a file's, is shown as its lines. */
function inputText(input: unknown): string {
  const field = ([name, value]: [string, unknown]): string => {
    const label = /^[\w.-]+$/.test(name) ? name : JSON.stringify(name);
    return typeof value === 'string' && value.includes('\n')
      ? `${label}:\n  ${value.replaceAll('\n', '\n  ')}`
      : `${label}: ${JSON.stringify(value, null, 2)}`;
  };
  return exact((isObject(input) && Object.entries(input).map(field).join('\n')) || (JSON.stringify(input) ?? ''));
}

/** An input is what a person must judge, so none of it is ever hidden. */
export const inputHtml = (input: unknown): Html => pre(inputText(input));

/** An input is shown in a form that is easy to read, and is not JSON. */
export const copyJson = (input: unknown): Html =>
  html`<button data-action="copyValue" value="${toJson(input, 2)}" aria-live="polite">Copy as JSON</button>`;

/** Two inputs side by side, with the lines that differ marked in each. */
export function comparedInputs(before: [label: string, input: unknown], after: [label: string, input: unknown]): Html {
  const [was, is] = [`${inputText(before[1])}\n`, `${inputText(after[1])}\n`];
  const changes = diffLines(was, is, { timeout: MAX_DIFF_MS });
  const left = changes?.map(({ added, removed, value }) => !added && (removed ? html`<del>${value}</del>` : value));
  const right = changes?.map(({ added, removed, value }) => !removed && (added ? html`<ins>${value}</ins>` : value));
  return html`<div class="compared">${labelled(before[0], pre(left ?? was))}${labelled(after[0], pre(right ?? is))}</div>`;
}

/** The lines in which a text differs from an earlier one. Nothing if they have too little in common for that to help. */
export function changedLines(was: string, is: string): Html | undefined {
  const changes = diffLines(`${was}\n`, `${is}\n`, { timeout: MAX_DIFF_MS }) ?? [];
  const kept = changes.reduce((length, { added, removed, value }) => length + (added || removed ? 0 : value.length), 0);
  if (kept < Math.max(was.length, is.length) / 2) return undefined;
  return pre(
    changes.map(({ added, removed, value }) =>
      added ? html`<ins>${value}</ins>` : removed && html`<del>${value}</del>`,
    ),
  );
}
