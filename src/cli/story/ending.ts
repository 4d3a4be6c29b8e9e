// How a stored run stands, with what its story knows beyond `readRun`.
import type { Pending, Usage } from '../../outcome.js';
import { isObject } from '../../util/json.js';
import type { StoredEnding } from '../next-steps.js';
import { editOf, fateOf } from './calls.js';
import type { Story } from './story.js';

export function endingOf({ run, thread, calls }: Story): StoredEnding & { usage: Usage } {
  // `readRun` lists an interrupted write as pending only after a resume has found it. An idempotent call is repeated.
  const listed = new Set(run.pending.map(({ callId }) => callId));
  const inDoubt = [...calls.values()]
    .filter((call) => call.effect === 'write' && !call.result && fateOf(call) === 'unknown' && !listed.has(call.id))
    .map((call): Pending => {
      const input = editOf(call)?.input ?? call.input;
      return { callId: call.id, name: call.name, input, reason: 'unknown_outcome' };
    });
  const task = thread.items.findLast((item) => item.type === 'input' && item.from === 'task');
  const metadata = task?.type === 'input' ? task.metadata : undefined;
  return {
    ...run,
    pending: [...inDoubt, ...run.pending],
    reached: run.limit && thread.items.findLast((item) => item.type === 'end')?.reached,
    needsAgent: !(isObject(metadata) && isObject(metadata.stopwise)),
  };
}
