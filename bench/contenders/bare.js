// The least streaming loop on the SDK's event iterator: no validation, no limits and no recovery.
import Anthropic from '@anthropic-ai/sdk';
import { API_KEY, MAX_TOKENS, MODEL, SYSTEM, textOf } from './index.js';

export function define({ url, tools, onText }) {
  const client = new Anthropic({ baseURL: url, apiKey: API_KEY });
  const definitions = tools.map(({ name, description }) => ({ name, description, input_schema: { type: 'object' } }));
  const params = { model: MODEL, max_tokens: MAX_TOKENS, system: SYSTEM, tools: definitions, stream: true };

  async function answer({ id, name, input }) {
    const content = await tools.find((tool) => tool.name === name).run(input);
    return { type: 'tool_result', tool_use_id: id, content };
  }

  async function turn(messages, signal) {
    const content = [];
    const results = [];
    let json = '';
    let reason;
    for await (const event of await client.messages.create({ ...params, messages }, { signal })) {
      const block = content[event.index];
      if (event.type === 'content_block_start') {
        content.push(event.content_block);
        json = '';
      } else if (event.delta?.type === 'text_delta') {
        block.text += event.delta.text;
        onText(event.delta.text);
      } else if (event.delta?.type === 'input_json_delta') {
        json += event.delta.partial_json;
      } else if (event.type === 'content_block_stop' && block.type === 'tool_use') {
        block.input = JSON.parse(json || '{}');
        results.push(answer(block));
      } else if (event.type === 'message_delta') {
        reason = event.delta.stop_reason;
      }
    }
    return { content, results: await Promise.all(results), reason };
  }

  return (messages = []) => ({
    async send(text, signal) {
      messages.push({ role: 'user', content: text });
      for (;;) {
        const { content, results, reason } = await turn(messages, signal);
        messages.push({ role: 'assistant', content });
        if (!results.length) return { finished: reason === 'end_turn', reason, text: textOf(content) };
        messages.push({ role: 'user', content: results });
      }
    },
  });
}
