// A run as turns, calls and sub-agents, which is what the terminal and the report tell. Most of it is in the run's
// events. The entries add what no event holds.
import type { StoredEvent } from '../events.js';
import type { Entry } from '../loop/entries.js';
import { withoutTools } from '../loop/fold/setup.js';
import { takingEffect } from '../loop/rejections/trial.js';
import { type Thread as CoreThread, openCalls, type State, treeOf } from '../loop/state.js';
import type { Task as CoreTask } from '../loop/task.js';
import { answerOf, transcriptOf, usageOf } from '../loop/views.js';
import type { Usage } from '../outcome.js';
import type { Store } from '../stores/store.js';
import { isCall, textOf } from '../util/api.js';
import { copy } from '../util/json.js';
import { applyToCall, interrupt, measureResults, newCall, noteServerCalls } from './calls.js';
import { isTaskInput } from './excerpt.js';
import { inputOf } from './format.js';
import { reachedBy } from './limits.js';
import { missIn, unnoticedMiss } from './misses.js';
import { RunReader } from './read.js';
import { addCharge, noSpend } from './spend.js';
import { callsInDoubt } from './stored-run.js';
import type { EventOf, Task } from './tasks.js';
import {
  type Call,
  type Input,
  type Note,
  type Past,
  type Setup,
  type Stop,
  type Story,
  sum,
  type TaskRecord,
  type Thread,
  type Turn,
  threadsOf,
} from './turns.js';

/**
 * Reads a whole run without owning it. It gives `undefined` if the store has no such run.
 * `pasts` fills the story's field of that name, at the cost of a list of messages for each task.
 */
export async function readStory(
  source: Store | Entry[],
  id: string,
  { pasts = false } = {},
): Promise<Story | undefined> {
  const story = new StoryReader(source, id);
  story.keepsPasts = pasts;
  return (await story.load()) ? story : undefined;
}

/** What is kept for a thread only while its story is being read. */
interface Draft {
  thread: Thread;
  /** What the next turn will start with: its reminder, and what was charged before there was any turn. */
  next: Pick<Turn, 'reminder' | 'spend'>;
  /** The turns that the model still has word for word, and how many it had before each task. */
  context: Turn[];
  before: Map<number, { context: Turn[]; length: number }>;
  /** The latest reply in full, with those before it that it carries on after a pause. */
  answer: [Turn, EventOf<'turn_end'>][];
  /** The latest turn before its latest summary, if it has had one. */
  distilled: { after: Turn | undefined } | undefined;
}

const newDraft = (parent?: Call): Draft => ({
  thread: { items: [], turns: [], setups: [], parent },
  next: { spend: noSpend() },
  context: [],
  before: new Map(),
  answer: [],
  distilled: undefined,
});

class StoryReader extends RunReader implements Story {
  calls = new Map<string, Call>();
  stops: Stop[] = [];
  pasts = new Map<number, Past>();
  keepsPasts = false;
  #root = newDraft();
  #subAgents = new Map<string, Draft>();
  /** A sub-agent with a session keeps its setup from one call to the next, as the core's thread does. */
  #setups = new Map<CoreThread, Setup>();
  #tasks: (Pick<TaskRecord, 'start' | 'input'> & { core?: CoreTask })[] = [];
  #inDoubt: Call[] = [];
  /** How many tasks a rehearsal copied from its source. */
  #copied = 0;

  get thread(): Thread {
    return this.#root.thread;
  }

