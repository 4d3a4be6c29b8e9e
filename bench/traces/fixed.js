// Plays a trace as a loop that puts the same cache markers on every request, as each of the peers does. The peers
// differ in how, and whether, they shorten a context. So that the bills compare caching alone, this loop shortens it
// as stopwise does by default.
import { Meter, SUMMARY, tokensIn } from './meter.js';

/** In tokens: the size at which the context is summarised, the recent rounds that are kept, and the cap on a result. */
const [THRESHOLD, KEPT, RESULT_CAP] = [150_000, 30_000, 25_000];
const INSTRUCTION_TOKENS = 200;

/** `markers` has the lifetime of the marker after the `tools`, after the `system` prompt and at the `end`, if any. */
export function playFixed({ prefix, tools = 0, steps }, clock, markers) {
  const meter = new Meter();
  let [blocks, seen, reread] = [0, 0, 0];
  const block = (tokens, ttl) => ({ label: ++blocks, tokens: Math.max(1, tokens), ttl });
  const head = [block(tools, markers.tools), block(prefix - tools, markers.system)];
  const marked = (messages) => [...head, ...messages.with(-1, { ...messages.at(-1), ttl: markers.end })];
  let history = [];
  let task;

  for (const { gap, user, in: input, out, dur } of steps) {
    clock.skip(gap ?? 0);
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
    clock.skip(dur ?? 0);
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
