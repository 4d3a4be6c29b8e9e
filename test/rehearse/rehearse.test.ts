import { createAgent, encrypted, handoff, later, memoryStore, readRun, sharedBudget } from 'stopwise';
import { rehearse } from 'stopwise/rehearse';
import { call, httpError, mockClaude } from 'stopwise/testing';
import { describe, expect, test, vi } from 'vitest';
import { json, MODEL, spy } from '../support/agents.js';
import { contentsOf, desk, generous, payments, record, toldBy } from './support.js';

const paying = (order, amount) => ({ name: 'pay', input: { order, amount } });
const statuses = ({ tasks }) => tasks.map(({ status }) => status);

describe('safety', () => {
  test('no write, approve, recover or aroundTool runs, and the store and the budget are only read', async () => {
    const store = await record(['look 1, pay 1 5']);
    const [before, forbidden] = [await contentsOf(store), vi.fn()];
    const budget = sharedBudget(store, 'all', { usd: 1 });
    const { agent, pay, look, mock } = desk({
      change: generous,
      pay: { effect: 'idempotent', approval: true, recover: forbidden },
      ...{ store, budget, approve: forbidden, hooks: { aroundTool: forbidden }, cache: { keepWarmMs: 60_000 } },
    });
    const { tasks, usage, verdict } = await rehearse(agent, { store, usd: 1 });
    expect(tasks).toMatchObject([
      {
        runId: 'r0',
        inputId: 'm0',
        status: 'changed',
        recorded: [paying(1, 5)],
        made: [paying(1, 6)],
        approvals: [paying(1, 6)],
      },
    ]);
    expect([pay.calls, look.calls, forbidden.mock.calls, await budget.spent()]).toEqual([[], [], [], 0]);
    expect(await contentsOf(store)).toEqual(before);
    expect([toldBy(mock), verdict]).toEqual([['Order 1 is late.', 'Done.'], 'inconclusive']);
    expect(usage.usd).toBeCloseTo(mock.bill.usd, 9);
  });

  test('nor behind a hand-off or in a sub-agent, of which only the writes are graded', async () => {
    const build = (change, task) => {
      const [clerk, billing] = [desk({ change }), desk({ change, system: 'You bill.' })];
      const ask = clerk.agent.asTool({
        name: 'ask',
        description: 'Asks.',
        input: { type: 'object' },
        prompt: () => task,
      });
      const over = handoff({ name: 'over', description: 'Hands over.', to: () => billing.agent });
      return { tools: [ask, over], written: () => [...clerk.pay.calls, ...billing.pay.calls], billing };
    };
    const store = await record([['ask 1, over, pay 2 5', 'pay 3 5']], { tools: build(undefined, 'pay 1 5').tools });
    const alike = build(undefined, 'look 9, pay 1 5');
    expect(statuses(await rehearse(desk({ tools: alike.tools }).agent, { store, usd: 1 }))).toEqual(['same', 'same']);
    const other = build(generous, 'pay 1 5');
    const { tasks } = await rehearse(desk({ tools: other.tools }).agent, { store, usd: 1 });
    expect(tasks.map(({ made }) => made)).toEqual([[paying(1, 6), paying(2, 6)], [paying(3, 6)]]);
    expect([alike.written(), other.written()]).toEqual([[], []]);
    expect(json(other.billing.mock.requests.at(-1).body.system)).toContain('You bill.');
  });

  test.each([
    [{ tools: [{ type: 'code_execution_20250825', name: 'code_execution' }] }],
    [{ params: { mcp_servers: [{ type: 'url', name: 's', url: 'https://mcp.invalid' }] } }],
  ])('what the API itself could write with is refused, behind a hand-off too', async (options) => {
    const { agent, mock } = desk({ tools: [handoff({ name: 'over', description: 'Over.', to: desk(options).agent })] });
    await expect(rehearse(agent, { store: await record(['hello']), usd: 1 })).rejects.toThrow(/can have effects/);
    expect(mock.requests).toEqual([]);
  });

  test('guards, approval, key and enabled run, with the deps given', async () => {
    const seen = new Set();
    const note = (what, answer) => (first, second) => seen.add(`${what} ${(second ?? first).deps}`) && answer;
    const { agent, mock } = desk({
      pay: { approval: note('approval', false), enabled: note('enabled', true), key: ({ order }) => order },
      hooks: { beforeInput: note('input'), afterTool: note('result', { replace: 'Hidden.' }) },
    });
    const { tasks } = await rehearse(agent, {
      store: await record(['pay 1 5, pay 1 5']),
      usd: 1,
      deps: (id) => `of ${id}`,
    });
    expect([...seen].sort()).toEqual(['approval', 'enabled', 'input', 'result'].map((what) => `${what} of r0`));
    expect([tasks[0].missing, toldBy(mock)[0]]).toEqual([[paying(1, 5)], 'Hidden.']);
  });

  test('a real agent cannot take up one of its runs', async () => {
    const [store, into, stop] = [await record(['pay 1 5']), memoryStore(), new AbortController()];
    const { agent } = desk({ change: (step) => stop.abort() ?? step });
    const [{ rehearsalId }] = (await rehearse(agent, { store, into, usd: 1, signal: stop.signal })).tasks;
    const real = desk({ store: into });
    await expect(real.agent.resume(rehearsalId, { adopt: true })).rejects.toMatchObject({ code: 'wrong_agent' });
    expect(real.pay.calls).toEqual([]);
  });
});

