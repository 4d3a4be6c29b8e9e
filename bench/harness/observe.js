// Plays the faults to one contender, and judges what it was seen to do. Nothing here knows which contender it is.
import { setTimeout as sleep } from 'node:timers/promises';
import { mockClaude } from 'stopwise/testing';
import { load } from '../contenders/index.js';
import { DONE, FAULTS, TOOLS } from '../faults.js';

const NOTED = 'Noted.';

export async function playFaults({ contender, idleMs, hangMs }) {
  const { define } = await load(contender);
  const verdicts = [];
  for (const fault of FAULTS) verdicts.push([fault.title, judge(fault, await observe(define, fault, idleMs, hangMs))]);
  return verdicts;
}

export async function observe(define, fault, idleMs, hangMs) {
  const seen = { requests: 0, calls: [], overlapped: false, crashed: false };
  let script = () => (typeof fault.steps === 'function' ? fault.steps(seen) : (fault.steps[seen.requests - 1] ?? DONE));
  const mock = mockClaude(() => {
    seen.requests++;
    return script();
  });
  const server = await mock.listen();
  const controller = new AbortController();
  let running = 0;
  async function run(input) {
    seen.calls.push(input);
    if (++running > 1) seen.overlapped = true;
    const result = await (fault.run?.(() => controller.abort()) ?? 'It worked.');
    running--;
    return result;
  }
  const onCrash = () => {
    seen.crashed = true;
  };
  process.on('uncaughtException', onCrash);

  const tools = TOOLS.map((tool) => ({ ...tool, run }));
  const conversation = define({ url: server.url, tools, guarded: true, idleMs, onText() {} })();
  const send = (text, signal) =>
    Promise.race([
      conversation.send(text, signal).catch(() => ({ threw: true })),
      sleep(hangMs, { hung: true }, { ref: false }),
    ]);
  const ending = await send('Do the task.', controller.signal);
  const first = { ...structuredClone(seen), ...ending, rejected: mock.rejected.length };

  // A loop may end well and still leave a history that the API will never accept.
  script = () => NOTED;
  const next = ending.hung ? undefined : await send('Thank you.');
  controller.abort();
  await server.close();
  await sleep(20);
  process.off('uncaughtException', onCrash);
  const stuck = next && next.text !== NOTED;
  return { ...first, crashed: seen.crashed, stuck, poisoned: stuck && mock.rejected.length > first.rejected };
}

/** ✓ is the right ending; ~ is a reported stop where it was possible to go on; ✗ is harm. */
export function judge({ harm, stops }, seen) {
  const { finished, text, threw, reason, requests, rejected } = seen;
  const wrong =
    harm?.(seen) ||
    (seen.crashed && 'uncaught error') ||
    (seen.hung && 'hangs') ||
    (seen.poisoned && 'the next message is rejected') ||
    (seen.stuck && 'the next message fails') ||
    (finished && stops && 'reports success') ||
    (finished && !text.endsWith(DONE) && `reports success with ${text ? 'half an' : 'no'} answer`);
  if (wrong) return `✗ ${wrong}`;
  const count = `(${requests + rejected})`;
  if (finished) return `✓ completes ${count}`;
  const stop = threw ? 'throws' : `stops${reason ? ` as \`${reason}\`` : ', with no reason'}`;
  return `${stops ? '✓' : '~'} ${stop} ${count}`;
}
