// What the `traces` section runs in fresh processes.
import { readFileSync } from 'node:fs';
import { call, mockClaude } from 'stopwise/testing';
import { load } from '../contenders/index.js';
import { installClock } from './clock.js';
import { playFixed } from './fixed.js';
import { playStopwise } from './stopwise.js';

/**
 * For each file, the bill of each run. It plays stopwise with this `cache`, or else a loop with these `markers`.
 * `warmer` names the peer whose refreshes that loop makes.
 */
export async function play({ files, cache, markers, warmer, timeless }) {
  const { refreshTimes } = warmer ? await load(warmer) : {};
  const clock = installClock();
  const bills = [];
  for (const file of files) {
    const runs = [];
    for (const line of readFileSync(file, 'utf8').trim().split('\n')) {
      const trace = JSON.parse(line);
      runs.push(
        markers
          ? playFixed(trace, timeless ? { skip() {} } : clock, markers, refreshTimes)
          : await playStopwise(trace, clock, cache),
      );
    }
    bills.push(runs);
  }
  return bills;
}

/** Has a peer do two tasks, and returns the markers that it put on every request. */
export async function markersOf({ contender, cache }) {
  const mock = mockClaude([call('work'), call('work'), 'Done.', call('work'), 'Done.']);
  const { url, close } = await mock.listen();
  const tools = [{ name: 'work', description: 'Works.', input: () => ({}), run: () => 'ok' }];
  const conversation = (await load(contender)).define({ url, tools, cache, guarded: true, onText() {} })();
  for (const task of ['Begin.', 'Go on.']) await conversation.send(task);
  await close();
  const found = new Set(mock.requests.map(({ body }) => JSON.stringify(markersIn(body))));
  if (mock.requests.length !== 5 || found.size !== 1)
    throw new Error(`It did not send five requests with the same markers: ${[...found]}`);
  return JSON.parse([...found][0]);
}

function markersIn(body) {
  const ttlOf = (holder) => holder?.cache_control && (holder.cache_control.ttl ?? '5m');
  const markers = {
    tools: ttlOf(body.tools.at(-1)),
    system: ttlOf(body.system.at(-1)),
    end: ttlOf(body) ?? ttlOf(body.messages.at(-1).content.at(-1)),
  };
  const sent = JSON.stringify(body).split('"cache_control"').length - 1;
  if (sent !== Object.values(markers).filter(Boolean).length) throw new Error('It puts a marker somewhere else.');
  return markers;
}
