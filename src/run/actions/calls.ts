// Schedules a round: neighbouring parallel calls overlap, and any other runs alone, in the model's order.
import { type Call, openCalls } from '../../loop/state.js';
import { specFor } from '../../tools/toolbox.js';
import { defined } from '../../util/json.js';
import { Interrupt } from '../../util/scope.js';
import type { Session } from '../session.js';
import { runCall } from './call.js';
import { sharedLimitOf } from './delegate.js';
import { MAX_OVERLAP } from './eager.js';
import { vet } from './gates.js';

/** Runs the next call or group of calls. */
export async function runCalls(session: Session): Promise<void> {
  const open = openCalls(session.thread);
  const alone = open.findIndex(
    ({ use }) => specFor(session.config.toolbox, use)?.parallel === false || use.toolset_name,
  );
  const group = open.slice(0, alone < 0 ? open.length : Math.max(1, alone));
  await overlap(session, group);

  const reached = group.map((call) => sharedLimitOf(session, call)).find(Boolean);
  if (reached) session.record({ type: 'end', status: 'limit', ...reached });
  else if (group.some(({ parked }) => parked)) await askAhead(session, open.slice(group.length));
}

/** After a throw no more calls begin, and those under way finish, so that their results are recorded. */
async function overlap(session: Session, calls: readonly Call[]): Promise<void> {
  const queue = calls.filter(({ parked }) => !parked);
  const errors: unknown[] = [];
  const work = async (): Promise<void> => {
    session.track('running', 1);
    for (let call = queue.shift(); call && errors.length === 0; call = queue.shift()) {
      await runCall(session, call).catch((error) => {
        errors.push(error);
        if (!(error instanceof Interrupt)) session.shared.fatal ??= { error };
      });
    }
    session.track('running', -1);
  };
  await (queue.length === 1 ? work() : Promise.all(queue.slice(0, MAX_OVERLAP).map(work)));
  if (errors.length > 0) throw errors[0];
}

/** Nothing runs behind a call that waits, but a person can be asked about all of them at once. */
async function askAhead(session: Session, calls: readonly Call[]): Promise<void> {
  for (const call of calls.filter(({ start, parked }) => !start && !parked)) {
    const vetted = await vet(session, call);
    if (vetted.refusal === undefined && vetted.needsApproval)
      session.record({ type: 'ask', call: call.use.id, reason: 'approval', ...defined({ key: vetted.key }) });
  }
}
