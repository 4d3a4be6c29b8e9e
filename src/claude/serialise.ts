// Every turn sends the whole history again, and writing it out as JSON would be most of a long run's CPU time.
import type { Body, Message } from '../util/api.js';
import { omit } from '../util/json.js';
import { type Client, platformOf } from './client.js';

/** A message is never changed once it is in a history: an edit makes a new one. */
const written = new WeakMap<Message, string>();

/** Below this, keeping the text costs more memory than it saves time. */
const LONG = 24;

/** The body as the SDK would write it, or nothing where the SDK must: cloud clients rewrite the object. */
export function serialise(client: Client, body: Body): string | undefined {
  if (body.messages.length < LONG || body.output_format || platformOf(client) !== 'anthropic' || !('models' in client))
    return undefined;
  // The SDK sends these three as headers.
  const rest = JSON.stringify(omit(body, 'messages', 'betas', 'user_profile_id', 'workspace_id'));
  // Appending copies nothing until the whole is read, where `join` would copy it one more time.
  let json = `${rest.slice(0, -1)},"messages":`;
  body.messages.forEach((message, i) => {
    if (!written.has(message)) written.set(message, JSON.stringify(message));
    json += `${i === 0 ? '[' : ','}${written.get(message)}`;
  });
  return `${json}]}`;
}
