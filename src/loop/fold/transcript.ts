// The part of the fold that keeps the messages.

import { exactly, sum, weigh, weighMessages } from '../../context/size.js';
import { blockAt, withChanges } from '../../history/changes.js';
import { withoutThinking } from '../../history/edits.js';
import { mediaIn, mediaNote, withoutMedia } from '../../history/media.js';
import { closeServerCalls, openServerCalls, trackServerCalls } from '../../history/server-calls.js';
import {
  type Block,
  blocksOf,
  isMedia,
  isThinking,
  type Message,
  textBlock,
  textOf,
  withBlocks,
} from '../../util/api.js';
import { isBlank } from '../../util/text.js';
import { forgetCache } from '../cache/fold.js';
import { KEPT } from '../decide/stops.js';
import type { Entry, Fact, Place } from '../entries.js';
import { forgetUndoneReads, learn } from '../request/knowledge.js';
import { type Bookmark, type Conversation, newThread, type Thread } from '../state.js';
import { newTask, unhandledVerdict } from '../task.js';

/** Joins the last message if that is the user's, so that results stay first and roles alternate. */
export function appendUser(messages: Message[], blocks: readonly Block[]): void {
  const last = messages.at(-1);
  if (last?.role === 'user') messages[messages.length - 1] = withBlocks(last, [...blocksOf(last), ...blocks]);
  else if (last?.role !== 'system') messages.push({ role: 'user', content: blocks.slice() });
  else {
    // A system message must be last or come before a reply, so it moves behind what is added.
    const system = messages.splice(messages.findLastIndex(({ role }) => role !== 'system') + 1);
    messages.push({ role: 'user', content: blocks.slice() }, ...system);
  }
}

export function addUser(thread: Thread, blocks: readonly Block[]): void {
  const lastSaid = (): Message | undefined => thread.messages.findLast(({ role }) => role !== 'system');
  if (thread.unsent && thread.unsent === lastSaid()) for (const block of blocks) blocksOf(thread.unsent).push(block);
  else {
    appendUser(thread.messages, blocks);
    thread.unsent = lastSaid();
  }
  thread.paused = false;
  addWeight(thread, blocks);
}

export function addWeight(thread: Thread, blocks: readonly Block[]): void {
  thread.fresh = sum(thread.fresh, weigh(blocks));
  thread.counted = false;
}

export function addReply(thread: Thread, { verdict, content, prompt, size, container }: Entry<'reply'>): void {
  const kept = KEPT[verdict] && content.length > 0;
  thread.measured = prompt > 0 ? (kept ? size : prompt) : undefined;
  thread.fresh = prompt > 0 ? exactly(0) : sum(weighMessages(thread.messages), weigh(kept ? content : []));
  thread.counted = false;
  const { refusals, stoppedAt } = thread.knowledge;
  if (stoppedAt || (kept && refusals > 0)) learn(thread, { refusals: kept ? 0 : refusals, stoppedAt: '' });
  if (!kept) return;
  thread.recallable ||= content.some(({ type }) => type === 'compaction');
  thread.messages.push({ role: 'assistant', content });
  thread.paused = verdict === 'resend';
  thread.container = container ?? thread.container;
  trackServerCalls(thread.serverCalls, content);
}

export function post({ inbox }: Thread, blocks: readonly Block[], urgent: boolean): void {
  for (const block of blocks) inbox.blocks.push(block);
  inbox.urgent ||= urgent;
}

/** Adds what is in the inbox to the history, if the API allows that now, and says whether it did. */
export function deliverInbox(thread: Thread): boolean {
  const { inbox, round, rewindTo, task, serverCalls } = thread;
  const verdict = unhandledVerdict(task);
  if (round || rewindTo || task.turn.request || verdict === 'refused') return false;
  // What is added over a guessed repair would be lost if the guess were undone.
  if (thread.trial) return false;
  // After a reply that ends the turn, no result is coming for open server calls.
  if (serverCalls.size > 0 && !inbox.urgent && verdict !== 'finish' && verdict !== 'cut') return false;
  thread.inbox = { blocks: [], urgent: false };
  deliver(thread, inbox.blocks);
  return true;
}

/** No text may follow an open server call, so any such call is given up. */
export function deliver(thread: Thread, blocks: readonly Block[]): void {
  if (thread.serverCalls.size > 0) replace(thread, closeServerCalls(thread.messages));
  addUser(thread, blocks);
}

