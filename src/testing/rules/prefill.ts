import { asObject, asString, isServerCall, isServerResult, reject } from '../wire.js';
import type { Subject } from './subject.js';

/** A request may end with an assistant turn only to go on with a paused one, or on an older model. */
export function checkPrefill({ body, turns, model, served, counting }: Subject): void {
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
