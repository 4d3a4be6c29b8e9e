// Type-checks files against the built package, as a user's project would.
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('../..', import.meta.url));

/** Takes sources by file name, and resolves to what the compiler says: nothing, if they are sound. */
export async function compile(sources) {
  // Inside the package, so that `stopwise` resolves to it by name, and in a folder that git ignores.
  mkdirSync(`${root}.stopwise`, { recursive: true });
  const dir = mkdtempSync(`${root}.stopwise/compile-`);
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: 'nodenext',
    target: 'es2023',
    types: ['node'],
    skipLibCheck: true,
  };
  writeFileSync(`${dir}/tsconfig.json`, JSON.stringify({ compilerOptions, files: Object.keys(sources) }));
  for (const [name, source] of Object.entries(sources)) writeFileSync(`${dir}/${name}`, source);
  const said = await new Promise((resolve) => {
    const tsc = [`${root}node_modules/typescript/bin/tsc`, '--pretty', 'false'];
    execFile(process.execPath, tsc, { cwd: dir }, (error, stdout) => resolve(error ? stdout || error.message : ''));
  });
  rmSync(dir, { recursive: true });
  return said;
}
