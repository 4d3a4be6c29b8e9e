import { createAgent, handoff, memoryStore } from 'stopwise';
import { call, mockClaude, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, MODEL, results, setup, spy } from '../support/agents.js';
import { behindGateway, rejection } from '../support/gateway.js';
import { models, platformClient, platforms } from '../support/platforms.js';

const VERBS = ['create', 'list', 'update', 'delete', 'archive'];
const NOUNS = ['invoice', 'ticket', 'customer', 'shipment', 'coupon', 'meeting'];
const input = { type: 'object', properties: { id: { type: 'string', description: 'The id of the record.' } } };
const many = Array.from({ length: 300 }, (_, n) => {
  const [verb, noun, region] = [VERBS[n % 5], NOUNS[Math.floor(n / 5) % 6], Math.floor(n / 30)];
  return spy(`${verb}_${noun}_${region}`, { description: `${verb} one ${noun} in region ${region}.`, input });
});
const context = { toolSearch: true };
const search = (query) => call('tool_search', { query });
const found = (body) => results(body)[0].content.map(({ tool_name }) => tool_name);
const loadedIn = ({ tools }) => tools.filter((tool) => !tool.defer_loading).map(({ name }) => name);
const thinkingIn = (body) => json(body.messages).match(/"type":"thinking"/g)?.length ?? 0;

test('with 300 tools, a first turn costs under a tenth', async () => {
  const [plain, deferred] = [setup(['Hi.'], { tools: many }), setup(['Hi.'], { tools: many, context })];
  await Promise.all([plain.run(), deferred.run()]);
  expect(deferred.mock.bill.usd).toBeLessThan(plain.mock.bill.usd / 10);
});

test.each(platforms)('on %s, a tool is found and called, and the cache and the thinking hold', async (platform) => {
  let readBefore = 0;
  const last = () => {
    readBefore = mock.bill.cacheReadTokens;
    return 'Done.';
  };
  const script = [
    [thinking('Find it'), search('archive invoices in region 7')],
    [thinking('Use it'), call('archive_invoice_7')],
    last,
  ];
  const mock = mockClaude(script, { platform });
  const client = platformClient(platform, { fetch: mock.fetch });
  const agent = createAgent({ client, model: models[platform], system: 'x'.repeat(8000), tools: many, context });
  const outcome = await agent.run('Archive it.');
  const bodies = mock.requests.map(({ body }) => body);
  expect([mock.rejected, found(bodies[1])[0], results(bodies[2])[0].content]).toEqual([
    [],
    'archive_invoice_7',
    'archive_invoice_7 done',
  ]);
  expect([thinkingIn(bodies[2]), readBefore > 2000]).toEqual([2, true]);
  expect(outcome.usage.usd).toBeCloseTo(mock.bill.usd, 9);
});

test('every tool is found by its name, and an empty query lists the names', async () => {
  const names = many.map(({ name }) => name);
  const queries = Array.from({ length: 15 }, (_, n) => search(names.slice(n * 20, n * 20 + 20).join(', ')));
  const t = setup([search(''), queries, 'Done.'], { tools: many, context });
  await t.run();
  expect(results(t.sent(1))[0].content).toContain(names.join(', '));
  expect(results(t.sent()).flatMap(({ content }) => content.map(({ tool_name }) => tool_name))).toEqual(names);
});

test('a size defers only a larger set, and some tools always stay loaded', async () => {
  const to = setup([]).agent;
  const always = [
    spy('submit', { final: true }),
    spy('own', { defer_loading: false }),
    handoff({ name: 'pass', description: 'Pass.', to }),
  ];
  const sent = async (tools) => {
    const t = setup(['Hi.'], { tools: [...tools, ...always], context: { toolSearch: 5000 } });
    await t.run();
    return loadedIn(t.sent());
  };
  expect(await sent([many[0]])).toEqual([many[0].name, 'submit', 'own', 'pass']);
  expect(await sent(many)).toEqual(['submit', 'own', 'pass', 'tool_search']);
});

test('what a search loads counts against a limit before it is sent', async () => {
  const tools = [spy('huge', { description: 'Long. '.repeat(8000) })];
  const t = setup([search('huge'), 'Done.'], { tools, context, limits: { tokens: 8000 }, params: { max_tokens: 200 } });
  expect(await t.run()).toMatchObject({ status: 'limit', limit: 'tokens' });
  expect(t.mock.requests).toHaveLength(1);
});

test('a guard that rewrites every result does not keep a tool from loading', async () => {
  const t = setup([search('create_ticket_0'), 'Done.'], {
    tools: many,
    context,
    hooks: { afterTool: () => ({ replace: 'x' }) },
  });
  await t.run();
  expect(found(t.sent())).toEqual(['create_ticket_0']);
});

