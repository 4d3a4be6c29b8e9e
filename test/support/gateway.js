// An agent whose requests pass a rule of the test's own before they reach the mock.
import Anthropic from '@anthropic-ai/sdk';
import { memoryStore, readRun } from 'stopwise';
import { blocks, setup } from './agents.js';

export const rejection = (message, { status = 400, details, headers } = {}) =>
  Response.json({ type: 'error', error: { type: 'invalid_request_error', message, details } }, { status, headers });

/** Every block of a request, with those inside tool results, and the path by which the API would name it. */
export const placed = ({ messages }) =>
  messages.flatMap((message, m) =>
    blocks(message).flatMap((block, b) => {
      const at = `messages.${m}.content.${b}`;
      const inner = block.type === 'tool_result' && Array.isArray(block.content) ? block.content : [];
      return [{ block, at }, ...inner.map((each, i) => ({ block: each, at: `${at}.tool_result.content.${i}` }))];
    }),
  );

/** A rule that rejects the first block for which `isBad` holds. `answer(path)` gives a message or a whole response. */
export const rejecting = (isBad, answer) => (body) => {
  const bad = placed(body).find(({ block }) => isBad(block));
  const given = bad && answer(bad.at);
  return typeof given === 'string' ? rejection(given) : given;
};

/** As `setup`, with a store. `gateway.rule(body, kind)` may answer first, and `gateway.answered` counts how often it has. */
export function behindGateway(script, { rule, apiKey = 'dummy', store = memoryStore(), ...options } = {}) {
  const gateway = { rule, answered: 0 };
  async function fetch(url, init) {
    const kind = new Headers(init.headers).get('x-stopwise-request') ?? 'turn';
    const answer = !String(url).includes('count_tokens') && (await gateway.rule?.(JSON.parse(init.body), kind));
    if (answer) gateway.answered++;
    return answer || made.mock.fetch(url, init);
  }
  const client = new Anthropic({ apiKey, authToken: null, baseURL: 'https://mock-claude.invalid', fetch });
  const made = setup(script, { client, store, ...options });
  return {
    ...made,
    gateway,
    store,
    chat: (input = 'Go on.', more = {}) => made.run(input, { id: 'chat', ...more }),
    stored: () => readRun(store, 'chat'),
  };
}
