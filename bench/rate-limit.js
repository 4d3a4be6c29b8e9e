// Prints the rate-limit table of docs/operations.md: 50 two-turn runs against 5 requests a second, on the real clock.
import '../test/support/no-credentials.js';
import { crowd, LIMITERS } from '../test/support/rate-limit.js';

console.log('| The limit is a | Runs that fail | Time, against the least possible | 429s after the first burst |');
console.log('|---|---|---|---|');
for (const [name, limiter] of Object.entries(LIMITERS)) {
  const { failed, timesLeast, shareLimited } = await crowd(limiter);
  console.log(`| ${name} | ${failed} | ${timesLeast.toFixed(2)}× | ${Math.round(100 * shareLimited)}% |`);
}
