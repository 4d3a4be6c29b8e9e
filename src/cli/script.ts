// A stored run as a module that plays its replies again, through `mockClaude`.
import type { StoredRun } from '../index.js';
import type { Block } from '../util/api.js';
import { defined, isObject, omit } from '../util/json.js';
import type { EventOf } from './story.js';
import { toJson } from './terminal.js';

type Answer = EventOf<'turn_end' | 'failure'>;

/** JSON is JavaScript, but for one key, which in a literal would set the prototype. */
const literal = (value: unknown): string => toJson(value).replace(/(?<=[{,])"__proto__":/g, '["__proto__"]:');
const lines = (items: string[]): string =>
  items.map((item) => `\n  ${item},`).join('') + (items.length > 0 ? '\n' : '');

/** The types of the error events that give each code. */
const STREAM_ERRORS: Record<string, string> = {
  overloaded: 'overloaded_error',
  api_error: 'api_error',
  rate_limited: 'rate_limit_error',
  invalid_request: 'invalid_request_error',
  request_too_large: 'request_too_large',
  authentication: 'authentication_error',
  permission: 'permission_error',
  not_found: 'not_found_error',
  spend_limit: 'billing_error',
};

export function scriptOf({ id, status, events }: StoredRun): string {
  const imports = new Set(['mockClaude']);
  const use = (name: string, ...parts: string[]): string => {
    imports.add(name);
    return `${name}(${parts.join(', ')})`;
  };

  function block(block: Block, cutCallId: string | undefined): string {
    if (block.type === 'text' && !block.citations) return literal(block.text);
    // The mock signs it afresh, since the real signature is bound to the real prompt.
    if (block.type === 'thinking') return use('thinking', literal(block.thinking));
    if (block.type !== 'tool_use') return literal(block);
    const [name, id] = [literal(block.name), literal({ id: block.id })];
    // The journal keeps the part of a cut input that arrived whole.
    const opened = JSON.stringify(block.input).slice(0, -1);
    if (block.id === cutCallId) return use('cutCall', name, literal(opened === '{' ? opened : `${opened},`), id);
    const malformed = isObject(block.input) && block.input.INVALID_JSON;
    if (typeof malformed === 'string') return use('rawCall', name, literal(malformed), id);
    return use('call', name, literal(block.input), literal(omit(block, 'type', 'name', 'input')));
  }

  function step(answer: Answer): string {
    if (answer.type === 'failure') {
      if (answer.status) return use('httpError', String(answer.status), literal({ message: answer.message }));
      const type = STREAM_ERRORS[answer.code];
      return use(
        'broken',
        literal('This reply never finished.'),
        ...(type ? ['"error"', literal({ type })] : ['"drop"']),
      );
    }
    const { content, cutCallId, stopReason, usage } = answer;
    const billed = defined({
      input_tokens: usage.inputTokens,
      output_tokens: usage.outputTokens,
      cache_read_input_tokens: usage.cacheReadTokens || undefined,
      cache_creation_input_tokens: usage.cacheWriteTokens || undefined,
    });
    const blocks = content.map((each) => `\n    ${block(each, cutCallId)},`).join('');
    return use('reply', `[${blocks}\n  ]`, literal({ stop: stopReason, usage: billed }));
  }

  const steps = answersOf(events).map(step);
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

  return `// Replays run ${literal(id)}, whose status is ${status}. Give your agent \`mock.client()\`, and run each of \`tasks\`.
import { ${[...imports].sort().join(', ')} } from 'stopwise/testing';

export const model = ${literal(model ?? '')};

export const tasks = [${lines(inputs.map(literal))}];

export const script = [${lines(steps)}];

/** What each call returned, by its id, for tools that stand in for the real ones. */
export const results = {${lines(results)}};
${summaries.length > 0 ? `\nconst summaries = [${lines(summaries)}];\n` : ''}
export const mock = mockClaude(script${summaries.length > 0 ? summary : ''});
`;
}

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
