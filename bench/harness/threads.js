// `toolRunner` keeps its history on the server, and sends only what is new. `mockClaude` holds no threads, so this
// does: it gives the mock the whole conversation, to check and bill like any other.

export function withThreads(fetch) {
  const threads = new Map();
  return async (url, init) => {
    if (!init.headers['anthropic-beta']?.includes('message-threads')) return fetch(url, init);
    const { thread, ...sent } = JSON.parse(init.body);
    const { messages = [], ...fixed } = threads.get(thread.previous_message_id) ?? {};
    threads.delete(thread.previous_message_id);
    const body = { ...sent, ...fixed, messages: [...messages, ...sent.messages] };
    const response = await fetch(url, { ...init, body: JSON.stringify(body) });
    if (!response.ok) return response;

    const chunks = [];
    const keep = new TransformStream({
      transform(chunk, controller) {
        chunks.push(chunk);
        controller.enqueue(chunk);
      },
      flush() {
        const { id, content } = replyIn(Buffer.concat(chunks).toString());
        const { system, tools } = body;
        threads.set(id, { system, tools, messages: [...body.messages, { role: 'assistant', content }] });
      },
    });
    return new Response(response.body.pipeThrough(keep), response);
  };
}

function replyIn(stream) {
  const [start, ...events] = Array.from(stream.matchAll(/^data: (.*)$/gm), ([, data]) => JSON.parse(data));
  const content = events.flatMap((event) => event.content_block ?? []);
  const joined = (index, field) =>
    events.map((event) => (event.index === index ? (event.delta?.[field] ?? '') : '')).join('');
  return {
    id: start.message.id,
    content: content.map((block, index) =>
      block.type === 'text'
        ? { ...block, text: joined(index, 'text') }
        : { ...block, input: JSON.parse(joined(index, 'partial_json')) },
    ),
  };
}
