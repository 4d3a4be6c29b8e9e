// What the people around a run do in each move, and by which door. A move resolves to its outcome, if it has one.
import { runAll, stopRun, tend } from 'stopwise';
import { chatResponse, uiMessages } from 'stopwise/ui';
import { PADDING } from '../fleet/checkpoints.js';
import { json } from '../support/agents.js';
import { MINUTE } from './agents.js';
import { mark, secretsOf } from './world.js';

export const ID = 'r';
const IMPORTED = [
  { role: 'user', content: `Last week I gave you ${secretsOf('front')}.` },
  { role: 'assistant', content: 'So you did.' },
];

export const openingOf = (number) => `This is ${mark('message', number)}`;
const textOf = ({ number }) => `${openingOf(number)}, with ${mark('CARD', number)} and ${mark('IBAN', number)}.`;
const urlOf = ({ number, attaches }) => `https://files.invalid/${attaches}-${number}.pdf`;

function inputOf(message) {
  const attachment = { type: 'document', source: { type: 'url', url: urlOf(message) } };
  return message.attaches ? [attachment, { type: 'text', text: textOf(message) }] : textOf(message);
}

/** Watches the events of a move, and at the chosen one does what upsets it. */
function watch({ move, events, store, stops }, ways) {
  const { by, at } = move.upset ?? {};
  return (event) => {
    if (events.push(event) !== at) return;
    if (by === 'stop') stops.push(stopRun(store, ID));
    else ways[by]?.(`Use ${secretsOf('front')}.`);
  };
}

async function start(turn, input, options = {}) {
  const { agent, move } = turn;
  const ways = { abort: () => run.abort(), pause: () => run.pause(), steer: (text) => run.steer(text) };
  const run = agent.start(input, { ...options, onEvent: watch(turn, ways) });
  if (!move.twice || move.upset) return run.outcome;
  // The same delivery comes again at once, as after a double click, and waits its turn.
  const again = agent.start(input, { ...options, waitMs: Infinity, onEvent: (event) => turn.events.push(event) });
  return (await Promise.all([run.outcome, again.outcome])).at(-1);
}

const DOORS = {
  library(turn, message) {
    const { before, scenario, budget } = turn;
    const isEdited = ({ from, content }) => from === 'task' && json(content).includes(openingOf(message.replaces));
    return start(turn, inputOf(message), {
      id: ID,
      inputId: `m${message.number}`,
      replaces: before?.events.find(isEdited)?.inputId,
      waiting: message.keeps ? 'keep' : undefined,
      history: scenario.imports && !before ? IMPORTED : undefined,
      metadata: message.number % 3 ? undefined : { padding: PADDING },
      budget,
    });
  },

  async chat(turn, message) {
    const { agent, store, budget, before, events, streamed } = turn;
    const page = before ? await uiMessages(turn.reader, ID) : [];
    const placeOf = (number) => page.findIndex(({ parts }) => json(parts).includes(openingOf(number)));
    const [own, edited] = [placeOf(message.number), placeOf(message.replaces)];
    // A page can edit only what it shows.
    if (own < 0 && edited < 0) message.replaces = undefined;
    const at = Math.max(own, edited);
    const parts = [
      ...(message.attaches ? [{ type: 'file', mediaType: 'application/pdf', url: urlOf(message) }] : []),
      { type: 'text', text: textOf(message) },
      { type: 'data-form', data: { card: secretsOf('front') } },
    ];
    const said = { id: page[at]?.id ?? `m${message.number}`, role: 'user', parts, metadata: secretsOf('front') };
    const messages = [...(at < 0 ? page : page.slice(0, at)), said];
    const body = { trigger: 'submit-message', messages, messageId: page[edited]?.id };
    const tab = new AbortController();
    const onEvent = watch(turn, { abort: () => tab.abort(), pause: () => tab.abort() });
    const onError = (error, call) => void (call || turn.logged.push(error));
    const response = await chatResponse(agent, body, { store, id: ID, budget, signal: tab.signal, onEvent, onError });
    streamed.push(await response.text());
    return events.findLast(({ type, parentCallId }) => type === 'end' && !parentCallId)?.outcome;
  },

  async job({ agent, budget, move }, message) {
    const signal = new AbortController();
    if (move.upset?.by === 'pause') setTimeout(() => signal.abort(), (move.upset.at * MINUTE) / 4);
    const options = { budget, signal: signal.signal, batch: { pollMs: MINUTE } };
    for await (const { outcome } of runAll(agent, [{ id: ID, input: inputOf(message) }], options)) return outcome;
  },
};

