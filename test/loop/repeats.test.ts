import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { setup, spy } from '../support/agents.js';

const cycling = (rounds, turns = Infinity) => {
  let n = 0;
  const script = () => (n < turns ? [rounds[n++ % rounds.length]].flat().map((name) => call(name)) : 'Done.');
  return setup(script, {
    tools: [...'abcde'].map((name) => spy(name)).concat(spy('poll', { polls: true })),
    limits: { turns: 30 },
  });
};

test.each([[['a']], [['a', 'b']], [['a', 'a', 'b']], [['a', ['b', 'c'], 'd', 'e']]])(
  'the cycle %j runs five times, and is stopped as it begins a sixth',
  async (rounds) => {
    const { run, notices, of } = cycling(rounds);
    expect(await run()).toMatchObject({ status: 'limit', limit: 'repeats', usage: { turns: rounds.length * 5 + 1 } });
    expect([notices(), of('tool_result').filter(({ isError }) => isError).length]).toEqual([['repeating'], 1]);
  },
);

test.each([
  ['one key pressed five times', ['a'], 5],
  ['five presses at a time', ['a', 'a', 'a', 'a', 'a', 'b'], 24],
  ['polling beside another call', [['poll', 'a']], 20],
  ['polling in turn with another call', ['poll', 'a'], 20],
])('%s goes on', async (_, rounds, turns) => {
  expect((await cycling(rounds, turns).run()).status).toBe('completed');
});

test('the same calls go on while any of their results changes', async () => {
  const tools = [spy('press'), spy('look', { run: () => `Row ${tools[1].calls.length}` })];
  const { run, notices } = setup([...Array.from({ length: 9 }, () => [call('press'), call('look')]), 'Done.'], {
    tools,
  });
  expect([(await run()).status, notices()]).toEqual(['completed', []]);
});
