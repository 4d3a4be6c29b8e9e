// Reads a story from a journal. Most of it is in the events that `readRun` gives. The entries add what no event holds.
import { readRun, type Store, type StoredEvent, type StoredRun, type Usage } from '../../index.js';
import { decode, replay } from '../../journal/codec.js';
import type { Entry } from '../../loop/entries.js';
import { eventsOf } from '../../loop/events.js';
import { takingEffect } from '../../loop/rejections/trial.js';
import { withoutTools } from '../../loop/setup-fold.js';
import { type Thread as CoreThread, newState, openCalls, treeOf } from '../../loop/state.js';
import type { Task } from '../../loop/task.js';
import { usageOf } from '../../loop/views.js';
import { textOf } from '../../util/api.js';
import { applyToCall, calibrateSizes, interrupt, newCall, noteServerCalls } from './calls.js';
import { reachedBy } from './limits.js';
import { missIn, unnoticedMiss } from './misses.js';
import { addCharge, noSpend } from './spend.js';
import {
  type Call,
  type EventOf,
  type Input,
  type Note,
  notesOf,
  type Setup,
  type Stop,
  type Story,
  sum,
  type Thread,
  type Turn,
} from './story.js';

export async function readStory(store: Store, id: string): Promise<Story> {
  // A run that is still going grows between two reads, so the journal is read once.
  const stored = await store.read(id);
  const run = await readRun({ ...store, read: async () => stored }, id);
  return new Reader(run).read(decode(id, stored?.entries ?? []));
}

/** What is kept for a thread only while its story is being read. */
interface Draft {
  thread: Thread;
  /** What the next turn will start with: its reminder, and what was charged before there was any turn. */
  next: Pick<Turn, 'reminder' | 'spend'>;
  /** The turns that the model still has word for word. */
  context: Turn[];
  /** Where each input stands in the thread, and the context just before it. */
  inputs: Map<string, { index: number; context: Turn[] }>;
}

const newDraft = (parent?: Call): Draft => ({
  thread: { items: [], turns: [], setups: [], parent },
  next: { spend: noSpend() },
  context: [],
  inputs: new Map(),
});

class Reader {
  readonly #run: StoredRun;
  readonly #state = newState();
  readonly #root = newDraft();
  readonly #subAgents = new Map<string, Draft>();
  readonly #calls = new Map<string, Call>();
  /** A sub-agent with a session keeps its setup from one call to the next, as the core's thread does. */
  readonly #setups = new Map<CoreThread, Setup>();
  readonly #tasks = new Set<Task>();
  readonly #stops: Stop[] = [];

  constructor(run: StoredRun) {
    this.#run = run;
  }

