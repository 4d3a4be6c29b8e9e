import { later, memoryStore, readRun, stopRun } from 'stopwise';
import { call } from 'stopwise/testing';
import { uiMessages } from 'stopwise/ui';
import { describe, expect, test } from 'vitest';
import { gate, json, results, setup, spy } from '../support/agents.js';
import { chatWith, chunksOf, plain, until } from './support.js';

const REFUND = call('refund', {}, { id: 'toolu_refund' });
const WAITS = 'This call is waiting for someone else to decide it.';
const guarded = (name) => spy(name, { approval: true });

/** A chat with no `canApprove`, whose first message has been answered. */
async function asked(script, tools, ui = {}) {
  const test = chatWith(script, { tools, ui: { canApprove: undefined, ...ui } });
  await test.chat.sendMessage({ text: 'Refund.' });
  const withdraw = async (callId) => chunksOf(await test.post({ trigger: 'withdraw', callId }));
  const approve = () => test.agent.resume('chat', { decisions: { toolu_refund: { type: 'approve' } } });
  return { ...test, withdraw, approve };
}

describe('with no canApprove', () => {
  test('a page can neither approve a call nor answer a deferred one, nor read its data', async () => {
    const [refund, charge] = [guarded('refund'), spy('charge', { run: () => later({ token: 'whsec' }) })];
    const { chat, post, stored, status } = await asked([[call('charge'), REFUND]], [refund, charge]);
    const parts = [
      { ...chat.part('tool-charge'), state: 'output-available', output: 'Paid.' },
      { ...chat.part('tool-refund'), state: 'approval-responded', approval: { id: 'toolu_refund', approved: true } },
    ];
    const chunks = await chunksOf(await post({ message: { ...chat.lastMessage, parts } }));
    expect(chunks.flatMap(({ data }) => data?.reason ?? [])).toEqual(['not_allowed', 'not_allowed']);
    expect([refund.calls, await status()]).toEqual([[], 'waiting']);
    expect(json([chunks, chat.messages, await stored()])).not.toContain('whsec');
  });

  test('uiMessages offers nothing in a run that no page has seen', async () => {
    const charge = spy('charge', { run: () => later({ token: 'whsec' }) });
    const { agent, stored } = chatWith([[call('charge'), REFUND]], { tools: [guarded('refund'), charge] });
    await agent.run('Refund.', { id: 'chat' });
    const messages = await stored();
    expect(messages[1].parts.flatMap(({ errorText }) => errorText ?? [])).toEqual([WAITS, WAITS]);
    expect(json(messages)).not.toContain('whsec');
  });
});

describe('a new message', () => {
  test('keeps the call that waits for staff, which the page shows until it is paid', async () => {
    const refund = guarded('refund');
    const { chat, stored, approve, errors } = await asked([REFUND, 'Not yet.', 'It is paid.'], [refund]);
    await chat.sendMessage({ text: 'Any news?' });
    expect([chat.shown, await stored()]).toEqual([['|', 'Not yet.'], plain(chat.messages)]);
    await approve();
    const [, first] = await stored();
    expect([first.parts[1].state, refund.calls.length, errors]).toEqual(['output-available', 1, []]);
    expect(json(first)).not.toContain('referred');
  });

  test("declines the call that was the page's own to approve", async () => {
    const ui = { canApprove: ({ name }) => name === 'ship' };
    const { chat, store } = await asked([[REFUND, call('ship')], 'Not yet.'], ['refund', 'ship'].map(guarded), ui);
    await chat.sendMessage({ text: 'Any news?' });
    expect((await readRun(store, 'chat')).pending.map(({ name }) => name)).toEqual(['refund']);
  });

  test('that waits on a call of its own does not show the kept one again', async () => {
    const { chat, stored } = await asked([REFUND, call('ship')], ['refund', 'ship'].map(guarded));
    await chat.sendMessage({ text: 'And ship.' });
    expect([chat.shown, await stored()]).toEqual([['|', 'ship: output-error', 'data-outcome'], plain(chat.messages)]);
  });

  test('that is an edit withdraws the call', async () => {
    const refund = guarded('refund');
    const { chat, approve } = await asked([REFUND, 'Very well.'], [refund]);
    await chat.sendMessage({ text: 'No refund.', messageId: chat.messages[0].id });
    expect([(await approve()).ignored, refund.calls]).toEqual([[{ callId: 'toolu_refund', reason: 'too_late' }], []]);
  });
});

