import fc from 'fast-check';
import { checkHistory, content, createAgent, memoryStore, UnknownOutcome } from 'stopwise';
import { broken, call, cutCall, httpError, mockClaude, rawCall, reply, text, thinking } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { image, MODEL, never, spy } from '../support/agents.js';
import { inFull, trials } from '../support/sample.js';

const { constantFrom: oneOf, record, array, nat } = fc;
const often = (weight, arbitrary) => ({ weight, arbitrary });
const SEED = Number(process.env.SEED ?? 20_261_225);

const BEHAVIOURS = {
  text: () => 'ok',
  nothing: () => undefined,
  large: () => '🫖'.repeat(20_000),
  media: () => content([image(), text('')]),
  throws: () => Promise.reject(new Error('no')),
  lost: () => Promise.reject(new UnknownOutcome()),
  hangs: never,
};
const aCall = record({
  name: oneOf('read', 'write', 'idempotent', 'guarded', 'helper', 'missing'),
  does: oneOf(...Object.keys(BEHAVIOURS)),
  id: oneOf(undefined, undefined, 'twin', 'a.b'),
});
const aBlock = fc.oneof(
  often(4, aCall),
  often(2, oneOf(text('Some words.'), text(''), text(' '), thinking('Hm.'), rawCall('write', '{"a" 1}'))),
);
const STOPS = [
  'end_turn',
  'tool_use',
  'max_tokens',
  'server_timeout',
  'pause_turn',
  'refusal',
  'model_context_window_exceeded',
  'schema_enforcement_failed',
  'novel',
];
const aStep = record({
  blocks: array(aBlock, { maxLength: 4 }),
  stop: fc.oneof(often(3, fc.constant(undefined)), often(1, oneOf(...STOPS))),
  cut: oneOf(false, false, false, true),
  fault: fc.oneof(often(5, fc.constant(undefined)), often(1, oneOf('error', 'drop', 'end', 429, 529, 400))),
  after: nat(12),
});

/** Every call gets a serial number, by which the tools report what they ran. */
function scriptOf(steps) {
  let serial = 0;
  const queue = steps.map(({ blocks, stop, cut, fault, after }) => {
    if (typeof fault === 'number') return httpError(fault);
    const parts = blocks.map((block) =>
      block.type
        ? block
        : call(block.name, { task: 'Help.', serial: serial++, does: block.does }, block.id ? { id: block.id } : {}),
    );
    const step = cut
      ? reply([...parts, cutCall('write', '{"serial":-1,"does":"text","more":"ab')])
      : reply(parts, stop ? { stop } : {});
    return fault ? broken(step, fault, { after }) : step;
  });
  return () => queue.shift() ?? 'Done.';
}

