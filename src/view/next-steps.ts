// How a run ended, and the commands that carry it on. The terminal prints them, and the report offers them to copy.
import type { Decision, LimitName, Pending, Usage } from '../outcome.js';
import { isObject } from '../util/json.js';
import { shellWord, toJson } from './escape.js';
import { type Ending, needOf } from './format.js';
import type { StoredRun } from './stored-run.js';
import type { ReachedLimit, Story } from './turns.js';

/** Text to copy, in which the user must fill each blank in. */
export type Template = (string | { blank: string })[];

export interface Step {
  label: string;
  /** Absent where no flag can take the step. */
  command: Template | undefined;
  /** The same step, as a program takes it. */
  code: Template;
}

/** The choices for one call that waits, or else for the run. */
export interface Choice {
  call?: Omit<Pending, 'reason'> & { need: string; data?: unknown };
  steps: Step[];
}

export interface StoredEnding extends Ending {
  reached?: ReachedLimit | undefined;
  overdue?: StoredRun['overdue'];
  /** A program started the run, so a command must be told where its agent is. */
  needsAgent?: boolean;
}

export function endingOf({ run, thread, tasks }: Story): StoredEnding & { usage: Usage } {
  const metadata = tasks.at(-1)?.metadata;
  return {
    ...run,
    reached: run.limit && thread.items.findLast((item) => item.type === 'end')?.reached,
    needsAgent: !(isObject(metadata) && isObject(metadata.stopwise)),
  };
}

const [VALUE, TEXT, TASK] = [{ blank: 'VALUE' }, { blank: 'TEXT' }, { blank: 'TASK' }];

/** `least` is what to suggest when the limit was too low for even one request. */
const LIMITS: Partial<Record<LimitName, { flag?: string; blank: string; least: number }>> = {
  turns: { flag: '--max-turns', blank: 'N', least: 2 },
  tokens: { flag: '--max-tokens', blank: 'N', least: 100_000 },
  taskTokens: { blank: 'N', least: 20_000 },
  usd: { flag: '--max-usd', blank: 'DOLLARS', least: 0.5 },
  timeMs: { flag: '--timeout', blank: 'TIME', least: 60_000 },
};

export interface Shell {
  /** The words that run the command line. */
  program: string;
  /** Those that another command would need again. */
  flags: string[];
}

export function choicesOf(id: string, ending: StoredEnding, shell: Shell): Choice[] {
  const { status, pending = [], deferred = [], overdue = [] } = ending;
  const steps = stepsFor(id, ending, shell);
  const forCalls = [
    ...pending.map((call) => ({
      call: { ...call, need: needOf(call) },
      steps: call.reason === 'approval' ? steps.approval(call.callId) : steps.outcome(call.callId),
    })),
    ...[...deferred, ...overdue].map((call) => ({
      call: { ...call, need: 'waits for its result' },
      steps: steps.result(call.callId),
    })),
  ];
  if (status === 'running') return forCalls;
  // A model that goes round in circles would only do so again if it were resumed, so it needs to be told something.
  if (status === 'truncated' || status === 'refused' || ending.limit === 'repeats')
    return [...forCalls, { steps: [steps.askAgain()] }];
  // No flag raises a shared budget. The program that made it must.
  if (ending.reached?.budget !== undefined) return [{ steps: [steps.carryOn('Once it is raised')] }, ...forCalls];
  if (ending.limit && ending.limit in LIMITS) return [{ steps: [steps.raise(ending.limit)] }, ...forCalls];
  const carriesOn = status !== 'completed' && pending.every((call) => call.laterMessages) && deferred.length === 0;
  return carriesOn ? [{ steps: [steps.carryOn()] }, ...forCalls] : forCalls;
}

function stepsFor(id: string, { reached, needsAgent }: StoredEnding, { program, flags }: Shell) {
  const wordsOf = (given: string[]): Template => [
    ...given.map((flag) => ` ${shellWord(flag)}`),
    ...(needsAgent ? [' --agent ', { blank: 'MODULE' }] : []),
  ];
  const command = (...own: Template): Template =>
    id.startsWith('-')
      ? [`${program} resume`, ...own, ...wordsOf(flags), ` -- ${shellWord(id)}`]
      : [`${program} resume ${shellWord(id)}`, ...own, ...wordsOf(flags)];
  const code = (...options: Template): Template => [`await agent.resume(${toJson(id)}, { `, ...options, ' })'];
  const decide = (
    label: string,
    callId: string,
    flag: string,
    type: Decision['type'],
    value?: Template[number],
  ): Step => {
    const fields = value ? [', value: ', value, flag === '--error' ? ', isError: true' : ''] : [];
    return {
      label,
      command: command(` ${flag} ${shellWord(callId)}`, ...(value ? ['=', value] : [])),
      code: code(`decisions: { ${toJson(callId)}: { type: "${type}"`, ...fields, ' } }'),
    };
  };

  return {
    approval: (callId: string): Step[] => [
      decide('To run it', callId, '--approve', 'approve'),
      decide('To refuse it', callId, '--deny', 'deny'),
    ],
    outcome: (callId: string): Step[] => [
      decide('If it did', callId, '--result', 'result', VALUE),
      decide('If it did not', callId, '--not-run', 'not_run'),
    ],
    result: (callId: string): Step[] => [
      decide('To give it', callId, '--result', 'result', VALUE),
      decide('If it failed', callId, '--error', 'result', TEXT),
    ],
    carryOn: (label = 'To carry on'): Step => ({
      label,
      command: command(),
      code: [`await agent.resume(${toJson(id)})`],
    }),
    raise(limit: LimitName): Step {
      const { flag, blank = 'N' } = LIMITS[limit] ?? {};
      const higher = reached && raised(reached);
      const typed = limit === 'timeMs' && higher ? `${higher / 1000}s` : String(higher);
      return {
        label: 'To carry on',
        command: flag ? command(` ${flag} `, higher ? typed : { blank }) : undefined,
        code: code(`limits: { ${limit}: `, higher ? String(higher) : { blank }, ' }'),
      };
    },
    askAgain: (): Step => ({
      label: 'To ask differently',
      // That is a new task, to which consent does not pass.
      command: [
        `${program} run --id ${shellWord(id)}`,
        ...wordsOf(flags.filter((flag) => !/^--(no-)?yes$/.test(flag))),
        ' ',
        TASK,
      ],
      code: ['await agent.run(', TASK, `, { id: ${toJson(id)} })`],
    }),
  };
}

/** Twice the limit, or more if the next request needs it, as a round figure. */
export function raised({ name, ceiling = 0, used = 0, next }: ReachedLimit): number {
  const least = LIMITS[name]?.least ?? 0;
  const higher = Math.max(2 * (ceiling || used), used + 2 * next, used > 0 && name !== 'timeMs' ? 0 : least);
  const step = Math.max(name === 'usd' ? 0.01 : 1, 10 ** Math.floor(Math.log10(higher) - 1));
  return Number((Math.ceil(higher / step - 1e-9) * step).toFixed(2));
}
