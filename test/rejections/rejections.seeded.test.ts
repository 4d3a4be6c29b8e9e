import fc from 'fast-check';
import { checkHistory, content } from 'stopwise';
import { call, thinking } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { image, json, spy, unmarked } from '../support/agents.js';
import { behindGateway, placed, rejection } from '../support/gateway.js';
import { trials } from '../support/sample.js';

const { constantFrom: oneOf, record, array, nat, boolean } = fc;
const SEED = Number(process.env.SEED ?? 20_261_227);

const said = (text) => ({ type: 'text', text });
const RESULTS = {
  text: (n) => `Result ${n}.`,
  image: (n) => content([said(`Shot ${n}.`), image(8 + n)]),
  link: (n) => content([{ type: 'image', source: { type: 'url', url: `https://example.com/${n}.png` } }]),
  document: (n) => content([{ type: 'document', source: { type: 'text', media_type: 'text/plain', data: `D${n}` } }]),
};
const search = (n) => [
  { type: 'server_tool_use', id: `srvtoolu_${n}`, name: 'web_search', input: { query: `q${n}` } },
  { type: 'web_search_tool_result', tool_use_id: `srvtoolu_${n}`, content: [] },
];
const aRound = record({
  thinks: boolean(),
  searches: boolean(),
  talks: boolean(),
  results: array(oneOf(...Object.keys(RESULTS)), { minLength: 1, maxLength: 2 }),
});
const stepOf = ({ thinks, searches, talks, results }, n) => [
  ...(thinks ? [thinking(`Thought ${n}.`)] : []),
  ...(searches ? search(n) : []),
  ...(talks ? [`Words ${n}.`] : []),
  ...results.map((gives, i) => call('look', { gives, n: 2 * n + i })),
];

/** Words that say nothing, and words that point to the wrong cause. */
const PLAIN = 'invalid value could not be processed unexpected content block rejected upstream error 42'.split(' ');
const MISLEADING = ['image', 'PDF', 'URL', 'citation', 'invalid signature', 'file not found', 'cache_control'];
const ABOUT_THE_REST = ['tool', 'temperature', 'organization'];
const PATHS = {
  none: (words) => rejection(words),
  dotted: (words, at) => rejection(`${at}: ${words}`),
  bracketed: (words, at) => rejection(`${words} at ${at.replace(/\.(\d+)/g, '[$1]')}`),
  details: (words, at) => rejection(words, { details: { paths: [at] } }),
  wrong: (words) => rejection(`messages.1.content.0: ${words}`),
};
const aCase = record({
  model: oneOf('claude-sonnet-5-6', 'claude-haiku-4-5'),
  rounds: array(aRound, { minLength: 1, maxLength: 4 }),
  pick: nat(1000),
  words: array(oneOf(...PLAIN, ...PLAIN, ...MISLEADING, ...ABOUT_THE_REST), { minLength: 1, maxLength: 5 }),
  path: oneOf('none', ...Object.keys(PATHS)),
});

test('whichever block is rejected, in whatever words, the chat goes on or fails with its history unchanged', async () => {
  const property = fc.asyncProperty(aCase, async ({ model, rounds, pick, words, path }) => {
    const script = [...rounds.map(stepOf), 'First answer.'];
    const look = spy('look', { run: ({ gives, n }) => RESULTS[gives](n) });
    const tools = [look, { type: 'web_search_20250305', name: 'web_search' }];
    const { chat, gateway, stored, mock, of } = behindGateway(() => script.shift() ?? 'Later.', { model, tools });
    const { messages } = await chat([image(), said('First task.')]);
    const before = [...messages, { role: 'user', content: [said('Second task.')] }];
    const candidates = placed({ messages: before });
    const bad = json(candidates[pick % candidates.length].block);
    gateway.rule = (body) => {
      const found = placed(unmarked(body)).find(({ block }) => json(block) === bad);
      return found && PATHS[path](words.join(' '), found.at);
    };

    const outcome = await chat('Second task.');
    expect(mock.rejected.map((request) => request.rejection)).toEqual([]);
    expect(checkHistory(outcome.messages)).toEqual([]);
    expect((await stored()).messages).toEqual(outcome.messages);
    expect(json(outcome.messages)).toContain('Second task.');
    expect(look.calls).toHaveLength(rounds.flatMap(({ results }) => results).length);
    const rejected = gateway.answered;
    if (outcome.status === 'completed') {
      expect((await chat('Third task.')).status).toBe('completed');
      expect(gateway.answered).toBe(rejected);
      // With its path, the block is replaced and no round is lost.
      if (path !== 'none' && path !== 'wrong') expect(of('distilled')).toEqual([]);
      return;
    }
    expect(outcome).toMatchObject({ status: 'failed', messages: before });
    expect(outcome.error.message).toContain(words.join(' '));
    // Only two things excuse a failure: the task's own words, and an error that seems to be about something else.
    const elsewhere = path === 'none' && words.some((word) => [...ABOUT_THE_REST, 'cache_control'].includes(word));
    expect(elsewhere || bad.includes('Second task.')).toBe(true);
  });
  await fc.assert(property, { seed: SEED, numRuns: trials(Number(process.env.RUNS ?? 200)) });
});
