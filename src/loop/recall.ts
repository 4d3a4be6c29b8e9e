// What the model can recall: results that a cap cut, and messages that a distillation removed.
//
// None of it is kept in the state, which stays as small as the context. It is found by replaying the journal and noting
// what leaves the history. So a thread recalls only what it was once shown, as the guards left it, and never a reply
// that was discarded or replaced, content that was withdrawn, or a branch that an edit abandoned.
import { findPassages, passageAt, type Source } from '../context/passages.js';
import { flatten } from '../history/blocks.js';
import { type Block, blocksOf, isThinking, type Message, type ResultBlock, withBlocks } from '../util/api.js';
import { stringify } from '../util/json.js';
import type { Entry } from './entries.js';
import { threadOf } from './fold.js';
import { takingEffect, withoutGuesses } from './rejections/trial.js';
import { replayer } from './replay.js';
import { newState, type Thread } from './state.js';
import { RECALL, recalled } from './words.js';

/** A search covers the latest sources, up to this many characters in all. */
const MAX_SEARCHED_CHARS = 50_000_000;
const MAX_PASSAGES = 8;
const [PASSAGE_CHARS, PAGE_CHARS] = [600, 20_000];
/** Room for the words around a passage. */
const HEADING_CHARS = 200;

/** All that the root can recall, or the sub-agent that is answering `callId`, oldest first. */
export function recallable(entries: readonly Entry[], callId: string | undefined): Source[] {
  const uncut = new Map<string, string>();
  /** The lists are never changed in place, so that an edit can go back to an earlier one. */
  const removed = new Map<Thread, readonly Source[]>();
  const removedBeforeInput = new Map<string, readonly Source[]>();

  function note(entry: Entry, thread: Thread): void {
    const sources = removed.get(thread) ?? [];
    if (entry.type === 'uncut') uncut.set(entry.call, entry.text);
    // A crash can leave the text of a try without its result.
    else if (entry.type === 'start') uncut.delete(entry.call);
    else if (takingEffect(entry, thread).some(({ type }) => type === 'distilled')) {
      const gone = entry.type === 'distilled' ? thread.messages.slice(0, entry.from) : removedByRepair(thread);
      removed.set(thread, [...sources, ...sourcesIn(gone, uncut, sources.length)]);
    } else if (entry.type === 'late' && uncut.has(entry.call)) {
      // A late result joins the history as a message, which does not name its call.
      removed.set(thread, [...sources, { id: entry.call, label: recalled.late, text: uncut.get(entry.call) ?? '' }]);
      uncut.delete(entry.call);
    } else if (entry.type === 'rewrite' && entry.edit === 'withdraw') {
      const withdrawn = blocksOf(thread.messages.findLast(({ role }) => role === 'user') as Message);
      for (const block of withdrawn) if (block.type === 'tool_result') uncut.delete(block.tool_use_id);
    } else if (entry.type === 'input' && !thread.parent) {
      const kept = entry.replaces === undefined ? sources : (removedBeforeInput.get(entry.replaces) ?? []);
      removed.set(thread, kept);
      if (entry.inputId !== undefined) removedBeforeInput.set(entry.inputId, kept);
    }
  }

  const state = newState();
  const applyNext = replayer(state, entries, { before: note });
  for (const entry of entries) applyNext(entry);
  const thread = threadOf(state, callId);
  const stillShown = sourcesIn(thread.messages, uncut, 0).filter(({ id }) => uncut.has(id));
  return [...(removed.get(thread) ?? []), ...stillShown];
}

/** A distillation that answers a rejection is applied first, and counts only once the API accepts the next request. */
function removedByRepair(thread: Thread): Message[] {
  const kept = new Set(thread.messages.flatMap(blocksOf));
  const isGone = (block: Block): boolean => !kept.has(block);
  return withoutGuesses(thread).messages.map((message) => withBlocks(message, blocksOf(message).filter(isGone)));
}

/** `earlier` is how many sources came before these, so that each gets an id of its own. */
function sourcesIn(messages: readonly Message[], uncut: ReadonlyMap<string, string>, earlier: number): Source[] {
  const sources: Source[] = [];
  const toolOf = new Map<string, string>();
  const add = (label: string, text: string, id = `text_${earlier + sources.length + 1}`): void => {
    if (text) sources.push({ id, label, text });
  };
  for (const message of messages) {
    for (const block of message.role === 'system' ? [] : (blocksOf(message) as Block[])) {
      // A search must not find the searches before it.
      if (block.type === 'tool_use') {
        toolOf.set(block.id, block.name);
        if (block.name !== RECALL.name) add(recalled.call(block.name), stringify(block.input));
      } else if (block.type === 'tool_result') {
        const { tool_use_id: id, content = '' } = block;
        const name = toolOf.get(id) ?? '';
        if (name !== RECALL.name) add(recalled.result(name), uncut.get(id) ?? flatten(content), id);
      } else if (!isThinking(block)) {
        add(message.role === 'user' ? recalled.user : recalled.assistant, flatten([block as ResultBlock]));
      }
    }
  }
  return sources;
}

export interface RecallInput {
  query: string;
  source?: string;
  offset?: number;
}

/** What the recall tool answers, in about `maxChars` characters at most. */
export function recall(
  all: readonly Source[],
  { query, source: id, offset = 0 }: RecallInput,
  maxChars: number,
): string {
  if (all.length === 0) return recalled.nothing;
  // A model may make up an id. It then gets a search of every source, or the list of them.
  const named = all.find((source) => source.id === id);
  const room = Math.max(maxChars - HEADING_CHARS, maxChars / 2);
  if (!query.trim()) {
    if (!named) return recalled.list(all.slice(-Math.ceil(Math.min(PAGE_CHARS, room) / 100)));
    return recalled.passage(passageAt(named, offset, Math.min(PAGE_CHARS, room)));
  }
  const length = Math.floor(Math.min(PASSAGE_CHARS, room));
  const count = Math.max(1, Math.min(MAX_PASSAGES, Math.floor(room / (length + HEADING_CHARS))));
  const searched = named ? [named] : latestOf(all);
  const { passages, more } = findPassages(searched, { query, from: named ? offset : 0, count, length });
  if (passages.length === 0) return recalled.noMatch;
  return [...passages.map(recalled.passage), ...(more ? [recalled.more] : [])].join('\n\n');
}

/** A text that several distillations carried over, such as the task, is searched once. */
function latestOf(sources: readonly Source[]): Source[] {
  const seen = new Set<string>();
  let left = MAX_SEARCHED_CHARS;
  return sources.toReversed().filter(({ text }) => {
    if (left <= 0 || seen.has(text)) return false;
    seen.add(text);
    left -= text.length;
    return true;
  });
}
