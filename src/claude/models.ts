// What each model takes and costs. Checked against Anthropic's documentation on 2027-01-01.
import { type Feature, SYSTEM_MESSAGE_FEATURES } from './platforms.js';

/** In US dollars a million tokens. */
export interface Prices {
  input: number;
  output: number;
  cacheRead: number;
}

export interface Model {
  window: number;
  maxOutput: number;
  prices: Prices | undefined;
  /** A prompt longer than this many tokens costs five times as much. */
  longPromptTokens: number;
  /** Its thinking is valid only while everything before it is unchanged. */
  binds: boolean;
  /** Its thinking has no text unless `thinking.display` asks for some. */
  omitsThinking: boolean;
  /** It is known to think when a request does not mention thinking. */
  thinksUnasked: boolean;
  /** The shortest prompt that it caches, in tokens. */
  cacheMinimum: number;
  rejects: readonly Setting[];
  lacks: readonly Feature[];
  /** Through `AnthropicBedrock`, it rejects the SDK's API version, or tools that are `strict`. */
  onBedrock: { oldApiVersion: boolean; noStrict: boolean };
}

/** What a caller may set in `params`, and some models reject. */
export type Setting =
  | `thinking.${'enabled' | 'adaptive' | 'disabled' | 'between_tools'}`
  | 'forced_tool'
  | 'effort'
  | 'effort.xhigh'
  | 'speed'
  /** A list of models. Every model takes `'default'`. */
  | 'fallbacks'
  | 'inference_geo';

type Row = [input: number, output: number, cacheRead: number];

const PRICES: Record<string, Row> = {
  'fable-5-2': [8, 40, 0.2],
  'fable-5-1': [10, 50, 0.25],
  'fable-5': [10, 50, 1],
  'opus-5-6': [4, 20, 0.2],
  'opus-5-5': [4, 20, 0.2],
  'opus-5': [5, 25, 0.5],
  'opus-4-8': [5, 25, 0.5],
  'opus-4-7': [5, 25, 0.5],
  'opus-4-6': [5, 25, 0.5],
  'opus-4-5': [5, 25, 0.5],
  'sonnet-5-6': [2, 10, 0.1],
  'sonnet-5-5': [2, 10, 0.1],
  'sonnet-5': [2, 10, 0.2],
  'sonnet-4-6': [3, 15, 0.3],
  'haiku-5-5': [0.1, 0.5, 0.01],
  'haiku-4-5': [1, 5, 0.1],
};

/** Other models cache from 512 tokens since version 5, and from 1,024 before it. */
const CACHE_MINIMUMS: Record<string, number> = {
  'opus-4-7': 2048,
  'opus-4-6': 4096,
  'opus-4-5': 4096,
  'sonnet-5': 1024,
  'haiku-4-5': 4096,
};

/** These reject `strict` on Bedrock, though they take it elsewhere. */
const NO_STRICT_ON_BEDROCK = ['opus-4-7', 'opus-4-8', 'opus-5-5', 'sonnet-5', 'fable-5-1'];

/** Finds the name inside prefixes, dates, ARNs and most deployment names. A longer run of digits is a date. */
const NAME = /(?<![a-z])(opus|sonnet|haiku|fable|mythos)[-_]?(\d{1,2})(?:[-_.](\d{1,3})(?![\dkm]))?(?!\d)/;
/** A third number in an API id, as in `claude-opus-5-6-1`, names another model. */
const THIRD_NUMBER = /claude-[a-z]+-\d+-\d{1,3}[-.]\d{1,2}(?![\da-z])/;

/** For an id that names no family. Each guess is the one that does least harm when it is wrong. */
export const UNKNOWN: Model = {
  window: 200_000,
  maxOutput: 32_000,
  prices: undefined,
  longPromptTokens: Infinity,
  binds: true,
  omitsThinking: false,
  thinksUnasked: false,
  cacheMinimum: 1024,
  rejects: [],
  lacks: ['task_budget', ...SYSTEM_MESSAGE_FEATURES],
  onBedrock: { oldApiVersion: false, noStrict: false },
};

/** A model that is newer than the table is taken to work like the newest in it, at an unknown price. */
export function findModel(given: string): Model | undefined {
  const id = given.toLowerCase();
  const [, family, major, minor = '0'] = NAME.exec(id) ?? [];
  if (!family) return undefined;
  const name = `${family}-${major}${minor === '0' ? '' : `-${minor}`}`;
  // A version is two numbers and not a decimal: 5.10 comes after 5.6.
  const since = (fromMajor: number, fromMinor: number): boolean =>
    Number(major) > fromMajor || (Number(major) === fromMajor && Number(minor) >= fromMinor);
  const frontier = family === 'fable' || family === 'mythos';
  // Each Mythos costs the same as the Fable of its version.
  const row = THIRD_NUMBER.test(id) ? undefined : PRICES[name.replace('mythos', 'fable')];
  const binds = frontier ? since(5, 1) : since(5, 5);
  return {
    window: since(4, 6) ? 1_000_000 : 200_000,
    maxOutput: since(4, 6) ? 128_000 : since(4, 5) ? 64_000 : 32_000,
    prices: row && { input: row[0], output: row[1], cacheRead: row[2] },
    longPromptTokens: name === 'haiku-5-5' ? 100_000 : Infinity,
    binds,
    omitsThinking: since(4, 7),
    thinksUnasked: family === 'haiku' ? since(5, 5) : since(5, 0),
    cacheMinimum: CACHE_MINIMUMS[name] ?? (since(5, 0) ? 512 : 1024),
    rejects: namesOf<Setting>({
      'thinking.enabled': since(4, 7),
      'thinking.adaptive': !since(4, 6),
      'thinking.disabled': frontier || (since(5, 5) && family !== 'haiku'),
      'thinking.between_tools': name !== 'sonnet-5-5',
      forced_tool: binds && name !== 'haiku-5-5',
      effort: !since(4, 6),
      'effort.xhigh': !since(4, 7),
      speed: !frontier && !(family === 'opus' && since(4, 8)),
      fallbacks: family === 'haiku' || !since(4, 8),
      inference_geo: !since(4, 6),
    }),
    lacks: [
      ...namesOf<Feature>({ task_budget: !since(4, 7) || name === 'sonnet-5', tool_search: !since(4, 5) }),
      ...((family === 'opus' ? since(4, 8) : frontier || since(5, 5)) ? [] : SYSTEM_MESSAGE_FEATURES),
    ],
    onBedrock: { oldApiVersion: !since(4, 7), noStrict: NO_STRICT_ON_BEDROCK.includes(name) },
  };
}

/** The names whose conditions hold. */
function namesOf<Name extends string>(conditions: Partial<Record<Name, boolean>>): Name[] {
  return (Object.keys(conditions) as Name[]).filter((name) => conditions[name]);
}
