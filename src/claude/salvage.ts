// Reading JSON that has not ended.
import { MAX_DEPTH, parse } from '../util/json.js';

/** The values of cut JSON that arrived whole, as JSON. One that was still arriving is left out, never guessed. */
export const salvage = (json: string): string => closed(json, false);

/** For showing a value as it streams: a string that is still arriving is kept. A number is not, since 1 may become 12. */
export const readSoFar = (json: string): unknown => parse(closed(json, true));

/** The longest start of the text that holds no unfinished value, with its brackets closed. */
function closed(json: string, keepsOpenString: boolean): string {
  // What closes each open bracket, innermost first.
  let closers = '';
  let best = { end: 0, closers: '' };
  let expectsKey = false;
  for (let i = 0; i < json.length && closers.length <= MAX_DEPTH; i++) {
    const char = json[i];
    if (char === '"') {
      const end = endOfString(json, i);
      if (end < 0 && keepsOpenString && !expectsKey)
        return `${json.slice(0, endOfWholeCharacters(json, i))}"${closers}`;
      if (end < 0) break;
      if (!expectsKey) best = { end: end + 1, closers };
      i = end;
    } else if (char === '{' || char === '[') {
      closers = (char === '{' ? '}' : ']') + closers;
      expectsKey = char === '{';
    } else if (char === '}' || char === ']') {
      closers = closers.slice(1);
      best = { end: i + 1, closers };
      // In a streamed answer, a closing code fence may follow.
      if (!closers) break;
    } else if (char === ',') {
      best = { end: i, closers };
      expectsKey = closers[0] === '}';
    } else if (char === ':') expectsKey = false;
    else if (/^(true|false|null)/.test(json.slice(i, i + 5))) best = { end: i + (char === 'f' ? 5 : 4), closers };
  }
  return json.slice(0, best.end) + best.closers;
}

function endOfString(json: string, start: number): number {
  for (let i = start + 1; i < json.length; i++) {
    if (json[i] === '\\') i++;
    else if (json[i] === '"') return i;
  }
  return -1;
}

/** An unfinished string may end inside an escape, or between the two halves of a character. */
function endOfWholeCharacters(json: string, start: number): number {
  let whole = start + 1;
  for (let i = whole; i < json.length; ) {
    const length = json[i] !== '\\' ? 1 : json[i + 1] === 'u' ? 6 : 2;
    const unit = length === 6 ? Number.parseInt(json.slice(i + 2, i + 6), 16) : json.charCodeAt(i);
    i += length;
    if (i <= json.length && !(unit >= 0xd800 && unit <= 0xdbff)) whole = i;
  }
  return whole;
}
