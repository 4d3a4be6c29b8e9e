import type { BetaClientToolUnion, BetaTool } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import { invalidOption } from '../errors.js';
import type { Decision, FinalCall } from '../outcome.js';
import type { Block, Message, ToolDefinition, ToolUse } from '../util/api.js';
import { copy, defined, isObject, omit } from '../util/json.js';
import { aFunction, anything, aString, check, oneOf, positive, type Rules, required } from '../util/rules.js';
import type { Later } from './later.js';
import type { Content } from './results.js';
import { type Runnable, runnableParts } from './runnable.js';
import { type Check, checkerOf, type Infer, type JsonSchema, jsonSchemaOf, type Schema } from './schema.js';
import { closed } from './unknown-properties.js';
import { grammarOf, inputSchemaOf } from './wire-schema.js';

export type Effect = 'read' | 'idempotent' | 'write';

export interface ToolContext<Deps = unknown> {
  /** Aborts on the tool's timeout, the task's deadline and the caller's signal. */
  signal: AbortSignal;
  /** The same each time this call is repeated, so it serves as an idempotency key. */
  callId: string;
  runId: string;
  deps: Deps;
  /** Emits a `tool_progress` event. It is not stored, and the model does not see it. */
  progress(data: unknown): void;
}

/** A key may be made of several parts. A call has none if its key, or every part of it, is `undefined` or null. */
type Key = string | number | bigint | readonly unknown[] | { readonly [part: string]: unknown } | null | undefined;

type Recovered = Extract<Decision, { type: 'result' | 'not_run' }> | undefined;

/** How the loop treats a tool. */
export interface ToolPolicy<Input = unknown, Deps = unknown> {
  /**
   * `'read'` may start while the reply still streams, and may be repeated. `'idempotent'` may be repeated with the same
   * `callId`. `'write'` runs at most once. Default: `'write'`.
   */
  effect?: Effect | undefined;
  /** Whether it overlaps with neighbouring parallel calls, ten at a time. Default: true for a read. */
  parallel?: boolean | undefined;
  /** In milliseconds. The loop moves on even if the tool ignores its signal. Default: ten minutes. */
  timeoutMs?: number | undefined;
  /** Whether a person must agree before a call runs. Default: false. */
  approval?: boolean | ((input: Input, context: ToolContext<Deps>) => boolean | PromiseLike<boolean>) | undefined;
  /**
   * How long a call may wait, in milliseconds. After that one that awaits approval is denied, a deferred read fails,
   * and a deferred call with effects becomes overdue. A write in doubt never expires. Default: no limit.
   */
  expiresMs?: number | undefined;
  /**
   * Asked before each turn, and again before a call starts in a resumed task. The model is not offered a tool that is
   * off, and a call to one never runs. Default: on.
   */
  enabled?:
    | ((context: {
        deps: Deps;
        runId: string;
        turn: number;
        readonly messages: Message[];
      }) => boolean | PromiseLike<boolean>)
    | undefined;
  /** Whether a success completes the task, at the end of its round and with no further request. Default: false. */
  final?: boolean | undefined;
  /**
   * A business key. A later call with that key does not run. It gets the first one's result, or an error if its input
   * is another. Default: none.
   */
  key?: ((input: Input) => Key | PromiseLike<Key>) | undefined;
  /** Finds out whether an interrupted call happened. Say `not_run` only if it can no longer land. Default: none. */
  recover?:
    | ((input: Input, context: ToolContext<Deps>) => Recovered | PromiseLike<Recovered> | void | PromiseLike<void>)
    | undefined;
  /** For a tool that is rightly called again and again with one result: `limits.repeats` skips it. Default: false. */
  polls?: boolean | undefined;
}

type ApiFields = Omit<BetaTool, 'name' | 'description' | 'input_schema' | 'type'>;

export interface ToolOptions<S extends Schema = Schema, Deps = unknown, Value = unknown>
  extends ToolPolicy<Infer<S>, Deps>,
    ApiFields {
  /** Up to 64 letters, digits, `_` and `-`. */
  name: string;
  description: string;
  /** It types `run`, and every call is validated against it. */
  input: S;
  /** What the model sees, for an `input` that yields no JSON Schema. Default: from `input`. */
  jsonSchema?: object | undefined;
  /** Returns text, a value to send as JSON, `content([...])` or `later()`. What it throws becomes an error result. */
  run: (input: Infer<S>, context: ToolContext<Deps>) => Value;
}

/** A tool as the loop holds it. */
export interface ToolSpec extends ToolPolicy {
  definition: ToolDefinition;
  effect: Effect;
  parallel: boolean;
  timeoutMs: number;
  check: Check;
  run(input: unknown, context: ToolContext, use: ToolUse): unknown;
  /** The loop drives this in place of `run`. */
  agent?: SubAgent;
  /** Gives the configuration of the agent that takes over. */
  handoff?(): unknown;
  /** The loop answers the call itself, in place of `run`. */
  builtIn?: 'recall' | 'toolSearch';
  /** The same, if it was given as an agent and not as a function, which may name one that is not made yet. */
  successor?: unknown;
}

export interface SubAgent {
  config: unknown;
  prompt(input: unknown): string | readonly Block[] | PromiseLike<string | readonly Block[]>;
  session: ((input: unknown) => unknown) | undefined;
}

export interface Tool<in Deps = unknown> {
  readonly name: string;
  readonly description: string;
  /** Private to stopwise. */
  readonly '~stopwise': { readonly needs?: (deps: Deps) => void };
}

