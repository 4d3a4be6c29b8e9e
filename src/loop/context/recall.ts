// What the model can recall: all that it was once shown and can no longer see, such as results that a cap cut and
// messages that a summary replaced.
//
// None of it is kept in the state, which stays as small as the context. It is gathered from the journal, one entry at a
// time. So a thread recalls only its own conversation, as the guards left it, and never a reply that was discarded or
// replaced, or content that was withdrawn.
import { findPassages, passageAt, type SearchedText } from '../../context/passages.js';
import { flatten } from '../../history/blocks.js';
import { type Block, blocksOf, isThinking, type Message, type ResultBlock } from '../../util/api.js';
import { stringify } from '../../util/json.js';
import { KEPT } from '../decide/stops.js';
import type { Entry } from '../entries.js';
import { sinceCompaction } from '../request/briefing.js';
import { resultOf, type Thread } from '../state.js';
import { RECALL, recalled } from '../words.js';

/** A search covers the latest sources, up to this many characters in all. */
const MAX_SEARCHED_CHARS = 50_000_000;
const MAX_PASSAGES = 8;
const [PASSAGE_CHARS, PAGE_CHARS] = [600, 20_000];
/** Room for the words around a passage. */
const HEADING_CHARS = 200;

/** `task` is the caller's name for the task that it came in, and `place` counts all that the thread was shown. */
export interface Recallable<Task> extends SearchedText {
  task: Task;
  place: number;
}

/** Gathers one thread's sources, oldest first. It holds no more text than a search covers, besides the one `wanted`. */
export class Gatherer<Task> {
  sources: Recallable<Task>[] = [];
  readonly #thread: Thread;
  readonly #wanted: string | undefined;
  readonly #name: string;
  readonly #inSight: Set<string>;
  /** The name of the conversation that each call to a sub-agent went to. */
  readonly #conversations = new Map<string | undefined, string>([[undefined, '']]);
  readonly #tools = new Map<string, string>();
  readonly #uncut = new Map<string, string>();
  #chars = 0;
  #places = 0;
  /** The last places of the model's words, and of the user's side. */
  #last = { assistant: 0, user: 0 };

  constructor(thread: Thread, wanted: string | undefined) {
    this.#thread = thread;
    this.#wanted = wanted;
    this.#name = nameOf(thread);
    const aboutToBeShown = thread.round?.calls.map((call) => flatten(resultOf(call)?.content ?? '')) ?? [];
    this.#inSight = new Set([...sinceCompaction(thread.messages).flatMap(blocksOf).map(wordsOf), ...aboutToBeShown]);
  }

