// `npm run bench`. docs/internals/benchmarks.md gives the method.
import { readFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { VERSION } from '@anthropic-ai/sdk/version';
import { Command, InvalidArgumentError } from 'commander';
import { CONTENDERS } from './contenders/index.js';
import { installPeers, peerVersions } from './harness/peers.js';
import { inFreshProcess, startMock } from './harness/processes.js';
import { bill } from './sections/bill.js';
import { COSTS, costs } from './sections/costs.js';
import { faults } from './sections/faults.js';
import { speed } from './sections/speed.js';
import { traces } from './sections/traces.js';
import { workloads } from './workloads.js';

const TRACES = fileURLToPath(new URL('../../shared/traces', import.meta.url));
const COMPARISONS = { traces, speed, bill, faults };
const SECTIONS = { ...COMPARISONS, ...COSTS };

function someOf(choices) {
  const names = Object.keys(choices);
  const parse = (text) => {
    const chosen = text.split(',').map((name) => name.trim());
    if (!chosen.every((name) => names.includes(name)))
      throw new InvalidArgumentError(`Choose from ${names.join(', ')}.`);
    return names.filter((name) => chosen.includes(name));
  };
  return [names.join(', '), parse];
}

function whole(text) {
  if (!/^[1-9]\d{0,4}$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 to 99999.');
  return Number(text);
}

const options = new Command('npm run bench --')
  .description('Measures stopwise and other loops against a loopback mock, and prints Markdown. Lists take commas.')
  .option('-s, --sections <list>', ...someOf(SECTIONS))
  .option('-w, --workloads <list>', ...someOf(workloads()))
  .option('-c, --contenders <list>', ...someOf(CONTENDERS))
  .option('-r, --rounds <n>', 'rounds of each timing (default: up to 7, and fewer of the slow ones)', whole)
  .option('-t, --timeout <seconds>', 'for one trial; the largest get a multiple of it', whole, 30)
  .option('-p, --profile <dir>', 'write and summarise a CPU profile of each workload, instead of timing it')
  .option('--traces <dir>', 'the folder of traces, as .jsonl files', TRACES)
  .option('--tiny', 'tiny sizes, to check the harness')
  .addHelpText(
    'after',
    `
With no options it runs everything. --workloads and --profile imply --sections speed.
The sections after faults measure stopwise alone.

Examples:
  npm run bench -- -w short -c stopwise -r 9
  npm run bench -- -w long -c stopwise -p /tmp/profiles
  npm run bench -- -s faults -c stopwise,pi`,
  )
  .parse()
  .opts();

const sections = options.sections ?? (options.workloads || options.profile ? ['speed'] : Object.keys(SECTIONS));
const comparisons = sections.filter((name) => name in COMPARISONS);
let contenders = options.contenders ?? (comparisons.length ? Object.keys(CONTENDERS) : ['stopwise']);
const ownCosts = sections.filter((name) => name in COSTS && (options.sections || contenders.includes('stopwise')));
const isPeer = (name) => CONTENDERS[name].peer;
const canRunPeers = () => Number.parseInt(process.versions.node, 10) >= 22 && installPeers();
if (contenders.some(isPeer) && !canRunPeers()) {
  console.log(
    `The peers need Node 22.19 or later, and npm to install them, so this run leaves out ${contenders.filter(isPeer).join(', ')}.\n`,
  );
  contenders = contenders.filter((name) => !isPeer(name));
}

const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));
const versions = [`stopwise ${version}`, `SDK ${VERSION}`, ...(contenders.some(isPeer) ? peerVersions() : [])];
console.log(
  `Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}. ${versions.join(', ')}.\n`,
);

const mock = startMock();
const timeoutMs = options.timeout * 1000;
/** Calls an export in a fresh process, with the `url` of a mock that serves `input.job`. */
const served = (module, name, input, patience = 1) =>
  mock.serve(input.job, (url) => inFreshProcess(module, name, { ...input, url }, timeoutMs * patience));
const bench = {
  ...options,
  contenders,
  workloads: Object.entries(workloads(options.tiny)).filter(([key]) => options.workloads?.includes(key) ?? true),
  timeoutMs,
  served,
  trial: (input, patience) => served('harness/trial.js', 'trial', input, patience),
};
try {
  for (const name of comparisons) await COMPARISONS[name](bench);
  if (ownCosts.length) await costs(bench, ownCosts);
} finally {
  mock.stop();
}
