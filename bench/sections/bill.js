import { CONTENDERS } from '../contenders/index.js';
import { against, failure, percent, printTable, progress } from '../harness/report.js';
import { job } from '../workloads.js';

const GOAL = 0.16;

/** What the input cost, over what it would have cost uncached. These are the model's rates for writes and reads. */
const shareOf = ({ inputTokens, cacheWriteTokens, cacheReadTokens }) =>
  (inputTokens + 1.25 * cacheWriteTokens + 0.1 * cacheReadTokens) / (inputTokens + cacheWriteTokens + cacheReadTokens);

export async function bill({ contenders, tiny, trial }) {
  const turns = tiny ? 5 : 50;
  const rows = [];
  for (const contender of contenders) {
    progress(`bill: ${contender}`);
    const { title, peer } = CONTENDERS[contender];
    const measure = async (cache) =>
      shareOf((await trial({ contender, job: job({ turns }), options: { cache } })).bill);
    try {
      const share = await measure(undefined);
      const opted = share < 1 ? 'on by default' : contender === 'bare' ? '' : percent(await measure('5m'));
      rows.push([title, percent(share), opted, contender === 'stopwise' ? against(percent(GOAL), share <= GOAL) : '']);
    } catch (error) {
      rows.push([title, failure(`bill, ${contender}`, error, peer), '', '']);
    }
  }
  printTable(
    `Bill: ${turns} turns, as a share of uncached input`,
    ['Loop', 'By default', 'With its caching option', 'Goal'],
    rows,
  );
}
