// What each model takes and costs, as of December 2026. Kept apart from the loop's table, so that each checks the other.

/** In dollars a million tokens. */
export interface Prices {
  input: number;
  output: number;
  cacheRead: number;
}

export interface Model {
  /** Such as `opus-5-6`, on every platform. For an id that names no known family, the id itself. */
  name: string;
  window: number;
  maxOutput: number;
  /** The shortest prefix that is cached, in tokens. */
  cacheMinimum: number;
  prices: Prices | undefined;
  /** The features that it rejects. An unknown model rejects none. */
  lacks: ReadonlySet<string>;
  /** Whether its thinking is valid only after the prompt that it was produced for. */
  bindsThinking: boolean;
}

const PRICES: Record<string, [input: number, output: number, cacheRead: number]> = {
  'fable-5-2': [8, 40, 0.8],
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

const ID = /claude-(?:(opus|sonnet|haiku|fable|mythos)-(\d)(?:-(\d)(?!\d))?|(3)(?:-(\d))?-(opus|sonnet|haiku))/;

export function findModel(id: string): Model {
  const match = ID.exec(id);
  if (!match) {
    const limits = { window: 1_000_000, maxOutput: 128_000, cacheMinimum: 1024 };
    return { name: id, ...limits, prices: undefined, lacks: new Set(), bindsThinking: false };
  }
  const family = match[1] ?? match[6] ?? '';
  const major = Number(match[2] ?? match[4]);
  const minor = Number(match[3] ?? match[5] ?? 0);
  const name = minor ? `${family}-${major}-${minor}` : `${family}-${major}`;
  const version = major * 10 + minor;
  const frontier = family === 'fable' || family === 'mythos';
  const bindsThinking = version >= (frontier ? 51 : 55);
  const lacks = {
    prefill: version >= 46,
    'thinking.enabled': version >= 47,
    'thinking.adaptive': version < 46,
    'thinking.disabled': frontier || (version >= 55 && family !== 'haiku'),
    forcedTool: bindsThinking,
    systemRole: version < 48 || name === 'sonnet-5',
    taskBudget: version < 47 || name === 'sonnet-5',
    xhigh: version < 47,
    outputPastWindow: version < 45,
    nonstandardKeywords: version >= 56,
    computer_20251124: name === 'opus-5-6',
  };
  const row = PRICES[name];
  return {
    name,
    window: version >= 46 ? 1_000_000 : 200_000,
    maxOutput: version >= 46 ? 128_000 : 64_000,
    cacheMinimum: cacheMinimum(family, version),
    prices: row && { input: row[0], output: row[1], cacheRead: row[2] },
    lacks: new Set(Object.entries(lacks).flatMap(([feature, lacking]) => (lacking ? [feature] : []))),
    bindsThinking,
  };
}

// Minimums after Opus 5 are unpublished: each family keeps its last known one.
function cacheMinimum(family: string, version: number): number {
  if (family === 'haiku') return 4096;
  if (family === 'sonnet') return 1024;
  if (version >= 50) return 512;
  if (version === 47) return 2048;
  return version === 45 || version === 46 ? 4096 : 1024;
}
