// Asks a tool's own code about a call: whether its input is valid, what its key is, and whether it needs approval.
import { type Inspection, isUndecided } from '../../loop/call.js';
import { keyOf } from '../../loop/keys.js';
import { asJson } from '../../loop/results.js';
import { effectOf } from '../../loop/schedule.js';
import type { Call } from '../../loop/state.js';
import { FLAWS, invalidInput, unchecked } from '../../loop/words.js';
import type { ToolSpec } from '../../tools/tool.js';
import { specFor } from '../../tools/toolbox.js';
import { same } from '../../util/json.js';
import { describe } from '../../util/text.js';
import { idOf } from '../family.js';
import type { Session } from '../session.js';

export interface Inspected extends Inspection {
  /** The input as the schema gives it. */
  input?: unknown;
  /** For a sub-agent that keeps its conversation: the name of that conversation. */
  session?: string | undefined;
}

type Needs = Pick<Session, 'agent' | 'thread' | 'user' | 'scope' | 'log'>;

/** With `'key'`, the tool is not asked about approval. */
export async function inspect(session: Needs, call: Call, asks: 'all' | 'key' = 'all'): Promise<Inspected> {
  const { agent, user, scope, log } = session;
  const spec = specFor(agent.toolbox, call.use);
  if (!spec) return {};
  const checked = await scope.race(spec.check(call.input));
  if (checked.problems !== undefined)
    return { refusal: { as: 'invalid', text: call.flaw === 'cut' ? FLAWS.cut : invalidInput(checked.problems) } };
  const input = checked.value;
  try {
    const found: Inspected = { input };
    if (spec.key || spec.agent?.session) Object.assign(found, await keysOf(session, spec, call, input));
    const { approval } = spec;
    if (approval && asks === 'all' && isUndecided(call.state, effectOf(spec))) {
      const progress = (data: unknown): void =>
        log.emit({ type: 'tool_progress', callId: call.id, name: call.use.name, data });
      const ask = (): unknown => approval === true || approval(input, user.context({ callId: call.id, progress }));
      found.needsApproval = Boolean(await user.call(ask));
    }
    const shown = found.needsApproval || call.state.is === 'awaiting_approval' ? asJson(input) : undefined;
    return shown === undefined || same(shown, call.input) ? found : { ...found, parsedInput: shown };
  } catch (error) {
    scope.check();
    return { refusal: { as: 'error', text: unchecked(describe(error)) } };
  }
}

async function keysOf({ thread, user }: Needs, spec: ToolSpec, { use }: Call, input: unknown): Promise<Inspected> {
  const value = keyOf(use.name, await user.call(() => (spec.key ?? spec.agent?.session)?.(input)));
  if (value === undefined) return {};
  if (spec.key) return { key: { value, tool: idOf(spec) } };
  // Two calls cannot carry on one conversation at once, so a session is taken as a key is, within its parent.
  return { session: value, key: { value: JSON.stringify(['session', thread.callId, value]), tool: idOf(spec) } };
}
