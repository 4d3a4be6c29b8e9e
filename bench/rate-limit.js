// Prints the table of rate limits in docs/internals/benchmarks.md, which gives the method.
import '../test/support/no-credentials.js';
import { CROWDS, crowd, LIMITERS, mixedCrowd } from '../test/support/rate-limit.js';
import { percent, printTable } from './harness/report.js';

const crowds = [
  ...Object.entries(LIMITERS).map(([name, limiter]) => [`Requests, by a ${name}`, () => crowd(limiter)]),
  ...Object.entries(CROWDS).map(([name, sizes]) => [`Input tokens, with ${name}`, () => mixedCrowd(sizes)]),
];
const rows = [];
for (const [title, play] of crowds) {
  const { failed, timesLeast, shareLimited } = await play();
  rows.push([title, failed, `${timesLeast.toFixed(2)}×`, percent(shareLimited)]);
}
printTable(
  'Rate limits',
  ['The limit is on', 'Runs that fail', 'Time, against the least possible', '429s after the first burst'],
  rows,
);
