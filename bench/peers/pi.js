import { Agent } from '@mariozechner/pi-agent-core';
import { getModel, Type } from '@mariozechner/pi-ai';
import { API_KEY, MODEL, SYSTEM, textOf } from '../contenders/index.js';

const t = {
  string: Type.String,
  number: Type.Number,
  boolean: Type.Boolean,
  array: Type.Array,
  optional: Type.Optional,
};

export function define({ url, tools: specs, cache, onText }) {
  if (cache === '1h') process.env.PI_CACHE_RETENTION = 'long';
  const model = { ...getModel('anthropic', MODEL), baseUrl: url };
  const tools = specs.map(({ name, description, effect, input, run }) => ({
    name,
    label: name,
    description,
    parameters: Type.Object(input(t)),
    executionMode: effect === 'read' ? 'parallel' : 'sequential',
    execute: async (_id, input) => ({ content: [{ type: 'text', text: await run(input) }], details: {} }),
  }));
  return () => {
    const agent = new Agent({ initialState: { systemPrompt: SYSTEM, model, tools }, getApiKey: () => API_KEY });
    agent.subscribe(({ assistantMessageEvent: event }) => {
      if (event?.type === 'text_delta') onText(event.delta);
    });
    return {
      async send(text, signal) {
        signal?.addEventListener('abort', () => agent.abort());
        await agent.prompt(text);
        const { stopReason, content } = agent.state.messages.at(-1);
        return { finished: stopReason === 'stop', reason: stopReason, text: textOf(content) };
      },
    };
  };
}
