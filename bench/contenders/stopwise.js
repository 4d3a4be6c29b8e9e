import Anthropic from '@anthropic-ai/sdk';
import { createAgent, tool } from 'stopwise';
import { z } from 'zod';
import { API_KEY, MODEL, SYSTEM } from './index.js';

export function agentFor({ url, tools, turns, idleMs, store, fetch }) {
  return createAgent({
    client: new Anthropic({ baseURL: url, apiKey: API_KEY, fetch }),
    model: MODEL,
    system: SYSTEM,
    tools: tools.map((spec) => tool({ ...spec, input: z.object(spec.input(z)) })),
    limits: { turns },
    retry: { idleTimeoutMs: idleMs },
    store,
  });
}

export function define(setup) {
  const agent = agentFor(setup);
  const onEvent = (event) => event.type === 'text' && setup.onText(event.text);
  return (history) => ({
    async send(text, signal) {
      const outcome = await agent.run(text, { history, signal, onEvent });
      history = outcome.messages;
      return { finished: outcome.status === 'completed', reason: outcome.status, text: outcome.text };
    },
  });
}
