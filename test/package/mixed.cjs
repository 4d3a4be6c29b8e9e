// A program that both requires and imports the package has two copies of it. What one makes must work in the other.
const assert = require('node:assert/strict');
const { inspect } = require('node:util');

async function mix(maker, runner) {
  const { call, mockClaude } = require('stopwise/testing');
  const toolOf = (name, run) => maker.tool({ name, description: name, input: { type: 'object' }, run });
  const mock = mockClaude(['hand_over', 'show', 'ask', 'pay'].map((name) => call(name, {})));
  const base = { client: mock.client(), model: 'claude-sonnet-5-6' };
  const tools = [
    toolOf('show', () => maker.content('Shown.')),
    toolOf('ask', () => maker.later()),
    toolOf('pay', () => Promise.reject(new maker.UnknownOutcome('The line dropped.'))),
  ];
  const to = maker.createAgent({ ...base, tools });
  const store = maker.memoryStore();
  const budget = maker.sharedBudget(store, 'all', { usd: 5 });
  const handOver = maker.handoff({ name: 'hand_over', description: 'Hands over.', to });
  const agent = runner.createAgent({ ...base, store, budget, tools: [handOver] });

  const { deferred, messages } = await agent.run('Go.', { id: 'a' });
  assert.ok(messages.some(({ content }) => content[0].content === 'Shown.'));
  const { pending } = await agent.resume('a', { decisions: { [deferred[0].callId]: { type: 'result', value: 1 } } });
  assert.equal(pending[0].reason, 'unknown_outcome');
  assert.ok((await budget.spent()) > 0);

  await assert.rejects(agent.resume('b'), maker.StopwiseError);
  assert.ok(new maker.UnknownOutcome() instanceof runner.UnknownOutcome);
  assert.match(inspect(new maker.StopwiseError('run_busy', 'Busy.')), /^StopwiseError: Busy/);
  assert.match(inspect(new maker.UnknownOutcome('Lost.')), /^UnknownOutcome: Lost/);
  class Mine extends maker.StopwiseError {}
  assert.ok(new Mine('run_busy', '') instanceof Mine && new Mine('run_busy', '') instanceof runner.StopwiseError);
  assert.ok(!(new maker.StopwiseError('run_busy', '') instanceof Mine));
  assert.ok(![new Error(), new maker.UnknownOutcome(), null].some((value) => value instanceof maker.StopwiseError));
}

import('stopwise').then(async (imported) => {
  const required = require('stopwise');
  assert.notEqual(imported.createAgent, required.createAgent);
  for (const entry of ['node', 'ui', 'mcp']) require(`stopwise/${entry}`);
  await mix(imported, required);
  await mix(required, imported);
  console.log('Both ways.');
});
