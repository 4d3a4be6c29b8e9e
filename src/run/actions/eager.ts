// Reads that start while their reply still streams. They enter the journal only if that reply does.
import { specFor } from '../../tools/toolbox.js';
import type { ToolUse } from '../../util/api.js';
import { Scope } from '../../util/scope.js';
import type { Eager, Session } from '../session.js';
import { invoke, runTool } from './invoke.js';

export const MAX_OVERLAP = 10;

/** A read may not overtake anything: it starts early only if every call before it has. */
export function startEager(session: Session, use: ToolUse, index: number, isStreaming: () => boolean): void {
  const { eager, thread, config } = session;
  const spec = specFor(config.toolbox, use);
  const plain = spec?.effect === 'read' && spec.parallel && !spec.approval && !spec.key && !use.toolset_name;
  if (!plain || index !== eager.size || index >= MAX_OVERLAP || thread.task.wrapUp) return;
  const scope = new Scope(session.scope);
  const run = async (): Eager['done'] => {
    const checked = await scope.race(spec.check(use.input));
    // If the reply is already over there is nothing to gain, and its stop reason may forbid the call.
    if (checked.problems !== undefined || !isStreaming()) return undefined;
    session.announce(use, use.input);
    const job = { spec, use, input: checked.value, scope };
    return { ...(await invoke(session, job, (span) => runTool(session, job, span))), until: Date.now() };
  };
  const done = run();
  done.catch(() => undefined).finally(() => scope.close());
  eager.set(use.id, { scope, since: Date.now(), done });
}

/** Stops the reads of a reply that was not kept. */
export function dropEager({ eager, thread }: Session): void {
  for (const [id, { scope }] of eager) {
    if (thread.round?.some(({ use }) => use.id === id)) continue;
    scope.stop();
    eager.delete(id);
  }
}