test('no mix of replies, tools, broken streams and interruptions poisons a history or repeats a write', async () => {
  const scenario = record({
    steps: array(aStep, { maxLength: 8, size: 'max' }),
    stored: fc.boolean(),
    abortAt: fc.option(nat(25), { freq: 2 }),
    steerAt: fc.option(nat(25), { freq: 2 }),
    limits: record({ turns: fc.integer({ min: 1, max: 12 }), wrapUp: fc.boolean() }),
    decision: oneOf('approve', 'deny', 'result', 'not_run'),
  });
  const statuses = new Set();
  const holds = async ({ steps, stored, abortAt, steerAt, limits, decision }) => {
    const mock = mockClaude(scriptOf(steps), { window: 12_000, record: false });
    const run = ({ does }) => BEHAVIOURS[does]();
    const [write, guarded] = [
      spy('write', { run, timeoutMs: 2 }),
      spy('guarded', { run, timeoutMs: 2, approval: true }),
    ];
    const tools = [
      write,
      guarded,
      ...['read', 'idempotent'].map((effect) => spy(effect, { effect, run, timeoutMs: 2 })),
    ];
    const base = createAgent({
      client: mock.client(),
      model: MODEL,
      tools,
      retry: { attempts: 3, backoffMs: 0 },
      context: { window: 12_000 },
    });
    const helper = base.asTool({ name: 'helper', description: 'Helps.', parallel: true });
    const agent = base.with({
      tools: [...tools, helper],
      limits,
      ...(stored ? { store: memoryStore() } : { approve: () => true }),
    });

    const handle = agent.start('Go.', { id: 'r' });
    const events = [];
    for await (const event of handle) {
      if (events.length === steerAt) handle.steer('Steer.');
      if (events.length === abortAt) handle.abort();
      events.push(event);
    }
    const outcomes = [await handle.outcome];
    expect(events.filter(({ type }) => type === 'end')).toEqual([events.at(-1)]);
    expect(outcomes[0].usage.turns).toBeLessThanOrEqual(limits.turns);
    if (stored) {
      const decisions = Object.fromEntries(
        (outcomes[0].pending ?? []).map(({ callId }) => [callId, { type: decision }]),
      );
      outcomes.push(
        await agent.resume('r', { decisions, limits: { turns: 20 } }),
        await agent.run('And then?', { id: 'r' }),
      );
    }
    outcomes.push(
      await agent.with({ store: undefined, approve: () => true }).run('And then?', { history: outcomes[0].messages }),
    );

    for (const { status, messages, pending = ['none'] } of outcomes) {
      statuses.add(status);
      expect([checkHistory(messages), pending.length > 0]).toEqual([[], true]);
    }
    expect(mock.rejected.map(({ rejection }) => rejection)).toEqual([]);
    const serials = [...write.calls, ...guarded.calls].map(({ serial }) => serial);
    expect(serials).toEqual([...new Set(serials)].filter((serial) => serial >= 0));
  };
  await fc.assert(fc.asyncProperty(scenario, holds), { seed: SEED, numRuns: trials(1000) });
  expect(statuses.size).toBeGreaterThanOrEqual(inFull ? 7 : 3);
}, 300_000);

test("the mock's bill never passes a budget, and usage agrees with it", async () => {
  const scale = (least, most) => fc.noBias(nat(1000)).map((n) => least * (most / least) ** (n / 1000));
  const scenario = record({
    limits: fc.oneof(record({ tokens: scale(50, 200_000).map(Math.round) }), record({ usd: scale(0.0001, 0.5) })),
    steps: array(
      record({
        words: oneOf(1, 50, 3000, 20_000),
        result: oneOf('a', '語').chain((char) => oneOf(1, 500, 9000).map((n) => char.repeat(n))),
        fault: oneOf(...Array(6).fill(undefined), 'error', 'drop', 'end'),
        after: fc.integer({ min: 1, max: 300 }),
      }),
      { minLength: 1, maxLength: 8 },
    ),
    model: oneOf(MODEL, 'claude-opus-5-6', 'claude-haiku-5-5'),
    cache: oneOf('5m', '1h', false),
    count: oneOf('auto', 'never'),
    charsPerToken: oneOf(2.5, 4),
    withTools: oneOf(true, true, true, false),
  });
  const holds = async ({ limits, steps, model, cache, count, charsPerToken, withTools }) => {
    let [n, broke] = [0, false];
    const script = () => {
      const { words, fault, after } = steps[n++ % steps.length];
      const step = [text('word '.repeat(words)), ...(withTools ? [call('a', { n })] : [])];
      broke ||= Boolean(fault);
      return fault ? broken(step, fault, { after }) : step;
    };
    const mock = mockClaude(script, { charsPerToken, deltaChars: 400, record: false, summary: 'word '.repeat(2000) });
    const tools = withTools ? [spy('a', { run: () => steps[n % steps.length].result })] : [];
    const options = {
      model,
      tools,
      cache,
      limits: { ...limits, turns: 15 },
      context: { window: 20_000, count },
      retry: { backoffMs: 0 },
    };
    const { usage } = await createAgent({ client: mock.client(), ...options }).run('Go.');
    const { usd, outputTokens, ...input } = mock.bill;
    expect(Object.values(input).reduce((a, b) => a + b, outputTokens)).toBeLessThanOrEqual(limits.tokens ?? Infinity);
    expect(usd).toBeLessThanOrEqual(limits.usd ?? Infinity);
    expect(usage.usd).toBeGreaterThanOrEqual(usd - 1e-9);
    if (!broke) expect(usage).toMatchObject({ ...mock.bill, usd: expect.closeTo(usd, 9) });
    else expect(usage).toMatchObject(input);
  };
  await fc.assert(fc.asyncProperty(scenario, holds), { seed: SEED, numRuns: trials(400) });
}, 300_000);
