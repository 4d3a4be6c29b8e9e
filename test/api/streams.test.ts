import { betaAutoResumeMiddleware, betaRefusalFallbackMiddleware } from '@anthropic-ai/sdk/lib/middleware';
import { describe, expect, test } from 'vitest';
import { sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import {
  addJson,
  addText,
  addThought,
  answer,
  calls,
  close,
  end,
  onStreams,
  open,
  openCall,
  openText,
  says,
  sse,
  start,
  stopFor,
} from '../support/streams.js';

describe("the SDK's middleware", () => {
  const history = Array.from({ length: 60 }, (_, i) => ({ role: i % 2 ? 'assistant' : 'user', content: `Line ${i}.` }));

  test('reads a long request as an object', async () => {
    const seen = [];
    const look = (request, next, { options }) => next(request, seen.push(options.body.messages.length));
    await onStreams([answer('Done.')], { client: { middleware: [look] } }).agent.run('Go.', { history });
    expect(seen).toEqual([61]);
  });

  test('resumes no reply behind the back of the limits, and adds no field to the request', async () => {
    const stop_details = { type: 'max_tokens', resumption: { type: 'available', token: 'token' } };
    const cut = [start(), ...says(0, 'Once'), stopFor('max_tokens', undefined, { stop_details }), end];
    const client = { middleware: [betaAutoResumeMiddleware({ maxResumes: 3 })] };
    const { run, bodies } = onStreams([cut], { client, limits: { turns: 1 } });
    await run();
    expect(bodies.map((body) => 'resumption' in body)).toEqual([false]);
  });

  test("falls back after a refusal in a long chat, and the declined model's call never runs", async () => {
    const pay = spy('pay');
    const stop_details = { type: 'refusal', category: 'cyber', fallback_credit_token: 'token' };
    const refusal = [start(), ...calls(0, 'pay', '{}'), stopFor('refusal', undefined, { stop_details }), end];
    const middleware = [betaRefusalFallbackMiddleware([{ model: 'claude-opus-4-8' }])];
    const client = { middleware, logLevel: 'off' };
    const { agent, bodies } = onStreams([refusal, answer('Done.')], { client, tools: [pay] });
    expect(await agent.run('Go.', { history })).toMatchObject({ status: 'completed', text: 'Done.' });
    expect([bodies[1].model, pay.calls]).toEqual(['claude-opus-4-8', []]);
  });
});

describe('a 200 that holds an error', () => {
  const error = { type: 'error', error: { type: 'overloaded_error', message: 'The pool is busy' } };
  const body = (text, type) => () => new Response(text, { headers: { 'content-type': type } });

  test.each([
    ['JSON', body(JSON.stringify(error), 'application/json'), /The pool is busy/],
    ['indented JSON called a stream', body(JSON.stringify(error, null, 2), 'text/event-stream'), /The pool is busy/],
    [
      'an event with no name',
      body(`data: ${JSON.stringify({ error: error.error })}\n\n`, 'text/event-stream'),
      /is busy/,
    ],
    ['JSON after the first events', body(sse([start()]) + JSON.stringify(error), 'text/event-stream'), /is busy/],
    ['HTML', body('<!doctype html>\n<title>Sign in</title>', 'text/plain'), /text\/html.*Sign in/],
    ['plain text', body('upstream timed out', 'text/plain'), /upstream timed out/],
  ])('as %s says what came back', async (_, response, words) => {
    const outcome = await onStreams([response], { retry: { attempts: 1 } }).run();
    expect(outcome).toMatchObject({ status: 'failed', error: { message: expect.stringMatching(words) } });
  });
});

describe('a stream that contradicts itself', () => {
  const pays = calls(0, 'pay', '{"cents":1}');

  test.each([
    ['adds to a block that never started', [...says(0, 'Half'), addText(1, ' lost'), stopFor('end_turn')]],
    ['starts a block twice', [...pays, ...pays, stopFor('tool_use')]],
    ['starts its text again', [...says(0, 'Half'), ...says(0, 'Half and all'), stopFor('end_turn')]],
    ['starts a call over one that is unfinished', [openCall(0, 'pay', { id: 'a' }), ...pays, stopFor('tool_use')]],
    ['adds to a call that was whole', [...pays, addJson(0, '{"cents":2}'), stopFor('tool_use')]],
    ['sends text for a call', [openCall(0, 'pay'), addText(0, '{"cents":1}'), close(0), stopFor('tool_use')]],
    ['sends input for a text', [...says(0, 'Paying.'), addJson(0, '{}'), stopFor('end_turn')]],
    ['gives two stop reasons', [...says(0, 'Cut'), stopFor('max_tokens'), stopFor('end_turn')]],
    ['holds two messages', [...says(0, 'One'), stopFor('end_turn'), start(), ...says(0, 'Two'), stopFor('end_turn')]],
    ['goes on after its end', [...says(0, 'One'), stopFor('end_turn'), end, ...says(1, 'Two')]],
    ['has a call with no name', [openCall(0, undefined), close(0), stopFor('tool_use')]],
    ['has a block that is null', [open(0, null), stopFor('end_turn')]],
    ['has text that is no string', [openText(0), addText(0, { a: 1 }), stopFor('end_turn')]],
    ...[100_000_000, -1, 0.5, '__proto__'].map((i) => [`has the index ${i}`, [...says(i, 'Hi'), stopFor('end_turn')]]),
  ])('is tried again if it %s', async (_, events) => {
    const pay = spy('pay');
    const { run, bodies } = onStreams([[start(), ...events, end], answer('Done.')], { tools: [pay] });
    expect(await run()).toMatchObject({ status: 'completed', text: 'Done.', usage: { turns: 1 } });
    expect([bodies.length, pay.calls]).toEqual([2, []]);
  });

  test.each([
    ['leaves a gap between indexes', [start(), ...says(1, 'All '), ...says(3, 'of it'), stopFor('end_turn')]],
    ['sends reasoning inside its text', [start(), openText(0), addThought(0, 'Hm. '), ...answer('All of it').slice(2)]],
    ['gives its stop reason early', [start(), ...says(0, 'All '), stopFor('end_turn'), ...says(1, 'of it'), end]],
    ['starts with a stop reason', [start(undefined, { stop_reason: 'end_turn' }), ...answer('All of it').slice(1)]],
    ['repeats its ending', [...answer('All of it'), close(0), stopFor('end_turn'), end]],
  ])('is read whole if it %s', async (_, events) => {
    const { run, bodies } = onStreams([events]);
    expect([(await run()).text, bodies.length]).toEqual(['All of it', 1]);
  });

  const thought = [open(0, { type: 'thinking', thinking: '' }), addThought(0, 'Hm.')];
  const paysAs = (id, cents) => [openCall(0, 'pay', { id }), addJson(0, `{"cents":${cents}}`)];
  const paysAround = (event) => [openCall(0, 'pay'), addJson(0, '{"cents"'), event, addJson(0, ':1}'), close(0)];

  test.each([
    ['starts a call at the index of open thinking', [...thought, ...pays], [1]],
    ['gives every block one index', [...says(0, 'Paying.'), ...paysAs('a', 1), ...paysAs('b', 2), close(0)], [1, 2]],
    ['sends a call again under a new id', [...paysAs('a', 1), close(0), ...paysAs('b', 1), close(0)], [1]],
    ['puts a newline of text inside a call', paysAround(addText(0, '\n')), [1]],
    ['puts reasoning inside a call', paysAround(addThought(0, 'Hm.')), [1]],
  ])('runs each call once if it %s', async (_, events, cents) => {
    const pay = spy('pay');
    const { run, bodies } = onStreams([[start(), ...events, stopFor('tool_use'), end], answer('Done.')], {
      tools: [pay],
    });
    expect([(await run()).status, bodies.length]).toEqual(['completed', 2]);
    expect(pay.calls).toEqual(cents.map((each) => ({ cents: each })));
  });

  test('is no success if it breaks off after a stop reason that came early', async () => {
    const events = [start(), ...says(0, 'All '), stopFor('end_turn'), openText(1), addText(1, 'of')];
    expect((await onStreams([events], { retry: { attempts: 1 } }).run()).status).toBe('failed');
  });

  test('needs no event names, and ignores a closing marker', async () => {
    const text = `${sse(answer('Done.')).replace(/^event: .*\n/gm, '')}data: [DONE]`;
    expect((await onStreams([() => new Response(text)]).run()).text).toBe('Done.');
  });
});

test('a call whose input is held back for longer than the idle timeout arrives on the second try', async () => {
  skipWaits();
  const slowly = () => {
    const parts = [sse([start(), openCall(0, 'pay')]), sse([addJson(0, '{}'), close(0), stopFor('tool_use'), end])];
    const pull = async (stream) => {
      if (parts.length === 1) await sleep(330_000);
      if (parts.length === 0) stream.close();
      else stream.enqueue(new TextEncoder().encode(parts.shift()));
    };
    return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }));
  };
  const betas = [];
  const look = (request, next) => next(request, betas.push(new Headers(request.headers).get('anthropic-beta')));
  const pay = spy('pay');
  const { run } = onStreams([slowly, slowly, answer('Done.')], { tools: [pay], client: { middleware: [look] } });
  expect([(await run()).status, pay.calls]).toEqual(['completed', [{}]]);
  expect(betas.slice(0, 2)).toEqual([null, 'fine-grained-tool-streaming-2025-05-14']);
});

