import { createAnthropic } from '@ai-sdk/anthropic';
import { stepCountIs, ToolLoopAgent, tool } from 'ai';
import { z } from 'zod';
import { API_KEY, MAX_TOKENS, MODEL, SYSTEM } from '../contenders/index.js';

export function define({ url, tools, turns, cache, idleMs, onText }) {
  const providerOptions = { anthropic: { cacheControl: { type: 'ephemeral', ttl: cache } } };
  const agent = new ToolLoopAgent({
    model: createAnthropic({ baseURL: `${url}/v1`, apiKey: API_KEY })(MODEL),
    instructions: SYSTEM,
    maxOutputTokens: MAX_TOKENS,
    tools: Object.fromEntries(
      tools.map(({ name, description, input, run }) => [
        name,
        tool({ description, inputSchema: z.object(input(z)), execute: run }),
      ]),
    ),
    ...(turns && { stopWhen: stepCountIs(turns) }),
    ...(cache && { providerOptions, instructions: { role: 'system', content: SYSTEM, providerOptions } }),
  });
  return (history = []) => ({
    async send(text, abortSignal) {
      const messages = [...history, { role: 'user', content: text }];
      let last;
      let reason;
      try {
        const result = await agent.stream({
          messages,
          abortSignal,
          timeout: idleMs && { chunkMs: idleMs },
          onStepFinish: (step) => {
            last = step;
          },
        });
        for await (const part of result.fullStream) {
          if (part.type === 'text-delta') onText(part.text);
          else if (part.type === 'error' || part.type === 'abort') reason ??= part.type;
          else if (part.type === 'finish') reason ??= part.finishReason;
        }
        // `pause_turn` is reported as 'stop', and told apart only by the provider's own reason.
        if (reason === 'stop' && last.rawFinishReason === 'pause_turn') reason = last.rawFinishReason;
        return { finished: reason === 'stop', reason, text: last?.text ?? '' };
      } finally {
        history = [...messages, ...(last?.response.messages ?? [])];
      }
    },
  });
}
