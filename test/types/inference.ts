// Compiled, never run. Each `@ts-expect-error` fails the build if its line stops being an error.
import type { AnthropicAws } from '@anthropic-ai/aws-sdk';
import type { AnthropicBedrock, AnthropicBedrockMantle } from '@anthropic-ai/bedrock-sdk';
import type { AnthropicFoundry } from '@anthropic-ai/foundry-sdk';
import type Anthropic from '@anthropic-ai/sdk';
import { betaTool } from '@anthropic-ai/sdk/helpers/beta/json-schema';
import { betaZodTool } from '@anthropic-ai/sdk/helpers/beta/zod';
import type { AnthropicVertex } from '@anthropic-ai/vertex-sdk';
import { type } from 'arktype';
import {
  type Agent,
  createAgent,
  handoff,
  later,
  type Outcome,
  type Tool,
  type ToolContext,
  tool,
  unwrap,
} from 'stopwise';
import * as v from 'valibot';
import { z } from 'zod';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function is<Expected>(): <Actual>(
  value: Actual,
  ...proof: Same<Actual, Expected> extends true ? [] : [never]
) => void;

declare const client: Anthropic;
const model = 'claude-sonnet-5-6';
const about = { name: 't', description: 'd' };

// Input, from each kind of schema.
tool({ ...about, input: z.object({ n: z.string().transform(Number) }), run: ({ n }) => is<number>()(n) });
tool({ ...about, input: v.object({ n: v.number() }), jsonSchema: {}, run: ({ n }) => is<number>()(n) });
tool({ ...about, input: type({ n: 'number' }), run: ({ n }) => is<number>()(n) });
tool({
  ...about,
  input: { type: 'object', properties: { n: { type: 'number' }, s: { enum: ['a', 'b'] } }, required: ['n'] },
  approval: ({ n }) => n > 1,
  key: ({ s }) => s,
  recover: ({ n }) => (n > 1 ? { type: 'not_run' } : undefined),
  run: ({ n, s }) => [is<number>()(n), is<'a' | 'b' | undefined>()(s)],
});
declare const loaded: Record<string, unknown>;
tool({ ...about, input: loaded, run: (input) => is<Record<string, unknown>>()(input) });
// @ts-expect-error The schema has no such property.
tool({ ...about, input: z.object({ n: z.number() }), run: ({ m }) => m });

const runnable = betaZodTool({ ...about, inputSchema: z.object({ n: z.number() }), run: () => 'ok' });
const plain = tool(runnable, { effect: 'read', approval: ({ n }) => Boolean(is<number>()(n)) });
const other = betaTool({ ...about, inputSchema: { type: 'object' }, run: () => 'ok' });

// Deps are what all the tools need, and are required exactly when some tool needs them.
const input = z.object({});
const needsDb = tool({ ...about, input, run: (_, { deps }: ToolContext<{ db: string }>) => deps.db });
const needsUser = tool({ ...about, input, run: (_, { deps }: ToolContext<{ user: number }>) => deps.user });
const mixed = createAgent({
  client,
  model,
  tools: [needsDb, needsUser, plain, runnable, other, { type: 'web_search_20250305', name: 'web_search' }],
  hooks: { beforeRequest: ({ deps }) => is<string>()(deps.db), aroundTool: (_, next) => next() },
  approve: ({ deps }) => deps.user === 1,
});
mixed.run('Hi', { deps: { db: '', user: 1 } });
// @ts-expect-error No deps.
mixed.run('Hi');
// @ts-expect-error Half of them.
mixed.resume('id', { deps: { db: '' } });
// @ts-expect-error A sub-agent's needs are its parent's.
createAgent({ client, model, tools: [mixed.asTool(about)] }).run('Hi');
declare const list: Tool[];
createAgent({ client, model, tools: list }).run('Hi');
createAgent({ client, model, tools: [...list, plain] }).start({ resume: 'id' }, { decisions: { c: { type: 'deny' } } });
// @ts-expect-error Spreading a list hides no need.
createAgent({ client, model, tools: [...list, needsDb] }).run('Hi');

// Output.
const simple: Agent = createAgent({ client, model });
is<string>()(unwrap(await simple.run('Hi')));
const typed = createAgent({
  client,
  model,
  output: z.object({ total: z.number() }),
  hooks: { beforeFinish: async ({ output }) => (output.total < 0 ? 'Again.' : undefined) },
});
is<{ total: number }>()(unwrap(await typed.start('Hi').outcome));
const fromJson = createAgent({
  client,
  model,
  output: { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] },
});
is<number>()(unwrap(await fromJson.run('Hi')).n);

