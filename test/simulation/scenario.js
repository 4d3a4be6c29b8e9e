// What can happen in a simulated run. A scenario is plain data, so a failing one can be printed, cut down and replayed.
import fc from 'fast-check';

const { constantFrom: oneOf, record, array, nat, boolean } = fc;
const mostly = (usual, times, ...others) => oneOf(...Array(times).fill(usual), ...others);

/** How a tool behaves when it is called. agents.js says what each means. */
const BEHAVIOURS = [
  ...['large', 'large', 'large', 'slow', 'later', 'later', 'pin', 'shots', 'response', 'unsendable'],
  ...['secret', 'data', 'progress', 'breaksGuard', 'breaksCheck', 'throws', 'lost', 'reset', 'unreached'],
];
const aCall = record({
  name: oneOf(
    ...['look', 'look', 'pay', 'pay', 'book', 'cancel', 'cancel', 'cancel', 'note', 'sync', 'submit'],
    ...['helper', 'helper', 'helper', 'handoff', 'handoff', 'recall', 'tool_search', 'missing'],
  ),
  does: mostly('ok', 8, ...BEHAVIOURS),
  order: nat(2),
  /** The call has a property that its schema does not know. */
  stray: mostly(false, 12, true),
});

/** One reply of whichever agent asks next, and what goes wrong with it. model.js says what each trouble means. */
const aStep = record({
  calls: array(aCall, { maxLength: 3 }),
  indiscreet: mostly(false, 2, true),
  trouble: mostly(
    undefined,
    20,
    'drop',
    'overloaded',
    'refusal',
    'max_tokens',
    'cut',
    'stray',
    'vague',
    'named',
    'long',
  ),
});

/** One thing that the people around the run do. play.js says what each means. */
const aMove = record({
  does: oneOf(
    'say',
    'say',
    'say',
    'edit',
    'decide',
    'decide',
    'decide',
    'decide',
    'resume',
    'tend',
    'again',
    'rude',
    'withdraw',
  ),
  /** How a message comes in. Only the first can be the item of a job. */
  door: oneOf('library', 'library', 'chat', 'job'),
  /** A message leaves the calls that wait for approval waiting. */
  keeps: boolean(),
  /** The move is delivered twice at once. */
  twice: mostly(false, 5, true),
  pick: nat(5),
  afterMinutes: mostly(0, 3, 6, 70),
  attaches: mostly(undefined, 8, 'invoice', 'dead-link'),
  decision: oneOf('approve', 'approve', 'approve', 'amend', 'deny', 'result'),
  /** What a deployment changes just before the move. */
  redeploy: mostly(undefined, 8, 'prompt', 'default', 'route', 'freeze', 'tools', 'wording'),
  upset: fc.option(record({ by: oneOf('crash', 'crash', 'abort', 'pause', 'stop', 'steer'), at: nat(30) }), {
    freq: 2,
  }),
});

export const scenarios = fc.noBias(
  record({
    steps: array(aStep, { minLength: 15, maxLength: 25, size: 'max' }),
    moves: array(aMove, { minLength: 4, maxLength: 9, size: 'max' }),
    platform: mostly('anthropic', 2, 'bedrock', 'foundry'),
    cache: oneOf('auto', { keepWarmMs: 600_000 }),
    context: record({ recall: oneOf(undefined, true, false), toolSearch: boolean(), keepImages: oneOf(undefined, 1) }),
    encrypted: mostly(false, 5, true),
    expiresMs: mostly(undefined, 2, 300_000),
    /** Tools have a default that is computed, which also changes their definitions with every start of a process. */
    computes: mostly(false, 2, true),
    /** The agent has an `approve` function, which decides some calls by itself. */
    approves: mostly(false, 3, true),
    limits: record({ turns: mostly(50, 3, 2, 4), wrapUp: boolean() }),
    imports: mostly(false, 3, true),
    reminds: boolean(),
    switchesModel: mostly(false, 2, true),
    /** Ceilings in dollars: of one task, and of each shared budget. */
    usd: record({
      task: mostly(Infinity, 4, 0.05),
      customer: mostly(100, 4, 0.12),
      billing: mostly(100, 3, 0.04),
      clerk: mostly(100, 3, 0.03),
    }),
    /** Where to make a checkpoint, to compare it with a full replay. */
    cut: nat(10_000),
  }),
);

export const scenarioOf = (seed) => fc.sample(scenarios, { seed, numRuns: 1 })[0];
