// The edit that answers each repairable rejection.
import type { Fault } from '../claude/errors.js';
import { flatten } from '../history/blocks.js';
import { withoutStaleReferences } from '../history/edits.js';
import { mediaIn, type PlacedMedia } from '../history/media.js';
import { repairWithin } from '../history/repair.js';
import { nameOf } from '../tools/toolbox.js';
import { blocksOf, type Message, type ResultBlock, textBlock, withBlocks } from '../util/api.js';
import { same } from '../util/json.js';
import { dropContainer, dropMedia, dropThinking, splice } from './edits.js';
import { type Fact, notice } from './entries.js';
import { lacks, type Plan, usesGrammar } from './plan.js';
import type { Thread } from './state.js';

/** In a row. */
export const MAX_REPAIRS = 4;

/** `NaN` when the text has no such figure, so that every comparison with it is false. */
export const figureIn = (text: string, pattern: RegExp): number => Number(pattern.exec(text)?.[1]?.replaceAll(',', ''));

/** No facts means that nothing here would change the request. */
export function repair(thread: Thread, plan: Plan, { cure, message }: Fault): Fact[] {
  const { messages, task } = thread;
  const media = mediaIn(messages);
  switch (cure) {
    case 'thinking':
      return dropThinking(thread, `the API rejected it: ${message}`);
    case 'container':
      return thread.container ? dropContainer(thread) : [];
    case 'media':
      return dropMedia(plan, rejectedMedia(media, message, task.strikes.repair), 'the API rejected it');
    case 'bytes': {
      const oldest = media.slice(0, task.strikes.repair < 2 ? Math.ceil(media.length / 2) : undefined);
      return dropMedia(plan, oldest, 'the request was too large');
    }
    case 'history': {
      const declared = new Set(plan.target.tools.map(nameOf));
      const sound = withoutStaleReferences(repairWithin(messages, plan.target.media).messages, (name) =>
        declared.has(name),
      );
      const mended = splice(thread, plan, sound);
      const facts = mended.length > 0 ? mended : splice(thread, plan, withPlainBlock(messages, message));
      const told = notice('history_repaired', `The history was repaired, because the API rejected it: ${message}`);
      return facts.length > 0 ? [...facts, told] : [];
    }
    case 'distill': {
      // Older models count `max_tokens` against the window, so output gets the part of it above the threshold.
      const window = figureIn(message, /\d \+ \d+ > (\d+)/);
      const maxOutput = Math.max(1024, Math.floor(window * (1 - plan.context.distillAt)));
      const fits =
        figureIn(message, /(\d+) \+ \d+ >/) + maxOutput <= window && task.route.learned.maxOutput === undefined;
      const told = notice(
        'unsupported',
        `max_tokens was lowered to ${maxOutput}, to fit in the window beside the input.`,
      );
      return fits ? [{ type: 'adjust', window, maxOutput }, told] : [];
    }
    case 'max_tokens': {
      const maxOutput = figureIn(message, /max_tokens: \d+ > (\d+)/);
      const told = notice(
        'unsupported',
        `max_tokens was lowered to ${maxOutput}, which is the most that this model takes.`,
      );
      return maxOutput < (task.route.learned.maxOutput ?? Infinity) ? [{ type: 'adjust', maxOutput }, told] : [];
    }
    case 'task_budget':
    case 'format':
    case 'cache': {
      const budgeted = plan.budgets[0].limits.taskTokens < Infinity;
      const sent = { task_budget: budgeted, format: usesGrammar(thread, plan), cache: true }[cure];
      const told = notice(
        'unsupported',
        `The request is sent again without its ${cure}, which the API rejected: ${message}`,
      );
      return sent && !lacks(thread, plan, cure) ? [{ type: 'adjust', off: cure }, told] : [];
    }
    default:
      return [];
  }
}

const pathIn = (message: string): (string | undefined)[] =>
  /messages\.(\d+)\.content\.(\d+)(?:\.tool_result)?(?:\.content\.(\d+))?/.exec(message)?.slice(1) ?? [];

/** The block that the message names. If it names none, the likeliest of the latest; after that, all. */
function rejectedMedia(media: readonly PlacedMedia[], message: string, tries: number): PlacedMedia[] {
  const path = pathIn(message);
  const named = media.filter(
    (placed) => path.length > 0 && path.every((step, i) => !step || Number(step) === placed.path[i]),
  );
  const suspects = /download/i.test(message) ? media.filter(({ block }) => block.source.type === 'url') : media;
  if (tries >= MAX_REPAIRS - 1) return [...suspects];
  return named.length > 0 ? named : suspects.filter((placed) => placed.path[0] === suspects.at(-1)?.path[0]);
}

/** For a rule that the loop does not know: the user-side block that the message names, as plain text. */
function withPlainBlock(messages: readonly Message[], complaint: string): readonly Message[] {
  // Pairing errors count turns and not messages, so their paths do not index the history.
  const [m, b] = /`tool_(use|result)/.test(complaint) ? [] : pathIn(complaint).map(Number);
  const message = messages[m ?? -1];
  const block = message?.role === 'user' ? blocksOf(message)[b ?? -1] : undefined;
  if (!message || !block) return messages;
  const plain =
    block.type === 'tool_result'
      ? { ...block, content: flatten(block.content ?? '') }
      : textBlock(flatten([block as ResultBlock]));
  return same(plain, block)
    ? messages
    : messages.with(m as number, withBlocks(message, blocksOf(message).with(b as number, plain)));
}
