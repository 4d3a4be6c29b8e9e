import { join } from 'node:path';
import { heaviest, readProfile, startProfile } from '../harness/profile.js';
import { inTurn, measure } from '../harness/trial.js';
import { folder } from './command.js';
import { ROWS } from './rows.js';

async function heaviestIn(way) {
  const file = join(folder(), 'row.cpuprofile');
  const stop = await startProfile(file);
  await way();
  await stop();
  return heaviest(await readProfile(file), ({ name, path, line }) => `\`${name}\` ${path && `${path}:${line}`}`).slice(
    0,
    8,
  );
}

/** The CPU of a row's work at each of `sizes`, in milliseconds. */
export async function cpuAt({ name, sizes, rounds, profile }) {
  const { prepare, repeat = 1 } = ROWS[name];
  const ways = [];
  for (const size of sizes) {
    const work = await prepare(size);
    const repeated = async () => {
      for (let done = 1; done < repeat; done++) await work();
      return work();
    };
    ways.push(async () => {
      const { value, cpuMs } = await measure(repeated);
      // Work that is done in another process gives its own figure.
      return value?.cpuMs ?? cpuMs / repeat;
    });
  }
  return { times: await inTurn(rounds, ways), functions: profile && (await heaviestIn(ways.at(-1))) };
}
