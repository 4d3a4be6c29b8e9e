import Anthropic from '@anthropic-ai/sdk';
import { betaZodTool } from '@anthropic-ai/sdk/helpers/beta/zod';
import { z } from 'zod';
import { API_KEY, GUARDED_TURNS, MAX_TOKENS, MODEL, SYSTEM, textOf } from './index.js';

export function define({ url, tools, cache, guarded, idleMs, onText }) {
  const client = new Anthropic({ baseURL: url, apiKey: API_KEY, streamIdleTimeout: idleMs });
  const cache_control = { type: 'ephemeral', ttl: cache };
  const params = {
    model: MODEL,
    max_tokens: MAX_TOKENS,
    system: SYSTEM,
    tools: tools.map(({ name, description, input, run }) =>
      betaZodTool({ name, description, inputSchema: z.object(input(z)), run }),
    ),
    stream: true,
    // What a server-held thread keeps of a faulty reply is not documented, so faults are played without one.
    ...(guarded ? { thread: false, max_iterations: GUARDED_TURNS } : { runToolsEagerly: true }),
    ...(cache && { cache_control, system: [{ type: 'text', text: SYSTEM, cache_control }] }),
  };
  return (history = []) => ({
    async send(text, signal) {
      const messages = [...history, { role: 'user', content: text }];
      const runner = client.beta.messages.toolRunner({ ...params, messages }, { signal });
      try {
        let message;
        for await (const stream of runner) message = await stream.on('text', onText).finalMessage();
        const reason = message.stop_reason;
        return { finished: reason === 'end_turn', reason, text: textOf(message.content) };
      } finally {
        history = runner.params.messages;
      }
    },
  });
}
