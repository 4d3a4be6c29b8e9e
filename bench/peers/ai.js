import { createAnthropic } from '@ai-sdk/anthropic';
import { isStepCount, streamText, tool } from 'ai';
import { z } from 'zod';
import { API_KEY, GUARDED_TURNS, MAX_TOKENS, MODEL, SYSTEM } from '../contenders/index.js';

// This is the loop behind `ToolLoopAgent`, which has no setting for `streamRetries`.
export function define({ url, tools, turns = GUARDED_TURNS, cache, guarded, idleMs, onText }) {
  const providerOptions = { anthropic: { cacheControl: { type: 'ephemeral', ttl: cache } } };
  const settings = {
    model: createAnthropic({ baseURL: `${url}/v1`, apiKey: API_KEY })(MODEL),
    instructions: SYSTEM,
    maxOutputTokens: MAX_TOKENS,
    tools: Object.fromEntries(
      tools.map(({ name, description, input, run }) => [
        name,
        tool({ description, inputSchema: z.object(input(z)), execute: run }),
      ]),
    ),
    stopWhen: isStepCount(turns),
    ...(guarded && { streamRetries: 2 }),
    ...(idleMs && { timeout: { firstChunkMs: idleMs, chunkMs: idleMs, toolMs: idleMs } }),
    ...(cache && { providerOptions, instructions: { role: 'system', content: SYSTEM, providerOptions } }),
  };
  return (history = []) => ({
    async send(text, abortSignal) {
      const messages = [...history, { role: 'user', content: text }];
      const steps = [];
      let reason;
      try {
        const result = streamText({ ...settings, messages, abortSignal, onStepEnd: (step) => void steps.push(step) });
        for await (const part of result.stream) {
          if (part.type === 'text-delta') onText(part.text);
          else if (part.type === 'error' || part.type === 'abort') reason ??= part.type;
          else if (part.type === 'finish') reason ??= part.finishReason;
        }
        const last = steps.at(-1);
        // `pause_turn` is reported as 'stop', and told apart only by the provider's own reason.
        if (reason === 'stop' && last.rawFinishReason === 'pause_turn') reason = last.rawFinishReason;
        return { finished: reason === 'stop', reason, text: last?.text ?? '' };
      } finally {
        history = [...messages, ...steps.flatMap(({ response }) => response.messages)];
      }
    },
  });
}
