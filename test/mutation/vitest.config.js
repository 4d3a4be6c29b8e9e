// The tests that Stryker runs for each mutant: those of the loop that are quick, and read the source in process.
import usual from '../../vitest.config.js';

export default {
  resolve: usual.resolve,
  test: {
    setupFiles: usual.test.setupFiles,
    testTimeout: usual.test.testTimeout,
    isolate: false,
    include: ['test/{loop,durability,features,cache}/**/*.test.ts'],
    exclude: ['**/*.{slow,seeded}.test.ts', 'test/loop/bundle.test.ts'],
  },
};