  get usage(): Usage {
    return addUsage(this.records.slice(this.#copied).map(({ usage }) => usage));
  }

  get records(): TaskRecord[] {
    return this.#tasks.map(({ core = this.state.root.task, ...opening }) => ({
      ...opening,
      end: core.end,
      text: answerOf(core),
      usage: usageOf(core),
    }));
  }

  get until(): number {
    return lastActive(this.state.root);
  }

  protected override restart(): void {
    [this.calls, this.stops, this.pasts, this.#root] = [new Map(), [], new Map(), newDraft()];
    [this.#subAgents, this.#setups, this.#tasks] = [new Map(), new Map(), []];
  }

  protected override settle(): void {
    const { root } = this.state;
    const isRunning = this.run.status === 'running';
    if (!isRunning) this.#interruptCalls(root, this.until);
    for (const call of this.#inDoubt) call.inDoubt = false;
    const cutOff = callsInDoubt(root).filter(({ state }) => !isRunning || state.is !== 'started');
    this.#inDoubt = cutOff.flatMap(({ id }) => this.calls.get(id) ?? []);
    for (const call of this.#inDoubt) call.inDoubt = true;
  }

  protected override see(entry: Entry, core: CoreThread, events: readonly StoredEvent[], index: number): void {
    const draft = this.#draftOf(entry.in);
    if (isTaskInput(entry)) this.#beginTask(entry, index);
    if (entry.type === 'fork') this.#fork(entry);
    const reopens = entry.type === 'open' || entry.type === 'input';
    // What was under way when its process died did not go on while nothing had the run.
    if (reopens) this.#interruptCalls(core, lastActive(core));
    if (reopens && !core.parent && draft.thread.items.length > 0)
      this.stops.push({ from: lastActive(core), to: entry.at, status: core.task.end?.status });
    if (entry.type === 'end') this.#interruptCalls(core, entry.at);
    if (entry.type === 'end' && !entry.again && (entry.passed || entry.status === 'completed'))
      showAnswer(draft, entry.answer === undefined && answerOf({ ...core.task, end: entry }) === core.task.turn.text);
    if (entry.type === 'count' && entry.tokens) measure(draft, entry.tokens);
    for (const each of takingEffect(entry, core)) if (each.type === 'setup') this.#addSetup(draft, each, core);
    for (const event of events) {
      if ('usage' in event) this.#charge(draft, event);
      this.#addEvent(draft, 'usage' in event && reopens ? { ...event, at: lastActive(core) } : event, entry, core);
    }
    const call = 'call' in entry ? this.calls.get(entry.call ?? '') : undefined;
    if (call) applyToCall(call, entry);
  }

  #beginTask(input: Entry<'input'>, start: number): void {
    const latest = this.#tasks.at(-1);
    if (latest) latest.core = this.state.root.task;
    this.#tasks.push({ start, input });
    if (this.keepsPasts) this.pasts.set(this.#tasks.length, pastOf(input, this.state));
  }

  /** What was copied cost this run nothing. */
  #fork(entry: Entry<'fork'>): void {
    this.#copied = this.#tasks.length;
    for (const { turns } of threadsOf(this))
      for (const turn of turns) Object.assign(turn, { copied: true, spend: noSpend(), miss: undefined });
    if (this.#copied > 0) this.thread.items.push(entry);
  }

  #draftOf(callId: string | undefined): Draft {
    const parent = this.calls.get(callId ?? '');
    if (!parent) return this.#root;
    const draft = this.#subAgents.get(parent.id) ?? newDraft(parent);
    this.#subAgents.set(parent.id, draft);
    parent.thread = draft.thread;
    return draft;
  }

  #addEvent(draft: Draft, event: StoredEvent, entry: Entry, core: CoreThread): void {
    const { thread } = draft;
    const turn = thread.turns.at(-1);
    const call = 'callId' in event ? this.calls.get(event.callId ?? '') : undefined;
    switch (event.type) {
      case 'turn_start':
        startTurn(draft, event, { task: this.tasks.length, handoffs: core.handoffs });
        break;
      case 'turn_end':
        if (turn) this.#endTurn(draft, turn, event, core);
        break;
      case 'reminder':
        draft.next.reminder = event.text;
        break;
      case 'answer_rejected':
        if (turn) turn.answer = 'rejected';
        if (turn?.request.screened) showAnswer(draft, false);
        break;
      case 'answer_replaced':
        if (turn) turn.answer = 'replaced';
        addNote(thread, event);
        break;

      case 'tool_call':
        if (turn) this.calls.set(event.callId, newCall(turn, event.callId, event.name, event.input));
        break;
      case 'decision':
        call?.decisions.push(event);
        break;
      case 'deferred':
        if (call) call.deferred = event;
        break;
      case 'final':
        if (call) call.final = true;
        break;
      case 'late_result':
        if (call) thread.items.push({ ...event, call });
        break;

      case 'input':
        this.#addInput(draft, { ...event, history: entry.type === 'input' ? entry.history : undefined });
        break;
      case 'rewind':
        rewind(draft, event, this.tasks);
        break;
      case 'distilled':
        distill(draft, event, entry, core);
        break;
      case 'failure':
        addNote(thread, { ...event, since: core.task.turn.request?.at ?? event.at });
        break;
      case 'end':
        if (entry.type === 'end' && !entry.again) thread.items.push({ ...event, reached: reachedBy(entry, core) });
        break;
      case 'resume':
      case 'stop':
        if (!('forKept' in entry)) thread.items.push(event);
        break;
      case 'notice':
        if (event.miss && turn) turn.miss = missIn(event.miss);
        // The note of the setup itself says the same, and says what changed.
        else if (event.code !== 'setup_changed') addNote(thread, event);
        break;
      case 'retry':
      case 'summary':
      case 'refresh':
      case 'handoff':
      case 'input_rejected':
        addNote(thread, event);
    }
  }

  #addInput({ thread, before, context }: Draft, input: Omit<Input, 'task'>): void {
    const task = this.tasks.length;
    if (input.from === 'task') before.set(task, { context, length: context.length });
    thread.items.push({ ...input, task });
  }

  #endTurn(draft: Draft, turn: Turn, reply: EventOf<'turn_end'>, core: CoreThread): void {
    if (!core.paused) draft.answer = [];
    draft.answer.push([turn, reply]);
    // The words before a call are no answer, and `beforeFinish` is not asked about them.
    showAnswer(draft, !turn.request.screened || (reply.kept && reply.content.some(isCall)));
    measure(draft, inputOf(reply.usage));
    turn.miss ??= unnoticedMiss(turn, reply, core);
    noteServerCalls(turn, reply, this.calls);
    if (reply.kept && reply.content.length > 0) draft.context.push(turn);
  }

  /** A sub-agent's request also counts towards the turn that called it, at every depth. */
  #charge({ thread, next }: Draft, charge: Parameters<typeof addCharge>[1]): void {
    addCharge((thread.turns.at(-1) ?? next).spend, charge);
    for (let call = thread.parent; call; call = call.turn.thread.parent) addCharge(call.turn.spend, charge);
  }

  #addSetup({ thread }: Draft, entry: Entry<'setup'>, core: CoreThread): void {
    const { at, model, prefix, off = [], change } = entry;
    const whole = entry.prompt ?? this.state.prompts.get(prefix);
    const { system = '', tools = [] } = whole ? withoutTools(whole, off) : {};
    const setup: Setup = {
      type: 'setup',
      at,
      turn: nextNumber(thread),
      model,
      prompt: whole && { system: typeof system === 'string' ? system : textOf(system, '\n\n'), tools },
      fingerprint: prefix,
      appended: change !== undefined,
      previous: this.#setups.get(core),
    };
    this.#setups.set(core, setup);
    thread.setups.push(setup);
    if (!setup.previous) return;
    // The notice that a change dropped the thinking is stored ahead of the change, but only makes sense after it.
    const notes = openTurn(thread)?.notes ?? thread.items;
    const last = notes.at(-1);
    notes.splice(last?.type === 'notice' && last.code === 'thinking_dropped' ? -1 : notes.length, 0, setup);
  }

  #interruptCalls(core: CoreThread, at: number): void {
    for (const { id } of treeOf(core).flatMap(openCalls)) {
      const call = this.calls.get(id);
      if (call) interrupt(call, at);
    }
  }
}

