// Stores a week of support runs, changes the prompt, and finds the refunds that would differ. It needs no key.
//
//   node examples/rehearse
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { fileStore } from 'stopwise/node';
import { rehearse } from 'stopwise/rehearse';
import next from './next.js';
import { paid } from './shop.js';
import today from './today.js';

const folder = mkdtempSync(join(tmpdir(), 'stopwise-week-'));
const store = fileStore(join(folder, 'runs'));
const inProduction = today.with({ store });

const DAYS = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'];
for (let order = 1; order <= 70; order++) {
  const message = order % 5 < 3 ? `Order ${order} arrived broken.` : `Where is order ${order}?`;
  await inProduction.run(message, { id: `${DAYS[Math.floor((order - 1) / 10)]}-${order}` });
}
console.log(`Last week: 70 conversations, and ${paid.length} refunds.\n`);

const { verdict, tasks, usage } = await rehearse(next, { store, baseline: today, usd: 5 });

const changed = tasks
  .filter(({ status }) => status === 'changed')
  .sort((a, b) => a.made[0].input.order - b.made[0].input.order);
console.log(`With the new prompt, ${changed.length} of ${tasks.length} tasks refund another amount:`);
for (const { runId, recorded, made } of changed)
  console.log(`  ${runId}: $${recorded[0].input.amount} then, $${made[0].input.amount} now`);
console.log(
  `\nThe verdict is "${verdict}". It cost $${usage.usd.toFixed(2)}, and there are still ${paid.length} refunds.`,
);

const here = (file) => relative('.', fileURLToPath(new URL(file, import.meta.url)));
console.log(`
The command line does the same, and can write a page:
  npx stopwise rehearse --agent ${here('next.js')} --baseline ${here('today.js')} --max-usd 5 \\
    --store ${join(folder, 'runs')} --into ${join(folder, 'rehearsals')} --html ${join(folder, 'rehearsal.html')}`);