describe('a page that loads the chat for as long as a call is referred', () => {
  const outcomes = (messages) => messages.flatMap(({ parts }) => parts).filter(({ type }) => type === 'data-outcome');
  const refers = (messages) => outcomes(messages).some(({ data }) => data.referred);
  const decide = (decision) => (agent) => agent.resume('chat', { decisions: { toolu_refund: decision } });
  const [approve, deny, answer] = [{ type: 'approve' }, { type: 'deny' }, { type: 'result', content: 'Paid.' }].map(
    decide,
  );
  const paying = (run) => ({ script: [REFUND], tools: [spy('refund', { approval: true, run })] });
  const helper = () => setup([REFUND, 'Inner.'], { tools: [guarded('refund')] }).agent;

  /** What a load would show after each entry that `steps` add. */
  async function loadsDuring({ script, tools }, writesAgain, steps) {
    const [inner, loads] = [memoryStore(), []];
    async function open(id, options) {
      const writer = await inner.open(id, options);
      async function append(entries, listing) {
        for (const entry of entries) {
          await writer.append([entry], listing);
          loads.push(await uiMessages(inner, id));
        }
      }
      return { ...writer, append };
    }
    const ui = { canApprove: undefined };
    const { chat, agent, stored } = chatWith([...script, 'One.', 'Two.', 'Three.'], {
      tools,
      ui,
      store: { ...inner, open },
    });
    await chat.sendMessage({ text: 'Refund.' });
    if (writesAgain) await chat.sendMessage({ text: 'Any news?' });
    loads.splice(0, Infinity, await stored());
    for (const step of steps) await step(agent);
    return [...loads, await stored()];
  }

  const WAYS = {
    'is approved': [() => paying(), approve],
    'is denied': [() => paying(), deny],
    'is approved, and fails': [() => paying(() => Promise.reject(new Error('No funds.'))), approve],
    'is approved, and answers later': [() => paying(() => later()), approve, answer],
    'is deferred': [() => ({ script: [REFUND], tools: [spy('refund', { run: () => later() })] }), answer],
    "is a sub-agent's": [
      () => ({
        script: [call('help', { task: 'Go.' })],
        tools: [helper().asTool({ name: 'help', description: 'Helps.' })],
      }),
      approve,
    ],
  };
  const cases = Object.keys(WAYS).flatMap((way) => [
    [way, false],
    [way, true],
  ]);

  test.each(cases)('ends with the whole chat, if the call %s (the user wrote again: %s)', async (way, writesAgain) => {
    const [make, ...steps] = WAYS[way];
    const loads = await loadsDuring(make(), writesAgain, steps);
    const lastLoads = loads.filter((messages) => !refers(messages));
    expect([refers(loads[0]), refers(loads.at(-1))]).toEqual([true, false]);
    expect(lastLoads).toEqual(lastLoads.map(() => loads.at(-1)));
    // Nothing that the page has shown goes away, even for a moment.
    const shown = (messages) =>
      messages.flatMap(({ parts }) => parts.flatMap((part) => part.text ?? part.toolCallId ?? []));
    for (const messages of loads) expect(shown(messages)).toEqual(expect.arrayContaining(shown(loads[0])));
  });

  test('has the latest answer at once, if it joins while a kept call runs', async () => {
    const [begun, paid] = [gate(), gate()];
    const refund = spy('refund', {
      approval: true,
      run() {
        begun.open();
        return paid;
      },
    });
    const { chat, approve, reload } = await asked([REFUND, 'Not yet.'], [refund]);
    await chat.sendMessage({ text: 'Any news?' });
    const approving = approve();
    await begun;
    const page = await reload();
    const joining = page.resumeStream();
    await until(() => expect([page.status, page.shown]).toEqual(['streaming', ['|', 'Not yet.']]));
    paid.open();
    await Promise.all([approving, joining]);
    expect(page.shown).toEqual(['|', 'Not yet.']);
  });
});

describe('withdraw', () => {
  test('declines the call and those behind it, and staff are then too late', async () => {
    const tools = [spy('note'), guarded('refund'), spy('mail'), guarded('ship')];
    const script = [[call('note'), REFUND, call('mail'), call('ship')], 'Withdrawn.'];
    const { withdraw, approve, sent, stored } = await asked(script, tools, { by: 'ann' });
    expect((await withdraw('toolu_refund')).flatMap(({ delta }) => delta ?? [])).toEqual(['Withdrawn.']);
    expect(results(sent()).map(({ content }) => /withdrew/.test(content))).toEqual([false, true, true, true]);
    expect([(await approve()).ignored.length, tools.map(({ calls }) => calls.length)]).toEqual([1, [1, 0, 0, 0]]);
    expect((await stored())[1].parts[2].errorText).toBe('This call was denied, and did not run.');
  });

  test("of a sub-agent's call also declines the calls behind that sub-agent", async () => {
    const [refund, mail] = [guarded('refund'), spy('mail')];
    const helper = setup([REFUND, 'Inner.'], { tools: [refund] }).agent.asTool({
      name: 'helper',
      description: 'Helps.',
    });
    const { withdraw, status } = await asked(
      [[call('helper', { task: 'Go.' }), call('mail')], 'Done.'],
      [helper, mail],
    );
    await withdraw('toolu_refund');
    expect([refund.calls, mail.calls, await status()]).toEqual([[], [], 'completed']);
  });

  test('reaches a call that was kept, and does not restart an answer that was stopped since', async () => {
    const refund = guarded('refund');
    const { chat, withdraw, approve, store, mock } = await asked(
      [REFUND, 'Not yet.', call('stop')],
      [refund, spy('stop', { run: () => stopRun(store, 'chat') })],
    );
    for (const text of ['Any news?', 'Well?']) await chat.sendMessage({ text });
    await withdraw('toolu_refund');
    expect([await readRun(store, 'chat'), mock.requests.length]).toMatchObject([{ pending: [], stopped: true }, 3]);
    await approve();
    expect(refund.calls).toEqual([]);
  });

  test.each([
    ['a call that staff have approved', guarded('refund'), 'too_late', 'completed'],
    ['a deferred call', spy('refund', { run: () => later() }), 'not_waiting', 'waiting'],
  ])('of %s changes nothing, and says so', async (_, tool, reason, stands) => {
    const { withdraw, approve, status } = await asked([REFUND, 'Paid.'], [tool]);
    await approve();
    const ignored = (await withdraw('toolu_refund')).find(({ type }) => type === 'data-ignored');
    expect([ignored.data, await status()]).toEqual([{ callId: 'toolu_refund', reason }, stands]);
  });
});
