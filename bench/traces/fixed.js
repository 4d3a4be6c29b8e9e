// Plays a trace as a loop that puts the same cache markers on every request, as each of the peers does. The peers
// differ in how, and whether, they shorten a context. So that the bills compare caching alone, this loop shortens it
// as stopwise does by default.
import { Meter, PRICE, SUMMARY, tokensIn } from './meter.js';

/** In tokens: the size at which the context is summarised, the recent rounds that are kept, and the cap on a result. */
const [THRESHOLD, KEPT, RESULT_CAP] = [150_000, 30_000, 25_000];
const INSTRUCTION_TOKENS = 200;

const DAY = 86_400;
const COST = { input: PRICE.input, output: PRICE.output, cacheRead: PRICE.read, cacheWrite: PRICE.write5m };

/**
 * `markers` has the lifetime of the marker after the `tools`, after the `system` prompt and at the `end`, if any.
 * `refreshTimes` is that of a peer which keeps its cache warm.
 */
export function playFixed({ prefix, tools = 0, steps }, clock, markers, refreshTimes = () => []) {
  const meter = new Meter();
  let [blocks, seen, reread] = [0, 0, 0];
  const block = (tokens, ttl) => ({ label: ++blocks, tokens: Math.max(1, tokens), ttl });
  const head = [block(tools, markers.tools), block(prefix - tools, markers.system)];
  const marked = (messages) => [...head, ...messages.with(-1, { ...messages.at(-1), ttl: markers.end })];
  let history = [];
  let task;

  /** Passes the time from the start of a request to the start of the `next`. */
  function pause(request, dur, next = { gap: DAY, user: true }) {
    const seconds = dur + (next.gap ?? 0);
    const lifetimeMs = markers.end === '1h' ? 3_600_000 : 300_000;
    const runningMs = 1000 * (next.user ? dur : seconds);
    let passed = 0;
    for (const ms of refreshTimes({ tokens: tokensIn(request), lifetimeMs, runningMs, cost: COST })) {
      if (ms / 1000 >= seconds) break;
      clock.skip(ms / 1000 - passed);
      passed = ms / 1000;
      meter.charge(request, 1);
    }
    clock.skip(seconds - passed);
  }

  for (const [index, { user, in: input, out, dur }] of steps.entries()) {
    const lastRequest = history.slice(0, -1);
    history.push(block(Math.min(input + reread, user ? Infinity : RESULT_CAP)));
    if (user) task = history.at(-1);
    reread = 0;
    if (tokensIn(head) + tokensIn(history) >= THRESHOLD && lastRequest.length > 0) {
      meter.charge([...marked(lastRequest), block(INSTRUCTION_TOKENS)], SUMMARY.tokens);
      clock.skip(SUMMARY.seconds);
      const recent = recentRounds(history);
      history = [block(SUMMARY.tokens), ...(recent.includes(task) ? [] : [task]), ...recent];
      reread = SUMMARY.reread;
    }
    meter.charge(marked(history), out);
    seen += tokensIn(head) + tokensIn(history);
    pause(marked(history), dur ?? 0, steps[index + 1]);
    history.push(block(out));
  }
  return { usd: meter.usd, seen };
}

/** A round is a reply and the input after it. The latest is always kept. */
function recentRounds(history) {
  let count = 2;
  while (count + 2 < history.length && tokensIn(history.slice(-count - 2)) <= KEPT) count += 2;
  return history.slice(-count);
}
