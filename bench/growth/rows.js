// Each row prepares work of a given size, and returns it to be timed. The work can be repeated, and checks its result.
import assert from 'node:assert/strict';
import { handoff, later, listRuns, memoryStore, readRun, repairHistory, sharedBudget } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { chatResponse, uiMessages } from 'stopwise/ui';
import { prose } from '../workloads.js';
import { command, folder } from './command.js';
import { agentOn, call, times, toolOf } from './model.js';

const id = 'run';
/** Small enough that a long conversation and a short one send as much. */
const context = { window: 20_000 };
const completes = async (outcome) => assert.equal((await outcome).status, 'completed');
const decide = (calls, decision) => ({ decisions: Object.fromEntries(calls.map(({ callId }) => [callId, decision])) });

/** Work that is ten times as much, and may cost twelve times as much. */
const linear = (title, size, prepare) => ({ title, size, goal: 12, prepare });
/** The same work in a run that is ten times as long. It is done `repeat` times, to rise above the noise. */
const constant = (title, size, prepare) => ({ title, size, goal: 1.5, repeat: 20, prepare });

async function chatOf(messages, store = memoryStore()) {
  const replies = [];
  const agent = agentOn(replies, { tools: [toolOf('pay', { approval: true })], context, store });
  let sent = 0;
  const say = (options) => agent.run(prose(3000), { id, inputId: `m${sent++}`, ...options });
  while (sent < messages) await completes(say());
  return { agent, replies, store, say, lastId: () => `m${sent - 1}` };
}

/** One task that makes `size` calls, `each` to a turn. */
const calling = (tools, makeCall, each, options) => (size) => async () => {
  const replies = times(Math.ceil(size / Math.min(each, size)), (turn) =>
    times(Math.min(each, size), (n) => makeCall(turn * each + n)),
  );
  await completes(agentOn(replies, { tools, store: memoryStore(), ...options }).run('Go.'));
  assert.equal(replies.length, 0);
};

const onBudget = (usdPerRun) => (size) => async () => {
  const agent = agentOn([], { budget: sharedBudget(memoryStore(), 'team', { usd: usdPerRun * size }) });
  await Promise.all(times(size, () => completes(agent.run('Go.'))));
};

const waitingFor = (waiter, field, decision) => (size) => async () => {
  const agent = agentOn([times(size, (n) => call(waiter.name, { n }))], { tools: [waiter], store: memoryStore() });
  const { [field]: calls } = await agent.run('Go.', { id });
  assert.equal(calls.length, size);
  await completes(agent.resume(id, decide(calls, decision)));
};

const historyOf = (rounds) =>
  times(rounds, (n) => [
    { role: 'user', content: `Question ${n}.` },
    { role: 'assistant', content: [{ ...call('look'), id: `old_${n}` }] },
    { role: 'user', content: [{ type: 'tool_result', tool_use_id: `old_${n}`, content: 'Seen.' }] },
    { role: 'assistant', content: 'Answer.' },
  ]).flat();

async function withRuns(count, store) {
  const agent = agentOn([], { store });
  for (let n = 0; n < count; n++) await agent.run('Go.', { metadata: { n } });
  return store;
}

const showing = (options, expected) => async (size) => {
  const dir = folder();
  await chatOf(size, fileStore(dir));
  return () => command(['show', id, '--store', dir, ...options], expected);
};

const look = toolOf('look', { effect: 'read' });
const numbered = (name) => (n) => call(name, { n });