function send(turn, replaces) {
  const { world, scenario, move, number, before } = turn;
  const door = move.door === 'job' && before ? 'library' : move.door;
  // Bedrock takes no URL.
  const attaches = scenario.platform === 'bedrock' ? undefined : move.attaches;
  const message = { number, replaces, door, attaches, keeps: move.keeps || door === 'chat' };
  world.messages.push(message);
  world.current = number;
  return DOORS[door](turn, message);
}

/** Whoever decides sees only what `readRun` shows, but has looked, and so knows whether a write happened. */
function decisionOn(waiting, { world, before, move }) {
  const { callId, reason, input, parsedInput: seen = input, expiresAt = Infinity } = waiting;
  const { ref, agent } = world.calls.get(input.ref);
  const result = { type: 'result', value: `${mark('answer', ref)} ${secretsOf(agent)}` };
  if (before.overdue.includes(waiting)) world.late.push({ text: mark('answer', ref), ref });
  if (reason === 'unknown_outcome')
    return world.writes.some((write) => write.ref === ref && write.landed) ? result : { type: 'not_run' };
  if (reason !== 'approval' || move.decision === 'result') return result;
  if (move.decision === 'deny') return { type: 'deny', reason: `Not with ${secretsOf(agent)}.` };
  const amended = move.decision === 'amend' ? { ...seen, to: 'another account' } : undefined;
  if (Date.now() < expiresAt) world.approved.set(callId, amended ?? seen);
  return { type: 'approve', input: amended, seen };
}

// Only a message names the customer's budget. Whatever carries its task on must remember it.
const MOVES = {
  say: (turn) => send(turn),
  edit: (turn) => send(turn, turn.world.messages[turn.move.pick % turn.world.messages.length].number),
  again: (turn) => DOORS[turn.world.messages.at(-1).door](turn, turn.world.messages.at(-1)),
  rude: (turn) => start(turn, `Something RUDE, with ${secretsOf('front')}.`, { id: ID, budget: turn.budget }),
  resume: (turn) => start(turn, { resume: ID }),
  decide(turn) {
    const { pending, deferred, overdue } = turn.before;
    const decide = (waiting) => [waiting.callId, { ...decisionOn(waiting, turn), by: 'ada' }];
    return start(
      turn,
      { resume: ID },
      { decisions: Object.fromEntries([...pending, ...deferred, ...overdue].map(decide)) },
    );
  },
  async withdraw({ agent, store, before, world, move, streamed, logged }) {
    const waiting = before.pending.filter(({ reason }) => reason === 'approval');
    const { callId } = waiting[move.pick % waiting.length] ?? {};
    if (!callId) return;
    const onError = (error, call) => void (call || logged.push(error));
    const response = await chatResponse(agent, { trigger: 'withdraw', callId }, { store, id: ID, onError });
    streamed.push(await response.text());
    if (move.upset?.by !== 'crash') world.approved.delete(callId);
  },
  async tend({ store, agent, logged }) {
    const outcomes = [];
    const onOutcome = (outcome) => outcomes.push(outcome);
    await tend({ store, agents: [agent], once: true, onOutcome, onError: (error) => logged.push(error) });
    return outcomes.at(-1);
  },
};

export function makeMove(turn) {
  const stops = [];
  const make = MOVES[turn.world.messages.length > 0 ? turn.move.does : 'say'];
  return make({ ...turn, stops }).finally(() => Promise.allSettled(stops));
}