  add(entry: Entry, task: Task): void {
    const conversation = this.#conversations.get(entry.in);
    if (entry.type === 'start' && entry.effect === 'agent' && !this.#conversations.has(entry.call))
      this.#conversations.set(entry.call, nameBelow(conversation ?? '', entry.session, entry.call));
    if (conversation !== this.#name) return;
    if (entry.type === 'uncut') this.#uncut.set(entry.call, entry.text);
    // A crash can leave the text of a try without its result.
    if (entry.type === 'start') this.#uncut.delete(entry.call);
    if (isWithdrawal(entry)) this.#dropAfter(this.#last.assistant);
    if (entry.type === 'end' && entry.answer !== undefined) this.#dropAfter(this.#last.user);
    if (entry.type === 'swap') this.#drop(entry.swaps.map(({ was }) => wordsOf(was)));
    for (const message of shownBy(entry)) this.#addBlocks(message.role, blocksOf(message), task);
  }

  #addBlocks(role: Message['role'], blocks: readonly Block[], task: Task): void {
    if (role === 'system') return;
    for (const block of blocks) {
      const place = ++this.#places;
      this.#last[role] = place;
      if (block.type === 'tool_use') this.#tools.set(block.id, block.name);
      const call = block.type === 'tool_result' ? block.tool_use_id : undefined;
      const tool = block.type === 'tool_use' ? block.name : call && (this.#tools.get(call) ?? 'a tool');
      const text = this.#uncut.get(call ?? '') ?? wordsOf(block);
      this.#uncut.delete(call ?? '');
      // A search must not find the searches before it.
      const isOwn = tool === RECALL.name;
      if (!text || isOwn || this.#inSight.has(text) || this.#thread.knowledge.withheld.includes(call ?? '')) continue;
      const label = tool ? (call ? recalled.result : recalled.call)(tool) : recalled[role];
      this.sources.push({ id: call ?? `text_${place}`, label, text, task, place });
      this.#chars += text.length;
    }
    while (this.#chars > MAX_SEARCHED_CHARS) {
      const oldest = this.sources.findIndex(({ id }) => id !== this.#wanted);
      this.#chars -= this.sources.splice(oldest, 1)[0]?.text.length ?? Infinity;
    }
  }

  #drop(texts: readonly string[]): void {
    this.sources = this.sources.filter(({ text }) => !texts.includes(text));
    this.#chars = this.sources.reduce((chars, { text }) => chars + text.length, 0);
  }

  #dropAfter(place: number): void {
    while ((this.sources.at(-1)?.place ?? 0) > place) this.#chars -= this.sources.pop()?.text.length ?? 0;
  }
}

/** Format 1 had no entry for one, besides the end that it came with. */
const isWithdrawal = (entry: Entry): boolean =>
  entry.type === 'rewrite'
    ? entry.edit === 'withdraw'
    : entry.type === 'end' && entry.status === 'refused' && !entry.again;

/** What an entry adds to the history, besides the loop's own words. */
function shownBy(entry: Entry): Message[] {
  switch (entry.type) {
    case 'input':
      return [...(entry.history ?? []), { role: 'user', content: entry.content }];
    case 'swap':
      return [{ role: 'user', content: entry.swaps.flatMap(({ is }) => is) }];
    case 'steer':
      return [{ role: 'user', content: entry.text }];
    case 'reply':
      return KEPT[entry.verdict] ? [{ role: 'assistant', content: entry.content }] : [];
    case 'result':
    case 'late':
      return [{ role: 'user', content: [{ type: 'tool_result', tool_use_id: entry.call, content: entry.content }] }];
    case 'end':
      return entry.answer === undefined ? [] : [{ role: 'assistant', content: entry.answer }];
    default:
      return [];
  }
}

/** The same for every call to one session, and for no other conversation of the run. */
const nameBelow = (parent: string, session: string | undefined, call: string | undefined): string =>
  parent + JSON.stringify(session === undefined ? [call] : session);

function nameOf(thread: Thread): string {
  const { parent, callId } = thread;
  const [session] = [...(parent?.sessions ?? [])].find(([, each]) => each === thread) ?? [];
  return parent ? nameBelow(nameOf(parent), session, callId) : '';
}

function wordsOf(block: Block): string {
  if (block.type === 'tool_use') return stringify(block.input);
  if (block.type === 'tool_result') return flatten(block.content ?? '');
  return isThinking(block) ? '' : flatten([block as ResultBlock]);
}

export interface RecallInput {
  query: string;
  source?: string;
  offset?: number;
}

/** What the recall tool answers, in about `maxChars` characters at most. */
export function recall(
  all: readonly SearchedText[],
  { query, source: id, offset = 0 }: RecallInput,
  maxChars: number,
): string {
  if (all.length === 0) return recalled.nothing;
  // A model may make up an id. It then gets a search of every source, or the list of them.
  const named = all.findLast((source) => source.id === id);
  const room = Math.max(maxChars - HEADING_CHARS, maxChars / 2);
  if (!query.trim()) {
    if (!named) return recalled.list(all.slice(-Math.ceil(Math.min(PAGE_CHARS, room) / 100)));
    return recalled.passage(passageAt(named, offset, Math.min(PAGE_CHARS, room)));
  }
  const length = Math.floor(Math.min(PASSAGE_CHARS, room));
  const count = Math.max(1, Math.min(MAX_PASSAGES, Math.floor(room / (length + HEADING_CHARS))));
  const searched = named ? [named] : distinct(all);
  const { passages, more } = findPassages(searched, { query, from: named ? offset : 0, count, length });
  if (passages.length === 0) return recalled.noMatch;
  return [...passages.map(recalled.passage), ...(more ? [recalled.more] : [])].join('\n\n');
}

/** Latest first. A text that came several times is searched once. */
const distinct = (sources: readonly SearchedText[]): SearchedText[] => [
  ...new Map(sources.toReversed().map((source) => [source.text, source])).values(),
];
