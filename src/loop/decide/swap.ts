// An agent that takes over may have guards of its own, which can change what the user has already said.
import { withoutThinking } from '../../history/edits.js';
import { type Block, blocksOf, withBlocks } from '../../util/api.js';
import { same } from '../../util/json.js';
import type { Fact } from '../entries.js';
import { replace } from '../fold/transcript.js';
import type { Thread } from '../state.js';

type Swaps = Fact<'swap'>['swaps'];

export function swapsFrom(was: readonly Block[], is: readonly Block[]): Swaps {
  const isPaired = was.length === is.length;
  return was
    .map((block, i) => ({ was: block, is: isPaired ? is.slice(i, i + 1) : i === 0 ? [...is] : [] }))
    .filter((each) => !same([each.was], each.is));
}

export function swap(thread: Thread, { swaps, unbind }: Fact<'swap'>): void {
  const { brief } = thread.task;
  const swapped = (blocks: readonly Block[]): Block[] =>
    blocks.flatMap((block) => swaps.find(({ was }) => same(was, block))?.is ?? [block]);
  brief.said = brief.said.map(swapped);
  brief.pinned = swapped(brief.pinned);
  thread.inbox.blocks = swapped(thread.inbox.blocks);
  const messages = thread.messages.map((message) =>
    message.role === 'user' ? withBlocks(message, swapped(blocksOf(message))) : message,
  );
  replace(thread, unbind ? withoutThinking(messages) : messages);
}
