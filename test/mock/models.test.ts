import { describe, expect, test } from 'vitest';
import { assistant, refusal, setUp, tool, user } from './support.js';

const forced = { tools: [tool('look')], tool_choice: { type: 'any' } };
const fallbacks = { fallbacks: [{ model: 'claude-opus-4-8' }], betas: ['server-side-fallback-2026-07-01'] };

test.each([
  ['a forced tool', forced, 'haiku-5-5', 'sonnet-5-5'],
  ['fast mode', { speed: 'fast' }, 'opus-5-5', 'sonnet-5-5'],
  ['a list of fallbacks', fallbacks, 'opus-5-5', 'haiku-5-5'],
  ['inference_geo', { inference_geo: 'us' }, 'sonnet-4-6', 'haiku-4-5'],
])('%s depends on the model', async (_, params, takes, rejects) => {
  const { ask } = setUp();
  await ask({ ...params, model: `claude-${takes}` });
  await expect(ask({ ...params, model: `claude-${rejects}` })).rejects.toSatisfy(
    refusal('not supported for this model'),
  );
});

test.each([
  [{ context_management: { edits: [{ type: 'clear_tool_uses_20250919' }] } }, 'context-management-2025-06-27'],
  [{ context_management: { edits: [{ type: 'compact_20260112' }] } }, 'compact-2026-01-12'],
  [{ fallbacks: 'default' }, 'server-side-fallback-2026-07-01'],
])('%j needs its beta', async (params, beta) => {
  const { ask } = setUp();
  await ask({ ...params, betas: [beta] });
  await expect(ask(params)).rejects.toSatisfy(refusal('Extra inputs are not permitted'));
});

test("another provider's id for a server call is rejected", async () => {
  const search = (id) => [
    user('Hi'),
    assistant([
      { type: 'server_tool_use', id, name: 'web_search', input: {} },
      { type: 'web_search_tool_result', tool_use_id: id, content: [] },
    ]),
    user('Go on'),
  ];
  await setUp().ask({ messages: search('srvtoolu_1') });
  await expect(setUp().ask({ messages: search('call_1') })).rejects.toSatisfy(refusal('^srvtoolu_'));
});

describe('a tool that is defined in a system message', () => {
  const betas = ['inline-tools-2026-09-15'];
  const addition = (definition) => ({ type: 'tool_addition', tool: { type: 'tool_definition', definition } });
  const opening = (...tools) => [user('Hi'), { role: 'system', content: tools.map(addition) }];

  test('counts toward the limit on strict tools', async () => {
    const input_schema = { type: 'object', additionalProperties: false };
    const strict = Array.from({ length: 21 }, (_, i) => tool(`t${i}`, { strict: true, input_schema }));
    const params = { betas, tools: strict.slice(1), messages: opening(strict[0]) };
    await expect(setUp().ask(params)).rejects.toSatisfy(refusal('Too many strict tools'));
  });

  test('is gone after a compaction, unless the block restates it', async () => {
    const removal = {
      role: 'system',
      content: [{ type: 'tool_removal', tool: { type: 'tool_reference', name: 'new' } }],
    };
    const after = (fields) => {
      const summary = assistant([{ type: 'compaction', content: 'So far.', ...fields }]);
      return setUp().ask({ betas, messages: [...opening(tool('new')), summary, user('Go on'), removal] });
    };
    await after({ tool_changes: [addition(tool('new'))] });
    await expect(after({})).rejects.toSatisfy(refusal("Tool reference 'new' not found"));
  });
});
