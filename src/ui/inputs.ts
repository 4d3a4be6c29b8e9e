// What a user's message means to a chat: a new task, one that it has already, or one that takes another's place.

import type { StoredEvent } from '../events.js';
import { inputIdOf, messageIdOf, versionOf, withoutVersion } from './ids.js';
import type { InputAsk } from './request.js';
import type { Task } from './tasks.js';

export type Placement = { repeats: Task } | { inputId: string; replaces?: string | undefined };

/** Whether a message can be placed without reading the chat: it is no edit, and no input has had its id. */
export function isPlainlyNew({ intent, inputId }: InputAsk, inputIds: readonly string[]): boolean {
  const messageId = messageIdOf(inputId);
  return intent === 'send' && !inputIds.some((id) => id.startsWith(messageId));
}

/** `repeats` names the task that has answered the message already. Otherwise it starts one, with this `inputId`. */
export function place(
  ask: InputAsk,
  tasks: readonly Task[],
  events: readonly StoredEvent[],
  rewind: boolean,
): Placement {
  const versions = tasks.filter(({ messageId }) => messageId === messageIdOf(ask.inputId));
  const same = versions.findLast((task) => saysTheSame(task, ask));
  if (same && (!rewind || isRedelivery(ask, same, tasks))) return { repeats: same };
  if (!rewind) return { inputId: ask.inputId };
  const replaced = versions.find(({ rewound }) => !rewound) ?? firstAfterRejection(ask, tasks, events);
  return { inputId: same ? versionOf(ask.inputId, versions.length + 1) : ask.inputId, replaces: replaced?.inputId };
}

/** After a reload the page has the stored content, which differs from what it sent if `beforeInput` replaced that. */
function saysTheSame({ inputId = '', messageId, content }: Task, ask: InputAsk): boolean {
  return withoutVersion(inputId) === ask.inputId || inputIdOf(messageId, content) === ask.inputId;
}

/** Tells a request that came twice from a person who asks for the same words to be answered again. */
function isRedelivery({ intent }: InputAsk, same: Task, tasks: readonly Task[]): boolean {
  switch (intent) {
    case 'send':
      return true;
    case 'edit':
      return same === tasks.at(-1);
    case 'regenerate':
      return false;
    case 'unknown':
      return !same.rewound;
  }
}

/** A rejected message has no task. When it is edited, the page still drops the messages that came after it. */
function firstAfterRejection(ask: InputAsk, tasks: readonly Task[], events: readonly StoredEvent[]): Task | undefined {
  if (ask.intent === 'send') return undefined;
  const rejection = events.findIndex(
    (event) => event.type === 'input_rejected' && messageIdOf(event.inputId ?? '') === messageIdOf(ask.inputId),
  );
  if (rejection < 0) return undefined;
  const later = new Set(events.slice(rejection));
  return tasks.find(({ rewound, events: [input] }) => !rewound && later.has(input as StoredEvent));
}
