import fc from 'fast-check';
import { content, later } from 'stopwise';
import { broken, call, text, thinking } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { spy } from '../support/agents.js';
import { trials } from '../support/sample.js';
import { chatWith, plain, standing, VERSIONS } from './support.js';

const tools = () => [
  spy('find', { effect: 'read', run: () => content([text('Found.')], { data: { photo: 'a.png' } }) }),
  spy('crash', { run: () => Promise.reject(new Error('db-7 is down')) }),
  spy('pay', { approval: true }),
  spy('large', { approval: true }),
  spy('locate', { run: () => later({ accuracy: 'city' }) }),
];
const canApprove = ({ name }) => name !== 'large';
const hooks = { beforeFinish: ({ text }) => (text.startsWith('Secret') ? 'Try again.' : undefined) };

const calls = fc.array(fc.constantFrom('find', 'crash', 'pay', 'large', 'locate'), { minLength: 1, maxLength: 3 });
const turn = fc.oneof({ weight: 3, arbitrary: calls }, fc.constantFrom('Answer', 'Answer', 'Secret', 'drop'));
const step = fc.record({
  action: fc.constantFrom('send', 'edit', 'regenerate'),
  reload: fc.boolean(),
  yes: fc.boolean(),
  pick: fc.nat(9),
});
const chats = fc.record({
  version: fc.constantFrom(...VERSIONS),
  buffer: fc.boolean(),
  turns: fc.array(turn, { maxLength: 6 }),
  steps: fc.array(step, { minLength: 1, maxLength: 6 }),
});

function modelOf(turns) {
  let count = 0;
  return () => {
    const next = turns[count++] ?? 'Answer';
    if (next === 'drop') return broken('A long first try. '.repeat(9), 'drop');
    return typeof next === 'string' ? `${next} ${count}.` : [thinking('Hm.'), ...next.map((name) => call(name))];
  };
}

/** Decides the calls that wait, as the user or as staff. With none, it sends, edits or regenerates a message. */
async function act(page, agent, { action, yes, pick }) {
  const parts = page.lastMessage ? standing(page.lastMessage) : [];
  const open = parts.filter(({ state }) => state === 'approval-requested' || state === 'input-available');
  const [referred] = parts.find(({ type }) => type === 'data-outcome')?.data.referred ?? [];
  const sent = page.messages.filter(({ role }) => role === 'user');
  const messageId = sent[pick % sent.length]?.id;
  if (messageId && action === 'edit') await page.sendMessage({ text: yes ? 'A' : 'B', messageId });
  else if (open.length > 0) {
    for (const { state, toolCallId } of open) {
      if (state === 'input-available') await page.addToolOutput({ tool: 'locate', toolCallId, output: 'Leeds' });
      else await page.addToolApprovalResponse({ id: toolCallId, approved: yes });
    }
  } else if (referred) {
    await agent.resume('chat', { decisions: { [referred]: { type: yes ? 'approve' : 'deny' } } });
    await page.sendMessage();
  } else if (messageId && action === 'regenerate') await page.regenerate({ messageId });
  else await page.sendMessage({ text: 'A' });
  await page.idle();
}

/** No chunk can give a page an answer to an approval, so a page that has joined holds only what came of it. */
function withoutApproval({ approval, ...part }) {
  const errorText = 'This call was denied, and did not run.';
  return part.state === 'output-denied' ? { ...part, state: 'output-error', errorText } : part;
}

/** A data part goes where the message ended when it was sent, so its place depends on when the page was there. */
function comparable(message) {
  const parts = plain(standing(message));
  const data = parts.filter(({ type }) => type.startsWith('data-'));
  const byName = Object.fromEntries(data.map((part) => [`${part.type} ${part.id}`, part]));
  return { id: message.id, parts: parts.filter((part) => !data.includes(part)).map(withoutApproval), ...byName };
}

test('whatever the user and staff do, a reload shows what the page had built', async () => {
  const property = fc.asyncProperty(chats, async ({ version, buffer, turns, steps }) => {
    const ui = { buffer, canApprove };
    const { chat, agent, reload, stored } = chatWith(modelOf(turns), { version, tools: tools(), hooks, ui });
    let page = chat;
    for (const each of steps) {
      if (each.reload) {
        page = await reload();
        await page.resumeStream();
      }
      await act(page, agent, each);
      expect((await stored()).map(comparable)).toEqual(page.messages.map(comparable));
    }
  });
  await fc.assert(property, { seed: 14, numRuns: trials(80), endOnFailure: true });
});