describe('a call is answered', () => {
  const elsewhere = (step) => (step.name === 'look' ? call('look', { order: 9 }) : generous(step));

  test.each([
    [{}, 'diverged', /not available/, 0],
    [{ fakes: { look: ({ order }) => `Fake ${order}` }, liveReads: true }, 'changed', /Fake 9/, 0],
    [{ liveReads: true }, 'changed', /Order 9 is late/, 1],
  ])('with %j, if it is a read that was not recorded', async (options, status, told, ran) => {
    const { agent, mock, look } = desk({ change: elsewhere });
    const { tasks } = await rehearse(agent, { store: await record(['look 1, pay 1 5']), usd: 1, ...options });
    expect([tasks[0].status, toldBy(mock)[0], look.calls.length]).toEqual([status, expect.stringMatching(told), ran]);
  });

  test('and a write that differed before such a read is a change', async () => {
    const store = await record(['pay 1 5, look 1']);
    expect(statuses(await rehearse(desk({ change: elsewhere }).agent, { store, usd: 1 }))).toEqual(['changed']);
  });

  test('from the recording before any fake, in order, errors and deferred results included', async () => {
    const results = [() => Promise.reject(new Error('Busy')), () => later()];
    const store = await record(['pay 1 5, pay 1 5'], { pay: { run: () => results.shift()() } });
    const [{ callId }] = (await readRun(store, 'r0')).deferred;
    await desk({ store }).agent.resume('r0', { decisions: { [callId]: { type: 'result', value: 'Landed.' } } });
    const { agent, mock } = desk();
    expect((await rehearse(agent, { store, usd: 1, fakes: { pay: 'Fake.' } })).verdict).toBe('same');
    expect(toldBy(mock)).toEqual([expect.stringContaining('Busy'), 'Landed.']);
  });
});

describe('a task is asked on the history that it had', () => {
  test("under the candidate's own prompt, with the recorded past and not the rehearsed one", async () => {
    const store = await record([['pay 1 5', 'pay 2 5']]);
    const { agent, mock } = desk({ change: generous, system: 'You are generous.' });
    await rehearse(agent, { store, usd: 1 });
    const { system, messages } = mock.requests[2].body;
    expect(json(system)).toContain('You are generous.');
    expect(messages[1].content[0].input).toEqual({ order: 1, amount: 5 });
    expect([messages.filter(({ role }) => role === 'system'), mock.rejected]).toEqual([[], []]);
  });

  test('after an edit, and with an imported history', async () => {
    const store = memoryStore();
    const { agent: today } = desk({ store });
    const history = [
      { role: 'user', content: 'Hi!' },
      { role: 'assistant', content: 'Welcome.' },
    ];
    await today.run('look 1', { id: 'a', history });
    await today.run('look 2', { id: 'a', inputId: 'typo' });
    await today.run('pay 3 5', { id: 'a', inputId: 'mended', replaces: 'typo' });
    const { agent, mock } = desk({ system: 'You are new.' });
    expect(statuses(await rehearse(agent, { store, usd: 1 }))).toEqual(['same', 'same', 'same']);
    expect(json(mock.requests[0].body)).toContain('Welcome.');
    expect(json(mock.requests.at(-1).body.system)).toContain('You are new.');
    expect(json(mock.requests.at(-1).body)).toMatch(/Welcome.*look 1/);
    expect(json(mock.requests.at(-1).body)).not.toMatch(/look 2|You run a desk/);
  });

  test('with its steers', async () => {
    const store = memoryStore();
    const run = desk({
      store,
      change: (step) => (step.name === 'look' ? run.steer('pay 7 5').then(() => step) : step),
    }).agent.start('look 1');
    await run.outcome;
    const [task] = (await rehearse(desk().agent, { store, usd: 1 })).tasks;
    expect([task.status, task.made]).toEqual(['same', [paying(7, 5)]]);
  });

  test('with the keys that earlier tasks took', async () => {
    const pay = { key: ({ order }) => order };
    const store = await record([['pay 1 5', 'pay 1 5']], { pay });
    expect(statuses(await rehearse(desk({ pay }).agent, { store, usd: 1 }))).toEqual(['same', 'same']);
    expect(statuses(await rehearse(desk().agent, { store, usd: 1 }))).toEqual(['same', 'changed']);
  });

  test.each([1, 12])('and reads the cache of the task before it, of %i turns', async (turns) => {
    const messages = [1, 2, 3, 4].map((amount) =>
      Array.from({ length: turns }, (_, i) => `pay ${i} ${amount}`).join(', '),
    );
    const store = await record([messages], { pay: { run: () => 'word '.repeat(3000 / turns) } });
    const { tasks } = await rehearse(desk({ system: 'You are new.' }).agent, { store, usd: 5 });
    expect(tasks[3].usage.cacheWriteTokens).toBeLessThan(tasks[2].usage.cacheWriteTokens * 1.1);
  });
});