test('a sub-agent that was stopped calls, in another process, the tool that it had loaded', async () => {
  const store = memoryStore();
  const refund = spy('refund', { approval: true });
  const parentOf = (child, script) =>
    setup(script, { tools: [child.agent.asTool({ name: 'helper', description: 'Helps.' })], store });
  const options = { tools: [refund, ...many.slice(0, 20)], context };
  const before = setup([[thinking('Hm'), search('refunds')], call('refund', {}, { id: 'r' })], options);
  await parentOf(before, [call('helper', { task: 'Refund.' })]).run('Go.', { id: 'job' });
  const after = setup(['Refunded.'], options);
  await parentOf(after, ['Done.']).resume('job', { decisions: { r: { type: 'approve' } } });
  expect([refund.calls.length, loadedIn(after.sent()), thinkingIn(after.sent())]).toEqual([1, ['tool_search'], 1]);
});

describe('behind a gateway that rejects defer_loading', () => {
  const rule = ({ tools }) =>
    tools.some((tool) => tool.defer_loading) &&
    rejection('tools.0.custom.defer_loading: Extra inputs are not permitted');

  test('every tool is sent in view, and later tasks keep the thinking and are not rejected', async () => {
    const script = [[thinking('Hm'), call('create_invoice_0')], 'Done.', search('ticket'), 'Done again.'];
    const t = behindGateway(script, { rule, tools: many.slice(0, 10), context });
    expect([(await t.chat()).status, (await t.chat()).status]).toEqual(['completed', 'completed']);
    expect([t.gateway.answered, loadedIn(t.sent()).length, thinkingIn(t.sent())]).toEqual([1, 11, 1]);
    expect(results(t.sent())[0].content).toContain('Use those that you can see');
    expect(t.notices()).toContain('unsupported');
  });

  test('a tool that is switched on goes in the request itself', async () => {
    const tools = [many[0], spy('refund', { enabled: ({ turn }) => turn > 1 })];
    const t = behindGateway([call('create_invoice_0'), 'Done.'], { rule, tools });
    expect((await t.chat()).status).toBe('completed');
    expect(loadedIn(t.sent())).toEqual(['create_invoice_0', 'refund']);
  });
});

describe('when the tools change', () => {
  test.each(['anthropic', 'aws'])(
    'on %s, one is found only while it is on, and the thinking holds',
    async (platform) => {
      const tools = [spy('refund', { enabled: ({ turn }) => turn % 2 === 0 }), many[0]];
      const t = setup(
        [
          [thinking('A'), search('nothing')],
          [thinking('B'), search('nothing')],
          [thinking('C'), search('nothing')],
          'Done.',
        ],
        {
          tools,
          context,
          platform,
          mock: { platform },
        },
      );
      await t.run();
      const listed = [1, 2, 3].map((turn) => results(t.sent(turn))[0].content.includes('refund'));
      expect([listed, thinkingIn(t.sent())]).toEqual([[false, true, false], 3]);
    },
  );

  test('one that was loaded is withdrawn when it goes off, and stays so past a distillation', async () => {
    let on = true;
    const page = spy('page', { defer_loading: false, run: ({ n }) => `${n}`.repeat(n < 9 ? 7000 : 10) });
    const lock = spy('lock', { defer_loading: false, run: () => (on = false) });
    const script = [
      ...[1, 2, 3, 4, 5].map((n) => call('page', { n })),
      [search('refund'), call('lock'), call('page', { n: 6 })],
      call('page', { n: 9 }),
      'Done.',
    ];
    const t = setup(script, {
      tools: [spy('refund', { enabled: () => on }), page, lock],
      context: { ...context, window: 14_000 },
    });
    expect((await t.run()).status).toBe('completed');
    expect(t.of('distilled').length).toBeGreaterThan(0);
    expect(json(t.sent())).not.toMatch(/tool_reference","\w+":"refund/);
  });

  test('a hand-off there and back loads nothing that was not searched for, and what the other agent shows', async () => {
    const script = [
      search('create_ticket_0'),
      [thinking('Hm'), call('to_billing')],
      call('to_triage'),
      search('list_coupon_3'),
      'Done.',
    ];
    const mock = mockClaude(script);
    const base = { client: mock.client(), model: MODEL };
    const billing = createAgent({
      ...base,
      tools: [many[1], handoff({ name: 'to_triage', description: 'Back.', to: () => triage })],
    });
    const triage = createAgent({
      ...base,
      tools: [...many, handoff({ name: 'to_billing', description: 'On.', to: billing })],
      context,
    });
    await triage.run('Help.');
    const { body } = mock.requests.at(-1);
    const changes = body.messages
      .filter(({ role }) => role === 'system')
      .map(({ content }) => content.map(({ type, tool }) => `${type === 'tool_addition' ? '+' : '-'}${tool.name}`));
    expect(changes).toEqual([
      ['-create_ticket_0', '-to_billing', '-tool_search', '+list_invoice_0', '+to_triage'],
      ['-to_triage', '+create_ticket_0', '+to_billing', '+tool_search'],
    ]);
    expect([mock.rejected, found(body), thinkingIn(body)]).toEqual([[], ['list_coupon_3'], 1]);
  });
});

test('a tool that the model is forced to call stays in view', async () => {
  const params = { tool_choice: { type: 'tool', name: 'list_ticket_3' } };
  const t = setup([call('list_ticket_3'), 'Done.'], { model: 'claude-sonnet-4-6', tools: many, context, params });
  await t.run();
  expect(loadedIn(t.sent(0))).toContain('list_ticket_3');
});
