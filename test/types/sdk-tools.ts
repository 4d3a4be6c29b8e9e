// The SDK's runnable tools, wherever a tool is taken. This file is only compiled.
import Anthropic from '@anthropic-ai/sdk';
import { betaTool } from '@anthropic-ai/sdk/helpers/beta/json-schema';
import { betaZodTool } from '@anthropic-ai/sdk/helpers/beta/zod';
import type { BetaRunnableTool } from '@anthropic-ai/sdk/lib/tools/BetaRunnableTool';
import { createAgent, tool } from 'stopwise';
import { z } from 'zod';

const about = { name: 'a', description: 'A.' };
const base = { client: new Anthropic(), model: 'claude-sonnet-5-6' };
const inputSchema = z.object({ city: z.string(), days: z.number().default(1) });
const weather = betaZodTool({ ...about, inputSchema, run: async ({ city }) => city.toUpperCase() });
const plain = betaTool({
  ...about,
  inputSchema: { type: 'object', properties: { n: { type: 'number' } } },
  run: ({ n }) => `${n}`,
});
const own = tool({ ...about, input: inputSchema, run: () => 'ok' });
declare const list: BetaRunnableTool[];

await createAgent({ ...base, tools: [weather] }).run('Go.');
await createAgent({ ...base, tools: [weather, plain, own] }).run('Go.');
await createAgent({ ...base, tools: list }).run('Go.');
await createAgent({ ...base, tools: [own, ...list] }).run('Go.');
await createAgent({ ...base, tools: [betaZodTool({ ...about, inputSchema, run: ({ city }) => city })] }).run('Go.');
await createAgent(base)
  .with({ tools: [weather] })
  .run('Go.');
await createAgent({ ...base, tools: [tool(weather)] }).run('Go.');
tool(weather, { effect: 'read', key: ({ city }) => city.toLowerCase() });
tool(betaZodTool({ ...about, inputSchema, run: ({ city }) => city }), { approval: ({ days }) => days > 1 });
