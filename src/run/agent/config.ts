// An agent's options, checked once and with their defaults filled in.
import { PLATFORMS, secretsOf } from '../../claude/client.js';
import { checkParams, type Target, targetOf } from '../../claude/target.js';
import type { StoredLimits } from '../../loop/entries.js';
import { type Ceilings, ceilingsOf, DEFAULT_CEILINGS } from '../../loop/limits/limits.js';
import type { Plan } from '../../loop/request/plan.js';
import type { AgentOptions, ContextOptions, Failover, Hooks, Limits, RetryOptions } from '../../options.js';
import { type Check, checkerOf, jsonSchemaOf } from '../../tools/schema.js';
import { type Toolbox, toolboxOf } from '../../tools/toolbox.js';
import { grammarOf } from '../../tools/wire-schema.js';
import { type TextBlock, textOf } from '../../util/api.js';
import { copy, defined, isObject } from '../../util/json.js';
import {
  aFunction,
  aName,
  anArray,
  anObject,
  anything,
  check,
  oneOf,
  positive,
  type Rule,
  type Rules,
  required,
  whole,
  zeroOrMore,
} from '../../util/rules.js';
import { isBlank } from '../../util/text.js';
import { aBudget } from '../request/shared-budget.js';
import { withBuiltInTools } from './built-in-tools.js';

export interface Config extends Pick<AgentOptions, 'name' | 'store' | 'approve' | 'budget'> {
  /** The agent's own, then each failover. */
  targets: [Target, ...Target[]];
  /** The agent's own target, with the model that `beforeRequest` chose. */
  targetFor(model: string): Target;
  toolbox: Toolbox;
  output: (Plan['output'] & { check: Check }) | undefined;
  limits: Ceilings;
  runsCutCalls: boolean;
  context: ContextOptions & Plan['context'];
  cache: Plan['cache'];
  retry: RetryOptions & { attempts: number; backoffMs: number };
  hooks: Hooks;
  secrets: string[];
  /** Its tools are stand-ins, so it may carry on a rehearsal. */
  rehearses?: true;
}

const hasMethods = (value: unknown, ...names: string[]): boolean =>
  isObject(value) && names.every((name) => typeof value[name] === 'function');
const aClient: Rule = [
  'an official SDK client, such as new Anthropic()',
  (value) => isObject(value) && isObject(value.beta) && hasMethods(value.beta.messages, 'create'),
];

const TARGET: Rules<Failover> = {
  client: aClient,
  model: required(aName),
  params: anObject,
  platform: oneOf(...PLATFORMS),
  modelInfo: anObject,
};
const AGENT: Rules<AgentOptions> = {
  ...TARGET,
  name: aName,
  client: required(aClient),
  system: [
    'text or text blocks',
    (value) => typeof value === 'string' || (Array.isArray(value) && value.every(isText)),
  ],
  tools: anArray,
  output: anything,
  limits: anObject,
  budget: aBudget,
  onCutCall: oneOf('reissue', 'run'),
  context: anObject,
  cache: [
    'one of "auto", "5m", "1h", false, or { keepWarmMs }',
    (value) => isObject(value) || oneOf('auto', '5m', '1h', false)[1](value),
  ],
  retry: anObject,
  failover: anArray,
  store: ['a store, such as memoryStore()', (value) => hasMethods(value, 'open')],
  approve: aFunction,
  hooks: anObject,
};
const LIMITS: Rules<Limits> = {
  turns: whole(0),
  timeMs: zeroOrMore,
  tokens: zeroOrMore,
  taskTokens: zeroOrMore,
  usd: zeroOrMore,
  repeats: whole(1),
  wrapUp: oneOf(true, false),
};
const CONTEXT: Rules<ContextOptions> = {
  window: ['a number of tokens', (value) => Number.isFinite(value) && Number(value) > 0],
  distillAt: ['a share of the window, above 0 and up to 1', (value) => positive[1](value) && Number(value) <= 1],
  count: oneOf('auto', 'always', 'never'),
  maxResultChars: whole(1),
  recall: oneOf('auto', true, false),
  toolSearch: ['true, false or a number of tokens', (value) => typeof value === 'boolean' || zeroOrMore[1](value)],
  keepImages: whole(0),
  summarize: aFunction,
};
const RETRY: Rules<RetryOptions> = { attempts: whole(0), idleTimeoutMs: positive, backoffMs: zeroOrMore };
const HOOKS: Rules<Hooks> = {
  beforeInput: aFunction,
  beforeRequest: aFunction,
  remind: aFunction,
  aroundTool: aFunction,
  afterTool: aFunction,
  beforeFinish: aFunction,
};
const PRICES = { input: required(zeroOrMore), output: required(zeroOrMore), cacheRead: zeroOrMore };

