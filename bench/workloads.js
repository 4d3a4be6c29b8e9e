// A job is plain data, from which the mock takes its replies and the contender its tools:
//
//   turns       replies in a run; all but the last call a tool
//   runs        runs at once
//   calls       calls in a reply
//   inputChars  the size of each call's input
//   resultChars the size of each result
//   blockMs     the time that each call takes to stream
//   firstMs     the time that the first call takes to run
import { setTimeout as sleep } from 'node:timers/promises';

const DEFAULTS = { runs: 1, calls: 1, inputChars: 40, resultChars: 2048, effect: 'read' };
export const job = (fields) => ({ ...DEFAULTS, ...fields });

export const size = (chars) => (chars >= 1e6 ? `${chars / 1e6} MB` : `${chars / 1e3} KB`);

/** The most that stopwise may take of anything, as a ratio to the bare loop. */
const GOAL = 1.35;

/** The timed workloads. Each row reads one figure from a workload's samples. */
export function workloads(tiny) {
  const [short, long, inputChars, runs, ms] = tiny ? [2, 4, 2000, 3, 40] : [20, 200, 2e6, 200, 1000];
  const perTurn = (turns) => ({
    job: job({ turns }),
    rows: [{ title: `CPU a turn, ${turns} turns`, goal: GOAL, unit: 'ms', read: ({ cpuMs }) => cpuMs / turns }],
  });
  const cpu = (title) => ({ title, goal: GOAL, unit: 'ms', read: ({ cpuMs }) => cpuMs });
  return {
    short: perTurn(short),
    long: perTurn(long),
    input: { job: job({ turns: 2, inputChars }), rows: [cpu(`CPU, one ${size(inputChars)} tool input`)] },
    many: {
      job: job({ turns: 10, runs }),
      patience: 3,
      rows: [
        cpu(`CPU, ${runs} runs of 10 turns at once`),
        { title: 'Peak memory, the same', goal: GOAL, unit: 'MB', read: ({ peakMb }) => peakMb },
      ],
    },
    reads: {
      job: job({ turns: 2, calls: 4, blockMs: ms / 4, firstMs: ms }),
      rows: [
        {
          title: `Wall time, four reads streamed over ${ms / 1000} s, the first taking ${ms / 1000} s`,
          goal: GOAL,
          unit: 'ms',
          read: ({ wallMs }) => wallMs,
        },
      ],
    },
  };
}

const LINE = 'The "kettle" left the depot on Monday, and reached the customer two days later.\n';
export const prose = (chars) => LINE.repeat(Math.ceil(chars / LINE.length)).slice(0, chars);

export const TASK = 'Read every page.';
export const REMARK = prose(200);
export const ANSWER = `${prose(195)}Done.`;
export const resultOf = (page, chars) => `${page}:${prose(chars)}`.slice(0, chars);

/** The tool and text listener for a job, and a check that they saw all of it. */
export function workOf({ turns, runs, calls, inputChars, resultChars, effect, firstMs }) {
  const seen = { calls: 0, inputChars: 0, textChars: 0 };
  const read = {
    name: 'read_page',
    description: 'Read one page.',
    effect,
    input: (t) => ({ page: t.number(), note: t.string() }),
    async run({ page, note }) {
      seen.calls++;
      seen.inputChars += note.length;
      if (firstMs && page === 1) await sleep(firstMs);
      return resultOf(page, resultChars);
    },
  };
  const onText = (text) => {
    seen.textChars += text.length;
  };
  function check(endings) {
    const unfinished = endings.find(({ finished, text }) => !finished || text !== ANSWER);
    if (unfinished) throw new Error(`A run did not give the answer: ${JSON.stringify(unfinished)}`);
    const total = runs * (turns - 1) * calls;
    const textChars = runs * ((turns - 1) * REMARK.length + ANSWER.length);
    const [did, due] = [seen, { calls: total, inputChars: total * inputChars, textChars }].map((counts) =>
      JSON.stringify(counts),
    );
    if (did !== due) throw new Error(`The work was not done: ${did} instead of ${due}.`);
  }
  return { setup: { tools: [read], turns, onText }, check };
}