export function restate(thread: Thread, { content, said }: Fact<'restate'>): void {
  if (said !== undefined) {
    if (thread.serverCalls.size > 0) replace(thread, closeServerCalls(thread.messages));
    thread.messages.push({ role: 'assistant', content: [textBlock(said)] });
    addWeight(thread, [textBlock(said)]);
    learn(thread, { stoppedAt: '' });
  }
  // The user's own words stay last, if no reply has followed them yet.
  const { messages, task } = thread;
  const last = messages.findLastIndex(({ role }) => role !== 'system');
  const blocks = messages[last]?.role === 'user' ? blocksOf(messages[last]) : [];
  const at = blocks.findIndex((block) => task.brief.pinned.includes(block));
  if (at < 0) {
    addUser(thread, content);
    return;
  }
  messages[last] = { role: 'user', content: blocks.toSpliced(at, 0, ...content) };
  addWeight(thread, content);
}

export function withhold(thread: Thread, { calls }: Fact<'withhold'>): void {
  learn(thread, { withheld: [...thread.knowledge.withheld, ...calls] });
}

/** For any change but an addition. What was measured or cached no longer describes the history. */
export function replace(thread: Thread, messages: Message[]): void {
  thread.messages = messages;
  thread.unsent = undefined;
  thread.serverCalls = openServerCalls(messages);
  thread.paused &&= messages.at(-1)?.role === 'assistant';
  thread.measured = undefined;
  thread.fresh = weighMessages(messages);
  thread.counted = false;
  forgetCache(thread);
}

export function rewrite(thread: Thread, fact: Fact<'rewrite'>): void {
  const { messages } = thread;
  const { brief } = thread.task;
  if (fact.edit === 'splice') replace(thread, [...messages.slice(0, fact.from), ...fact.messages]);
  else if (fact.edit === 'withdraw') withdraw(thread, fact.note);
  else if (fact.edit === 'blocks') {
    const standIns = new Map(fact.changes.map(({ path, blocks }) => [blockAt(messages, path)?.block, blocks]));
    brief.pinned = brief.pinned.flatMap((pin) => standIns.get(pin) ?? pin);
    replace(thread, withChanges(messages, fact.changes));
  } else if (fact.edit === 'media') {
    const gone = new Set(fact.paths.map(String));
    const dropped = new Set<Block>(
      mediaIn(messages).flatMap(({ path, block }) => (gone.has(String(path)) ? block : [])),
    );
    brief.pinned = brief.pinned.map((pin) => (dropped.has(pin) && isMedia(pin) ? mediaNote(pin, fact.why) : pin));
    replace(thread, withoutMedia(messages, fact.paths, fact.why));
  } else if (fact.edit === 'container') {
    thread.container = undefined;
    if (thread.serverCalls.size > 0) replace(thread, closeServerCalls(messages));
  }
  if (fact.edit === 'thinking' || fact.unbind) replace(thread, withoutThinking(thread.messages));
}

/** Replaces what drew a refusal, which would otherwise draw one on every later turn. */
function withdraw(thread: Thread, note: string): void {
  const { messages, knowledge } = thread;
  const { brief } = thread.task;
  const index = messages.findLastIndex(({ role }) => role === 'user');
  const blocks = blocksOf(messages[index] as Message);
  const kept = blocks.flatMap((block): Block[] => {
    if (block.type === 'tool_result') return [{ ...block, content: note }];
    return block === thread.summary?.block ? [block] : [];
  });
  // A distillation must not bring the user's words back.
  const gone = new Set(blocks);
  brief.pinned = brief.pinned.filter((block) => !gone.has(block));
  learn(thread, { refusals: knowledge.refusals + 1 });
  const content = kept.length < blocks.length ? [...kept, textBlock(note)] : kept;
  // A change of prompt or tools that followed the content still applies.
  const system = messages.slice(index + 1).filter(({ role }) => role === 'system');
  replace(thread, closeServerCalls([...messages.slice(0, index), { role: 'user', content }, ...system.slice(0, 1)]));
}

/** Puts `text` in the place of the last answer's words, and of the thinking that led to them. */
export function replaceAnswer(thread: Thread, text: string): void {
  const { messages } = thread;
  const first = messages.findLastIndex(({ role }) => role !== 'assistant') + 1;
  const rest = messages
    .splice(first)
    .flatMap(blocksOf)
    .filter((block) => block.type !== 'text' && !isThinking(block));
  // The API takes neither blank text nor an empty message.
  const content = isBlank(text) ? rest : [...rest, textBlock(text)];
  if (content.length > 0) messages.push({ role: 'assistant', content });
  addWeight(thread, [textBlock(text)]);
  thread.task.turn.text = text;
}