const isText = (block: unknown): boolean => isObject(block) && block.type === 'text' && typeof block.text === 'string';

export function configure(options: AgentOptions): Config {
  check(options, AGENT, 'createAgent()');
  const { context = {}, retry = {}, hooks = {}, failover = [], name, store, approve, budget } = options;
  check(context, CONTEXT, 'context');
  check(retry, RETRY, 'retry');
  check(hooks, HOOKS, 'hooks');
  const toolbox = withBuiltInTools(toolboxOf(options.tools ?? []), options);
  const output = options.output === undefined ? undefined : outputOf(options.output);
  const prompt = { system: systemOf(options.system), tools: toolbox.definitions };
  const targets = [options, ...failover].map((given, i) => {
    const owner = i === 0 ? '' : `failover[${i - 1}].`;
    if (i > 0) check(given, TARGET, owner.slice(0, -1));
    checkParams(given.params, `${owner}params`);
    check(given.modelInfo ?? {}, { window: positive, maxOutput: whole(1), prices: anObject }, `${owner}modelInfo`);
    if (given.modelInfo?.prices) check(given.modelInfo.prices, PRICES, `${owner}modelInfo.prices`);
    const { client = options.client, platform = client === options.client ? options.platform : undefined } = given;
    return targetOf(
      { ...given, client, platform, params: copy(given.params) },
      prompt,
      copy(i > 0 ? options.params : {}),
    );
  }) as Config['targets'];
  return {
    name,
    targets,
    targetFor: chosenTargets(targets, prompt),
    toolbox,
    output,
    limits: ceilingsOf(DEFAULT_CEILINGS, storedLimits(options.limits) ?? {}),
    runsCutCalls: options.onCutCall === 'run',
    context: {
      ...context,
      distillAt: context.distillAt ?? 0.75,
      count: context.count ?? 'auto',
      recall: context.recall ?? 'auto',
    },
    cache: cacheOf(options.cache),
    retry: { ...retry, attempts: retry.attempts ?? 5, backoffMs: retry.backoffMs ?? 500 },
    store,
    approve,
    budget,
    hooks,
    secrets: targets.flatMap(({ client }) => secretsOf(client)),
  };
}

/** A model that is also a failover on the same client is taken as it is described there, with its `modelInfo`. */
function chosenTargets(
  [own, ...failovers]: Config['targets'],
  prompt: Pick<Target, 'system' | 'tools'>,
): Config['targetFor'] {
  const { client, platform, params } = own;
  const made = new Map<string, Target>();
  return (model) => {
    const described = failovers.find((other) => other.client === client && other.model === model);
    const target = made.get(model) ?? described ?? targetOf({ client, model, platform }, prompt, params);
    made.set(model, target);
    return target;
  };
}

function cacheOf(cache: AgentOptions['cache'] = 'auto'): Plan['cache'] {
  if (typeof cache !== 'object') return cache === 'auto' ? { keepWarmMs: 0 } : cache;
  check(cache, { keepWarmMs: required(zeroOrMore) }, 'cache');
  return { keepWarmMs: cache.keepWarmMs };
}

function systemOf(system: AgentOptions['system']): string | TextBlock[] | undefined {
  const sendable = typeof system === 'string' ? system : system?.filter(({ text }) => !isBlank(text));
  return sendable && !isBlank(textOf(sendable)) ? copy(sendable) : undefined;
}

function outputOf(given: NonNullable<AgentOptions['output']>): Config['output'] {
  const schema = jsonSchemaOf(given, 'output', 'Use a schema that does, or plain JSON Schema.');
  return { schema, grammar: grammarOf(schema), check: checkerOf(given) };
}

export function storedLimits(limits: Limits | undefined): StoredLimits | undefined {
  if (limits === undefined) return undefined;
  check(limits, LIMITS, 'limits');
  return Object.fromEntries(
    Object.entries(defined(limits)).map(([name, value]) => [name, value === Infinity ? null : value]),
  );
}
