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
  /** The names of the models whose thinking it can read, its own among them. */
  reads: string[];
  /** Whether its thinking comes back empty unless `thinking.display` asks for it. */
  omitsThinking: boolean;
}

const PRICES: Record<string, [input: number, output: number, cacheRead: number]> = {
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

/** A minor version has at most three digits, which tells it from a date. */
const ID = /claude-(?:(opus|sonnet|haiku|fable|mythos)-(\d+)(?:-(\d{1,3})(?!\d))?|(3)(?:-(\d))?-(opus|sonnet|haiku))/;

const NO_STRICT_ON_BEDROCK = ['opus-4-7', 'opus-4-8', 'opus-5-5', 'sonnet-5', 'fable-5-1'];

export function findModel(id: string): Model {
  const match = ID.exec(id);
  if (!match) {
    const limits = { window: 1_000_000, maxOutput: 128_000, cacheMinimum: 1024 };
    const thinking = { bindsThinking: false, reads: [id], omitsThinking: false };
    return { name: id, ...limits, prices: undefined, lacks: new Set(), ...thinking };
  }
  const family = match[1] ?? match[6] ?? '';
  const major = Number(match[2] ?? match[4]);
  const minor = Number(match[3] ?? match[5] ?? 0);
  const name = minor ? `${family}-${major}-${minor}` : `${family}-${major}`;
  const since: Since = (fromMajor, fromMinor) => major > fromMajor || (major === fromMajor && minor >= fromMinor);
  const frontier = family === 'fable' || family === 'mythos';
  const bindsThinking = frontier ? since(5, 1) : since(5, 5);
  const lacks = {
    prefill: since(4, 6),
    'thinking.enabled': since(4, 7),
    'thinking.adaptive': !since(4, 6),
    'thinking.disabled': frontier || (since(5, 5) && family !== 'haiku'),
    'thinking.between_tools': name !== 'sonnet-5-5',
    forcedTool: bindsThinking && name !== 'haiku-5-5',
    // The lists of models for these two predate version 5.6, so later models get the benefit of the doubt.
    fastMode: !since(5, 6) && !frontier && !(family === 'opus' && since(4, 8)),
    fallbackList: !since(5, 6) && family === 'haiku',
    inferenceGeo: !since(4, 6),
    systemRole: !since(4, 8) || name === 'sonnet-5',
    messageEffort: !bindsThinking && name !== 'opus-5',
    taskBudget: !since(4, 7) || name === 'sonnet-5',
    xhigh: !since(4, 7),
    resumption: !since(4, 8),
    asyncTools: !since(4, 8),
    outputPastWindow: !since(4, 5),
    nonstandardKeywords: since(5, 6),
    computer_20251124: name === 'opus-5-6',
    'bedrock.newVersion': !since(4, 7),
    'bedrock.strict': NO_STRICT_ON_BEDROCK.includes(name),
    'bedrock.messageEffort': name === 'opus-5',
  };
  const row = PRICES[name.replace('mythos', 'fable')];
  return {
    name,
    window: since(4, 6) ? 1_000_000 : 200_000,
    maxOutput: since(4, 6) ? 128_000 : 64_000,
    cacheMinimum: cacheMinimum(family, since),
    prices: row && { input: row[0], output: row[1], cacheRead: row[2] },
    lacks: new Set(Object.entries(lacks).flatMap(([feature, lacking]) => (lacking ? [feature] : []))),
    bindsThinking,
    reads: name === 'opus-5-5' ? [name, 'sonnet-5-5'] : [name],
    omitsThinking: since(4, 7),
  };
}

/** Whether a model is of this version or a later one. */
type Since = (major: number, minor: number) => boolean;

// Minimums after the 5.5 models are unpublished, so later models keep theirs.
function cacheMinimum(family: string, since: Since): number {
  if (since(5, 5)) return 512;
  if (family === 'haiku') return 4096;
  if (family === 'sonnet') return 1024;
  if (since(5, 0)) return 512;
  if (since(4, 8)) return 1024;
  if (since(4, 7)) return 2048;
  return since(4, 5) ? 4096 : 1024;
}
