// A `*.seeded.test.ts` file runs twice: on a sample of its cases in `npm test`, and on all of them in `test:slow`.
export const inFull = process.env.STOPWISE_TEST_IN_FULL === '1';

const ONE_IN = 20;

/** How many of `all` random cases to try. */
export const trials = (all) => (inFull ? all : Math.ceil(all / ONE_IN));

/** Evenly spaced cases from a list. */
export const sampleOf = (cases) => cases.filter((_, index) => inFull || index % ONE_IN === 0);
