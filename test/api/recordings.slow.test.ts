import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { checkHistory, createAgent, repairHistory } from 'stopwise';
import { mockClaude, recording } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { MODEL, spy, unmarked } from '../support/agents.js';

const folder = new URL('../../../shared/recordings/', import.meta.url);
const present = existsSync(folder);
const exchanges = (present ? readdirSync(folder) : [])
  .filter((name) => name.endsWith('.json'))
  .flatMap((name) => {
    const file = JSON.parse(readFileSync(new URL(name, folder), 'utf8'));
    return file.exchanges.map((exchange, index) => ({
      ...exchange,
      id: `${name}#${index}`,
      steps: () => recording(file, { exchange: index }),
      tags: file.tags,
    }));
  })
  .filter(({ request }) => !/count.tokens/.test(request.path));

/** The reply as the SDK's own accumulator reads it, which shares no code with the loop. */
const messageOf = ({ response, steps }) =>
  response.json ??
  mockClaude(steps())
    .client()
    .beta.messages.stream({ model: MODEL, max_tokens: 9, messages: [{ role: 'user', content: 'Hi' }] })
    .finalMessage();

function usageOf({ usage }) {
  const fellBack = usage.iterations?.some(({ type }) => type === 'fallback_message');
  const entries = (usage.iterations?.length ? usage.iterations : [usage]).filter(
    (entry) => !fellBack || entry.output_tokens,
  );
  const total = (field) => entries.reduce((sum, entry) => sum + (entry[field] ?? 0), 0);
  return {
    inputTokens: total('input_tokens'),
    outputTokens: total('output_tokens'),
    cacheReadTokens: total('cache_read_input_tokens'),
    cacheWriteTokens: total('cache_creation_input_tokens'),
  };
}

describe.skipIf(!present)('recorded traffic, which needs ../shared/recordings', () => {
  test('every reply gives the right calls, echoed turn, status and usage', async () => {
    const replies = exchanges.filter(
      ({ response, tags }) => response.status === 200 && !tags.includes('stream_error_event'),
    );
    for (const exchange of replies) {
      const message = JSON.parse(JSON.stringify(await messageOf(exchange)));
      const { stop_reason: stop, content } = message;
      const calls = stop === 'refusal' ? [] : content.filter(({ type }) => type === 'tool_use');
      const cut = stop === 'max_tokens' && content.at(-1)?.type === 'tool_use';
      const ran = [];
      const tools = [...new Set(calls.map(({ name }) => name))].map((name) =>
        spy(name, { run: (input) => ran.push({ name, input }) }),
      );
      const mock = mockClaude(exchange.steps());
      const events = [];
      const agent = createAgent({ client: mock.client(), model: MODEL, tools, limits: { turns: 1 } });
      const outcome = await agent.run('Hi', { onEvent: (event) => events.push(event) });

      const said = content.filter((block) => block.type !== 'text' || block.text !== '');
      const substance = said.some(({ type, text }) => !/thinking/.test(type) && (type !== 'text' || text.trim()));
      const goesOn = calls.length > 0 || stop === 'pause_turn' || (!substance && stop === 'end_turn');
      const status = goesOn ? 'limit' : ({ refusal: 'refused', max_tokens: 'truncated' }[stop] ?? 'completed');
      const { id } = exchange;
      expect.soft([outcome.status, outcome.stopReason], id).toEqual([status, stop]);
      expect.soft(outcome.usage, id).toMatchObject(usageOf(message));
      expect.soft(ran, id).toEqual(calls.slice(0, cut ? -1 : undefined).map(({ name, input }) => ({ name, input })));
      // A reply from the middle of a conversation may answer a server call that this run never made.
      expect
        .soft(
          checkHistory(outcome.messages).filter(({ rule }) => rule !== 'orphan_result'),
          id,
        )
        .toEqual([]);
      if (stop === 'refusal' || cut) continue;
      expect.soft(events.find(({ type }) => type === 'turn_end').content, id).toEqual(substance ? said : []);
    }
    expect(replies.length).toBeGreaterThan(400);
  }, 180_000);

  test('every error is classified, and retried only if a wait can cure it', async () => {
    const errors = exchanges.filter(
      ({ response, tags }) => response.status !== 200 || tags.includes('stream_error_event'),
    );
    for (const { id, steps, response } of errors) {
      const client = mockClaude([...steps(), 'Done.']).client();
      const { status, error } = await createAgent({ client, model: MODEL, retry: { backoffMs: 0 }, cache: false }).run(
        'Hi',
      );
      const code = {
        400: /invalid_request|request_too_large|spend_limit/,
        401: /authentication/,
        403: /permission/,
        404: /not_found/,
      }[response.status];
      if (code && status === 'failed') expect.soft(error.code, id).toMatch(code);
      else
        expect.soft([status, !code || /cache_control/.test(JSON.stringify(response))], id).toEqual(['completed', true]);
    }
    expect(errors.length).toBeGreaterThan(20);
  });

  test('checkHistory finds nothing in a request that the API accepted', () => {
    const accepted = exchanges.filter(({ request, response }) => request.body?.messages && response.status === 200);
    for (const { id, request } of accepted) {
      expect.soft(checkHistory(request.body.messages), id).toEqual([]);
      expect.soft(unmarked(repairHistory(request.body.messages).messages), id).toEqual(unmarked(request.body.messages));
    }
    expect(accepted.length).toBeGreaterThan(350);
  });

  test('checkHistory finds the cause of each rejection of a history', () => {
    const causes = [
      [/without `tool_result` blocks/, 'text_after_call'],
      [/unexpected `tool_use_id`/, 'orphan_result'],
    ];
    // The other rejections depend on the model, the parameters or a signature, none of which a history shows.
    for (const [pattern, rule] of causes) {
      const rejected = exchanges.filter(({ response }) => pattern.test(response.json?.error?.message));
      expect(rejected.map(({ request }) => checkHistory(request.body.messages).map((problem) => problem.rule))).toEqual(
        [[rule]],
      );
    }
  });
});
