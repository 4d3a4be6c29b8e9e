import { createAgent } from 'stopwise';
import { httpError, mockClaude } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { spy } from '../support/agents.js';

/** An agent whose own model is overloaded. The mock behind its failover keeps the rules of that platform. */
function inOutage(params, { platform = 'anthropic', ...failover }) {
  const mock = mockClaude(['Done.'], { platform });
  const agent = createAgent({
    client: mockClaude([httpError(529)]).client(),
    model: 'claude-opus-5',
    params,
    tools: [spy('a')],
    retry: { attempts: 1 },
    failover: [{ client: mock.client(), platform, ...failover }],
  });
  return async () => {
    expect([(await agent.run('Go.')).status, mock.rejected]).toEqual(['completed', []]);
    return mock.requests[0];
  };
}

const SETTINGS = {
  'fast mode': { speed: 'fast', betas: ['fast-mode-2026-02-01'] },
  fallbacks: { fallbacks: [{ model: 'claude-opus-4-8' }], betas: ['server-side-fallback-2026-07-01'] },
  'context editing': {
    context_management: { edits: [{ type: 'clear_tool_uses_20250919' }] },
    betas: ['context-management-2025-06-27'],
  },
  'a binding rule': {
    thinking: { type: 'adaptive', block_binding: { prefix_mismatch_behavior: 'error' } },
    betas: ['thinking-binding-controls-2026-08-01'],
  },
  'a task budget': {
    output_config: { effort: 'xhigh', task_budget: { type: 'tokens', total: 50_000 } },
    betas: ['task-budgets-2026-03-13'],
  },
  'a forced tool and global inference': { tool_choice: { type: 'any' }, inference_geo: 'global' },
};
const RECEIVERS = [
  ...['haiku-4-5', 'haiku-5-5', 'sonnet-4-6', 'sonnet-5-5'].map((name) => ({ model: `claude-${name}` })),
  ...['aws', 'mantle', 'google', 'foundry'].map((platform) => ({ model: 'claude-opus-5-5', platform })),
];

test.each(Object.entries(SETTINGS))('every failover works for an agent with %s', async (_, params) => {
  for (const receiver of RECEIVERS) await inOutage(params, receiver)();
});

test('a failover keeps what it takes', async () => {
  const edited = await inOutage(SETTINGS['context editing'], { model: 'claude-opus-5-5', platform: 'mantle' })();
  expect(edited.body.context_management).toEqual(SETTINGS['context editing'].context_management);
  const forced = await inOutage({ tool_choice: { type: 'any' } }, { model: 'claude-haiku-5-5' })();
  expect(forced.body.tool_choice).toEqual({ type: 'any' });
});

test('a failover that cannot force a tool still makes one call at a time', async () => {
  const tool_choice = { type: 'any', disable_parallel_tool_use: true };
  const { body } = await inOutage({ tool_choice }, { model: 'claude-opus-5-5' })();
  expect(body.tool_choice).toEqual({ type: 'auto', disable_parallel_tool_use: true });
});

describe.each([{ model: 'claude-haiku-4-5' }, { model: 'claude-opus-5-5', platform: 'mantle' }])('%o', (receiver) => {
  test('is refused as the failover of an agent that must stay in the US', () => {
    expect(() => inOutage({ inference_geo: 'us' }, receiver)).toThrow(/inference_geo: null/);
  });

  test('may be allowed to leave it', async () => {
    const { body } = await inOutage({ inference_geo: 'us' }, { ...receiver, params: { inference_geo: null } })();
    expect(body).not.toHaveProperty('inference_geo');
  });
});

test('the wait tool of async tools is refused when the agent is made', () => {
  const options = { client: mockClaude([]).client(), model: 'claude-opus-5-6' };
  expect(() => createAgent({ ...options, tools: [{ type: 'wait_20261101', name: 'wait' }] })).toThrow(/later\(\)/);
});
