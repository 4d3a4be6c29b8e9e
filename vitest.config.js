import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import manifest from './package.json' with { type: 'json' };

// Tests import the public entry points by name, and get their source.
const alias = Object.entries(manifest.exports)
  .filter(([, target]) => target.default)
  .map(([path, target]) => ({
    find: new RegExp(`^stopwise${path.slice(1)}$`),
    replacement: fileURLToPath(new URL(target.default.replace(/dist(.*)\.js$/, 'src$1.ts'), import.meta.url)),
  }));

const slow = 'test/**/*.slow.test.ts';
const seeded = 'test/**/*.seeded.test.ts';
// These run on one version of the AI SDK's client in `npm test`, and on both in `test:slow`.
const chats = 'test/ui/{deciding,deferred,guards,reload,edits,stopping}.test.ts';
const ownCommand = 'test/{services,browser,package}/**';
const temporal = 'test/services/temporal*.test.ts';
const project = (name, test) => ({ extends: true, test: { name, include: [`test/${name}/**/*.test.ts`], ...test } });

export default defineConfig({
  resolve: { alias },
  test: {
    setupFiles: ['test/support/no-credentials.js', 'test/support/clean-slate.js'],
    testTimeout: 60_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    projects: [
      project('unit', { include: ['test/**/*.test.ts'], exclude: [ownCommand, slow], isolate: false }),
      project('slow', {
        include: [slow, seeded, chats],
        exclude: [ownCommand],
        globalSetup: 'test/support/quick-start.js',
        isolate: false,
        env: { STOPWISE_TEST_IN_FULL: '1' },
      }),
      project('services', { exclude: [temporal], testTimeout: 600_000 }),
      project('temporal', {
        include: [temporal],
        globalSetup: 'test/services/temporal-server.js',
        testTimeout: 600_000,
      }),
      project('browser'),
      project('package', { testTimeout: 600_000, hookTimeout: 600_000 }),
    ],
  },
});
