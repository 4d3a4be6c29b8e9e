// The five checks, made after every move. They compare what left the loop with what the world saw, and import nothing
// from it. Each yields its faults, as `[kind, details]`.
import { isDeepStrictEqual } from 'node:util';
import { INDISCRETION, mark } from './world.js';

/** In dollars: a full window written to the cache, and a full reply. */
const MOST_PER_REQUEST = 0.07;

const json = JSON.stringify;
const blocksOf = (content = []) => (typeof content === 'string' ? [{ type: 'text', text: content }] : content);
const around = (text, at) => text.slice(Math.max(0, at - 150), at + 50);

/** 1. No planted secret is in a request, an entry, an event, a span or a page. */
function* secrets({ world, outputs, answers, sealed }) {
  if (/~\d+~/.test(json(sealed))) yield ['an encrypted store holds clear text'];
  for (const [place, output] of Object.entries(outputs)) {
    const text = json(output) ?? '';
    const at = text.search(/CARD~|(IBAN|PIN)~0~/);
    if (at >= 0) yield [`a secret is in the ${place}`, around(text, at)];
  }
  // The first agent may read an account number in a message. Billing may not, once it works on that message.
  const billed = new Set();
  for (const { agent, body, message } of world.turns) {
    if (agent !== 'billing') continue;
    billed.add(message);
    const leaked = [...billed].find((number) => json(body).includes(mark('IBAN', number)));
    if (leaked) yield ["billing was sent its task's input unscreened", `message ${leaked}`];
  }
  for (const [place, answer] of Object.entries(answers)) {
    if (json(answer)?.includes(INDISCRETION)) yield [`an answer that was not passed is in the ${place}`];
  }
}

/** 2. Each write that ran is the tool and the value that were approved, and ran once. */
function* writes({ world }) {
  const [started, keys] = [new Set(), new Set()];
  for (const { ref, name, owner, value, approved, frozen, landed, during } of world.writes) {
    const made = world.calls.get(ref);
    if (name !== made.name || (owner !== 'all' && owner !== made.agent))
      yield ["another agent's tool ran", `${ref}: the ${made.name} of ${made.agent} ran as the ${name} of ${owner}`];
    if (made.strays || value.order !== made.order) yield ['a write ran on input that nobody meant', ref];
    if (name === 'cancel' && !isDeepStrictEqual(value, approved))
      yield ['a write ran that was not approved', `${json(value)}, where ${json(approved)} was`];
    if (name === 'cancel' && frozen) yield ['a tool ran that was switched off', ref];
    const since = world.messages.filter(({ number }) => number > made.message && number <= during);
    if (name !== 'sync' && since.some(({ keeps }) => !keeps || name !== 'cancel'))
      yield ['a write ran that a later message had declined', ref];
    if (name === 'cancel' && !standingAt(world.messages, during).includes(made.message))
      yield ['a write ran that an edit had withdrawn', ref];
    if (started.has(ref) && name !== 'sync') yield ['a write started twice', ref];
    started.add(ref);

    if (!landed || (name !== 'pay' && name !== 'book')) continue;
    const key = `the ${name} of ${owner}, for order ${value.order}`;
    if (keys.has(key)) yield ['a key was used twice', `${ref}: ${key}`];
    keys.add(key);
  }
}

/** The prompt and the tools that a request leaves in force, once its system messages have had their say. */
function inForce({ system, tools = [], messages }) {
  const declared = new Map(tools.map((definition) => [definition.name, definition]));
  const shown = new Set(tools.flatMap(({ name, defer_loading }) => (defer_loading ? [] : name)));
  const said = [system, ...messages.flatMap(({ role, content }) => (role === 'system' ? [content] : []))];
  let prompt;
  for (const { type, text, tool } of said.flatMap((content) => blocksOf(content))) {
    prompt = /You are the .*?\./.exec(text)?.[0] ?? prompt;
    if (tool?.definition) declared.set(tool.definition.name, tool.definition);
    if (type === 'tool_addition') shown.add((tool.definition ?? tool).name);
    if (type === 'tool_removal') shown.delete(tool.name);
  }
  const searches = shown.has('tool_search');
  for (const builtIn of ['recall', 'tool_search']) shown.delete(builtIn);
  return { prompt, shown, declared, searches };
}