function measure({ context, distilled }: Draft, prompt: number): void {
  const latest = context.at(-1);
  if (latest) measureResults(latest, prompt, distilled?.after === latest);
}

/** Puts the text of the latest answer into the story, or takes it out. */
function showAnswer({ answer }: Draft, isShown: boolean): void {
  for (const [turn, reply] of answer) {
    const content = isShown ? reply.content : reply.content.filter(({ type }) => type !== 'text');
    turn.withheld = content.length < reply.content.length;
    turn.reply = turn.withheld ? { ...reply, content } : reply;
  }
}

/** `state` is as it stood just before `input`. */
function pastOf({ history, replaces }: Entry<'input'>, { root, bookmarks }: State): Past {
  const edited = replaces === undefined ? undefined : bookmarks.get(replaces)?.conversation;
  const messages = edited?.messages ?? history ?? transcriptOf(root, 'superseded');
  // The latest message can still grow in place.
  return { messages: [...messages.slice(0, -1), ...copy(messages.slice(-1))], handoffs: (edited ?? root).handoffs };
}

/** A refresh of the cache, or a late result, can be stored long after a task has ended. */
const lastActive = ({ task, now }: CoreThread): number => task.end?.at ?? now;

/** The turn that has been asked for, and has no reply yet. */
function openTurn({ items }: Thread): Turn | undefined {
  const last = items.at(-1);
  return last?.type === 'turn' && !last.reply ? last : undefined;
}

