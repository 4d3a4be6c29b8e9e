// What the report and the terminal say of a run. How the page behaves is in test/browser.
import { createAgent, handoff, memoryStore } from 'stopwise';
import { broken, call, mockClaude, reply } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { transcript } from '../../src/cli/transcript.js';
import { commandsHtml } from '../../src/report/outcome.js';
import { panelsOf } from '../../src/report/page.js';
import { readStory } from '../../src/view/story.js';
import { MODEL, setup, spy } from '../support/agents.js';

async function told(store) {
  const story = await readStory(store, 'r');
  const { markup } = panelsOf(story, commandsHtml(story, []));
  const text = markup.replace(/<[^>]*>/g, ' ').replace(/\s+/g, ' ');
  return { markup, text, terminal: transcript(story.thread, true).join('\n') };
}

async function ran(script, options) {
  const store = memoryStore();
  const outcome = await setup(script, { store, ...options }).run('Go.', { id: 'r' });
  return { outcome, ...(await told(store)) };
}

/** The mock counts this as 24,000 tokens. */
const log = (options) => spy('log', { effect: 'read', run: () => 'word'.repeat(24_000), ...options });
const roomy = { maxResultChars: 200_000 };

describe('the size of a result', () => {
  test('is given as measured once a request has read it', async () => {
    const { text } = await ran([call('log'), 'Done.'], { tools: [log()], context: roomy });
    expect(text).toMatch(/Reading 24k tokens from log/);
  });

  test.each([
    ['is the run’s last', [call('log')], { tools: [log({ final: true })], context: roomy }],
    [
      'sets off a summary',
      [call('note'), call('note', { n: 2 }), call('log'), 'Done.'],
      {
        tools: [log(), spy('note', { run: () => 'note'.repeat(5000) })],
        context: { ...roomy, window: 100_000, distillAt: 0.3, count: 'never' },
      },
    ],
  ])('is right or is marked as an estimate if it %s', async (_, script, options) => {
    const { text, terminal } = await ran(script, options);
    const sizes = [...`${text}\n${terminal}`.matchAll(/(about )?\b([23]\d(?:\.\d)?)k tokens/g)];
    expect(sizes.length).toBeGreaterThan(1);
    expect(sizes.filter(([, about, size]) => !about && Math.round(size) !== 24).map(([all]) => all)).toEqual([]);
  });
});

test('a stream that drops after a large result leaves that result as the cost, and the bill adds up', async () => {
  const script = [call('log'), broken('The log says', 'drop'), 'Done.'];
  const { text, markup, outcome } = await ran(script, { tools: [log()], context: roomy });
  expect(text).toMatch(/What was paid for Results of log .* Failed and lost requests/);
  expect(text).toMatch(/spent most on Turn 2 Reading 24k tokens from log/);
  const lines = [.../id="bill".*?id="dearest"/s.exec(markup)[0].matchAll(/<b>\$([\d.]+)/g)];
  expect(lines.reduce((sum, [, usd]) => sum + Number(usd), 0)).toBeCloseTo(outcome.usage.usd, 3);
});

test('after a hand-off and back, the first prompt is shown as in force again', async () => {
  const store = memoryStore();
  const common = { client: mockClaude([call('to_b'), call('to_a'), 'Done.']).client(), model: MODEL };
  const to = (name, agent) => [handoff({ name, description: 'Hands over.', to: agent })];
  const b = createAgent({ ...common, system: 'You bill.', tools: to('to_a', () => a) });
  const a = createAgent({ ...common, system: 'You greet.', tools: to('to_b', b), store });
  await a.run('Go.', { id: 'r' });
  expect((await told(store)).text).toMatch(
    /You greet\. From Turn 2 You bill\. From Turn 3 The prompt of Turn 1 is in force again\. You greet\./,
  );
});

test('a run that went round in circles is offered a new input, and not a plain resume', async () => {
  const { text, outcome } = await ran(() => call('look'), { tools: [spy('look', { effect: 'read' })] });
  expect(outcome.limit).toBe('repeats');
  expect(text).toContain('npx stopwise run --id r --agent MODULE TASK');
  expect(text).not.toContain('resume');
});

test('a kept call is shown with what was said since, and then with its late result', async () => {
  const store = memoryStore();
  const script = [call('pay', {}, { id: 'p' }), 'Not yet.', 'Paid now.'];
  const { run, resume } = setup(script, { store, tools: [spy('pay', { approval: true })] });
  for (const text of ['Pay.', 'Any news?']) await run(text, { id: 'r', waiting: 'keep' });
  expect((await told(store)).text).toMatch(/pay needs approval .* What was said since Any news\? .* --approve p/);
  await resume('r', { decisions: { p: { type: 'approve', by: 'ada' } } });
  expect((await told(store)).text).toMatch(/approved by ada late result .* told meanwhile .* Late result pay done/);
});

describe('an answer that beforeFinish has not passed is shown nowhere', () => {
  const judging = (verdict) => ({ beforeFinish: ({ text }) => (/swordfish/.test(text) ? verdict() : undefined) });
  const replacing = judging(() => ({ replace: 'Passed.' }));
  test.each([
    ['replaced', ['It is swordfish.'], replacing],
    ['sent back', ['It is swordfish.', 'Passed.'], judging(() => 'Do not say that.')],
    ['paused, and then replaced', [reply('It is swordfish', { stop: 'pause_turn' }), ', I think.'], replacing],
    ['cut short', [reply('It is swordfish', { stop: 'max_tokens' })], replacing],
  ])('%s', async (_, script, hooks) => {
    const { markup, terminal } = await ran(script, { hooks });
    expect((markup + terminal).match(/.{0,40}swordfish/g)).toBeNull();
    expect(markup).toContain('beforeFinish has not passed it');
  });

  test('but one that passed is shown, as are the words before a call', async () => {
    const script = [['I will look.', call('look')], reply('It is', { stop: 'pause_turn' }), ' fine.'];
    const { terminal } = await ran(script, { hooks: replacing, tools: [spy('look')] });
    expect(terminal).toMatch(/I will look\..*It is.*fine\./s);
    expect(terminal).not.toContain('beforeFinish');
  });
});
