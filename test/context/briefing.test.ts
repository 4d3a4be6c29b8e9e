// What the model must know outlasts every repair, refusal, edit and compaction.
import { content, createAgent, handoff, later, memoryStore, readRun } from 'stopwise';
import { call, reply, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { blocks, json, MODEL, setup, spy } from '../support/agents.js';
import { behindGateway, rejecting, rejection } from '../support/gateway.js';

const REFUSAL = reply([], { stop: 'refusal' });
const COMPACTION = { type: 'compaction', content: 'We talked.', encrypted_content: 'x' };
const COMPACTS = { context_management: { edits: [{ type: 'compact_20260112' }] }, betas: ['compact-2026-01-12'] };
const page = () => spy('page', { effect: 'read', run: ({ n }) => `${n}`.padEnd(4000, '.') });
const pages = (count) => Array.from({ length: count }, (_, n) => call('page', { n }));

/** What the model reads of a request. The API ignores all messages before its own summary. */
function read({ system, messages }) {
  const from = messages.findLastIndex((message) => blocks(message).some(({ type }) => type === 'compaction'));
  return json([system, messages.slice(Math.max(0, from))]);
}

/** A chat that has made a write, pinned a result, and been given a late one that the model has yet to see. */
async function informed(script, options = {}) {
  const tools = [
    spy('send', { run: () => 'receipt-7' }),
    spy('skill', { effect: 'read', run: () => content('Use tabs.', { pin: 'style' }) }),
    spy('build', { run: () => later() }),
    spy('look', { effect: 'read', run: () => 'POISON' }),
    page(),
  ];
  const first = [[call('send', { to: 'staff' }), call('skill'), call('build', {}, { id: 'b' })], 'Waiting.'];
  const t = behindGateway([...first, ...script], { tools, ...options });
  await t.chat('Start.', { inputId: 'a' });
  await t.chat('Any news?', { inputId: 'b' });
  await t.resume('chat', { decisions: { b: { type: 'result', value: `${'Built. '.repeat(40)}artefact-9` } } });
  return t;
}
const KNOWN = ['staff', 'Use tabs.', 'artefact-9'];
const timesIn = (body) => KNOWN.map((words) => read(body).split(words).length - 1);

describe('writes, pins and late results', () => {
  test.each([
    ['a refusal', [REFUSAL]],
    ['two refusals', [REFUSAL, REFUSAL]],
    ['a summary', [...pages(8), 'Read.'], { context: { window: 9000 } }],
    ['the API’s compaction', [[COMPACTION, call('page', { n: 1 })], 'Read.'], { params: COMPACTS }],
    ['a compaction that pauses', [reply([COMPACTION], { stop: 'compaction' }), 'Read.'], { params: COMPACTS }],
  ])('are each told once after %s', async (_, script, options) => {
    const { chat, sent, stored } = await informed([...script, 'Fine.', 'Still fine.'], options);
    while ((await chat()).text !== 'Fine.');
    const { messages } = await chat('Last words.');
    expect([timesIn(sent(-2)), timesIn(sent())]).toEqual([
      [1, 1, 1],
      [1, 1, 1],
    ]);
    expect((await stored()).messages).toEqual(messages);
  });

  test('come before the user’s words', async () => {
    const { chat, sent } = await informed([REFUSAL, 'Fine.']);
    await chat('Rude words.');
    await chat('Kind words.');
    expect(blocks(sent().messages.at(-1)).at(-1).text).toBe('Kind words.');
    expect(json(sent())).not.toContain('Rude');
  });

  test.each([
    ['the latest result', [call('look'), 'Fine.'], 'POISON'],
    ['an earlier message', ['Fine.'], 'Any news?'],
  ])('outlast the repair of %s', async (_, script, words) => {
    const { chat, gateway, sent } = await informed(script);
    gateway.rule = (body) => json(body.messages).includes(words) && rejection('Bad request.');
    expect((await chat()).status).toBe('completed');
    expect(timesIn(sent())).toEqual([1, 1, 1]);
  });

  test('an edit of the message that made the calls still tells what became of the writes', async () => {
    const { chat, sent } = await informed([REFUSAL, 'Fine.']);
    await chat('Start again.', { inputId: 'c', replaces: 'a' });
    await chat();
    expect(timesIn(sent())).toEqual([1, 0, 1]);
  });

  test.each([
    ['result', 'receipt-7', 1],
    ['input', 'staff', 0],
  ])("a write's %s that the API rejects does not end a chat whose first message was edited", async (_, words, n) => {
    const { chat, gateway, sent } = await informed(['Fine.', 'Still fine.']);
    gateway.rule = (body) => json(body.messages).includes(words) && rejection('Bad request.');
    expect((await chat('Start again.', { inputId: 'c', replaces: 'a' })).text).toBe('Fine.');
    expect([read(sent()).includes('- send'), timesIn(sent())[0]]).toEqual([true, n]);
    expect((await chat()).text).toBe('Still fine.');
  });

  test.each([
    ['a pin', 'Use tabs.', [1, 0, 1], ['history_repaired', 'pin_dropped']],
    ['a late result', 'artefact-9', [1, 1, 0], ['history_repaired']],
  ])('%s that the API rejects goes alone, and for good', async (_, words, times, codes) => {
    const t = await informed(['Fine.', ...pages(8), 'Read.'], { context: { window: 9000 } });
    t.gateway.rule = (body) => json(body.messages).includes(words) && rejection('Bad request.');
    expect((await t.chat()).status).toBe('completed');
    const { answered } = t.gateway;
    expect((await t.chat()).status).toBe('completed');
    expect([timesIn(t.sent()), t.gateway.answered, t.notices().sort()]).toEqual([times, answered, codes]);
  });

  test('a late result that the model always refuses is left out after three tries', async () => {
    const answer = ({ body }) => (json(body).includes('artefact-9') ? REFUSAL : 'Fine.');
    const { chat, sent } = await informed(Array(4).fill(answer));
    const statuses = [];
    for (let n = 0; n < 4; n++) statuses.push((await chat()).status);
    expect(statuses).toEqual(['refused', 'refused', 'refused', 'completed']);
    expect(json(sent())).toMatch(/The call to build.*left out/);
  });

  test('two writes that are alike are both listed', async () => {
    const script = [call('send'), REFUSAL, call('send'), REFUSAL, 'Fine.'];
    const { chat, sent } = behindGateway(script, { tools: [spy('send')] });
    for (let n = 0; n < 3; n++) await chat();
    expect(json(sent()).match(/- send/g)).toHaveLength(2);
  });

  test('a sub-agent’s writes are listed once its result has been withdrawn', async () => {
    const helper = setup([call('send', { to: 'staff' }), 'Sent.'], { tools: [spy('send')] });
    const tools = [helper.agent.asTool({ name: 'helper', description: 'Helps.' })];
    const { chat, sent } = behindGateway([call('helper', { task: 'Go.' }), REFUSAL, 'Fine.'], { tools });
    await chat();
    await chat();
    expect([read(sent(1)).includes('staff'), read(sent()).includes('staff')]).toEqual([false, true]);
  });
});

describe('the prompt and tools in force', () => {
  function desks(script, options) {
    const t = behindGateway(script, options);
    const look = spy('look', { effect: 'read', run: () => 'POISON' });
    const to = t.agent.with({ system: 'Never refund.', tools: [look, spy('invoice')] });
    const tools = [look, spy('triage'), handoff({ name: 'over', description: 'Billing.', to })];
    return { ...t, first: t.agent.with({ system: 'You are triage.', tools }) };
  }

  test.each([
    ['no block', (body) => json(body).includes('POISON') && rejection('Bad request.')],
    [
      'the system message',
      rejecting(
        ({ type }) => type === 'tool_addition',
        (at) => `${at}: No.`,
      ),
    ],
  ])('outlast a repair for an error that names %s', async (_, rule) => {
    const { first, sent } = desks([[call('look'), call('over')], 'Billing.'], { rule });
    expect((await first.run('Go.', { id: 'chat' })).status).toBe('completed');
    expect(read(sent())).toContain('Never refund.');
    expect(json(sent().tools)).toContain('invoice');
  });

  test('are in the request’s own fields where the API may compact in the middle of a reply', async () => {
    const { first, sent } = desks([call('over'), 'Billing.'], { params: COMPACTS });
    await first.run('Go.');
    expect([json(sent().system).includes('Never refund.'), json(sent()).includes('triage')]).toEqual([true, false]);
  });

  test('move there after a compaction that the agent’s params did not foretell', async () => {
    const script = [call('over'), [COMPACTION, call('look')], 'Billing.'];
    const { first, sent } = desks(script, { hooks: { beforeRequest: () => COMPACTS } });
    await first.run('Go.');
    expect([read(sent()).includes('Never refund.'), read(sent()).includes('You are triage')]).toEqual([true, false]);
  });

  test('include the next agent’s forced tool_choice, though the first agent has called a tool of that name', async () => {
    const { mock, sent } = setup([[call('look'), call('over')], call('look'), 'Done.']);
    const common = { client: mock.client(), model: 'claude-sonnet-5' };
    const tool_choice = { type: 'tool', name: 'look' };
    const to = createAgent({ ...common, tools: [spy('look')], params: { tool_choice } });
    const tools = [spy('look'), handoff({ name: 'over', description: 'Hands over.', to })];
    await createAgent({ ...common, tools }).run('Go.');
    expect([0, 1, 2].map((n) => sent(n).tool_choice)).toEqual([undefined, tool_choice, { type: 'auto' }]);
  });
});

describe('the words before a stop', () => {
  async function stopped(options) {
    const store = memoryStore();
    const slow = reply([thinking('Hm.'), 'Take the ferry.', 'Or the bus.'], { delayMs: 30 });
    const t = setup([slow, 'Fine.', 'Fine.'], { store, model: MODEL, ...options });
    const stop = new AbortController();
    const run = t.agent.start('How do I go?', { id: 'r', inputId: 'a', signal: stop.signal });
    let shown = '';
    for await (const event of run) {
      shown += event.type === 'text' ? event.text : '';
      if (shown.includes('ferry')) stop.abort();
    }
    expect((await run.outcome).status).toBe('aborted');
    return { ...t, store };
  }

  test('reach the model as its own, with the next message', async () => {
    const { run, sent, store } = await stopped();
    const { messages } = await run('I will take that.', { id: 'r' });
    expect(sent().messages.map((message) => blocks(message).map(({ text }) => text))).toEqual([
      ['How do I go?'],
      [expect.stringContaining('Take the ferry')],
      [expect.stringContaining('stopped'), 'I will take that.'],
    ]);
    expect((await readRun(store, 'r')).messages).toEqual(messages);
  });

  test.each([
    ['the task is resumed', {}, (t) => t.resume('r').then(() => t.run('Next.', { id: 'r' }))],
    ['its message is edited', {}, (t) => t.run('Next.', { id: 'r', replaces: 'a' })],
    ['beforeFinish had yet to judge them', { hooks: { beforeFinish() {} } }, (t) => t.run('Next.', { id: 'r' })],
  ])('do not if %s', async (_, options, next) => {
    const t = await stopped(options);
    await next(t);
    expect(json(t.sent())).not.toContain('ferry');
  });
});
