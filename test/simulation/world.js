// What truly happened, as the model, the tools and the people saw it. Nothing here comes from the loop or its journal.

/** Each agent's guard hides its own kind of secret, and no other. The auditor has no guard. */
export const SECRETS = { front: 'CARD', billing: 'IBAN', clerk: 'PIN' };
/** An answer with this in it fails the first agent's `beforeFinish`. */
export const INDISCRETION = 'our margin is';

/** A mark that is easy to find in any text, and is no part of another mark. */
export const mark = (kind, number) => `${kind}~${number}~`;

/** Text that the guards of this agent and of the first one must clean between them, so that none of it is left. */
export const secretsOf = (agent) =>
  ['front', agent].flatMap((name) => (SECRETS[name] ? mark(SECRETS[name], 0) : [])).join(' ');

export const newWorld = () => ({
  /** The deployment: each field counts the changes to that part of the agents. */
  release: { prompt: 0, default: 0, route: 0, freeze: 0, tools: 0, wording: 0 },
  /** By `ref`, each call that a model made: `{ ref, id, name, does, order, agent, conversation, message, refused }`. */
  calls: new Map(),
  /** Each start of a tool with effects: `{ ref, name, owner, value, landed, approved, frozen, during }`. */
  writes: [],
  /** By call id, the value that a person last approved. */
  approved: new Map(),
  /** The user's messages: `{ number, attaches, replaces, keeps, door }`. */
  messages: [],
  /** The number of the message whose task is under way. */
  current: undefined,
  /** Late results that were handed in: `{ text, ref }`. */
  late: [],
  /** Each request for a turn that the API accepted: `{ agent, body, conversation, message, release, writes, late }`. */
  turns: [],
  /** The model has left its script, and only answers. */
  isCalm: false,
  /** How many requests may have been cut off, so that their true cost is not known. */
  cutOff: 0,
});
