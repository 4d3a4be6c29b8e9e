// Which role may stand where.

import { asObject, asString, isServerCall, isServerResult, reject } from '../wire.js';
import type { Subject } from './subject.js';

export function checkOrder(subject: Subject): void {
  checkSystemMessages(subject);
  checkPrefill(subject);
}

function checkSystemMessages({ turns, model }: Subject): void {
  turns.forEach(({ role, message }, index) => {
    if (role !== 'system') return;
    if (model.lacks.has('systemRole')) reject("role 'system' is not supported on this model");
    const before = turns[index - 1];
    const closing = before?.blocks.at(-1)?.block;
    if (before?.role !== 'user' && !(closing && isServerResult(closing))) {
      reject(
        `messages.${message}: role 'system' must follow a 'user' message or an 'assistant' message ending in a server tool result`,
      );
    }
    if (turns[index + 1]?.role === 'user') {
      reject(`messages.${message}: role 'system' must precede an 'assistant' message or end the array`);
    }
  });
}

function checkPrefill({ body, turns, model, served, counting }: Subject): void {
  const turn = turns.at(-1);
  if (turn?.role !== 'assistant') return;
  const content = turn.blocks.map(({ block }) => block);
  const final = content.at(-1);
  const paused =
    served.hasPaused(content) ||
    (final && (isServerCall(final) || isServerResult(final) || final.type === 'compaction'));
  if (!paused && !counting) {
    if (model.lacks.has('prefill')) {
      reject('This model does not support assistant message prefill. The conversation must end with a user message.');
    }
    if (asObject(body.output_config).format)
      reject('Prefilling the assistant message is not supported with an output format.');
  }
  if (/\s/.test(asString(final?.text).slice(-1))) {
    reject('messages: final assistant content cannot end with trailing whitespace');
  }
}
