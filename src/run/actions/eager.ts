// Reads that start while their reply still streams. They enter the journal only if that reply does.
import type { ToolSpec } from '../../tools/tool.js';
import { specFor } from '../../tools/toolbox.js';
import type { ToolUse } from '../../util/api.js';
import { Scope } from '../../util/scope.js';
import type { Eager, Session } from '../session.js';
import { invoke, runTool } from './invoke.js';

export const MAX_OVERLAP = 10;

/** For one attempt at one turn. */
export class EarlyReads {
  readonly #session: Session;
  readonly #isStreaming: () => boolean;
  readonly #timers: ReturnType<typeof setTimeout>[] = [];

  constructor(session: Session, isStreaming: () => boolean) {
    this.#session = session;
    this.#isStreaming = isStreaming;
  }

  /** A read may not overtake anything: it starts early only if every call before it does. */
  offer(use: ToolUse, index: number): void {
    const { thread, config } = this.#session;
    const spec = specFor(config.toolbox, use);
    const plain = spec?.effect === 'read' && spec.parallel && !spec.approval && !spec.key && !use.toolset_name;
    if (!plain || index !== this.#timers.length || index >= MAX_OVERLAP || thread.task.wrapUp) return;
    // What has already arrived is read first. If that ends the reply there is nothing to gain, and it may forbid the call.
    this.#timers.push(setTimeout(() => this.#isStreaming() && start(this.#session, spec, use), 0));
  }

  /** Stops the reads that the reply, as it was recorded, does not ask for. */
  end(): void {
    const { eager, thread } = this.#session;
    for (const timer of this.#timers) clearTimeout(timer);
    for (const [id, { scope }] of eager) {
      if (thread.round?.some(({ use }) => use.id === id)) continue;
      scope.stop();
      eager.delete(id);
    }
  }
}

function start(session: Session, spec: ToolSpec, use: ToolUse): void {
  const scope = new Scope(session.scope);
  const run = async (): Eager['done'] => {
    const checked = await scope.race(spec.check(use.input));
    if (checked.problems !== undefined) return undefined;
    session.announce(use, use.input);
    const job = { spec, use, input: checked.value, scope };
    return { ...(await invoke(session, job, (span) => runTool(session, job, span))), until: Date.now() };
  };
  const done = run();
  done.catch(() => undefined).finally(() => scope.close());
  session.eager.set(use.id, { scope, since: Date.now(), done });
}
