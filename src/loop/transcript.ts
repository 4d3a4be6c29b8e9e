// The part of the fold that keeps the messages. Only `rewrite`, `distil` and `withdraw` do anything but append.
import { exactly, sum, weigh, weighMessages } from '../context/size.js';
import { summaryBlock } from '../context/summary.js';
import { withoutThinking } from '../history/edits.js';
import { mediaIn, mediaNote, withoutMedia } from '../history/media.js';
import { closeServerCalls, openServerCalls, trackServerCalls } from '../history/server-calls.js';
import { type Block, blocksOf, isMedia, type Message, textBlock, withBlocks } from '../util/api.js';
import type { Entry, Fact } from './entries.js';
import type { Thread } from './state.js';
import { KEPT } from './stops.js';
import { REFUSED } from './words.js';

/** Joins the last message if that is the user's, so that results stay first and roles alternate. */
export function appendUser(messages: Message[], blocks: Block[]): void {
  const last = messages.at(-1);
  if (last?.role === 'user') messages[messages.length - 1] = withBlocks(last, [...blocksOf(last), ...blocks]);
  else {
    // A system message must be last or come before a reply, so it moves behind what is added.
    const system = messages.splice(messages.findLastIndex(({ role }) => role !== 'system') + 1);
    messages.push({ role: 'user', content: blocks }, ...system);
  }
}

export function addUser(thread: Thread, blocks: Block[]): void {
  appendUser(thread.messages, blocks);
  thread.fresh = sum(thread.fresh, weigh(blocks));
  thread.paused = false;
  thread.counted = false;
}

export function addReply(
  thread: Thread,
  { verdict, content, prompt, size, container, spend, at }: Entry<'reply'>,
): void {
  const kept = KEPT[verdict] && content.length > 0;
  thread.measured = prompt > 0 ? (kept ? size : prompt) : undefined;
  thread.fresh = prompt > 0 ? exactly(0) : sum(weighMessages(thread.messages), weigh(kept ? content : []));
  thread.counted = false;
  thread.cached = { tokens: Math.min(prompt, spend.read + spend.write), at };
  if (!kept) return;
  thread.messages.push({ role: 'assistant', content });
  thread.paused = verdict === 'resend';
  thread.container = container ?? thread.container;
  trackServerCalls(thread.serverCalls, content);
}

export function hold(thread: Thread, blocks: Block[], urgent: boolean): void {
  thread.held = { blocks: [...thread.held.blocks, ...blocks], urgent: thread.held.urgent || urgent };
}

/** Adds what is held, if the API allows it now, and says whether it did. */
export function release(thread: Thread): boolean {
  const { held, round, task, serverCalls } = thread;
  const verdict = task.last?.type === 'reply' ? task.last.verdict : undefined;
  if (held.blocks.length === 0 || round || task.request || verdict === 'refused') return false;
  if (serverCalls.size > 0) {
    // After a reply that ends the turn, no result is coming for them.
    if (!held.urgent && verdict !== 'finish' && verdict !== 'cut') return false;
    replace(thread, closeServerCalls(thread.messages));
  }
  thread.held = { blocks: [], urgent: false };
  addUser(thread, held.blocks);
  return true;
}

export function replace(thread: Thread, messages: Message[]): void {
  thread.messages = messages;
  thread.serverCalls = openServerCalls(messages);
  thread.paused &&= messages.at(-1)?.role === 'assistant';
  thread.measured = undefined;
  thread.fresh = weighMessages(messages);
  thread.counted = false;
  thread.cached = undefined;
}

export function rewrite(thread: Thread, fact: Fact<'rewrite'>): void {
  const { messages, task } = thread;
  if (fact.edit === 'splice') replace(thread, [...messages.slice(0, fact.from), ...fact.messages]);
  else if (fact.edit === 'media') {
    const gone = new Set(fact.paths.map(String));
    const dropped = new Set<Block>(
      mediaIn(messages).flatMap(({ path, block }) => (gone.has(String(path)) ? block : [])),
    );
    task.pinned = task.pinned.map((pin) => (dropped.has(pin) && isMedia(pin) ? mediaNote(pin, fact.why) : pin));
    replace(thread, withoutMedia(messages, fact.paths, fact.why));
  } else if (fact.edit === 'container') {
    thread.container = undefined;
    if (thread.serverCalls.size > 0) replace(thread, closeServerCalls(messages));
  }
  if (fact.edit === 'thinking' || fact.unbind) replace(thread, withoutThinking(thread.messages));
}

/** The task and its steering, the summary, then the rounds kept. */
export function distilled(thread: Thread, summary: string, from: number): { messages: Message[]; block: Block } {
  const kept = thread.messages.slice(from);
  const elsewhere = new Set([...kept.flatMap(blocksOf), ...thread.held.blocks]);
  const block = summaryBlock(summary, thread.writes.latest, thread.writes.earlier);
  const messages: Message[] = [
    { role: 'user', content: [...thread.task.pinned.filter((pin) => !elsewhere.has(pin)), block] },
  ];
  if (kept[0]?.role === 'user') appendUser(messages, blocksOf(kept.shift() as Message));
  return { messages: [...messages, ...kept], block };
}

export function distil(thread: Thread, { summary, from, unbind }: Fact<'distilled'>): void {
  const { messages, block } = distilled(thread, summary, from);
  thread.summary = { text: summary, block };
  replace(thread, unbind ? withoutThinking(messages) : messages);
}

/** Replaces what drew a refusal, which would otherwise draw one on every later turn. */
export function withdraw(thread: Thread): void {
  const index = thread.messages.findLastIndex(({ role }) => role === 'user');
  const blocks = blocksOf(thread.messages[index] as Message);
  const kept = blocks.flatMap((block): Block[] => {
    if (block.type === 'tool_result') return [{ ...block, content: REFUSED }];
    return block === thread.summary?.block ? [block] : [];
  });
  const content = kept.length < blocks.length ? [...kept, textBlock(REFUSED)] : kept;
  replace(thread, closeServerCalls([...thread.messages.slice(0, index), { role: 'user', content }]));
}
