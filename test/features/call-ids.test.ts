import { call } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { results, setup, spy } from '../support/agents.js';

describe('a reply that holds one id twice', () => {
  test.each(['write', 'read'])('runs a %s once if the name and input are the same too', async (effect) => {
    const pay = spy('pay', { effect });
    const twice = [1, 1, 2].map((invoice) => call('pay', { invoice }, { id: 'p' }));
    const { run, sent } = setup([twice, 'Paid.'], { tools: [pay] });
    expect((await run()).status).toBe('completed');
    expect(pay.calls).toEqual([{ invoice: 1 }, { invoice: 2 }]);
    expect(results(sent()).map((result) => result.content)).toEqual([
      'pay done',
      expect.stringContaining('arrived twice'),
      'pay done',
    ]);
  });

  test('is not confused with a gateway that uses the same id in every reply', async () => {
    const step = spy('step');
    const again = call('step', {}, { id: 'call_0' });
    await setup([again, again, [again, again], 'Done.'], { tools: [step] }).run();
    expect(step.calls).toHaveLength(3);
  });
});
