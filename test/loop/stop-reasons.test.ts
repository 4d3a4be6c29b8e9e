import { checkHistory, memoryStore, StopwiseError, unwrap } from 'stopwise';
import { call, cutCall, httpError, rawCall, reply, text, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { json, results, setup, spy, unmarked } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

const search = { type: 'web_search_20250305', name: 'web_search' };
const serverCall = (id) => ({ type: 'server_tool_use', id, name: 'web_search', input: { query: 'kettles' } });
const serverResult = (id) => ({ type: 'web_search_tool_result', tool_use_id: id, content: [] });

describe('a finished turn', () => {
  test('completes with all of its text, and the usage that was billed', async () => {
    const { run, mock } = setup([[thinking('Hm.'), text('One, '), text('two.')]]);
    const outcome = await run();
    expect(outcome).toMatchObject({
      status: 'completed',
      output: 'One, two.',
      text: 'One, two.',
      stopReason: 'end_turn',
      stopSequence: null,
    });
    expect(outcome.usage).toEqual({ turns: 1, ...mock.bill });
    expect(unwrap(outcome)).toBe('One, two.');
  });

  test('names the stop sequence that ended it, even before any text', async () => {
    const { run } = setup([reply([], { stopSequence: 'END' })], { params: { stop_sequences: ['END'] } });
    expect(await run()).toMatchObject({ status: 'completed', output: '', stopSequence: 'END' });
  });

  test('runs its calls, if it has any, whatever it says', async () => {
    const look = spy('look');
    const { run } = setup([reply(call('look'), { stop: 'end_turn' }), 'Done.'], { tools: [look] });
    expect(await run()).toMatchObject({ status: 'completed', output: 'Done.' });
    expect(look.calls).toHaveLength(1);
  });
});

describe('a turn with calls', () => {
  test('goes back unchanged, and one user message answers every call in order', async () => {
    const script = [
      [thinking(''), thinking('Plan.'), text('On it.'), call('a', { n: 1 }, { id: 'x' }), call('b', {}, { id: 'y' })],
      'Done.',
    ];
    const { run, sent, of } = setup(script, { tools: [spy('a'), spy('b')] });
    await run();
    const { messages } = unmarked(sent());
    expect(messages).toHaveLength(3);
    expect(messages[1].content).toEqual(of('turn_end')[0].content);
    expect(messages[1].content.map(({ type }) => type)).toEqual([
      'thinking',
      'thinking',
      'text',
      'tool_use',
      'tool_use',
    ]);
    expect(messages[2].content).toEqual([
      { type: 'tool_result', tool_use_id: 'x', content: 'a done' },
      { type: 'tool_result', tool_use_id: 'y', content: 'b done' },
    ]);
  });

  test.each([
    ['an empty text block', [text(''), call('a')], ['tool_use']],
    ['text after the call', [call('a'), text('Wait.')], ['text', 'tool_use']],
    ['thinking after the call', [call('a'), thinking('Hm.')], ['tool_use']],
    ['a field that only a response has', [{ type: 'text', text: 'Hi', parsed: null }, call('a')], ['text', 'tool_use']],
  ])('is still accepted back when it has %s', async (_, content, types) => {
    const { run, sent } = setup([content, 'Done.'], { tools: [spy('a')] });
    expect((await run()).status).toBe('completed');
    expect(sent().messages[1].content.map(({ type }) => type)).toEqual(types);
  });

  test('passes a kind of block that it does not know through', async () => {
    const novel = { type: 'hologram', frames: 3 };
    const { run } = setup([[novel, text('See?')]]);
    expect((await run()).messages[1].content[0]).toEqual(novel);
  });

  test('gives colliding and illegal ids new ones, and runs each call', async () => {
    const a = spy('a');
    const script = [
      [call('a', { n: 1 }, { id: 'same' }), call('a', { n: 2 }, { id: 'same' })],
      [call('a', { n: 3 }, { id: 'same' }), call('a', { n: 4 }, { id: 'a.b:c' })],
      'Done.',
    ];
    const { run, of } = setup(script, { tools: [a] });
    expect((await run()).status).toBe('completed');
    expect(a.calls.map(({ n }) => n)).toEqual([1, 2, 3, 4]);
    expect(new Set(of('tool_result').map(({ callId }) => callId)).size).toBe(4);
  });

  test.each(['{"a":1 "b":2}', '[1]', '"text"', '{"a":"\\q"}'])(
    'answers the malformed input %s with an error',
    async (raw) => {
      const a = spy('a');
      const { run, sent } = setup([rawCall('a', raw), 'Done.'], { tools: [a], onCutCall: 'run' });
      expect((await run()).status).toBe('completed');
      expect(a.calls).toEqual([]);
      expect(sent().messages[1].content[0].input).toEqual({ INVALID_JSON: raw });
      expect(results(sent())[0]).toMatchObject({ is_error: true, content: expect.stringMatching(/valid JSON/) });
    },
  );
});

describe.each(['max_tokens', 'server_timeout'])('%s', (stop) => {
  const clean = (options = {}) =>
    spy('clean', { input: z.object({ dir: z.string(), dry_run: z.boolean().optional() }), ...options });
  const cut = (...before) => reply([...before, cutCall('clean', '{"dir":"/x","dry_run":tr')], { stop });

  test('runs the whole calls, and asks for the cut one again without resending', async () => {
    const tool = clean();
    const { run, sent, notices } = setup([cut(call('clean', { dir: '/a' })), 'Done.'], { tools: [tool] });
    expect((await run()).status).toBe('completed');
    expect(tool.calls).toEqual([{ dir: '/a' }]);
    expect(results(sent())).toMatchObject([
      { content: 'clean done' },
      { is_error: true, content: expect.stringMatching(/cut off.*smaller/) },
    ]);
    expect(notices()).toEqual(['call_cut']);
  });

  test("runs what arrived whole of a cut call under onCutCall: 'run', and says so", async () => {
    const tool = clean();
    const { run, sent } = setup([cut(), 'Done.'], { tools: [tool], onCutCall: 'run' });
    await run();
    expect(tool.calls).toEqual([{ dir: '/x' }]);
    expect(results(sent())[0].content).toMatch(/cut off[\s\S]*clean done/);
  });

  test("does not run a cut call that is invalid, even under onCutCall: 'run'", async () => {
    const tool = clean();
    const { run, sent } = setup([reply(cutCall('clean', '{"dir":"/ho'), { stop }), 'Done.'], {
      tools: [tool],
      onCutCall: 'run',
    });
    await run();
    expect(tool.calls).toEqual([]);
    expect(results(sent())[0].content).toMatch(/cut off/);
  });

  test.each([
    ['closed with no JSON', rawCall('a', ''), 0],
    ['closed with half its JSON', rawCall('a', '{"n":1'), 0],
    ['unclosed with all its JSON', cutCall('a', '{"n":1}'), 0],
    ['closed with all its JSON', call('a', { n: 1 }), 1],
  ])('with a last call %s', async (_, block, runs) => {
    const a = spy('a', { effect: 'read' });
    await setup([reply(block, { stop, delayMs: 1 }), 'Done.'], { tools: [a] }).run();
    expect(a.calls).toHaveLength(runs);
  });

  test('ends as truncated after three cut turns in a row, with every call answered', async () => {
    const { run, mock } = setup([cut(), cut(), call('clean', { dir: '/' }), cut(), cut(), cut()], { tools: [clean()] });
    const outcome = await run();
    expect(outcome).toMatchObject({ status: 'truncated', stopReason: stop });
    expect(mock.requests).toHaveLength(6);
    expect(checkHistory(outcome.messages)).toEqual([]);
  });

  test('without calls is truncated, with the text', async () => {
    expect(await setup([reply('It beg', { stop })]).run()).toMatchObject({ status: 'truncated', text: 'It beg' });
  });

  test('inside thinking leaves a history that can go on', async () => {
    const { run } = setup([reply(thinking('Hm'), { stop }), 'Done.']);
    const { status, messages } = await run();
    expect(status).toBe('truncated');
    expect((await run('Again.', { history: messages })).status).toBe('completed');
  });
});

test.each([
  ['{"path":"a.txt","content":"hel', { path: 'a.txt' }],
  ['{"ids":[1,2,3', { ids: [1, 2] }],
  ['{"a":{"b":"x\\"y"},"c":{"d', { a: { b: 'x"y' } }],
  ['{"a":true,"b":false', { a: true, b: false }],
  ['{"n":12', {}],
  ['', {}],
])('the cut input %s is echoed with only its whole values', async (raw, input) => {
  const { run, sent } = setup([cutCall('a', raw), 'Done.'], { tools: [spy('a')] });
  await run();
  expect(sent().messages[1].content[0].input).toEqual(input);
});

describe('a paused turn', () => {
  test('is sent again with no user message, and its text is part of the answer', async () => {
    const script = [
      reply([text('Searching. '), serverCall('srvtoolu_1')], { stop: 'pause_turn' }),
      [serverResult('srvtoolu_1'), text('Found.')],
    ];
    const { run, sent } = setup(script, { tools: [search] });
    expect(await run()).toMatchObject({ status: 'completed', text: 'Searching. Found.' });
    expect(sent().messages.map(({ role }) => role)).toEqual(['user', 'assistant']);
  });

  test('is bounded by the turn limit, and leaves no open server call', async () => {
    let n = 0;
    const script = () =>
      reply([...(n ? [serverResult(`srvtoolu_${n}`)] : []), serverCall(`srvtoolu_${++n}`)], { stop: 'pause_turn' });
    const outcome = await setup(script, { tools: [search], limits: { turns: 4 } }).run();
    expect(outcome).toMatchObject({ status: 'limit', limit: 'turns' });
    expect(checkHistory([...outcome.messages, { role: 'user', content: 'Next.' }])).toEqual([]);
  });

  test('keeps a compaction block, and goes on', async () => {
    const block = { type: 'compaction', content: 'So far: nothing.' };
    const { run, sent } = setup([reply(block, { stop: 'compaction' }), 'Done.']);
    expect((await run()).status).toBe('completed');
    expect(sent().messages.at(-1)).toMatchObject({ role: 'assistant', content: [block] });
  });
});

describe('server calls beside client calls', () => {
  test('get client results alone, and steering waits for the server result', async () => {
    let handle;
    const a = spy('a', { run: () => void handle.steer('Mind the budget.') });
    const { agent, sent } = setup(
      [[serverCall('srvtoolu_1'), call('a')], [serverResult('srvtoolu_1'), text('Found.')], 'Minded.'],
      { tools: [search, a] },
    );
    handle = agent.start('Go.');
    expect(await handle.outcome).toMatchObject({ status: 'completed', output: 'Minded.' });
    expect(
      sent(1)
        .messages.at(-1)
        .content.map(({ type }) => type),
    ).toEqual(['tool_result']);
    expect(json(sent(2).messages.at(-1))).toContain('Mind the budget.');
  });

  const code = { type: 'server_tool_use', id: 'srvtoolu_c', name: 'code_execution', input: { code: 'a()' } };
  const caller = { type: 'code_execution_20260120', tool_id: 'srvtoolu_c' };
  const ran = {
    type: 'code_execution_tool_result',
    tool_use_id: 'srvtoolu_c',
    content: { type: 'code_execution_result', stdout: '', stderr: '', return_code: 0, content: [] },
  };
  const tools = () => [
    { type: 'code_execution_20260120', name: 'code_execution' },
    spy('a', { approval: true, allowed_callers: ['code_execution_20260120'] }),
  ];

  test('send the container on, also after a wait in a store', async () => {
    const script = [
      reply([code, call('a', {}, { id: 'x', caller })], { container: 'container_1' }),
      [ran, text('Done.')],
    ];
    const { run, resume, sent } = setup(script, { tools: tools(), store: memoryStore() });
    const { runId } = await run();
    expect((await resume(runId, { decisions: { x: { type: 'approve' } } })).status).toBe('completed');
    expect(sent().container).toBe('container_1');
  });

  test('are given up when the API says that their container is gone', async () => {
    const script = [
      reply([code, call('a', {}, { id: 'x', caller })], { container: 'container_1' }),
      httpError(400, { message: 'The container has expired.' }),
      'Done.',
    ];
    const { run, sent } = setup(script, { tools: tools(), approve: () => true, rejects: true });
    expect([(await run()).status, sent().container]).toEqual(['completed', undefined]);
    expect(json(sent().messages)).not.toContain('srvtoolu_c');
  });

  test('are given up once their container has expired', async () => {
    skipWaits();
    const expiring = () =>
      reply([code, call('a', {}, { id: 'x', caller })], {
        container: { id: 'container_1', expires_at: new Date(Date.now() + 400).toISOString() },
      });
    const { run, resume, sent, notices } = setup([expiring, 'Done.'], { tools: tools(), store: memoryStore() });
    const { runId } = await run();
    await new Promise((resolve) => setTimeout(resolve, 450));
    expect((await resume(runId, { decisions: { x: { type: 'approve' } } })).status).toBe('completed');
    expect(sent().container).toBeUndefined();
    expect(json(sent().messages)).not.toContain('srvtoolu_c');
    expect(notices()).toEqual(['history_repaired']);
  });
});

describe('a refusal', () => {
  const stopDetails = { type: 'refusal', category: 'cyber', explanation: null };

  test('runs nothing, keeps nothing and is not retried', async () => {
    const [a, b] = [spy('a', { effect: 'read' }), spy('b')];
    const { run, mock } = setup([reply([text('Sure, '), call('a'), call('b')], { stop: 'refusal', stopDetails })], {
      tools: [a, b],
    });
    const outcome = await run('Something bad.');
    expect(outcome).toMatchObject({ status: 'refused', stopDetails, text: '' });
    expect([b.calls, mock.requests.length]).toEqual([[], 1]);
    expect(json(outcome.messages)).not.toMatch(/Sure|Something bad/);
  });

  test('drawn by a result does not follow the conversation into its next task', async () => {
    const script = [call('a'), reply([], { stop: 'refusal' }), 'Fine.'];
    const { run, sent } = setup(script, { tools: [spy('a', { run: () => 'POISON' })], store: memoryStore() });
    await run('First.', { id: 'r' });
    expect((await run('Second.', { id: 'r' })).status).toBe('completed');
    expect(json(sent().messages)).toMatch(/First\..*declined.*Second\./);
    expect(json(sent().messages)).not.toContain('POISON');
  });
});

describe('a turn that cannot be used', () => {
  const written = '<function_calls>\n<invoke name="a">\n</invoke>\n</function_calls>';
  const cases = [
    ['an empty turn', reply([])],
    ['only whitespace', reply(text(' \n'))],
    ['only thinking', reply(thinking('Hm.'))],
    ['tool_use with no call', reply('I will call it.', { stop: 'tool_use' })],
    ['a call written as text', reply(written)],
  ];

  test.each(cases)('%s is nudged once', async (_, step) => {
    const a = spy('a');
    const { run, sent, notices } = setup([step, 'Done.'], { tools: [a] });
    expect(await run()).toMatchObject({ status: 'completed', output: 'Done.' });
    expect(sent().messages.at(-1).content.at(-1).text).toMatch(/final answer/);
    expect(json(sent().messages)).not.toContain('invoke');
    expect([a.calls, notices()]).toEqual([[], ['nudged']]);
  });

  test.each(cases)('%s twice in a row fails', async (_, step) => {
    const outcome = await setup([step, step], { tools: [spy('a')] }).run();
    expect(outcome).toMatchObject({ status: 'failed', error: { code: 'unusable_reply' } });
    expect(checkHistory(outcome.messages)).toEqual([]);
  });

  test.each([`It looks like this:\n\`\`\`\n${written}\n\`\`\``, written.replace('"a"', '"other"')])(
    'markup that is no attempt at a call completes',
    async (answer) => {
      expect(await setup([answer], { tools: [spy('a')] }).run()).toMatchObject({ status: 'completed', output: answer });
    },
  );

  test('schema_enforcement_failed is dropped and asked again, once', async () => {
    const a = spy('a');
    const failed = reply(call('a'), { stop: 'schema_enforcement_failed' });
    const first = setup([failed, 'Done.'], { tools: [a] });
    expect((await first.run()).status).toBe('completed');
    expect(first.sent(1).messages).toEqual(first.sent(0).messages);
    expect(first.of('retry')).toHaveLength(1);
    expect(await setup([failed, failed], { tools: [a] }).run()).toMatchObject({
      status: 'failed',
      error: { code: 'unusable_reply' },
    });
    expect(a.calls).toEqual([]);
  });

  test('model_context_window_exceeded is dropped and distilled, or truncated if that frees nothing', async () => {
    const full = reply([text('Half'), call('b')], { stop: 'model_context_window_exceeded' });
    const b = spy('b');
    const tools = [spy('a', { run: () => 'x'.repeat(4000) }), b];
    const { run, of } = setup([call('a', { n: 1 }), call('a', { n: 2 }), full, 'Done.'], { tools });
    expect((await run()).status).toBe('completed');
    expect(of('distilled')).toHaveLength(1);
    expect(await setup([full], { tools }).run()).toMatchObject({ status: 'truncated', text: 'Half' });
    expect(b.calls).toEqual([]);
  });

  test.each(['brand_new', 'constructor'])('the unknown reason %s fails, and runs nothing', async (stop) => {
    const a = spy('a');
    const outcome = await setup([reply(call('a'), { stop })], { tools: [a] }).run();
    expect(outcome).toMatchObject({ status: 'failed', stopReason: stop, error: { code: 'unknown_stop_reason' } });
    expect(a.calls).toEqual([]);
  });
});

test('unwrap throws an error that carries the outcome', async () => {
  const outcome = await setup([reply('It beg', { stop: 'max_tokens' })]).run();
  const error = await (async () => unwrap(outcome))().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(StopwiseError);
  expect([error.code, error.outcome]).toEqual(['not_completed', outcome]);
});
