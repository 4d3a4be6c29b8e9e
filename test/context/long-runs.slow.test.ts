import { checkHistory, content } from 'stopwise';
import { expect, test } from 'vitest';
import { blocks, image, results, setup, spy } from '../support/agents.js';
import { page, pages, summaries, TASK } from '../support/pages.js';

test('distillation carries 300 turns of 16 KB results and bound thinking through a 100,000-token window', async () => {
  let n = 0;
  const script = ({ body: { messages } }) => {
    expect(blocks(messages[0])[0].text).toBe(TASK);
    if (n > 0) expect(results({ messages })[0].content).toBe(`<page ${n - 1}>`.padEnd(16_384, ' lorem'));
    return n < 300 ? pages(1, n++)[0] : 'Done.';
  };
  const options = {
    tools: [page(16_384)],
    limits: { turns: 301 },
    context: { window: 100_000 },
    mock: { window: 100_000, record: false },
  };
  const { run, mock, of, notices } = setup(script, options);
  const outcome = await run(TASK);
  expect(outcome).toMatchObject({ status: 'completed', usage: { turns: 301, ...mock.bill } });
  expect(summaries(mock).length).toBeLessThanOrEqual(30);
  expect(notices()).toEqual([]);
  for (const { before, after, by } of of('distilled'))
    expect([by, before >= 75_000, after < 25_000]).toEqual(['model', true, true]);
});

test.each([
  ['pass the bytes of a request', image(100, 100, 3_000_000), 12],
  ['bring in the stricter pixel limit', image(2500, 10), 24],
])('media that would %s are evicted, oldest first', async (_, block, turns) => {
  const shot = spy('page', { effect: 'read', run: () => content([block]) });
  const { run, notices } = setup([...pages(turns), 'Done.'], {
    tools: [shot],
    platform: 'aws',
    mock: { record: false },
  });
  const { status, messages } = await run();
  expect([status, notices(), checkHistory(messages)]).toEqual(['completed', ['media_dropped'], []]);
  expect([2, messages.length - 2].map((i) => messages[i].content[0].content[0].type)).toEqual(['text', 'image']);
});
