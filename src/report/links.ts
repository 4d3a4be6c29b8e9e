// The address of each turn and call in the page.
import type { Call, Turn } from '../view/turns.js';
import { type Html, html, type Part } from './html.js';

export function anchorOf(target: Turn | Call): string {
  if ('id' in target) return `call-${target.id}`;
  const { parent } = target.thread;
  return `${parent ? `${anchorOf(parent)}-` : ''}turn-${target.number}`;
}

export const hrefOf = (target: Turn | Call): string => `#${encodeURIComponent(anchorOf(target).toWellFormed())}`;

export const link = (target: Turn | Call, text: Part): Html => html`<a href="${hrefOf(target)}">${text}</a>`;

export const turnName = ({ number, thread: { parent } }: Turn): string =>
  parent ? `Turn ${number} of ${parent.name}` : `Turn ${number}`;

export const turnLink = (turn: Turn): Html => link(turn, turnName(turn));

export const callLink = (call: Call): Html => link(call, html`<code>${call.name}</code>`);
