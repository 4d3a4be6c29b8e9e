// How a page's message ids and a run's input ids name each other. Stored chats depend on these forms.
import type { Block } from '../util/api.js';
import { clip, fingerprint } from '../util/text.js';

/** An edited message keeps its id, and is a new input all the same, so the content is part of the input's id. */
export const inputIdOf = (messageId: string, content: readonly Block[]): string =>
  `${clip(messageId, 100)}:${fingerprint(JSON.stringify([messageId, content]))}`;

/** For a message that is sent again on purpose, as when it is regenerated, or edited back to what it once said. */
export const versionOf = (inputId: string, version: number): string => `${inputId}#${version}`;

export const withoutVersion = (inputId: string): string => inputId.replace(/(?<=:[0-9a-f]{16})#\d+$/, '');

/** An input that did not come from a page lends its whole id to its message. */
export const messageIdOf = (inputId: string): string => withoutVersion(inputId).replace(/:[0-9a-f]{16}$/, '');

/** The same on every delivery, so that a reply which is sent again replaces the page's copy of it. */
export const replyIdOf = (runId: string, inputId: string): string =>
  `reply-${fingerprint(JSON.stringify([runId, inputId]))}`;
