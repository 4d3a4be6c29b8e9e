// What stands between a call and its tool: its input, its business key and its approval.
import type { Call } from '../../loop/state.js';
import { AFTER_FAILURE, CUT, invalidInput, MALFORMED, unchecked, unknownTool } from '../../loop/words.js';
import type { Decision } from '../../outcome.js';
import { specFor } from '../../tools/toolbox.js';
import { copy } from '../../util/json.js';
import { describe } from '../../util/text.js';
import type { Session } from '../session.js';
import { checkDecision } from './answer.js';
import type { Job } from './invoke.js';

export type Vetted =
  (Job & { key: string | undefined; needsApproval: boolean; refusal?: undefined }) | { refusal: string };

export async function vet(session: Session, call: Call): Promise<Vetted> {
  const { use, flaw } = call;
  const { toolbox, runsCutCalls } = session.config;
  const { scope } = session;
  const spec = specFor(toolbox, use);
  if (flaw === 'malformed') return { refusal: MALFORMED };
  if (flaw === 'cut' && !runsCutCalls) return { refusal: CUT };
  if (!spec) return { refusal: unknownTool(use.name, [...toolbox.specs.keys()]) };
  if (followsFailure(session, call)) return { refusal: AFTER_FAILURE };
  const checked = await scope.race(spec.check(call.input));
  if (checked.problems !== undefined) return { refusal: flaw === 'cut' ? CUT : invalidInput(checked.problems) };
  const input = checked.value;
  try {
    const own = spec.key?.(input);
    const key =
      own === undefined
        ? undefined
        : JSON.stringify([use.name, String(typeof own === 'object' ? JSON.stringify(own) : own)]);
    const { approval } = spec;
    // A call that was once held for approval stays held, whatever the agent that resumes it would say.
    const undecided = !call.approved && !call.start;
    const asks =
      undecided &&
      (call.asked === 'approval' ||
        (typeof approval === 'function' ? await session.call(() => approval(input)) : approval));
    return { spec, use, input, scope, key, needsApproval: Boolean(asks) };
  } catch (error) {
    scope.check();
    return { refusal: unchecked(describe(error)) };
  }
}

/** A toolset's actions build on each other, so the first failure stops the rest. */
function followsFailure({ thread: { round = [] } }: Session, call: Call): boolean {
  const family = call.use.toolset_name;
  if (!family) return false;
  return round
    .slice(0, round.indexOf(call))
    .some(({ use, result }) => use.toolset_name === family && result && result.kind !== 'ok');
}

/** The earlier call that holds this key, once that has a result or is waiting. If there is none, this call takes it. */
export async function holderOf({ shared, scope }: Session, call: Call, key: string): Promise<Call | undefined> {
  for (;;) {
    const holder = shared.journal.state.keys.get(key);
    if ((holder ?? shared.claims.get(key) ?? call) === call) {
      shared.claims.set(key, call);
      return undefined;
    }
    if (holder?.result || holder?.parked) return holder;
    await scope.race(shared.journal.changed());
  }
}

/** Asks the nearest `approve`, if there is one. */
export async function askApprover(session: Session, { use, input }: Call): Promise<Decision | undefined> {
  let owner: Session | undefined = session;
  while (owner && !owner.config.approve) owner = owner.parent;
  const approve = owner?.config.approve;
  if (!approve) return undefined;
  session.track('asking', 1);
  try {
    const pending = { callId: use.id, name: use.name, input: copy(input), reason: 'approval' } as const;
    const answer = await session.call<unknown>(() => approve({ ...session.hookContext, ...pending }));
    if (typeof answer === 'boolean') return { type: answer ? 'approve' : 'deny' };
    if (answer === undefined || answer === null) return undefined;
    checkDecision(answer, 'What approve returns');
    return answer;
  } finally {
    session.track('asking', -1);
  }
}
