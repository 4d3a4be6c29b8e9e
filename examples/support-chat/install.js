// Installs this example's dependencies if they are missing or stale, so that `npm start` works on a fresh clone.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';

const changed = (path) => statSync(new URL(path, import.meta.url), { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (changed('node_modules/.package-lock.json') < changed('package-lock.json')) {
  execSync('npm ci --ignore-scripts --no-audit --no-fund --loglevel=error', {
    cwd: new URL('.', import.meta.url),
    stdio: 'inherit',
  });
}
