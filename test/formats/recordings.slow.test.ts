// Each recorded exchange is played to the last release and to today's code, which must send, store and emit the same.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import * as today from 'stopwise';
import { mockClaude, recording } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { MODEL } from '../support/agents.js';
import { lastRelease } from './last-release.js';

const folder = new URL('../../../shared/recordings/', import.meta.url);
const old = existsSync(folder) && (await lastRelease());

const TIMES = ['at', 'since', 'until', 'waitMs'];
/** Leaves out what differs from one run to the next: times, and the ids that the mock makes up. */
const steady = (value) =>
  JSON.parse(
    JSON.stringify(value, (key, field) => (TIMES.includes(key) ? undefined : field)).replace(/msg_\w+/g, 'msg'),
  );

async function played({ createAgent, memoryStore, tool }, steps, names, input) {
  const [mock, store, events] = [mockClaude([...steps, 'Done.', 'Done.']), memoryStore(), []];
  const tools = names.map((name) => tool({ name, description: name, input: { type: 'object' }, run: () => 'Ran.' }));
  const agent = createAgent({ client: mock.client(), model: MODEL, tools, store, retry: { backoffMs: 0 } });
  await agent.run(input, { id: 'r', onEvent: (event) => events.push(event) });
  const entries = (await store.read('r')).entries.map((entry) => JSON.parse(entry));
  return steady({
    requests: mock.requests.map(({ betas, body }) => ({ betas, body })),
    entries: entries.slice(1),
    events,
  });
}

test.skipIf(!old)(
  'recorded traffic gives the requests, entries and events of the last release',
  async () => {
    let compared = 0;
    for (const name of readdirSync(folder).filter((name) => name.endsWith('.json'))) {
      const file = JSON.parse(readFileSync(new URL(name, folder), 'utf8'));
      for (const [exchange, { request, response }] of file.exchanges.entries()) {
        // A rejection is no longer met as it was: it is first sent again unchanged.
        if (/count.tokens/.test(request.path) || response.status === 400) continue;
        const names = (request.body?.tools ?? []).flatMap(({ name, input_schema }) => (input_schema ? name : []));
        const play = (release, input) => played(release, recording(file, { exchange }), names, input);
        // After a server's tool, a count far above the request's size is taken for a sum. So the request is made to fit.
        const first = await play(old, 'Hi');
        const { content = [], prompt } = first.entries.find(({ type }) => type === 'reply') ?? {};
        const input = content.some(({ type }) => type.endsWith('_tool_result')) ? 'Hi, '.repeat(prompt) : 'Hi';
        const [was, is] = [input === 'Hi' ? first : await play(old, input), await play(today, input)];
        expect.soft(is.requests, `${name}#${exchange}`).toEqual(was.requests);
        // Entries and events may gain fields.
        expect.soft(is, `${name}#${exchange}`).toMatchObject(was);
        compared++;
      }
    }
    expect(compared).toBeGreaterThan(400);
  },
  180_000,
);
