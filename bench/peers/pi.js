import { Agent } from '@earendil-works/pi-agent-core';
import {
  CACHE_WARMING_MAX_AGE_MS,
  CACHE_WARMING_MAX_IDLE_AGE_MS,
  createModels,
  evaluateCacheWarming,
  getCacheWarmingDelayMs,
  retryAssistantCall,
} from '@earendil-works/pi-ai';
import { anthropicProvider } from '@earendil-works/pi-ai/providers/anthropic';
import { Type } from 'typebox';
import { API_KEY, MODEL, SYSTEM, textOf } from '../contenders/index.js';

const t = {
  string: Type.String,
  number: Type.Number,
  boolean: Type.Boolean,
  array: Type.Array,
  optional: Type.Optional,
};

/** The defaults of pi's coding agent. */
const RETRY = { enabled: true, maxRetries: 3, baseDelayMs: 2000 };

export function define({ url, tools: specs, cache, guarded, idleMs, onText }) {
  const models = createModels();
  models.setProvider(anthropicProvider());
  const model = { ...models.getModel('anthropic', MODEL), baseUrl: url };
  const settings = { cacheRetention: cache === '1h' ? 'long' : 'short', timeoutMs: idleMs };
  const streamFn = (model, context, options) => models.streamSimple(model, context, { ...options, ...settings });
  const tools = specs.map(({ name, description, effect, input, run }) => ({
    name,
    label: name,
    description,
    parameters: Type.Object(input(t)),
    executionMode: effect === 'read' ? 'parallel' : 'sequential',
    execute: async (_id, input) => ({ content: [{ type: 'text', text: await run(input) }], details: {} }),
  }));
  return () => {
    const agent = new Agent({
      initialState: { systemPrompt: SYSTEM, model, tools },
      streamFn,
      getApiKey: () => API_KEY,
    });
    agent.subscribe(({ assistantMessageEvent: event }) => {
      if (event?.type === 'text_delta') onText(event.delta);
    });
    return {
      async send(text, signal) {
        signal?.addEventListener('abort', () => agent.abort());
        let tries = 0;
        async function attempt() {
          if (tries++ === 0) await agent.prompt(text);
          else {
            agent.state.messages = agent.state.messages.slice(0, -1);
            await agent.continue();
          }
          return agent.state.messages.at(-1);
        }
        const { stopReason, content } = await retryAssistantCall(attempt, guarded ? RETRY : undefined, signal);
        return { finished: stopReason === 'stop', reason: stopReason, text: textOf(content) };
      },
    };
  };
}

/**
 * When pi's coding agent would refresh a prompt of this many `tokens`, in milliseconds from its request, if the task
 * runs for `runningMs` more. The choices are pi's own functions, at the given prices.
 */
export function* refreshTimes({ tokens, lifetimeMs, runningMs, cost }) {
  const delayMs = getCacheWarmingDelayMs(lifetimeMs);
  for (let ms = delayMs; ; ms += delayMs) {
    const [phase, oldest] =
      ms < runningMs ? ['streaming', CACHE_WARMING_MAX_AGE_MS] : ['idle', CACHE_WARMING_MAX_IDLE_AGE_MS];
    if (ms > oldest || evaluateCacheWarming({ cost }, tokens, phase).action === 'stop') return;
    yield ms;
  }
}
