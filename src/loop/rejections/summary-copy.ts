// A request for a summary carries the history too, so the API can reject it for the same causes as a turn. Those rounds
// are about to go anyway, so the repair is made to the request's own copy of them, and the history is left alone.
import type { Cure } from '../../claude/causes.js';
import type { Fault } from '../../claude/errors.js';
import { blocksIn, type Placed, withChanges } from '../../history/changes.js';
import { withoutThinking } from '../../history/edits.js';
import { replaceBlocks, type StandIn } from '../../history/stand-ins.js';
import { isMedia, type Message } from '../../util/api.js';
import { same } from '../../util/json.js';
import { citedBlocks, namedBlocks, perishables } from './suspects.js';

const ABOUT_CONTENT = new Set<Cure | undefined>(['history', 'thinking', 'media', 'urls', 'bytes', 'documents']);
/** After this many, a list of the steps stands in for the summary. */
const MAX_REJECTIONS = 4;

/** The messages to send after the `count`th rejection, or `undefined` if nothing is left to try. */
export function plainerCopy(messages: Message[], rejection: Fault, count: number): Message[] | undefined {
  if (!ABOUT_CONTENT.has(rejection.cure) || count >= MAX_REJECTIONS) return undefined;
  // Thinking may be bound to what is replaced, and a summary has little use for it.
  const replacing = (blocks: Placed[], by: StandIn): Message[] =>
    withoutThinking(withChanges(messages, replaceBlocks(messages, blocks, by)));
  const named = namedBlocks(messages, rejection);
  const media = blocksIn(messages).filter(({ block }) => isMedia(block));
  const copies = [
    ...(count < MAX_REJECTIONS - 1 ? [replacing(named, 'words')] : []),
    replacing([...named, ...media, ...perishables(messages), ...citedBlocks(messages)], 'words'),
    replacing(named, 'note'),
  ];
  return copies.find((copy) => !same(copy, messages));
}
