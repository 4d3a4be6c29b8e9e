import { handoff } from 'stopwise';
import { checkRuns } from 'stopwise/rehearse';
import { expect, test } from 'vitest';
import { contentsOf, desk, record } from './support.js';

const pay = { approval: ({ amount }) => amount > 10, key: ({ order }) => order };
const codes = (findings) => findings.map(({ code }) => code);

test.each([
  [[], {}],
  [['invalid_input'], { input: { type: 'object', properties: { order: {}, amount: { maximum: 10 } } } }],
  [['invalid_input', 'invalid_input'], { input: { type: 'object', properties: { order: {} } } }],
  [['unknown_tool', 'unknown_tool'], { name: 'send' }],
  [['approval_removed'], { approval: false }],
  [['approval_added'], { approval: (_, { deps }) => deps.strict }],
  [['key_changed', 'key_changed'], { key: undefined }],
  [['key_changed', 'key_changed', 'key_collision'], { key: () => 'all' }],
  [['effect_lowered', 'effect_lowered'], { effect: 'read' }],
  [['check_failed', 'check_failed'], { key: ({ customer }) => customer.id }],
])('it finds %j, with no request and no tool', async (expected, change) => {
  const store = await record(['look 1, pay 1 5, pay 2 50'], { pay, approve: () => true });
  const candidate = desk({ pay: { ...pay, ...change } });
  const findings = await checkRuns(candidate.agent, { store, deps: { strict: true } });
  expect(codes(findings)).toEqual(expected);
  for (const finding of findings) expect(finding).toMatchObject({ runId: 'r0', callId: expect.any(String) });
  expect([candidate.mock.requests, candidate.pay.calls, candidate.look.calls]).toEqual([[], [], []]);
});

test('an unfinished run must be one that the candidate can resume, and it is left as it is', async () => {
  const store = await record(['pay 1 50', 'pay 2 5'], { pay, name: 'desk' });
  const before = await contentsOf(store);
  const [alike, other] = [desk({ pay, name: 'desk', store, approve: () => true }), desk({ pay, name: 'other' })];
  expect(await checkRuns(alike.agent, { store })).toEqual([]);
  expect(await checkRuns(other.agent, { store })).toEqual([
    { runId: 'r0', code: 'wrong_agent', message: expect.any(String) },
  ]);
  expect([await contentsOf(store), alike.mock.requests, alike.pay.calls]).toEqual([before, [], []]);
});

test('a call is held to the agent that made it', async () => {
  const tools = (policy) => [
    desk({ pay: policy }).agent.asTool({
      name: 'ask',
      description: 'Asks.',
      input: { type: 'object' },
      prompt: () => 'pay 1 50',
    }),
    handoff({ name: 'over', description: 'Hands over.', to: desk({ pay: policy }).agent }),
  ];
  const store = await record(['ask 1', 'over, pay 2 50'], { tools: tools({ approval: true }) });
  expect(await checkRuns(desk({ tools: tools({ approval: true }) }).agent, { store })).toEqual([]);
  expect(codes(await checkRuns(desk({ tools: tools() }).agent, { store }))).toEqual([
    'approval_removed',
    'approval_removed',
  ]);
  expect(codes(await checkRuns(desk().agent, { store, runs: ['r1'] }))).toContain('handoff_removed');
});

test('a run that cannot be read is a finding', async () => {
  const store = await record(['hello']);
  const writer = await store.open('r0');
  await writer.append(['{']).finally(() => writer.close());
  expect(codes(await checkRuns(desk().agent, { store }))).toEqual(['journal_damaged']);
  expect(codes(await checkRuns(desk().agent, { store, runs: ['gone'] }))).toEqual(['run_not_found']);
});
