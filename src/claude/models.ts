// What each model takes and costs. Checked against Anthropic's documentation on 2026-12-25.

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
  dearAbove: number;
  /** Its thinking is valid only while everything before it is unchanged. Such a model takes no forced tool choice. */
  binds: boolean;
  /** The values of `thinking.type` that it rejects. */
  rejects: readonly string[];
  taskBudget: boolean;
}

type Row = [input: number, output: number, cacheRead: number];

const PRICES: Record<string, Row> = {
  'fable-5-2': [8, 40, 0.8], // The read price is unpublished; this is the dearest ratio of any model.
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

/** Finds the name inside prefixes, dates, ARNs and most deployment names. */
const NAME = /(?<![a-z])(opus|sonnet|haiku|fable|mythos)[-_]?(\d)(?:[-_.](\d))?(?!\d)/i;

/** For an id that names no family. Each guess is the one that does least harm when it is wrong. */
export const UNKNOWN: Model = {
  window: 200_000,
  maxOutput: 32_000,
  prices: undefined,
  dearAbove: Infinity,
  binds: true,
  rejects: [],
  taskBudget: false,
};

/** A model that is newer than the table is taken to work like the newest in it, at an unknown price. */
export function findModel(id: string): Model | undefined {
  const [, family, major, minor = '0'] = NAME.exec(id.toLowerCase()) ?? [];
  if (!family) return undefined;
  const name = `${family}-${major}${minor === '0' ? '' : `-${minor}`}`;
  const version = Number(`${major}.${minor}`);
  const frontier = family === 'fable' || family === 'mythos';
  const row = PRICES[name];
  return {
    window: version >= 4.6 ? 1_000_000 : 200_000,
    maxOutput: version >= 4.6 ? 128_000 : version >= 4.5 ? 64_000 : 32_000,
    prices: row && { input: row[0], output: row[1], cacheRead: row[2] },
    dearAbove: name === 'haiku-5-5' ? 100_000 : Infinity,
    binds: version >= (frontier ? 5.1 : 5.5),
    rejects: [
      ...(version >= 4.7 ? ['enabled'] : []),
      ...(version < 4.6 ? ['adaptive'] : []),
      ...(frontier || (version >= 5.5 && family !== 'haiku') ? ['disabled'] : []),
      ...(name === 'sonnet-5-5' ? [] : ['between_tools']),
    ],
    taskBudget: version >= 4.7 && name !== 'sonnet-5',
  };
}