export const ROWS = {
  budget: linear('Runs at once on one shared budget', 500, onBudget(10)),
  'tight-budget': linear('The same, where they must take turns', 500, onBudget(0.01)),
  approvals: linear(
    'Approvals in one turn',
    500,
    waitingFor(toolOf('pay', { approval: true }), 'pending', { type: 'approve' }),
  ),
  calls: linear('Calls in one turn', 200, calling([look], numbered('look'), Infinity)),

  keyed: constant('One more message, after this many keyed writes', 150, async (size) => {
    const pay = toolOf('pay', { key: ({ n }) => n, run: () => prose(10_000) });
    const replies = times(size, (n) => [call('pay', { n })]);
    const agent = agentOn(replies, { tools: [pay], context, store: memoryStore() });
    await completes(agent.run('Pay them all.', { id }));
    return () => completes(agent.run('Thanks.', { id }));
  }),

  decision: constant('A message and a decision, in a chat of this many messages', 100, async (size) => {
    const { agent, replies, store, say } = await chatOf(size);
    return async () => {
      replies.push([call('pay')]);
      const [{ callId }] = (await say()).pending;
      const approval = { id: callId, approved: true };
      const part = { type: 'tool-pay', toolCallId: callId, state: 'approval-responded', input: {}, approval };
      const messages = [{ id: 'reply', role: 'assistant', parts: [{ type: 'step-start' }, part] }];
      const body = { id, trigger: 'submit-message', messages };
      const response = await chatResponse(agent, body, { store, id, canApprove: () => true });
      assert.match(await response.text(), /tool-output-available/);
    };
  }),

  latest: constant('The latest 20 messages of that chat', 100, async (size) => {
    const { store } = await chatOf(size);
    return async () => assert.equal((await uiMessages(store, id, { last: 20 })).length, Math.min(20, 2 * size));
  }),

  message: constant('One more message in that chat', 100, async (size) => {
    const { say } = await chatOf(size);
    return () => completes(say());
  }),

  edit: constant('An edit of its last message', 100, async (size) => {
    const { say, lastId } = await chatOf(size);
    return () => completes(say({ replaces: lastId() }));
  }),

  read: linear('`readRun` on that chat', 100, async (size) => {
    const { store } = await chatOf(size);
    return () => completes(readRun(store, id));
  }),

  page: linear('All the messages of that chat', 100, async (size) => {
    const { store } = await chatOf(size);
    return async () => assert.equal((await uiMessages(store, id)).length, 2 * size);
  }),

  writes: linear(
    'Keyed writes in one turn',
    200,
    calling([toolOf('pay', { key: ({ n }) => n })], numbered('pay'), Infinity),
  ),
  deferred: linear(
    'Deferred calls in one turn',
    200,
    waitingFor(toolOf('ask', { parallel: true, run: () => later() }), 'deferred', { type: 'result', value: 'Yes.' }),
  ),
  'sub-agents': linear(
    'Sub-agents in one turn',
    100,
    calling(
      [agentOn([]).asTool({ name: 'helper', description: 'Helps.', parallel: true })],
      (n) => call('helper', { task: `Task ${n}.` }),
      Infinity,
    ),
  ),
  turns: linear(
    'Turns of one task, with summaries',
    100,
    calling([toolOf('look', { effect: 'read', run: () => prose(4000) })], numbered('look'), 1, { context }),
  ),

  handoffs: linear('Hand-offs there and back, with summaries', 100, (size) => async () => {
    const replies = times(size, (n) => [prose(4000), call(n % 2 ? 'back' : 'forth')]);
    const to = (name, agent) => [handoff({ name, description: 'Hands over.', to: agent })];
    const second = agentOn(replies, { system: 'Second.', context, tools: to('back', () => first) });
    const first = agentOn(replies, { system: 'First.', context, tools: to('forth', second), store: memoryStore() });
    await completes(first.run('Go.'));
  }),

  steers: linear('Steers of one task', 200, (size) => async () => {
    const steer = () => Promise.all(times(size, (n) => run.steer(`Mind ${n}.`, `s${n}`)));
    const run = agentOn([[call('work')]], { tools: [toolOf('work', { run: steer })], store: memoryStore() }).start(
      'Go.',
    );
    await completes(run.outcome);
  }),

  tools: linear('Tools of one agent, made and run', 100, (size) => async () => {
    const tools = times(size, (n) => toolOf(`tool_${n}`));
    await completes(agentOn([[call('tool_0')]], { tools, store: memoryStore() }).run('Go.'));
  }),

  import: linear('Rounds of an imported history, under a guard', 200, (size) => {
    const [history, agent] = [historyOf(size), agentOn([], { tools: [look], hooks: { beforeInput() {} } })];
    return () => completes(agent.run('Go.', { history }));
  }),

  repair: linear('Rounds of a history to repair, with no result', 500, (size) => {
    const broken = historyOf(size).filter((_, index) => index % 4 !== 2);
    return () => assert.ok(repairHistory(broken).repairs.length >= size);
  }),

  list: {
    ...linear('Runs to list', 300, async (size) => {
      const store = await withRuns(size, memoryStore());
      return async () => {
        let listed = 0;
        for await (const _ of listRuns(store)) listed++;
        assert.equal(listed, size);
      };
    }),
    // One pass over the smaller store takes about 3 ms, which is too short to time.
    repeat: 20,
  },

  'file-message': constant('One more message in a chat on files', 100, async (size) => {
    const { say } = await chatOf(size, fileStore(folder()));
    return () => completes(say());
  }),

  'cli-runs': linear('`stopwise runs`, over this many', 200, async (size) => {
    const dir = folder();
    await withRuns(size, fileStore(dir));
    return () => command(['runs', '--store', dir], /completed/);
  }),
  'cli-show': linear('`stopwise show`, on a chat of this many messages', 100, showing([], /completed/)),
  'cli-report': linear('The same, with `--html`', 100, showing(['--html', '-'], /<html/)),
};
