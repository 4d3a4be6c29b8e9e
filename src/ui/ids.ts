// How a page's message ids and a run's input ids name each other. Stored chats depend on these forms.
import { fingerprint } from '../util/text.js';
import type { TaskName } from '../view/excerpt.js';

/**
 * An edited message keeps its id, and is a new input all the same, so an input's id ends in a version. The first is
 * the same on every delivery. None is made from the message's words, since a guard may have taken some of those out.
 */
export function newInputId(messageId: string, isFirst: boolean): string {
  return `${messageId}:${isFirst ? '0'.repeat(16) : fingerprint(crypto.randomUUID())}`;
}

/** An input that did not come from a page lends its whole id to its message. Format 2 could add a `#` and a count. */
export const messageIdIn = (inputId: string): string => inputId.replace(/:[0-9a-f]{16}(#\d+)?$/, '');

const nameOf = ({ inputId, number }: TaskName): string => inputId ?? `input-${number}`;

export const messageIdOf = (task: TaskName): string => messageIdIn(nameOf(task));

/** The same on every delivery, so that a reply which is sent again replaces the page's copy of it. */
export function replyIdOf(runId: string, task: TaskName | string): string {
  return `reply-${fingerprint(JSON.stringify([runId, typeof task === 'string' ? task : nameOf(task)]))}`;
}

/** Whether a message had its id from here, as against one that a page made itself. */
export const isReplyId = (id: string): boolean => /^reply-[0-9a-f]{16}$/.test(id);
export const isUnnamedInput = (id: string): boolean => /^input-\d+$/.test(id);