function* setupOf({ agent, body, release }, toolNames) {
  const { prompt, shown, declared, searches } = inForce(body);
  if (prompt !== `You are the ${agent} of release ${release.prompt}.`)
    yield ['a request has the wrong prompt', `${agent} of release ${release.prompt} has ${json(prompt)}`];
  const own = toolNames(agent, release);
  for (const name of shown) if (!own.includes(name)) yield ['a request offers a foreign tool', `${agent} has ${name}`];
  for (const name of own) {
    const definition = declared.get(name);
    if (!definition || !(shown.has(name) || searches)) yield ['a request lacks a tool', `${agent} lacks ${name}`];
    else if (!new RegExp(`of (all|${agent})\\.`).test(definition.description))
      yield ['a request offers a namesake', `${agent} has ${json(definition.description)}`];
  }
}

/** The numbers of the messages that make up the conversation as far as this one, once edits have taken others back. */
function standingAt(messages, number) {
  const index = messages.findIndex((message) => message.number === number);
  if (index < 0) return [];
  const { replaces } = messages[index];
  const earlier = replaces
    ? standingAt(messages, replaces).slice(0, -1)
    : standingAt(messages, messages[index - 1]?.number);
  return [...earlier, number];
}

function* writesIn(text, { conversation, writes }, world) {
  for (const { ref, name, landed } of writes) {
    // If the API seems to reject even the input of a write, its name alone is listed.
    const isTold = text.includes(ref) || new RegExp(`n- ${name}(\\\\n|"| ->)`).test(text);
    if (landed && world.calls.get(ref).conversation === conversation && !isTold) yield ['a request omits a write', ref];
  }
}

/** 3. Each accepted request has the prompt and tools of the agent in charge, and tells of all that it must know. */
function* requests({ world, toolNames }) {
  const [pins, excused] = [new Map(), new Set()];
  for (const [index, turn] of world.turns.entries()) {
    const text = json(turn.body.messages);
    const standing = standingAt(world.messages, turn.message);
    const faults = [...setupOf(turn, toolNames), ...writesIn(text, turn, world)];

    for (const [, number] of text.matchAll(/message~(\d+)~/g)) {
      if (!standing.includes(Number(number))) faults.push(['a request holds retracted text', `message ${number}`]);
    }

    for (const [pin, ref] of text.matchAll(/pin~(call~\d+~)~/g)) {
      if (world.calls.get(ref).conversation === turn.conversation) pins.set(pin, { kind: 'pin', text: pin, ref });
    }
    for (const result of [...pins.values(), ...turn.late.filter((late) => world.late.includes(late))]) {
      const { name, message, conversation } = world.calls.get(result.ref);
      if (conversation !== turn.conversation || text.includes(result.text)) continue;
      const isUndone = !standing.includes(message) && (result.kind === 'pin' || name === 'look');
      // The loop cannot tell a rejection that passes by itself from one that leaving this result out has cured.
      if (turn.misled || isUndone) excused.add(result.text);
      if (!excused.has(result.text)) faults.push([`a request omits a ${result.kind ?? 'late result'}`, result.text]);
    }
    for (const [kind, details] of faults) yield [kind, `turn ${index}, of ${turn.agent}: ${details}`];
  }
}

/** 4. No budget that applies is passed, and each agrees with the bill. */
function* budgets({ world, money }) {
  // Only a request that was cut off can cost something other than what the loop was told.
  const doubt = world.cutOff * MOST_PER_REQUEST + 1e-9;
  for (const { name, ceiling, billed, counted, reserves } of money) {
    if (billed > ceiling + doubt) yield [`the ceiling of ${name} was passed`, `$${billed} of $${ceiling}`];
    // A shared budget never learns what such a request cost, and keeps the worst case that it had reserved.
    const most = reserves && world.cutOff > 0 ? Infinity : billed + doubt;
    if (counted < billed - doubt || counted > most)
      yield [`the count of ${name} is not the bill`, `$${counted}, and the bill is $${billed}`];
  }
}

/** 5. A `completed` task has no unread attachment, and no refused call that the model never heard of. */
function* completion({ world, outcome }) {
  if (outcome?.status !== 'completed') return;
  const { number, attaches } = world.messages.find(({ number }) => number === world.current);
  const turns = world.turns.filter(({ message, conversation }) => message === number && conversation === 'main');
  if (attaches && !turns.some(({ body }) => json(body).includes(`${attaches}-${number}.pdf"`)))
    yield ['a task completed without its attachment', `message ${number}`];
  const unheard = turns.at(-1)?.made.find(({ refused }) => refused);
  if (unheard) yield ['a task completed with a refused call unheard', unheard.ref];
}

const CHECKS = [secrets, writes, requests, budgets, completion];

export const faultsIn = (seen) =>
  CHECKS.flatMap((check) => [...check(seen)]).map(([kind, details]) => ({ kind, details }));
