import { isObject, parse } from '../util/json.js';

/** The values of a cut JSON object that arrived whole. One that was still arriving is left out, never guessed. */
export function salvage(json: string): Record<string, unknown> {
  // What closes each open bracket, innermost first.
  let closers = '';
  let best = { end: 0, closers: '' };
  let expectsKey = false;
  for (let i = 0; i < json.length && closers.length < 500; i++) {
    const char = json[i];
    if (char === '"') {
      const end = endOfString(json, i);
      if (end < 0) break;
      if (!expectsKey) best = { end: end + 1, closers };
      i = end;
    } else if (char === '{' || char === '[') {
      closers = (char === '{' ? '}' : ']') + closers;
      expectsKey = char === '{';
    } else if (char === '}' || char === ']') {
      closers = closers.slice(1);
      best = { end: i + 1, closers };
    } else if (char === ',') {
      best = { end: i, closers };
      expectsKey = closers[0] === '}';
    } else if (char === ':') expectsKey = false;
    else if (/^(true|false|null)/.test(json.slice(i, i + 5))) best = { end: i + (char === 'f' ? 5 : 4), closers };
  }
  const value = parse(json.slice(0, best.end) + best.closers);
  return isObject(value) ? value : {};
}

function endOfString(json: string, start: number): number {
  for (let i = start + 1; i < json.length; i++) {
    if (json[i] === '\\') i++;
    else if (json[i] === '"') return i;
  }
  return -1;
}
