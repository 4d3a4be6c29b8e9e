import { ChatAnthropic } from '@langchain/anthropic';
import { MemorySaver } from '@langchain/langgraph';
import {
  anthropicPromptCachingMiddleware,
  createAgent,
  modelCallLimitMiddleware,
  modelRefusalMiddleware,
  modelRetryMiddleware,
  SystemMessage,
  tool,
} from 'langchain';
import { z } from 'zod';
import { API_KEY, GUARDED_TURNS, MAX_TOKENS, MODEL, SYSTEM, textOf } from '../contenders/index.js';

export function define({ url, tools, turns, cache, guarded, idleMs, onText }) {
  const agent = createAgent({
    model: new ChatAnthropic({
      model: MODEL,
      maxTokens: MAX_TOKENS,
      apiKey: API_KEY,
      anthropicApiUrl: url,
      clientOptions: { streamIdleTimeout: idleMs },
    }),
    systemPrompt: cache
      ? new SystemMessage({
          content: [{ type: 'text', text: SYSTEM, cache_control: { type: 'ephemeral', ttl: cache } }],
        })
      : SYSTEM,
    tools: tools.map(({ name, description, input, run }) =>
      tool(run, { name, description, schema: z.object(input(z)) }),
    ),
    middleware: [
      ...(cache ? [anthropicPromptCachingMiddleware({ ttl: cache, minMessagesToCache: 1 })] : []),
      ...(guarded
        ? [
            modelRetryMiddleware({ onFailure: 'error' }),
            modelRefusalMiddleware(),
            modelCallLimitMiddleware({ runLimit: GUARDED_TURNS, exitBehavior: 'end' }),
          ]
        : []),
    ],
    // A second message needs a checkpointer. The timed workloads send only one, and do not pay for it.
    ...(guarded && { checkpointer: new MemorySaver() }),
  });
  return (thread_id = crypto.randomUUID()) => ({
    async send(text, signal) {
      const stream = await agent.stream(
        { messages: [{ role: 'user', content: text }] },
        {
          streamMode: ['messages', 'values'],
          configurable: { thread_id },
          signal,
          ...(guarded && { recursionLimit: 10 * GUARDED_TURNS }),
          // The limit counts steps of the graph, and a turn is two.
          ...(turns && { recursionLimit: 2 * turns + 2 }),
        },
      );
      let last;
      for await (const [mode, chunk] of stream) {
        if (mode === 'values') last = chunk.messages.at(-1);
        else if (chunk[0].type === 'ai') onText(textOf(chunk[0].content));
      }
      const reason = last.response_metadata?.stop_reason ?? last.additional_kwargs?.stop_reason;
      return { finished: reason === 'end_turn', reason, text: textOf(last.content) };
    },
  });
}
