import { later, memoryStore, readRun } from 'stopwise';
import { call } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, setup, spy } from '../support/agents.js';

describe('a late result', () => {
  const answer = { decisions: { q: { type: 'result', value: { colour: 'teal' } } } };

  async function overdue(script, tool, more = []) {
    const store = memoryStore();
    const tools = [spy('ask', { run: () => later(), ...tool }), ...more];
    const harness = setup([call('ask', {}, { id: 'q' }), ...script], { store, tools });
    await harness.run('Ask.', { id: 'r', inputId: '1' });
    await harness.run('Meanwhile.', { id: 'r', inputId: '2' });
    return { ...harness, store };
  }

  test('outlasts each edit that leaves its call in the history, and no other', async () => {
    const { run, resume, sent, store } = await overdue(['A.', 'B.', 'C.', 'D.'], { effect: 'read' });
    await resume('r', answer);
    for (const [inputId, replaces] of ['32', '43']) {
      const { messages } = await run('Edited.', { id: 'r', inputId, replaces });
      expect(json(sent()).match(/The call to ask.{0,150}teal|Meanwhile/g)).toEqual([expect.stringContaining('teal')]);
      expect((await readRun(store, 'r')).messages).toEqual(messages);
    }
    await run('Never mind.', { id: 'r', replaces: '1' });
    expect(json(sent())).not.toContain('[The call to ask');
  });

  test('does not stop a final tool from completing the task', async () => {
    const submit = spy('submit', { final: true, approval: true });
    const { resume, mock } = await overdue([call('submit', {}, { id: 's' })], {}, [submit]);
    const outcome = await resume('r', { decisions: { ...answer.decisions, s: { type: 'approve' } } });
    expect([outcome.final?.name, mock.requests.length]).toEqual(['submit', 2]);
    expect(json(outcome.messages)).toContain('teal');
  });

  test('is the value of a final call with the same key', async () => {
    const { run, resume } = await overdue(['Waiting.', call('ask')], { final: true, key: () => 'once' });
    await resume('r', answer);
    expect((await run('Again.', { id: 'r' })).final.value).toEqual({ colour: 'teal' });
  });
});
