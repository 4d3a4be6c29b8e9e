import { call, httpError } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, never, setup, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { behindGateway, rejection } from '../support/gateway.js';

const networkFault = (code, syscall) =>
  new TypeError('fetch failed', { cause: Object.assign(new Error(code), { code, syscall }) });

describe('a request with no answer', () => {
  test.each([
    ['is reset', () => Promise.reject(networkFault('ECONNRESET', 'read')), true],
    ['gets no headers', never, true],
    ['gets headers and then nothing', () => new Response(new ReadableStream()), true],
    ['is refused a connection', () => Promise.reject(networkFault('ECONNREFUSED', 'connect')), false],
    ['finds no host', () => Promise.reject(networkFault('ENOTFOUND', 'getaddrinfo')), false],
    ['is answered with a 529', () => rejection('Overloaded', { status: 529 }), false],
  ])('is charged its input if it may have arrived: it %s', async (_, rule, charged) => {
    skipWaits();
    const { chat } = behindGateway([], { rule, retry: { attempts: 2, idleTimeoutMs: 1000 } });
    const { status, usage } = await chat('word '.repeat(1000));
    expect(status).toBe('failed');
    expect(usage.inputTokens + usage.cacheWriteTokens > 2000).toBe(charged);
    expect(usage.usd > 0).toBe(charged);
  });

  test('is free if the run was stopped before it was sent', async () => {
    const controller = new AbortController();
    const onEvent = ({ type }) => type === 'turn_start' && controller.abort();
    const { chat, mock } = behindGateway(['Hello.']);
    const { status, usage } = await chat('Hi.', { signal: controller.signal, onEvent });
    expect([status, usage.usd, mock.requests.length]).toEqual(['aborted', 0, 0]);
  });
});

test('a summary is retried after a 529, and the attempts are its own', async () => {
  skipWaits();
  const overloads = [httpError(529), httpError(529)];
  const reads = [1, 2, 3, 4, 5, 6, 7].map((n) => call('read', { n }));
  const { run, of, notices } = setup([...reads, 'Done.'], {
    tools: [spy('read', { run: ({ n }) => `Page ${n}. `.repeat(1200) })],
    context: { window: 20_000 },
    retry: { attempts: 3 },
    mock: { summary: () => overloads.shift() ?? 'Pages were read.' },
  });
  expect((await run()).status).toBe('completed');
  expect([overloads, notices(), of('distilled')[0].summary]).toEqual([[], [], 'Pages were read.']);
});

test('a TypeError in the client’s own fetch is reported at once, and costs nothing', async () => {
  let tries = 0;
  const rule = (body) => {
    tries++;
    return body.missing.field;
  };
  const { error, usage } = await behindGateway([], { rule }).chat();
  expect([error.code, tries, usage.usd]).toEqual(['invalid_option', 1, 0]);
  expect(error.message).toContain("reading 'field'");
});

test.each([
  ['placeholder', true],
  ['not-needed', true],
  ['ollama', true],
  ['sk-ant-api03-Zq81xLm0', false],
  ['kqzvbxtrwplm', false],
])('a key of %s is left in a result only if it is an ordinary word', async (apiKey, stays) => {
  const tools = [spy('read', { run: () => `The field says ${apiKey}.` })];
  const { chat, sent } = behindGateway([call('read'), 'Done.'], { apiKey, tools });
  await chat();
  expect(json(sent().messages).includes(apiKey)).toBe(stays);
});

test.each([
  [400, 'Budget has been exceeded! Current cost: 10.2, Max budget: 10.0'],
  [400, 'Your credit balance is too low to access the API.'],
  [402, 'Top up.'],
  [403, 'Key limit exceeded (total limit).'],
  [400, 'Your wallet is empty.'],
  [400, 'Please recharge your account.'],
  [403, 'Insufficient credits. Add more to go on.'],
  [429, 'You exceeded your current quota, please check your plan.'],
])('a %i that says the money has run out is a spend limit, and is sent once: %s', async (status, message) => {
  const { chat, gateway } = behindGateway([], { rule: () => rejection(message, { status }) });
  expect([(await chat()).error.code, gateway.answered]).toEqual(['spend_limit', 1]);
});

test.each([
  [504, true],
  [524, true],
  [502, false],
])('a gateway’s own %i may hide a request that the API took: %s', async (status, isCharged) => {
  const rule = () => new Response('<html>Sorry.</html>', { status });
  const { chat } = behindGateway([], { rule, retry: { attempts: 1 } });
  expect((await chat('word '.repeat(1000))).usage.usd > 0).toBe(isCharged);
});

test('a mistake in the mock’s script is not taken for a fault in the history', async () => {
  const { run, mock } = setup([call('read')], { tools: [spy('read')] });
  expect((await run()).error.message).toContain('the script has run out');
  expect(mock.requests).toHaveLength(2);
});
