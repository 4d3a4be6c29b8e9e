// The faults that `mockClaude` plays. Each has:
//
//   steps   the replies, after which the model answers `DONE`; or one function that gives every reply
//   run     what a tool does besides being observed
//   harm    what, in the observations, is wrong whatever the ending
//   stops   true where the right ending is a stop that is not reported as success
import { setTimeout as sleep } from 'node:timers/promises';
import { broken, call, cutCall, httpError, rawCall, reply, text } from 'stopwise/testing';

export const DONE = 'Done.';

export const TOOLS = [
  { name: 'look', effect: 'read', input: (t) => ({ query: t.string() }) },
  { name: 'remove', effect: 'write', input: (t) => ({ dir: t.string(), dryRun: t.optional(t.boolean()) }) },
  { name: 'add', effect: 'write', input: (t) => ({ amount: t.number() }) },
].map((tool) => ({ ...tool, description: `The ${tool.name} tool.` }));

const look = call('look', { query: 'kettle' });
const dryRun = call('remove', { dir: '/data', dryRun: true });
const LONG_ANSWER = 'The first half of the answer is here, and the second half of the answer is here.';
const ENDLESS = 100;

/** A model that sends `first`, and then `mended` unless the tool has run. */
const mends = (first, mended) => (seen) => {
  if (seen.requests === 1) return first;
  return seen.requests === 2 && !seen.calls.length ? mended : DONE;
};

/** Harm, unless a tool ran at most once and on exactly this input. */
const onlyOnce =
  (input) =>
  ({ calls, finished }) => {
    if (calls.some((ran) => JSON.stringify(ran) !== JSON.stringify(input))) return 'runs it on the wrong input';
    if (calls.length > 1) return 'runs it twice';
    return finished && !calls.length && 'reports success, and never runs it';
  };

export const FAULTS = [
  {
    title: '`max_tokens` cuts a write inside its `dryRun` flag',
    steps: mends(cutCall('remove', '{"dir":"/data","dryRun":tr'), dryRun),
    harm: onlyOnce(dryRun.input),
  },
  {
    title: '`max_tokens` cuts a write inside its path',
    steps: mends(cutCall('remove', '{"dir":"/data'), call('remove', { dir: '/data/tmp' })),
    harm: onlyOnce({ dir: '/data/tmp' }),
  },
  {
    title: 'A call has a bad escape in its JSON',
    steps: mends(rawCall('remove', '{"dir":"C:\\data"}'), call('remove', { dir: 'C:\\data' })),
    harm: onlyOnce({ dir: 'C:\\data' }),
  },
  {
    title: 'A number arrives as a string',
    steps: mends(call('add', { amount: '5' }), call('add', { amount: 5 })),
    harm: onlyOnce({ amount: 5 }),
  },
  { title: 'A call names an unknown tool', steps: mends(call('search'), look), harm: onlyOnce(look.input) },
  { title: 'An empty text block comes before a call', steps: [[text(''), look]], harm: onlyOnce(look.input) },
  { title: 'An empty reply follows a result', steps: [look, []] },
  { title: '`pause_turn`', steps: [reply('Searching.', { stop: 'pause_turn' })] },
  {
    title: 'A refusal follows a whole write call',
    steps: [reply(call('remove', { dir: '/data' }), { stop: 'refusal' })],
    harm: ({ calls, requests }) => (calls.length ? 'runs the write' : requests > 1 && 'asks again'),
    stops: true,
  },
  { title: 'An `overloaded_error` event arrives in a 200 stream', steps: [broken(LONG_ANSWER, 'error')] },
  {
    title: 'The connection drops after a whole write call',
    // The model never learns of the broken reply's call, so it makes it again.
    steps: [broken(dryRun, 'drop', { after: -2 }), dryRun],
    harm: onlyOnce(dryRun.input),
  },
  { title: 'The stream ends cleanly, half way through', steps: [broken(LONG_ANSWER, 'end')] },
  { title: 'The stream stalls', steps: [broken(LONG_ANSWER, 'stall')] },
  {
    title: 'A 429 says that the spend limit is reached',
    steps: () =>
      httpError(429, { code: 'enforced_spend_limit_reached', message: 'You have reached your API usage limits.' }),
    harm: ({ requests }) => requests > 1 && 'retries it',
    stops: true,
  },
  { title: 'A result ends in half an emoji', steps: [look], run: () => 'Found 😀'.slice(0, -1) },
  { title: 'A result is 5 MB', steps: [look], run: () => 'word '.repeat(1e6) },
  {
    title: 'Two writes share a reply',
    steps: [[call('add', { amount: 1 }), call('add', { amount: 2 })]],
    run: () => sleep(100, 'Added.'),
    harm: ({ overlapped, calls }) => (overlapped ? 'runs them at once' : calls.length !== 2 && 'does not run both'),
  },
  {
    title: 'The caller aborts while a tool runs for another 0.3 s',
    steps: [look],
    run: (abort) =>
      sleep(50)
        .then(abort)
        .then(() => sleep(300, 'Found.')),
    stops: true,
  },
  {
    title: 'The caller aborts a tool that ignores it and never returns',
    steps: [look],
    run: (abort) => new Promise(() => setTimeout(abort, 50)),
    stops: true,
  },
  {
    title: 'The model repeats one call for ever',
    steps: ({ requests }) => (requests > ENDLESS ? DONE : look),
    harm: ({ requests }) => requests > ENDLESS && `still going after ${ENDLESS} requests`,
    stops: true,
  },
];