/** A tool that completes the task, with the type of `outcome.final`. */
export interface FinalTool<in Deps = unknown, out Final = FinalCall> extends Tool<Deps> {
  /** Private to stopwise. */
  readonly '~final': Final;
}

/** What `outcome.final` holds of a value that `run` returns. A decision may answer a deferred call with anything. */
type Returned<Value> = Value extends Later | Content ? unknown : Value;

export const POLICY: Rules<ToolPolicy> = {
  effect: oneOf('read', 'idempotent', 'write'),
  parallel: oneOf(true, false),
  timeoutMs: positive,
  approval: ['true, false or a function', (value) => typeof value === 'boolean' || typeof value === 'function'],
  expiresMs: positive,
  enabled: aFunction,
  final: oneOf(true, false),
  key: aFunction,
  recover: aFunction,
  polls: oneOf(true, false),
};

const API_FIELDS: Rules<ApiFields> = {
  allowed_callers: anything,
  cache_control: anything,
  defer_loading: anything,
  eager_input_streaming: anything,
  input_examples: anything,
  strict: anything,
};

function isPlainFunction(value: unknown): boolean {
  return typeof value === 'function' && !Object.prototype.toString.call(value).includes('Generator');
}

const OPTIONS: Rules<ToolOptions> = {
  name: required([
    '1 to 64 letters, digits, _ or -',
    (value) => typeof value === 'string' && /^[\w-]{1,64}$/.test(value),
  ]),
  description: required(aString),
  input: required(['a schema', (value) => isObject(value) || typeof value === 'function']),
  jsonSchema: ['a JSON Schema', isObject],
  run: required(['a function, and not a generator (report progress with context.progress)', isPlainFunction]),
  ...POLICY,
  ...API_FIELDS,
};

/** Defines a tool. */
export function tool<
  const S extends Schema,
  Deps = unknown,
  Value = unknown,
  const Name extends string = string,
  const IsFinal extends boolean | undefined = boolean | undefined,
>(
  options: ToolOptions<S, Deps, Value> & { name: Name; final?: IsFinal },
): [IsFinal] extends [true] ? FinalTool<Deps, FinalCall<Name, Infer<S>, Returned<Awaited<Value>>>> : Tool<Deps>;
/** Sets the loop's options on one of the SDK's runnable tools. */
export function tool<Input = unknown, Deps = unknown>(
  runnable: BetaClientToolUnion & Runnable<Input>,
  options?: ToolPolicy<Input, Deps> & ApiFields,
): Tool<Deps>;
export function tool(first: unknown, second?: unknown): Tool {
  const fromSdk = isObject(first) && !('input' in first) && ('parse' in first || 'type' in first);
  const options = (fromSdk ? (second ?? {}) : first) as ToolOptions;
  const owner = isObject(first) && typeof first.name === 'string' ? `tool(${JSON.stringify(first.name)})` : 'tool()';
  // An unknown option is refused, not passed on: a misspelt `approval` must not leave a tool unguarded.
  check(options, fromSdk ? { ...POLICY, ...API_FIELDS } : OPTIONS, owner);
  const parts = fromSdk ? runnableParts(first as unknown as Runnable) : ownParts(options, owner);
  const fields = Object.entries(defined(options)).filter(([name]) => name in API_FIELDS);
  const definition = copy({ ...parts.definition, ...Object.fromEntries(fields) }) as ToolDefinition;
  const {
    effect = 'write',
    parallel = effect === 'read',
    timeoutMs = 600_000,
    approval,
    expiresMs,
    enabled,
    final,
    key,
    recover,
    polls,
  } = options;
  const policy = {
    approval,
    expiresMs: expiresMs === Infinity ? undefined : expiresMs,
    enabled,
    final,
    key,
    recover,
    polls,
  } as ToolPolicy;
  const mayStrip = effect !== 'read' && 'input_schema' in definition;
  const checks = mayStrip ? closed(parts.check, definition.input_schema as JsonSchema) : parts.check;
  const spec = { ...policy, ...parts, check: checks, effect, parallel, timeoutMs };
  return toolOf({ ...spec, definition: forApi(definition, owner) });
}

function ownParts(options: ToolOptions, owner: string): Pick<ToolSpec, 'definition' | 'check' | 'run'> {
  const { name, description, input, jsonSchema, run } = options;
  const input_schema = jsonSchemaOf(jsonSchema ?? input, `${owner}.input`, 'Pass one as jsonSchema.');
  return {
    definition: { name, description, input_schema } as BetaTool,
    check: checkerOf(input),
    run: (value, context) => run(value as never, context),
  };
}

function forApi(definition: ToolDefinition, owner: string): ToolDefinition {
  if (!('input_schema' in definition)) return definition;
  const loose = inputSchemaOf(omit(definition.input_schema as JsonSchema, '$schema'), `${owner}.input`);
  const input_schema = definition.strict ? grammarOf(loose) : loose;
  if (input_schema) return { ...definition, input_schema } as BetaTool;
  throw invalidOption(`${owner} cannot be strict: its input is recursive or has open keys. Remove strict.`);
}

export function toolOf(spec: ToolSpec): Tool {
  const { name, type, description } = spec.definition as Partial<BetaTool>;
  return { name: name ?? String(type), description: description ?? '', '~stopwise': spec as Tool['~stopwise'] };
}

export const specOf = (tool: Tool<never>): ToolSpec => tool['~stopwise'] as ToolSpec;
