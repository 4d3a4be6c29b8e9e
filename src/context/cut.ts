// Where to cut a history, so that what is kept is whole rounds.
import { trackServerCalls } from '../history/server-calls.js';
import { type Block, blocksOf, type Message } from '../util/api.js';
import { weigh, weighMessages } from './size.js';

export interface Cut {
  /** The index of the first message kept. The length of the history keeps none. */
  from: number;
  /** About how many tokens the cut frees, before a summary is added. */
  frees: number;
}

export interface Room {
  /** The measured size of the messages, against which estimates are scaled. */
  size: number;
  /** Tokens of recent rounds to keep. */
  keep: number;
  /** The latest round is kept beyond `keep`, unless it and what is pinned would pass this. */
  most: number;
}

/** `pinned` blocks survive any cut, so they count as freed by none. */
export function cutOf(messages: readonly Message[], pinned: readonly Block[], room: Room): Cut {
  const pins = new Set(pinned);
  const scale = room.size / Math.max(1, weighMessages(messages).likely);
  const weights = messages.map(
    (message) => weigh(blocksOf(message).filter((block) => !pins.has(block))).likely * scale,
  );
  const total = weights.reduce((a, b) => a + b, 0);
  const starts = roundStarts(messages);
  let cut: Cut = { from: messages.length, frees: total };
  let kept = 0;
  for (let i = messages.length - 1; i > 0; i--) {
    kept += weights[i] ?? 0;
    if (!starts[i]) continue;
    const fits = cut.from === messages.length ? kept + room.size - total <= room.most : kept <= room.keep;
    if (!fits) break;
    cut = { from: i, frees: total - kept };
  }
  return cut;
}

/** A round starts with a reply to the user side, or with user text, and never between a server call and its result. */
export function roundStarts(messages: readonly Message[]): boolean[] {
  const open = new Set<string>();
  return messages.map((message, i) => {
    const before = messages[i - 1]?.role;
    const starts =
      message.role === 'assistant'
        ? before !== 'assistant'
        : message.role === 'user' && before === 'assistant' && blocksOf(message)[0]?.type !== 'tool_result';
    const clear = open.size === 0;
    trackServerCalls(open, blocksOf(message));
    return starts && clear;
  });
}
