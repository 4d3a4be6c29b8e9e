// `show --script`: a stored run as a test that plays its replies again, through `mockClaude`.
import type { StoredRun } from '../../index.js';
import { defined } from '../../util/json.js';
import { type Replay, replaysOf } from './replays.js';
import { type Answer, lines, literal, stepsOf } from './source.js';

export function scriptOf(run: StoredRun): string {
  const { id, status, events } = run;
  const answers = answersOf(events);
  const { steps, imports } = stepsOf(answers);
  const own = events.filter(({ parentCallId }) => parentCallId === undefined);
  const model = own.find((event) => event.type === 'turn_start')?.model;
  const tasks = own.flatMap((event) => (event.type === 'input' && event.from === 'task' ? [event.content] : []));
  const inputs = tasks.map(([first, ...rest]) =>
    first?.type === 'text' && rest.length === 0 ? first.text : [first, ...rest],
  );
  const results = events.flatMap((event) =>
    event.type === 'tool_result'
      ? `[${literal(event.callId)}]: ${literal({ content: event.content, isError: event.isError })}`
      : [],
  );
  const summaries = events.flatMap((event) =>
    event.type === 'distilled' && event.by === 'model' ? literal(event.summary) : [],
  );
  const summary = ', { summary: () => summaries.shift() ?? "The earlier work was done as asked." }';
  const { replays, tools, waits } = replaysOf(run, answers);

  return `// Replays run ${literal(id)}, whose status is ${status}. Save it as a .test.mjs file, and run it with node --test.
// To test your own agent, put it in standIn's place, or import \`mock\` and \`tasks\` from this file.
import assert from 'node:assert/strict';
import { realpathSync } from 'node:fs';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { content, createAgent, later, memoryStore, tool, UnknownOutcome } from 'stopwise';
import { ${[...imports].sort().join(', ')} } from 'stopwise/testing';

export const model = ${literal(model ?? 'claude-sonnet-5-6')};

export const tasks = [${lines(inputs.map(literal))}];

export const script = [${lines(steps)}];

/** What each call returned, by its id. */
export const results = {${lines(results)}};
${summaries.length > 0 ? `\nconst summaries = [${lines(summaries)}];\n` : ''}
export const mock = mockClaude(script${summaries.length > 0 ? summary : ''});

const tools = [${lines(tools.map(literal))}];

/** The calls that the run is waiting for, and why. */
const waits = ${literal(waits)};

/** For each task: the steps of the script that answer it, and what must come of them. */
const replays = [${lines(replays.map(replaySource))}];

${TEST}`;
}

function replaySource({ note, ...replay }: Replay): string {
  return `${note ? `// ${note}\n  ` : ''}${literal(defined(replay))}`;
}

const TEST = `/** An agent whose tools do nothing but return what the real ones did. \`ran\` collects the ids of their calls. */
function standIn(client, ran) {
  function run(_input, { callId }) {
    if (waits[callId] === 'unknown_outcome') throw new UnknownOutcome('It was interrupted.');
    if (waits[callId] === 'deferred') return later();
    const result = results[callId] ?? { content: 'The run ended before this call did.', isError: true };
    ran.push(callId);
    if (result.isError) throw new Error(result.content[0]?.text ?? result.content);
    if (typeof result.content === 'string') return result.content;
    // Every stand-in is loaded from the start, so a search has nothing to load.
    return content(result.content.map((block) => (block.tool_name ? { type: 'text', text: block.tool_name } : block)));
  }
  const approval = (_input, { callId }) => waits[callId] === 'approval';
  const common = { description: 'A stand-in.', input: { type: 'object' }, parallel: true, approval, run };
  return createAgent({ client, model, tools: tools.map((each) => tool({ ...common, ...each })) });
}

async function replay() {
  let left = [];
  // A task that failed goes on getting its last error, however often it asks.
  const api = mockClaude(() => (left[0].step === 'reply' || left.length > 1 ? left.shift() : left[0]));
  const [ran, store] = [[], memoryStore()];
  for (const [i, { steps, limits, expected }] of replays.entries()) {
    left = steps.map((step) => script[step]);
    const stop = new AbortController();
    const hooks = {
      beforeRequest: () => void (left.length === 0 && expected.status !== 'limit' && stop.abort()),
      // In the run, a steer or a hook sent the model back to work here.
      beforeFinish: () => (left.length > 0 || expected.status !== 'completed' ? 'Go on.' : undefined),
    };
    const retry = { attempts: steps.length + 1, backoffMs: 1 };
    const agent = standIn(api.client(), ran).with({ store, hooks, retry, limits: { repeats: Infinity, ...limits } });
    const { status, text } = await agent.run(tasks[i], { id: 'replay', signal: stop.signal });

    assert.equal(status, expected.status);
    if (expected.text !== undefined) assert.equal(text, expected.text);
    assert.deepEqual(expected.calls.filter((id) => !ran.includes(id)), [], 'These calls did not run.');
  }
  assert.equal(new Set(ran).size, ran.length, 'A call ran twice.');
  assert.deepEqual(api.rejected.map(({ rejection }) => rejection), []);
}

// Importing this file runs no test.
if (process.argv[1] && realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  test('the run plays out as it did', replay);
}
`;

/** In the order that the requests were sent, which for sub-agents that overlap is not the order that they ended in. */
function answersOf(events: StoredRun['events']): Answer[] {
  const answers: (Answer | undefined)[] = [];
  const asked = new Map<string, number>();
  for (const event of events) {
    if (event.type === 'turn_start') asked.set(event.runId, answers.push(undefined) - 1);
    if (event.type === 'turn_end' || (event.type === 'failure' && event.code !== 'abandoned')) {
      answers[asked.get(event.runId) ?? answers.length] = event;
    }
  }
  return answers.filter((answer) => answer !== undefined);
}