describe('a task is graded', () => {
  test('on its writes in any order, and not on its reads or its words', async () => {
    const store = await record(['look 1, pay 1 5, pay 2 5']);
    const client = mockClaude([
      [call('pay', { amount: 5, order: 2 }), call('pay', { order: 1, amount: 5 })],
      'Other.',
    ]).client();
    expect((await rehearse(desk({ client }).agent, { store, usd: 1 })).verdict).toBe('same');
  });

  test.each([[{ compare: { pay: ({ order }) => order } }], [{ ignore: ['pay'] }]])('as %o says', async (options) => {
    const store = await record(['pay 1 5']);
    expect((await rehearse(desk({ change: generous }).agent, { store, usd: 1, ...options })).verdict).toBe('same');
  });

  test('on its typed output, and on the input of a final tool', async () => {
    const store = memoryStore();
    const output = { type: 'object', properties: { total: { type: 'number' } }, required: ['total'] };
    const typed = (total) =>
      createAgent({ client: mockClaude([json({ total })]).client(), model: MODEL, output, store });
    const tools = [spy('report', { effect: 'read', final: true })];
    const final = (total) =>
      createAgent({ client: mockClaude([call('report', { total })]).client(), model: MODEL, tools, store });
    for (const [name, agentOf] of [
      ['output', typed],
      ['report', final],
    ]) {
      await agentOf(1).run('Add.', { id: name });
      const taskFor = async (total) => (await rehearse(agentOf(total), { store, runs: [name], usd: 1 })).tasks[0];
      expect((await taskFor(1)).status).toBe('same');
      expect(await taskFor(2)).toMatchObject({ status: 'changed', made: [{ name, input: { total: 2 } }] });
    }
  });

  test.each([
    ['denied', { approve: () => false, pay: { approval: true } }],
    ['left waiting', { pay: { approval: true } }],
    ['vetoed by a hook', { hooks: { aroundTool: () => undefined } }],
  ])('on what the model chose, though that was %s', async (_, options) => {
    const store = await record(['pay 1 5, pay 2 5'], options);
    expect(statuses(await rehearse(desk(options).agent, { store, usd: 1 }))).toEqual(['same']);
    expect(statuses(await rehearse(desk({ ...options, change: generous }).agent, { store, usd: 1 }))).toEqual([
      'changed',
    ]);
  });

  test('as changed if a guard now rejects it, and as not_run, with the reason, if it cannot be asked', async () => {
    const store = await record(['pay 1 5']);
    const guarded = desk({ hooks: { beforeInput: () => ({ reject: 'No.' }) } }).agent;
    expect((await rehearse(guarded, { store, usd: 1 })).tasks).toMatchObject([{ status: 'changed', made: [] }]);
    const down = desk({ change: () => httpError(529) }).agent;
    expect(await rehearse(down, { store, runs: ['r0', 'gone'], usd: 1 })).toMatchObject({
      verdict: 'inconclusive',
      tasks: [
        { status: 'not_run', reason: expect.stringMatching(/overloaded/i) },
        { status: 'not_run', runId: 'gone', reason: expect.stringContaining('no run') },
      ],
    });
  });

  test('by a score of your own too', async () => {
    const score = ({ made }) => -(made[0]?.input.amount ?? 0);
    const { scores, tasks } = await rehearse(desk({ change: generous }).agent, {
      store: await record(['pay 1 5', 'hello']),
      usd: 1,
      score,
    });
    expect([scores, tasks.find(({ runId }) => runId === 'r0').scored]).toEqual([{ better: 0, worse: 1 }, 'worse']);
  });
});

