// The real loop, SDK and tools on real files. Only the model is scripted.
import { mkdtemp, readFile, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createAgent, memoryStore, readRun } from '../index.js';
import { broken, call, cutCall, type MockRequest, mockClaude, reply, type Step } from '../testing/index.js';
import { blocksOf, textOf } from '../util/api.js';
import { defaultModel } from './client.js';
import { EXIT } from './exit.js';
import { TextView } from './live.js';
import { printEnding } from './next-steps.js';
import { writeReport } from './show.js';
import { err, indent } from './terminal.js';
import { toolset } from './toolset.js';

const TASK = 'Add up the invoices in this folder, and write the total to total.txt.';

const FILES = {
  'october.csv': 'item,dollars\nkettle,49\ntoaster,35\n',
  'november.csv': 'item,dollars\nblender,120\nscales,18\n',
};

/** From what the tools returned, so the answer is wrong if they are. */
function totalIn({ body }: MockRequest): number {
  const results = body.messages
    .flatMap(blocksOf)
    .flatMap((block) => (block.type === 'tool_result' ? textOf(block.content ?? '') : []));
  return [...results.join('\n').matchAll(/,(\d+)$/gm)].reduce((sum, [, amount]) => sum + Number(amount), 0);
}

const paced = (...content: Parameters<typeof reply>[0][]): Step => reply(content.flat(), { delayMs: 150 });

const SCRIPT: Step[] = [
  paced('I will look for the invoices first.', call('glob', { pattern: '*.csv' })),
  broken(paced('There are two of them, and I will read both at the same time, to save a turn.'), 'drop'),
  paced('There are two. I will read both.', ...Object.keys(FILES).map((file_path) => call('read', { file_path }))),
  paced('Now the total.', cutCall('write', '{"file_path":"total.txt","content":"Total: $2')),
  (request) =>
    paced(
      'That call was cut off, so I will make it again.',
      call('write', { file_path: 'total.txt', content: `Total: $${totalIn(request)}\n` }),
    ),
  (request) => paced(`The invoices come to $${totalIn(request)}, and total.txt now says so.`),
];

export async function demo({ html }: { html?: string }): Promise<number> {
  const dir = await realpath(await mkdtemp(join(tmpdir(), 'stopwise-demo-')));
  const stop = new AbortController();
  process.on('SIGINT', () => stop.abort());
  try {
    for (const [name, text] of Object.entries(FILES)) await writeFile(join(dir, name), text);
    err.line(err.paint('bold', 'A demo of stopwise, with a scripted model: it needs no key and costs nothing.'));
    err.line('The loop, the tools and the files are real. Watch it survive a dropped stream and a cut call.\n');
    err.line(`${err.paint('bold', 'Task')} ${TASK}`);

    const { tools } = await toolset({ dir, write: true });
    const [store, view, client] = [memoryStore(), new TextView(), mockClaude(SCRIPT).client()];
    const agent = createAgent({ client, model: defaultModel('anthropic'), tools, store, approve: () => true });
    const outcome = await agent.run(TASK, { id: 'demo', signal: stop.signal, onEvent: (event) => view.show(event) });
    if (outcome.status === 'aborted') return EXIT.aborted;
    printEnding(err, 'demo', outcome, []);

    err.line(
      `\ntotal.txt, read back from the disk:\n${indent((await readFile(join(dir, 'total.txt'), 'utf8')).trim(), '  ')}\n`,
    );
    if (html) await writeReport(await readRun(store, 'demo'), html);
    const command = process.env.npm_lifecycle_event === 'start' ? 'npm start --' : 'stopwise';
    if (!html) err.line(`To see this run as a report:         ${command} demo --html report.html`);
    err.line(`With ANTHROPIC_API_KEY, a real task: ${command} run "What does README.md say?"`);
    return EXIT[outcome.status];
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
}