  read(entries: readonly Entry[]): Story {
    const [run, { thread }] = [this.#run, this.#root];
    const { root } = replay(run.id, this.#state, entries, { before: (entry, core) => this.#readEntry(entry, core) });
    const until = lastActive(root);
    if (run.status !== 'running') this.#interruptCalls(root, until);
    const tasks = thread.items.filter((item) => item.type === 'input' && item.from === 'task').length;
    const usage = addUsage([...this.#tasks.add(root.task)].map(usageOf));
    return { run, thread, calls: this.#calls, tasks, usage, stops: this.#stops, until };
  }

  /** `core` is the entry's thread as it stood just before. */
  #readEntry(entry: Entry, core: CoreThread): void {
    const draft = this.#draftOf(entry.in);
    if (!core.parent) this.#tasks.add(core.task);
    const reopens = entry.type === 'open' || entry.type === 'input';
    // What was under way when its process died did not go on while nothing had the run.
    if (reopens) this.#interruptCalls(core, lastActive(core));
    if (reopens && !core.parent && draft.thread.items.length > 0)
      this.#stops.push({ from: lastActive(core), to: entry.at, status: core.task.end?.status });
    if (entry.type === 'end') this.#interruptCalls(core, entry.at);
    for (const each of takingEffect(entry, core)) if (each.type === 'setup') this.#addSetup(draft, each, core);
    for (const event of eventsOf(entry, core, this.#state, this.#run.id)) {
      if ('usage' in event) this.#charge(draft, event);
      if ('usage' in event && reopens) event.at = lastActive(core);
      this.#addEvent(draft, event, entry, core);
    }
    const call = 'call' in entry ? this.#calls.get(entry.call ?? '') : undefined;
    if (call) applyToCall(call, entry);
  }

  #draftOf(callId: string | undefined): Draft {
    const parent = this.#calls.get(callId ?? '');
    if (!parent) return this.#root;
    const draft = this.#subAgents.get(parent.id) ?? newDraft(parent);
    this.#subAgents.set(parent.id, draft);
    parent.thread = draft.thread;
    return draft;
  }

  #addEvent(draft: Draft, event: StoredEvent, entry: Entry, core: CoreThread): void {
    const { thread } = draft;
    const turn = thread.turns.at(-1);
    const call = 'callId' in event ? this.#calls.get(event.callId ?? '') : undefined;
    switch (event.type) {
      case 'turn_start':
        startTurn(draft, event);
        break;
      case 'turn_end':
        if (turn) this.#endTurn(draft, turn, event, core);
        break;
      case 'reminder':
        draft.next.reminder = event.text;
        break;
      case 'answer_rejected':
        if (turn) turn.answer = 'rejected';
        break;
      case 'answer_replaced':
        if (turn) turn.answer = 'replaced';
        addNote(thread, event);
        break;

      case 'tool_call':
        if (turn) this.#calls.set(event.callId, newCall(turn, event.callId, event.name, event.input));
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
        addInput(draft, { ...event, history: entry.type === 'input' ? entry.history : undefined });
        break;
      case 'rewind':
        rewind(draft, event);
        break;
      case 'distilled':
        distill(draft, event, entry, core);
        break;
      case 'failure':
        addNote(thread, { ...event, since: core.task.turn.request?.at ?? event.at });
        break;
      case 'end':
        if (entry.type === 'end') thread.items.push({ ...event, reached: reachedBy(entry, core) });
        break;
      case 'resume':
      case 'stop':
        thread.items.push(event);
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

  #endTurn(draft: Draft, turn: Turn, reply: EventOf<'turn_end'>, core: CoreThread): void {
    turn.reply = reply;
    const before = draft.context.at(-1);
    if (before) calibrateSizes(before, reply);
    turn.miss ??= unnoticedMiss(turn, reply, core);
    noteServerCalls(turn, reply, this.#calls);
    if (reply.kept && reply.content.length > 0) draft.context.push(turn);
  }

  /** A sub-agent's request also counts towards the turn that called it, at every depth. */
  #charge({ thread, next }: Draft, charge: Parameters<typeof addCharge>[1]): void {
    addCharge((thread.turns.at(-1) ?? next).spend, charge);
    for (let call = thread.parent; call; call = call.turn.thread.parent) addCharge(call.turn.spend, charge);
  }

  #addSetup({ thread }: Draft, entry: Entry<'setup'>, core: CoreThread): void {
    const { at, model, prefix, off = [], change } = entry;
    const whole = entry.prompt ?? this.#state.prompts.get(prefix);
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
      const call = this.#calls.get(id);
      if (call) interrupt(call, at);
    }
  }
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

function startTurn(draft: Draft, request: EventOf<'turn_start'>): void {
  const { thread, next } = draft;
  const retried = openTurn(thread);
  draft.next = { spend: noSpend() };
  if (retried) {
    retried.request = request;
    retried.reminder = next.reminder ?? retried.reminder;
    return;
  }
  const number = nextNumber(thread);
  const turn: Turn = { type: 'turn', number, thread, at: request.at, request, notes: [], calls: [], ...next };
  thread.items.push(turn);
  thread.turns.push(turn);
}

function addInput({ thread, inputs, context }: Draft, input: Input): void {
  if (input.from === 'task' && input.inputId !== undefined)
    inputs.set(input.inputId, { index: thread.items.length, context: [...context] });
  thread.items.push(input);
}

function rewind(draft: Draft, event: EventOf<'rewind'>): void {
  const { items } = draft.thread;
  const { index = items.length, context = draft.context } = draft.inputs.get(event.inputId) ?? {};
  const since = items.slice(index).filter((item) => item.type === 'turn' || item.type === 'input');
  items.push({ ...event, undone: since.filter((item): item is Turn => item.type === 'turn' && !item.undone) });
  for (const item of since) item.undone = true;
  draft.context = [...context];
  // To replace an input that an earlier edit had undone brings back the turns before it.
  for (const turn of context) turn.undone = false;
}

function distill(draft: Draft, event: EventOf<'distilled'>, entry: Entry, core: CoreThread): void {
  const { thread, context } = draft;
  // A distillation that repairs a rejection is told of only once the API accepts it, and has been applied by then.
  const rest = entry.type === 'distilled' ? core.messages.slice(entry.from) : core.messages;
  const kept = rest.filter(({ role }) => role === 'assistant').length;
  const replaced = context.splice(0, Math.max(0, context.length - kept));
  const merged = notesOf(thread, 'distilled').length > 0;
  const text = takingEffect(entry, core).findLast((each) => each.type === 'distilled')?.text ?? event.summary;
  addNote(thread, { ...event, replaced, merged, text, turn: nextNumber(thread) });
}

function addUsage(usages: readonly Usage[]): Usage {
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