// A switch on status is exhaustive, and only a completed outcome has output.
export function describe(outcome: Outcome<number>): unknown {
  switch (outcome.status) {
    case 'completed':
      return is<number>()(outcome.output);
    case 'truncated':
    case 'aborted':
      // @ts-expect-error Not completed.
      return outcome.output;
    case 'refused':
      return outcome.stopDetails;
    case 'limit':
      return outcome.limit;
    case 'waiting':
      return outcome.pending[0]?.callId;
    case 'failed':
      return outcome.error.code;
    default:
      return outcome satisfies never;
  }
}

// Every official client, and either kind of history, with no cast.
declare const clients: [AnthropicAws, AnthropicBedrock, AnthropicBedrockMantle, AnthropicVertex, AnthropicFoundry];
for (const each of clients) createAgent({ client: each, model, failover: [{ client, model }] });
declare const history: Anthropic.MessageParam[];
const { messages } = await simple.run('Hi', { history });
simple.run([{ type: 'text', text: 'Hi' }], { history: messages });
client.beta.messages.create({ model, max_tokens: 1, messages });
// @ts-expect-error The loop owns the history.
createAgent({ client, model, params: { thread: null } });
// @ts-expect-error Not a client.
createAgent({ client: {}, model });

// Deps reach every policy and hook.
type Ctx = ToolContext<{ user: number }>;
const staffOnly = tool({
  ...about,
  input,
  approval: (_, { deps }: Ctx) => deps.user > 1,
  enabled: ({ deps }) => deps.user > 0,
  run: (_, { deps }) => later({ user: deps.user }),
});
createAgent({
  client,
  model,
  tools: [staffOnly],
  hooks: {
    remind: ({ deps }) => `${is<number>()(deps.user)}`,
    beforeRequest: () => ({ model, max_tokens: 1 }),
    beforeInput: ({ deps, input }) => (deps.user ? { replace: input } : { reject: 'No.' }),
    afterTool: ({ deps, result }) => (deps.user ? { replace: result } : undefined),
    beforeFinish: ({ text }) => ({ replace: text }),
  },
});

// A final tool's input and value, told apart by its name.
const submit = tool({
  ...about,
  name: 'submit',
  input: z.object({ n: z.number() }),
  final: true,
  run: async () => 'ok',
});
const giveUp = tool({ ...about, name: 'give_up', input, final: true, run: () => ({ why: 'Tired.' }) });
const ended = await createAgent({ client, model, tools: [plain, submit, giveUp] }).run('Hi');
if (ended.status === 'completed' && ended.final?.name === 'submit') {
  is<number>()(ended.final.input.n);
  is<string>()(ended.final.value);
}
if (ended.status === 'completed' && ended.final?.name === 'give_up') is<string>()(ended.final.value.why);
is<string>()(unwrap(ended));

// A sub-agent's input, and what its own options need.
const gated = simple.asTool({ ...about, enabled: ({ deps }: { deps: { user: number } }) => deps.user > 0 });
// @ts-expect-error No deps.
createAgent({ client, model, tools: [gated] }).run('Hi');
createAgent({ client, model, tools: [needsDb, simple.asTool(about), handoff({ ...about, to: simple })] }).run('Hi', {
  deps: { db: '' },
});
// @ts-expect-error A tool that is made in place hides no other's need.
createAgent({ client, model, tools: [needsDb, simple.asTool(about)] }).run('Hi');
// @ts-expect-error Nor does a hand-off.
createAgent({ client, model, tools: [needsDb, handoff({ ...about, to: () => simple })] }).run('Hi');
// @ts-expect-error Nor does a plain tool.
createAgent({ client, model, tools: [needsDb, tool({ ...about, input, run: () => 'ok' })] }).run('Hi');
simple.asTool({
  ...about,
  input: z.object({ file: z.string() }),
  prompt: ({ file }) => `${is<string>()(file)}`,
  session: ({ file }) => file,
  approval: ({ file }) => file.startsWith('/'),
});
// @ts-expect-error The schema has no such property.
simple.asTool({ ...about, input: z.object({ file: z.string() }), prompt: ({ task }) => task });

// Two agents can name each other with no annotation, and a hand-off brings its agent's needs and final tools.
const billing = createAgent({ client, model, tools: [needsDb, submit, handoff({ ...about, to: () => triage })] });
const triage = createAgent({ client, model, tools: [handoff({ ...about, to: billing })] });
// @ts-expect-error Billing needs deps.
triage.run('Hi');
const handled = await triage.run('Hi', { deps: { db: '' } });
if (handled.status === 'completed' && handled.final) is<string>()(handled.final.value);
