import { httpError, thinking } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { setup } from '../support/agents.js';
import { behindGateway, rejecting, rejection } from '../support/gateway.js';

async function chatWithThinking() {
  const made = behindGateway(() => [thinking('Hm.'), 'Noon.']);
  await made.chat();
  return made;
}

test.each([
  'Unable to restore earlier reasoning state for this organization.',
  'This workspace cannot use a parameter of an earlier turn.',
  'The state of a tool from another region is not valid.',
  'messages.1: The credit limit in this turn was exceeded.',
])('the history is repaired although the error says: %s', async (message) => {
  const { chat, gateway } = await chatWithThinking();
  gateway.rule = rejecting(
    ({ type }) => type === 'thinking',
    () => message,
  );
  expect((await chat()).status).toBe('completed');
});

test.each([
  'adaptive thinking is not supported on this model',
  'To turn thinking off on this model, send "thinking": {"type": "between_tools"} instead of {"type": "disabled"}.',
  '`temperature` is deprecated for this model.',
  'Upstream error: metadata.user_id: String is too long',
  "Invalid 'tools[0].name': get_image is reserved",
  'some_field: Extra inputs are not permitted',
])('no repair is tried for: %s', async (message) => {
  const { chat, gateway } = await chatWithThinking();
  gateway.rule = () => rejection(message);
  expect([(await chat()).status, gateway.answered]).toEqual(['failed', 1]);
});

test.each([408, 409, 429, 503])('a %i with a new code is retried', async (status) => {
  const { run } = setup([httpError(status, { code: 'some_new_code' }), 'Done.']);
  expect((await run()).status).toBe('completed');
});

test.each(['enforced_spend_limit_reached', 'contract_spend_limit_reached'])('a 429 coded %s is not', async (code) => {
  const { run, mock } = setup([httpError(429, { code }), 'Done.']);
  expect([(await run()).error.code, mock.requests.length]).toEqual(['spend_limit', 1]);
});