export function without(messages: readonly Message[], places: readonly Place[] = []): Message[] {
  const gone = new Set(places.map(String));
  const touched = new Set(places.map(([message]) => message));
  return messages.flatMap((message, m) => {
    if (!touched.has(m)) return [message];
    const kept = gone.has(String(m)) ? [] : blocksOf(message).filter((_, b) => !gone.has(`${m},${b}`));
    return kept.length > 0 ? [withBlocks(message, kept)] : [];
  });
}

/** How many of the latest tasks are remembered, besides the main ones. */
const RECENT_TASKS = 12;

/** A task is about to give way to the next, which may be no more than a correction to it. */
export function keepEarlier(thread: Thread): void {
  const said = thread.task.brief.pinned.filter(({ type }) => type === 'text');
  const tasks = said.length > 0 ? [...thread.earlier, said] : thread.earlier;
  const main = mainTasks(tasks);
  thread.earlier = tasks.filter((task, i) => main.includes(task) || i >= tasks.length - RECENT_TASKS);
}

/** The longest later task, then the first. A chat may open with a greeting, and go on in short corrections. */
export function mainTasks([first, ...later]: readonly Block[][]): Block[][] {
  const longest = later.toSorted((a, b) => textOf(b).length - textOf(a).length).slice(0, 1);
  return first ? [...longest, first] : [];
}

type Distilled = Pick<Fact<'distilled'>, 'text' | 'from' | 'earlier' | 'pinned' | 'omit'>;

/** Earlier tasks, this task and its steering, pinned results, the summary, then the rounds kept. */
export function distilled(thread: Thread, fact: Distilled): { messages: Message[]; block: Block } {
  const omit = fact.omit?.map(([message, ...block]): Place => [message - fact.from, ...block]);
  const kept = without(thread.messages.slice(fact.from), omit);
  const elsewhere = new Set([...kept.flatMap(blocksOf), ...thread.inbox.blocks]);
  const block = textBlock(fact.text);
  const task = thread.task.brief.pinned.filter((pin) => !elsewhere.has(pin));
  const content = [...(fact.earlier ?? []), ...task, ...(fact.pinned ?? []), block];
  const messages: Message[] = [{ role: 'user', content }];
  if (kept[0]?.role === 'user') appendUser(messages, blocksOf(kept.shift() as Message));
  return { messages: [...messages, ...kept], block };
}

export function distill(thread: Thread, fact: Fact<'distilled'>): void {
  const { messages, block } = distilled(thread, fact);
  thread.summary = { text: fact.summary, block };
  thread.recallable = true;
  // The system messages that changed the prompt are gone, so the request's own fields take the prompt in force.
  thread.setup &&= { ...thread.setup, frozen: undefined };
  replace(thread, fact.unbind ? withoutThinking(messages) : messages);
}

/** A copy that later entries do not change. Messages are shared, since one that is not `unsent` never changes. */
export function copyOf(conversation: Conversation): Conversation {
  const { messages, container, setup, handoffs, summary, earlier, pins, recallable } = conversation;
  return { messages: [...messages], container, setup, handoffs, summary, earlier, pins: new Map(pins), recallable };
}

export function rewind(thread: Thread, { note, sessions: withSessions }: Fact<'rewind'>): void {
  const { rewindTo, sessions, inbox } = thread;
  if (!rewindTo) throw new Error('no input is being replaced');
  if (!withSessions)
    for (const [name, { callId }] of sessions)
      if (rewindTo.sessions.get(name)?.callId !== callId) sessions.delete(name);
  goBack(thread, rewindTo);
  thread.rewindTo = undefined;
  forgetUndoneReads(thread);
  if (note !== undefined) inbox.blocks.unshift(textBlock(note));
}

/** With no bookmark, a thread goes back to before its first message. It still knows of the writes that it has made. */
function goBack(thread: Thread, to: Bookmark | undefined): void {
  Object.assign(thread, copyOf(to?.conversation ?? newThread()), { disabled: [] });
  replace(thread, thread.messages);
  // A sub-agent that has been called since would remember what its parent has now forgotten.
  for (const [name, session] of thread.sessions) {
    const then = to?.sessions.get(name);
    if (then && then.callId === session.callId) continue;
    const { inbox, round, trial } = newThread();
    Object.assign(session, { callId: then?.callId, task: newTask([]), inbox, round, trial });
    goBack(session, then);
  }
}
