import { call } from 'stopwise/testing';
import { textOf } from '../contenders/index.js';
import { ANSWER, prose, REMARK, resultOf } from '../workloads.js';

/** Each reply follows from the request alone, so any number of runs can share the script. */
export function scriptOf({ turns, calls, inputChars, resultChars }) {
  const note = prose(inputChars);
  return ({ body: { messages } }) => {
    const results = messages.flatMap(({ content }) => content).filter(({ type }) => type === 'tool_result');
    if (results.some(({ content }, index) => textOf(content) !== resultOf(index + 1, resultChars))) {
      throw new Error('a result is missing or altered');
    }
    if (results.length === (turns - 1) * calls) return ANSWER;
    const page = (_, index) => call('read_page', { page: results.length + index + 1, note });
    return [REMARK, ...Array.from({ length: calls }, page)];
  };
}
