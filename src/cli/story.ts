// A stored run's flat events, gathered into turns, calls and sub-agents. The transcript and the report both tell this.
import type { StoredEvent, StoredRun, Usage } from '../index.js';

export type EventOf<Type extends StoredEvent['type']> = Extract<StoredEvent, { type: Type }>;

/** What happened between turns, or between the tries of one. */
export type Note = EventOf<'input' | 'resume' | 'failure' | 'retry' | 'notice' | 'distilled' | 'summary' | 'end'>;

/** One agent's part, in order. */
export type Thread = (Turn | Note)[];

export interface Turn {
  type: 'turn';
  /** Counted from 1 over its thread, whatever the task. */
  number: number;
  /** The first try, and the latest. */
  opening: EventOf<'turn_start'>;
  request: EventOf<'turn_start'>;
  notes: Note[];
  reply?: EventOf<'turn_end'>;
  calls: Call[];
  /** With its failed tries, its sub-agents and any summary that followed it. */
  spend: Spend;
}

export interface Call {
  id: string;
  name: string;
  input: unknown;
  startedAt?: number;
  waits: EventOf<'waiting'>[];
  decisions: EventOf<'decision'>[];
  result?: EventOf<'tool_result'>;
  /** Empty unless the call is to a sub-agent. */
  thread: Thread;
  turn: Turn;
}

type Parts = { input: number; cached: number; output: number };
export type Spend = Record<'usd' | 'tokens', Parts>;

export interface Story {
  thread: Thread;
  turns: Turn[];
  /** Those of sub-agents too. */
  calls: Map<string, Call>;
  tasks: number;
  /** Over every task. */
  usage: Usage;
}

export const isTurn = (item: Turn | Note): item is Turn => item.type === 'turn';
export const total = ({ input, cached, output }: Parts): number => input + cached + output;
const noSpend = (): Spend => ({ usd: { input: 0, cached: 0, output: 0 }, tokens: { input: 0, cached: 0, output: 0 } });

export function storyOf(run: StoredRun): Story {
  const root: Thread = [];
  const calls = new Map<string, Call>();
  /** What a summary cost before there was any turn. */
  const early = noSpend();
  const latest = (thread: Thread): Turn | undefined => thread.findLast(isTurn);

  for (const event of run.events) {
    const thread = calls.get(event.parentCallId ?? '')?.thread ?? root;
    const turn = latest(thread);
    const open = turn && !turn.reply && thread.at(-1) === turn ? turn : undefined;
    const call = 'callId' in event ? calls.get(event.callId ?? '') : undefined;
    if ('usage' in event) {
      charge(turn?.spend ?? (thread === root ? early : noSpend()), event);
      for (
        let above = calls.get(event.parentCallId ?? '');
        above;
        above = calls.get(above.turn.request.parentCallId ?? '')
      ) {
        charge(above.turn.spend, event);
      }
    }
    switch (event.type) {
      case 'turn_start': {
        const [number, spend] = [(turn?.number ?? 0) + 1, thread === root && !turn ? early : noSpend()];
        if (open) open.request = event;
        else thread.push({ type: 'turn', number, opening: event, request: event, notes: [], calls: [], spend });
        break;
      }
      case 'turn_end':
        if (turn) turn.reply = event;
        break;
      case 'tool_call': {
        if (call || !turn) break;
        const made = {
          id: event.callId,
          name: event.name,
          input: event.input,
          waits: [],
          decisions: [],
          thread: [],
          turn,
        };
        calls.set(made.id, made);
        turn.calls.push(made);
        break;
      }
      case 'tool_start':
        if (call) call.startedAt ??= event.at;
        break;
      case 'waiting':
        call?.waits.push(event);
        break;
      case 'decision':
        call?.decisions.push(event);
        break;
      case 'tool_result':
        if (call) call.result = event;
        break;
      case 'input':
      case 'resume':
      case 'failure':
      case 'retry':
      case 'notice':
      case 'distilled':
      case 'summary':
      case 'end': {
        const between = event.type === 'end' || event.type === 'resume' || event.type === 'input';
        (open && !between ? open.notes : thread).push(event);
      }
    }
  }
  const tasks = root.filter((item) => item.type === 'input' && item.from === 'task').length;
  return { thread: root, turns: root.filter(isTurn), calls, tasks, usage: tasks > 1 ? sum(run.events) : run.usage };
}

function charge({ usd, tokens }: Spend, { usage, cost }: EventOf<'turn_end' | 'failure' | 'summary'>): void {
  tokens.input += usage.inputTokens + usage.cacheWriteTokens;
  tokens.cached += usage.cacheReadTokens;
  tokens.output += usage.outputTokens;
  for (const part of ['input', 'cached', 'output'] as const) usd[part] += cost?.[part] ?? 0;
}

function sum(events: readonly StoredEvent[]): Usage {
  const charges = events.flatMap((event) => ('usage' in event ? event.usage : []));
  const add = (field: keyof (typeof charges)[number]): number =>
    charges.reduce((n, usage) => n + (usage[field] ?? 0), 0);
  return {
    turns: events.filter(({ type }) => type === 'turn_end').length,
    inputTokens: add('inputTokens'),
    outputTokens: add('outputTokens'),
    cacheReadTokens: add('cacheReadTokens'),
    cacheWriteTokens: add('cacheWriteTokens'),
    ...(charges.every(({ usd }) => usd !== undefined) && { usd: add('usd') }),
  };
}