describe('usage', () => {
  const usageOf = async (first, ...later) => {
    const events = [start(first), ...says(0, 'word '.repeat(200)), ...later.map((usage) => stopFor('end_turn', usage))];
    const { usage } = await onStreams([events], { system: 'Be brief. '.repeat(20) }).run();
    return [usage.inputTokens, usage.cacheReadTokens, usage.outputTokens];
  };
  const first = { input_tokens: 100, cache_read_input_tokens: 900, output_tokens: 1 };

  test.each([
    [{ input_tokens: 0, cache_read_input_tokens: 0 }, [100, 900, 20]],
    [{ input_tokens: 100, cache_read_input_tokens: 0 }, [100, 900, 20]],
    [{ input_tokens: -5, cache_read_input_tokens: 'many', iterations: [{ type: 'message' }] }, [100, 900, 20]],
    [{ input_tokens: 10, cache_read_input_tokens: 990 }, [10, 990, 20]],
    [{ input_tokens: 700, cache_read_input_tokens: null }, [700, 900, 20]],
  ])('is never lowered by %o', async (later, expected) => {
    expect(await usageOf(first, { ...later, output_tokens: 20 }, { output_tokens: 0 })).toEqual(expected);
  });

  test('is estimated where the stream gives none', async () => {
    const [input, , output] = await usageOf({ input_tokens: 0, output_tokens: 0 }, { output_tokens: 0 });
    expect([input > 0, output >= 200]).toEqual([true, true]);
  });
});

test.each([
  ['deltas', sse([addText(0, 'word '.repeat(2000))])],
  ['one line', `data: ${'x'.repeat(20_000)}`],
  ['comments', `: ${'x'.repeat(20_000)}\n`],
])('an endless stream of %s is dropped soon after what max_tokens allows', async (_, text) => {
  const chunk = new TextEncoder().encode(text);
  let [sent, cancelled] = [0, false];
  const body = new ReadableStream({
    start: (stream) => stream.enqueue(new TextEncoder().encode(sse([start(), openText(0)]))),
    pull(stream) {
      sent += chunk.length;
      stream.enqueue(chunk);
    },
    cancel() {
      cancelled = true;
    },
  });
  const { error } = await onStreams([() => new Response(body)], {
    params: { max_tokens: 100 },
    retry: { attempts: 1 },
  }).run();
  expect([error.message, sent < 4.3e6, cancelled]).toEqual([expect.stringContaining('4,200,000 bytes'), true, true]);
});