const nextNumber = (thread: Thread): number => openTurn(thread)?.number ?? thread.turns.length + 1;

function addNote(thread: Thread, note: Note): void {
  (openTurn(thread)?.notes ?? thread.items).push(note);
}

function startTurn(draft: Draft, request: EventOf<'turn_start'>, about: Pick<Turn, 'task' | 'handoffs'>): void {
  const { thread, next } = draft;
  const retried = openTurn(thread);
  draft.next = { spend: noSpend() };
  if (retried) {
    retried.request = request;
    retried.reminder = next.reminder ?? retried.reminder;
    return;
  }
  const number = nextNumber(thread);
  const turn: Turn = { type: 'turn', number, thread, at: request.at, request, notes: [], calls: [], ...about, ...next };
  thread.items.push(turn);
  thread.turns.push(turn);
}

/** `tasks` end with the one that makes the edit, and say which of them are undone now. */
function rewind(draft: Draft, event: EventOf<'rewind'>, tasks: readonly Task[]): void {
  const { items } = draft.thread;
  const undone: Turn[] = [];
  for (const item of items) {
    if (item.type !== 'turn' && item.type !== 'input') continue;
    const isUndone = tasks[item.task - 1]?.undone;
    if (item.type === 'turn' && isUndone && !item.undone) undone.push(item);
    item.undone = isUndone;
  }
  items.push({ ...event, undone });
  const replaced = tasks.findLast(({ inputId }) => inputId === event.inputId);
  const before = draft.before.get(replaced?.number ?? 0);
  if (before) draft.context = before.context.slice(0, before.length);
}

function distill(draft: Draft, event: EventOf<'distilled'>, entry: Entry, core: CoreThread): void {
  const { thread, context } = draft;
  // A distillation that repairs a rejection is told of only once the API accepts it, and has been applied by then.
  const rest = entry.type === 'distilled' ? core.messages.slice(entry.from) : core.messages;
  const kept = rest.filter(({ role }) => role === 'assistant').length;
  const replaced = context.slice(0, Math.max(0, context.length - kept));
  const merged = draft.distilled !== undefined;
  // The old list stays as it is, since an edit may go back to it.
  Object.assign(draft, { context: context.slice(replaced.length), distilled: { after: context.at(-1) } });
  const text = takingEffect(entry, core).findLast((each) => each.type === 'distilled')?.text ?? event.summary;
  addNote(thread, { ...event, replaced, merged, text, turn: nextNumber(thread) });
}

export function addUsage(usages: readonly Usage[]): Usage {
  const add = (field: keyof Usage): number => sum(usages.map((usage) => usage[field] ?? 0));
  return {
    turns: add('turns'),
    inputTokens: add('inputTokens'),
    outputTokens: add('outputTokens'),
    cacheReadTokens: add('cacheReadTokens'),
    cacheWriteTokens: add('cacheWriteTokens'),
    ...(usages.every(({ usd }) => usd !== undefined) && { usd: add('usd') }),
  };
}
