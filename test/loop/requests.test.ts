import { content, createAgent } from 'stopwise';
import { call, mockClaude, reply, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { paramsToShowThinking } from '../../src/claude/thinking.js';
import { MODEL, setup, spy, tokensOf } from '../support/agents.js';
import { models, platformClient, platforms } from '../support/platforms.js';

describe('thinking', () => {
  const adaptive = { thinking: { type: 'adaptive' } };
  const script = () => [
    [thinking('I will look.', { note: true }), call('look')],
    [thinking('Found.'), 'Done.'],
  ];
  async function heard(options, platform = 'anthropic') {
    const mock = mockClaude(script(), { platform, omitThinking: true });
    const client = platformClient(platform, mock);
    let text = '';
    const onEvent = (event) => (text += event.type === 'thinking' ? event.text : '');
    const agent = createAgent({ client, model: MODEL, tools: [spy('look')], context: { count: 'always' }, ...options });
    expect([(await agent.run('Go.', { onEvent })).status, mock.rejected]).toEqual(['completed', []]);
    return { text, sent: mock.requests.at(-1).body.thinking };
  }

  test.each(platforms)('that is turned on can be read, on %s', async (platform) => {
    expect((await heard({ model: models[platform], params: adaptive }, platform)).text).toBe('I will look.Found.');
  });

  test('can be read when a hook turns it on', async () => {
    expect((await heard({ hooks: { beforeRequest: () => adaptive } })).text).toBe('I will look.Found.');
  });

  test.each([
    [MODEL, undefined],
    [MODEL, { type: 'adaptive', display: 'omitted' }],
    [MODEL, { type: 'adaptive', display: null }],
    ['claude-sonnet-5-5', { type: 'between_tools' }],
    ['claude-opus-4-8', { type: 'disabled' }],
    ['claude-haiku-4-5', { type: 'enabled', budget_tokens: 1024 }],
    ['my-deployment', { type: 'adaptive' }],
  ])('on %s, %o is sent as it is', async (model, given) => {
    expect((await heard({ model, params: { thinking: given } })).sent).toEqual(given);
  });

  test.each([
    ['claude-opus-5', true],
    ['claude-fable-5-2', true],
    ['claude-opus-5-10', true],
    ['claude-opus-4-8', false],
    ['claude-haiku-4-5', false],
    ['my-deployment', false],
  ])('is shown for the command line only where it is on anyway: %s', async (model, asked) => {
    expect((await heard({ model, params: paramsToShowThinking(model) })).sent !== undefined).toBe(asked);
  });
});

test.each([
  [{ output_config: { effort: 'high' } }, {}, 32_000],
  [{ output_config: { effort: 'xhigh' } }, {}, 64_000],
  [{ output_config: { effort: 'max' } }, {}, 64_000],
  [{ output_config: { effort: 'max' }, max_tokens: 900 }, {}, 900],
  [{ output_config: { effort: 'max' } }, { modelInfo: { maxOutput: 40_000 } }, 40_000],
  [{}, { hooks: { beforeRequest: () => ({ output_config: { effort: 'max' } }) } }, 64_000],
])('max_tokens leaves room for the effort, in case %#', async (params, options, expected) => {
  const { run, sent } = setup(['Done.'], { params, ...options });
  await run();
  expect(sent().max_tokens).toBe(expected);
});

const serverSearch = { type: 'tool_search_tool_bm25_20251119', name: 'tool_search_tool_bm25' };
const deferred = Array.from({ length: 10 }, (_, i) =>
  spy(`api_${i}`, { description: 'Calls the API. '.repeat(500), defer_loading: true }),
);
const references = deferred.map(({ name }) => ({ type: 'tool_reference', tool_name: name }));
const searched = [
  { type: 'server_tool_use', id: 'srvtoolu_1', name: serverSearch.name, input: { query: 'api' } },
  {
    type: 'tool_search_tool_result',
    tool_use_id: 'srvtoolu_1',
    content: { type: 'tool_search_tool_search_result', tool_references: references.slice(0, 5) },
  },
];

describe('counting tokens', () => {
  const web = { type: 'web_search_20250305', name: 'web_search' };

  test.each([
    ['fields that only a turn takes', { params: { metadata: { user_id: 'u' }, stop_sequences: ['END'] } }, ['Done.']],
    ["the API's tool search", { tools: [serverSearch, ...deferred] }, [[...searched, call('api_0')], 'Done.']],
    [
      'a choice of a server tool',
      { model: 'claude-opus-4-8', tools: [web, spy('a')], params: { tool_choice: { type: 'tool', name: web.name } } },
      ['Done.'],
    ],
  ])('works beside %s', async (_, options, script) => {
    const { run, mock, notices } = setup(script, { context: { count: 'always' }, ...options });
    expect([(await run()).status, mock.counts.length, notices()]).toEqual(['completed', script.length, []]);
  });
});

describe('deferred tools count against a limit once the API will expand them', () => {
  const search = spy('search', { effect: 'read', run: () => content(references) });
  const history = [
    { role: 'user', content: 'Find tools.' },
    { role: 'assistant', content: [{ type: 'tool_use', id: 'c1', name: 'search', input: {} }] },
    { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'c1', content: references }] },
    { role: 'assistant', content: 'Found.' },
  ];
  const cases = [
    ["a tool's result", [search], () => [call('search'), 'Done.'], {}],
    ['a history that was given', [search], () => ['Done.'], { history }],
    ["the API's own search", [serverSearch], () => [[...searched, call('api_0')], 'Done.'], {}],
  ];

  describe.each(['auto', 'never'])('with count: %s', (count) => {
    test.each(cases)('through %s', async (_, own, script, more) => {
      const within = async (tokens) => {
        const options = { tools: [...own, ...deferred], params: { max_tokens: 500 }, context: { count } };
        const { run, mock } = setup(script(), { ...options, limits: { tokens } });
        return [(await run('Go.', more)).status, tokensOf(mock.bill) <= tokens];
      };
      expect([await within(8000), await within(200_000)]).toEqual([
        ['limit', true],
        ['completed', true],
      ]);
    });
  });

  test('and not before', async () => {
    const options = { tools: [search, ...deferred], params: { max_tokens: 500 }, limits: { tokens: 3000 } };
    expect((await setup(['Done.'], options).run()).status).toBe('completed');
  });
});

