// Every feature at once, under a random model and a random user, with crashes, so that the features meet each other.
import fc from 'fast-check';
import {
  checkHistory,
  content,
  createAgent,
  handoff,
  later,
  memoryStore,
  readRun,
  sharedBudget,
  UnknownOutcome,
} from 'stopwise';
import { broken, call, httpError, mockClaude, reply, thinking } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { expectSameFromCheckpoint, expectStoredCheckpointToHold, PADDING } from '../fleet/checkpoints.js';
import { image, json, sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { dying } from '../support/dying-store.js';
import { models, platformClient } from '../support/platforms.js';
import { inFull, trials } from '../support/sample.js';

const { constantFrom: oneOf, record, array, nat, option } = fc;
const SEED = Number(process.env.SEED ?? 20_261_227);
const CARD = '4111111111111111';
const WINDOW = 5000;
const MINUTE = 60_000;

const BEHAVIOURS = {
  ok: () => 'ok',
  slow: () => sleep(9 * MINUTE).then(() => 'word '.repeat(600)),
  later: () => later({ form: 1 }),
  large: () => 'word '.repeat(2500),
  pin: () => content('The skill.', { pin: 'skill', data: { rows: 1 } }),
  shots: () => content(Array(11).fill(image())),
  card: () => `The card is ${CARD}.`,
  poison: () => `Poison ${CARD}`,
  throws: () => Promise.reject(new Error(CARD)),
  lost: () => Promise.reject(new UnknownOutcome()),
};
const TOOLS = ['read', 'read', 'pay', 'pay', 'guarded', 'odd', 'submit', 'helper', 'helper', 'forth', 'back'];
const QUERIES = { recall: 'card poison word', tool_search: 'odd, guarded, helper' };
const aCall = record({
  name: oneOf(...TOOLS, ...Object.keys(QUERIES)),
  does: oneOf(...Object.keys(BEHAVIOURS), 'large', 'large', 'large', 'slow'),
  key: nat(2),
});
/** Each error but the last of its list makes a guess wrong. */
const REJECTIONS = {
  vague: Array(3).fill('Bad request.'),
  named: ['messages.2.content.0: No.', 'messages.1.content.1: No.'],
  long: ['prompt is too long', 'Could not process image'],
};
const aStep = record({
  calls: array(aCall, { maxLength: 3 }),
  trouble: oneOf(...Array(12).fill(undefined), 'drop', 'refusal', 'max_tokens', ...Object.keys(REJECTIONS)),
});
const aMove = record({
  does: oneOf('say', 'say', 'edit', 'decide', 'decide', 'decide', 'rude'),
  pick: nat(5),
  afterMinutes: oneOf(0, 0, 6, 70),
  decision: oneOf('approve', 'deny', 'result', 'result', 'not_run'),
  upset: option(record({ by: oneOf('crash', 'crash', 'abort', 'pause', 'steer'), at: nat(30) }), { freq: 2 }),
});
const scenario = record({
  platform: oneOf('anthropic', 'anthropic', 'bedrock', 'foundry'),
  steps: array(aStep, { minLength: 15, maxLength: 25, size: 'max' }),
  moves: array(aMove, { minLength: 3, maxLength: 7, size: 'max' }),
  reminds: fc.boolean(),
  cache: oneOf('auto', { keepWarmMs: 10 * MINUTE }),
  context: record({ recall: fc.boolean(), toolSearch: fc.boolean(), keepImages: oneOf(undefined, 1) }),
  switchesModel: fc.boolean(),
  usd: oneOf(Infinity, Infinity, 0.04),
  sharedUsd: oneOf(100, 100, 0.1),
  cut: nat(10_000),
});

function scriptOf(steps) {
  let serial = 0;
  const queue = steps.flatMap(({ calls, trouble }) => {
    const blocks = calls.map(({ name, ...input }) => call(name, { ...input, query: QUERIES[name], serial: serial++ }));
    const step = [thinking('Hm. '.repeat(150)), ...(blocks.length > 0 ? blocks : ['An answer.'])];
    if (trouble in REJECTIONS) return [...REJECTIONS[trouble].map((message) => httpError(400, { message })), step];
    if (trouble === 'drop') return broken(step, trouble, { after: 4 });
    return trouble ? reply(step, { stop: trouble }) : [step];
  });
  return () => queue.shift() ?? [thinking('Hm.'), 'Done.'];
}

/** The agents, and what their tools have truly done. `landed` has, by key, the call whose payment may have been made. */
function application({ platform, reminds, switchesModel, usd, context, cache }, mock) {
  const [serials, landed, faults] = [[], new Map(), []];
  const run = ({ does }) => BEHAVIOURS[does]();
  const write = (input) => serials.push(input.serial) && run(input);
  const pay = (input, { callId }) => {
    if (landed.has(input.key)) faults.push(`order ${input.key} was paid twice`);
    if (input.does !== 'throws') landed.set(input.key, callId);
    return write(input);
  };
  const tools = [
    spy('read', { effect: 'read', run }),
    spy('pay', { key: ({ key }) => key, run: pay }),
    spy('guarded', { approval: true, run: write }),
    spy('odd', { enabled: ({ turn }) => turn % 2 === 1, run: write }),
    spy('submit', { final: true, run: write }),
  ];
  const mask = (text) => ({ replace: text.replaceAll(CARD, '[card]') });
  const hooks = {
    beforeInput: ({ input }) => (/rude/.test(input) ? { reject: 'Be kind.' } : mask(input)),
    afterTool({ result }) {
      if (/Poison/.test(json(result))) throw new Error(result);
      return json(result).includes(CARD) ? mask(String(result)) : undefined;
    },
    beforeFinish: ({ text }) => (text === 'An answer.' ? { replace: 'A better answer.' } : undefined),
    remind: ({ turn }) => (reminds && turn % 3 > 0 ? `To do: ${turn}.` : undefined),
    beforeRequest: ({ turn }) =>
      switchesModel && turn === 2 ? { model: models[platform].replace('opus', 'sonnet') } : undefined,
  };
  const common = {
    client: platformClient(platform, mock),
    model: models[platform],
    params: { max_tokens: 500 },
    context: { ...context, window: WINDOW },
    retry: { backoffMs: 0 },
    cache,
  };
  const pair = (name, more, options) => {
    const to = (name, agent) => handoff({ name, description: 'Hands over.', to: agent });
    const second = createAgent({
      ...common,
      ...options,
      system: `The second ${name}.`,
      tools: [...tools.slice(1), ...more, to('back', () => first)],
    });
    const first = second.with({ system: `The first ${name}.`, tools: [...tools, ...more, to('forth', second)] });
    return first;
  };
  const helper = pair('helper', []).asTool({
    name: 'helper',
    description: 'Helps.',
    parallel: true,
    input: { type: 'object' },
    prompt: ({ does }) => (does === 'throws' ? 'Be rude.' : `Help with ${CARD}.`),
    session: ({ key }) => key || undefined,
  });
  return { agent: pair('agent', [helper], { hooks, limits: { usd } }), serials, landed, faults };
}

function startMove(agent, { does, pick, decision }, index, before, { landed }) {
  if (does === 'decide' && before?.task) {
    const calls = [...before.pending, ...before.deferred, ...before.overdue];
    const decisionFor = ({ callId, reason }) => {
      const type = reason === 'approval' || decision === 'not_run' ? decision : 'result';
      // The person has looked, and so is right.
      if (type === 'not_run') for (const [key, holder] of landed) if (holder === callId) landed.delete(key);
      return [callId, { type, by: 'ada', ...(type === 'result' && { value: `Paid by ${CARD}.` }) }];
    };
    return agent.start({ resume: 'r' }, { decisions: Object.fromEntries(calls.map(decisionFor)) });
  }
  const inputs = (before?.events ?? []).filter(({ from, inputId }) => from === 'task' && inputId);
  const replaces = does === 'edit' ? inputs[pick % inputs.length]?.inputId : undefined;
  const input = does === 'rude' ? 'Something rude.' : `Message ${index}, with ${CARD}.`;
  return agent.start(input, { id: 'r', inputId: `m${index}`, replaces, metadata: index % 2 ? PADDING : undefined });
}

test('no mix of features, decisions and crashes poisons a history, pays twice, leaks or loses a cost', async () => {
  skipWaits();
  const seen = new Set();
  const holds = async (setting) => {
    const mock = mockClaude(scriptOf(setting.steps), { window: WINDOW });
    const [store, app, shown] = [memoryStore(), application(setting, mock), []];
    const budget = sharedBudget(store, 'team', { usd: setting.sharedUsd });
    const stored = () => readRun(store, 'r').catch((error) => void expect(error.code).toBe('run_not_found'));
    for (const [index, move] of setting.moves.entries()) {
      await sleep(move.afterMinutes * MINUTE);
      const { by, at } = move.upset ?? {};
      const agent = app.agent.with({ budget, store: by === 'crash' ? dying(store, at, at % 2) : store });
      const handle = startMove(agent, move, index, await stored(), app);
      const first = shown.length;
      try {
        for await (const event of handle) {
          if (shown.push(event) - first === at && by !== 'crash') handle[by](`Use ${CARD}.`);
        }
      } catch (error) {
        if (by !== 'crash' || error.code !== 'store_failed') throw error;
        continue;
      }
      const { status, messages, pending, deferred = [], error } = await handle.outcome;
      seen.add(status);
      if (await expectStoredCheckpointToHold(store, 'r')) seen.add('checkpoint');
      expect(checkHistory(messages)).toEqual([]);
      if (error) expect(error.message).toMatch(new RegExp(Object.values(REJECTIONS).flat().join('|')));
      if (status === 'waiting') expect(pending.length + deferred.length).toBeGreaterThan(0);
    }
    await sleep(70 * MINUTE);
    expect(mock.rejected.map(({ rejection }) => rejection)).toEqual([]);
    expect([app.faults, app.serials]).toEqual([[], [...new Set(app.serials)]]);
    expect(json([shown, mock.requests, await store.read('r')])).not.toContain(CARD);

    const { entries } = (await store.read('r')) ?? {};
    if (entries) await expectSameFromCheckpoint('r', entries, 1 + (setting.cut % entries.length));

    const { events = [] } = (await stored()) ?? {};
    for (const { type, code } of events) seen.add(type === 'notice' ? code : type);
    const calm = setting.moves.every(({ upset }) => !upset || upset.by === 'steer');
    const charged = events.reduce((sum, { usage }) => sum + (usage?.usd ?? 0), 0);
    if (calm && setting.steps.every(({ trouble }) => trouble !== 'drop')) {
      for (const usd of [charged, await budget.spent()]) expect(usd).toBeCloseTo(mock.bill.usd, 9);
      expect(mock.bill.usd).toBeLessThanOrEqual(setting.sharedUsd);
    }
  };
  await fc.assert(fc.asyncProperty(fc.noBias(scenario), holds), { seed: SEED, numRuns: trials(300) });
  const features = [
    'handoff',
    'deferred',
    'rewind',
    'distilled',
    'final',
    'reminder',
    'result_withheld',
    'waiting',
    'checkpoint',
  ];
  const rarer = [
    'refresh',
    'late_result',
    'input_rejected',
    'answer_replaced',
    'limit',
    'aborted',
    'refused',
    'media_dropped',
  ];
  expect([...seen]).toEqual(expect.arrayContaining([...features, ...(inFull ? rarer : [])]));
}, 300_000);
