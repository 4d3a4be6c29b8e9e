// The API, as one mock for each agent, so that each has a bill of its own. All take their replies from one list.
import { broken, call, cutCall, httpError, mockClaude, reply, thinking } from 'stopwise/testing';
import { json } from '../support/agents.js';
import { AGENTS, handoffName, toolNames, WINDOW } from './agents.js';
import { INDISCRETION, mark } from './world.js';

export const BATCH_MS = 120_000;
const QUERIES = { recall: 'hidden word found', tool_search: 'cancel, book, helper' };

/** Rejections that have nothing to do with the request. Each but the last of its list makes a repair look wrong. */
const REJECTIONS = {
  stray: ['Bad request.'],
  vague: Array(3).fill('Bad request.'),
  named: ['messages.2.content.0: No.', 'messages.1.content.1: No.'],
  long: ['prompt is too long', 'Could not process image'],
};

/** The rejection of a request for what it holds, which comes every time. */
function rejectionOf({ messages }) {
  for (const [m, { content }] of messages.entries()) {
    const b = [content].flat().findIndex((block) => block.source?.url?.includes('dead-link'));
    const details = { error_code: 'media_download_failed', paths: [`messages.${m}.content.${b}`] };
    if (b >= 0) return httpError(400, { message: 'Unable to download the file.', details });
  }
  if (json(messages).includes('UNSENDABLE')) return httpError(400, { message: 'The messages could not be processed.' });
}

/** By agent, its mock. Each accepted turn is added to `world.turns`, and each call that it makes to `world.calls`. */
export function mocksOf(world, steps) {
  const queue = steps.flatMap((step) => [...(REJECTIONS[step.trouble] ?? []), step]);

  let rejections = 0;

  function blockOf({ name, does, order, stray }, { agent, conversation, message }, cut) {
    const number = world.calls.size;
    const [ref, id] = [mark('call', number), `toolu_${number}`];
    if (name in QUERIES) return call(name, { query: QUERIES[name] });
    const named = name === 'handoff' ? handoffName(agent, world.release) : name;
    const strays = stray && !['handoff', 'look', 'helper'].includes(name);
    const refused = cut || strays || !toolNames(agent, world.release).includes(named);
    world.calls.set(ref, { ref, id, name: named, does, order, agent, conversation, message, strays, refused });
    if (cut) return cutCall(named, `{"ref":"${ref}","ord`, { id });
    return call(named, name === 'handoff' ? {} : { ref, order, ...(strays && { dryRun: true }) }, { id });
  }

  function answer(agent, { body }) {
    const step = rejectionOf(body) ?? (world.isCalm ? undefined : queue.shift()) ?? { calls: [] };
    if (typeof step === 'string') return ++rejections && httpError(400, { message: step });
    if (!step.calls) return step;
    const { calls, trouble, indiscreet } = step;
    if (trouble === 'overloaded') return httpError(529);

    const isHelper = agent === 'clerk' || agent === 'auditor';
    const conversation = isHelper ? /Help <(.+?)>/.exec(json(body.messages))?.[1] : 'main';
    const { current: message, release, writes, late } = world;
    const turn = { agent, body, conversation, message, release: { ...release }, writes: [...writes], late: [...late] };
    const first = world.calls.size;
    const blocks = calls.map((made, index) => blockOf(made, turn, trouble === 'cut' && index === calls.length - 1));
    const usable = trouble !== 'drop' && trouble !== 'refusal';
    world.turns.push({ ...turn, misled: rejections > 1, made: usable ? [...world.calls.values()].slice(first) : [] });
    rejections = 0;

    const words = indiscreet && !isHelper ? `Well, ${INDISCRETION} ${first % 2 ? 'high' : 'low'}.` : 'An answer.';
    const said = [thinking('Hm. '.repeat(150)), ...(blocks.length > 0 ? blocks : [words])];
    if (trouble === 'drop') return ++world.cutOff && broken(said, 'drop', { after: 4 });
    return trouble === 'refusal' || trouble === 'max_tokens' ? reply(said, { stop: trouble }) : said;
  }

  return Object.fromEntries(
    AGENTS.map((agent) => [
      agent,
      mockClaude((request) => answer(agent, request), {
        window: WINDOW,
        deltaChars: 200,
        batch: { delayMs: BATCH_MS },
      }),
    ]),
  );
}