describe('a refusal', () => {
  const refusal = (category, said = []) => reply(said, { stop: 'refusal', stopDetails: { type: 'refusal', category } });

  test.each([
    ['bio', [], true],
    ['frontier_llm', [], true],
    ['reasoning_extraction', [], true],
    ['cyber', [], false],
    [null, [], false],
    ['cyber', ['Well,'], true],
    ['cyber', [thinking('Hm.')], true],
  ])('in the category %s, after %o, is billed: %s', async (category, said, billed) => {
    const { run, mock } = setup([refusal(category, said)]);
    const { status, usage } = await run();
    expect([status, usage.usd, usage.usd > 0]).toEqual(['refused', mock.bill.usd, billed]);
  });

  test.each(['bio', 'cyber'])(
    "in the category %s, before the API's fallback, costs what is billed",
    async (category) => {
      const [from, to] = [{ model: MODEL }, { model: 'claude-opus-4-8' }];
      const iterations = [
        { type: 'message', ...from, input_tokens: 1e6, output_tokens: 0 },
        { type: 'fallback_message', ...to, input_tokens: 1e5, output_tokens: 0 },
      ];
      const fallback = { type: 'fallback', from, to, trigger: { type: 'refusal', category } };
      const { run, mock } = setup([reply([fallback, 'Done.'], { ...to, usage: { iterations } })]);
      expect([(await run()).usage.usd, mock.bill.usd]).toEqual(category === 'bio' ? [2.5, 2.5] : [0.5, 0.5]);
    },
  );
});

test('an input that ends in half a character is sent well formed', async () => {
  const { run, sent } = setup(['Done.']);
  expect((await run('Look: 😀'.slice(0, -1))).status).toBe('completed');
  expect(sent().messages[0].content[0].text).toBe('Look: \ufffd');
});
