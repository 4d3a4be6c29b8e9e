// A task's own images and documents. Any other can become a note, but without one of these the model would make its
// answer up, so the task fails instead. To the next task they are like any others.
import type { Placed } from '../../history/changes.js';
import { nameOfMedia } from '../../history/media.js';
import { type Block, isMedia } from '../../util/api.js';
import { same } from '../../util/json.js';
import type { Thread } from '../state.js';
import { type Action, record } from './plan.js';

/** Its place in the input, which is pinned first, or -1. A repair may have copied the block. */
const indexOf = ({ task }: Thread, block: Block): number =>
  isMedia(block) || block.type === 'container_upload' ? task.brief.pinned.findIndex((own) => same(own, block)) : -1;

export const isAttachment = (thread: Thread, { block, path }: Placed): boolean =>
  path.length === 2 && indexOf(thread, block) >= 0;

/** `what` names the attachment, and says what is wrong with it. */
export const unreadable = (what: string): Action =>
  record({ type: 'end', status: 'failed', error: { code: 'unreadable_input', message: cannotBeRead(what) } });

export function cannotBeRead(what: string): string {
  return `The task's own attachment cannot be read. ${what.replace(/[.\s]*$/, '.')} Send it again, or send a message without it.`;
}

const MOST_NAMED = 5;

/** For attachments of which one or more are at fault. */
export function unreadableAmong(thread: Thread, suspects: readonly Placed[], why: string): Action {
  const indexes = [...new Set(suspects.map(({ block }) => indexOf(thread, block)))].sort((a, b) => a - b);
  const names = indexes.slice(0, MOST_NAMED).map((i) => nameOfMedia(thread.task.brief.pinned[i] as Block, i));
  if (indexes.length > MOST_NAMED) names.push(`one of ${indexes.length - MOST_NAMED} more`);
  return unreadable(`It is ${names.join(' or ')}: ${why}`);
}