test('the verdict needs enough runs, and counts only the tasks that write', async () => {
  const store = await record([...payments(24), 'hello', 'look 1']);
  const against = (change, runs) => rehearse(desk({ change }).agent, { store, runs, baseline: desk().agent, usd: 5 });
  expect(await against()).toMatchObject({ verdict: 'same', agreement: { tasks: 24, candidate: 1, baseline: 1 } });
  expect((await against(generous, ['r0', 'r1', 'r2', 'r3', 'r4', 'r5'])).verdict).toBe('changed');
  expect((await against(generous, ['r0'])).verdict).toBe('inconclusive');
  expect((await against(undefined, ['r0', 'r1'])).verdict).toBe('inconclusive');
});

describe('money', () => {
  test('the bill never passes usd and equals usage, and a higher ceiling carries on', async () => {
    const [store, into] = [await record(payments(6)), memoryStore()];
    const { agent, mock } = desk();
    const options = { store, into, baseline: agent, trials: 2 };
    const short = await rehearse(agent, { ...options, usd: 0.04 });
    expect(new Set(statuses(short))).toEqual(new Set(['same', 'not_run']));
    expect(mock.bill.usd).toBeLessThanOrEqual(0.04);
    expect(short.usage.usd).toBeCloseTo(mock.bill.usd, 9);
    await rehearse(agent, { ...options, usd: 0.04 });
    expect(mock.bill.usd).toBeLessThanOrEqual(0.04);
    const whole = await rehearse(agent, { ...options, usd: 1 });
    expect([new Set(statuses(whole)), mock.requests.length]).toEqual([new Set(['same']), 6 * 4 * 2]);
    expect(whole.usage.usd).toBeCloseTo(mock.bill.usd, 9);
  });

  test('the recorded cost is told first, and tasks are reused only for the same agent', async () => {
    const [store, into, onProgress] = [await record(payments(2)), memoryStore(), vi.fn()];
    const { agent, mock } = desk();
    await rehearse(agent, { store, into, usd: 1 });
    const { tasks } = await rehearse(agent, { store, into, usd: 1, onProgress });
    const recordedUsd = expect.closeTo(tasks[0].recordedUsage.usd + tasks[1].recordedUsage.usd, 9);
    expect(onProgress.mock.calls[0]).toEqual([{ done: 0, total: 2, reused: 0, usd: 0, recordedUsd }]);
    expect([onProgress.mock.lastCall[0].reused, mock.requests.length]).toEqual([2, 4]);
    await rehearse(agent.with({ system: 'You are new.' }), { store, into, usd: 1 });
    await rehearse(agent, { store, into, usd: 1, fresh: true });
    expect(mock.requests).toHaveLength(12);
  });

  test('batch lowers the bill', async () => {
    const store = await record(payments(8));
    const [direct, batched] = [desk(), desk({ mock: { batch: { delayMs: 1, hitRate: 1 } } })];
    await rehearse(direct.agent, { store, usd: 5 });
    const { verdict, usage } = await rehearse(batched.agent, { store, usd: 5, batch: { pollMs: 2 } });
    expect([verdict, usage.usd]).toEqual(['same', expect.closeTo(batched.mock.bill.usd, 9)]);
    expect(usage.usd).toBeLessThan(direct.mock.bill.usd * 0.75);
  });

  test('usd is required', () => expect(rehearse(desk().agent, { store: memoryStore() })).rejects.toThrow(/usd/));
});

test('its runs are as encrypted as the source', async () => {
  const keys = [Buffer.alloc(32, 1).toString('base64')];
  const [store, into] = [await record([['pay 1 5', 'pay 2 5']], {}, encrypted(memoryStore(), { keys })), memoryStore()];
  const { tasks } = await rehearse(desk().agent, { store, into, usd: 1 });
  expect(json(await contentsOf(into))).not.toMatch(/Paid|pay 1/);
  expect((await readRun(encrypted(into, { keys }), tasks[1].rehearsalId)).task).toBe('pay 2 5');
});
