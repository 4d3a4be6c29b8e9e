import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { mockClaude, recording } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';

interface Exchange {
  request: { path: string; betas: string[]; body: Record<string, unknown> | null };
  response: { status: number; json?: { error?: { message: string }; [field: string]: unknown }; sse?: string };
}

const folder = new URL('../../../shared/recordings/', import.meta.url);
const present = existsSync(folder);
const files = (present ? readdirSync(folder) : [])
  .filter((name) => name.endsWith('.json'))
  .map((name) => ({ name, ...JSON.parse(readFileSync(new URL(name, folder), 'utf8')) }));
const exchanges = files.flatMap((file) =>
  (file.exchanges as Exchange[]).map((exchange, index) => ({ ...exchange, file, index, id: `${file.name}#${index}` })),
);
const replies = exchanges.filter(
  ({ request, response }) => response.status === 200 && !/count.tokens/.test(request.path),
);
const hello = { model: 'claude-opus-5-6', max_tokens: 1000, messages: [{ role: 'user' as const, content: 'Hi' }] };

/** Sends a recorded request again, and gives the mock's objection to it. */
async function objection({ file, request }: (typeof exchanges)[number]): Promise<string | undefined> {
  const mock = mockClaude(['OK', ...recording(file)]);
  // Some recorders strip the beta header.
  const betas = file.tags.includes('task_budget') ? ['task-budgets-2026-03-13'] : [...request.betas];
  if (!betas.length && JSON.stringify(request.body).includes('"tool_addition"')) {
    betas.push('mid-conversation-tool-changes-2026-07-01');
  }
  await mock.fetch(`https://mock-claude.invalid${request.path}`, {
    method: 'POST',
    headers: { 'anthropic-version': '2023-06-01', 'anthropic-beta': betas.join(',') },
    body: JSON.stringify(request.body),
  });
  expect([...mock.requests, ...mock.counts], request.path).toHaveLength(1);
  return mock.rejected[0]?.rejection;
}

describe.skipIf(!present)('recorded traffic, which needs ../shared/recordings', () => {
  test('no request that the API accepted is refused', async () => {
    const accepted = exchanges.filter(({ request, response }) => request.body && response.status === 200);
    const refused = [];
    for (const exchange of accepted) {
      const rejection = await objection(exchange);
      if (rejection) refused.push(`${exchange.id}: ${rejection}`);
    }
    expect(refused).toEqual([]);
    expect(accepted.length).toBeGreaterThan(300);
  });

  test('a request that the API refused is refused in the same words', async () => {
    const outOfReach = [
      /Unable to download/, // The mock fetches nothing.
      /Input tag 'file'|^temperature: range/, // Rules of an earlier API version.
      /bound to a different conversation/, // What a real signature is bound to cannot be read.
      /Thinking may not be enabled/, // Adaptive thinking with a forced tool, which other recordings show accepted.
    ];
    const refused = exchanges.filter(
      ({ file, response }) =>
        response.status === 400 &&
        !file.tags.includes('request_shortened') &&
        !outOfReach.some((pattern) => pattern.test(response.json?.error?.message ?? '')),
    );
    for (const exchange of refused) {
      expect.soft(await objection(exchange), exchange.id).toBe(exchange.response.json?.error?.message);
    }
    expect(refused.length).toBeGreaterThan(10);
  });

  test('a recorded stream is replayed byte for byte', async () => {
    for (const { file, index, response, id } of replies.filter(({ response }) => response.sse)) {
      const client = mockClaude(recording(file, { exchange: index })).client();
      const replayed = await client.messages.create({ ...hello, stream: true }).asResponse();
      expect(await replayed.text(), id).toBe(response.sse);
    }
  });

  test('a reply recorded whole streams to the same message', async () => {
    for (const { file, index, response, id } of replies.filter(({ response }) => response.json)) {
      const client = mockClaude(recording(file, { exchange: index })).client();
      const { content, stop_reason, usage } = response.json ?? {};
      expect(await client.beta.messages.stream(hello).finalMessage(), id).toMatchObject({
        content,
        stop_reason,
        usage,
      });
    }
  });

  test('a recorded stream, asked for whole, is the message that the SDK builds from it', async () => {
    const streams = replies.filter(({ file, response }) => response.sse && !/stream_error|in_tool_use/.test(file.tags));
    for (const { file, index, id } of streams) {
      const steps = recording(file, { exchange: index });
      const client = mockClaude([...steps, ...steps]).client();
      const { content, stop_reason } = await client.beta.messages.create(hello);
      expect(await client.beta.messages.stream(hello).finalMessage(), id).toMatchObject({ content, stop_reason });
    }
  });

  test('a recorded error comes back with its status and body', async () => {
    for (const { file, index, response } of exchanges.filter(({ response }) => response.status !== 200)) {
      const client = mockClaude(recording(file, { exchange: index })).client();
      const failure = client.messages.create(hello, { maxRetries: 0 });
      await expect(failure).rejects.toMatchObject({ status: response.status, error: response.json });
    }
  });
});
