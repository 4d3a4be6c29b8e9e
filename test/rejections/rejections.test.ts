import { content, memoryStore, readRun } from 'stopwise';
import { call, httpError, mockClaude, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { image, json, MODEL, setup, spy, unmarked } from '../support/agents.js';
import { behindGateway, placed, rejecting, rejection } from '../support/gateway.js';

const said = (text) => ({ type: 'text', text });
const linked = (url) => ({ type: 'image', source: { type: 'url', url } });
const filed = (file_id) => ({ type: 'document', source: { type: 'file', file_id } });
const typesIn = (body) => placed(body).map(({ block }) => block.type);
const sourcesIn = (body) => placed(body).flatMap(({ block }) => block.source?.url ?? block.source?.file_id ?? []);

const PAGE = { type: 'web_search_result', url: 'https://example.com/a', title: 'Tides', encrypted_content: 'OLD' };
const SEARCH = [
  { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: 'tides' } },
  { type: 'web_search_tool_result', tool_use_id: 'srvtoolu_1', content: [PAGE] },
];
const WEB_SEARCH = { type: 'web_search_20250305', name: 'web_search' };
const isSearchResult = ({ type }) => type === 'web_search_tool_result';

/** A chat whose first task has left an image, thinking, a search and two rounds. Later tasks are answered at once. */
async function richChat(options = {}) {
  const first = [[thinking('Hm.'), ...SEARCH, call('look', { n: 1 })], call('look', { n: 2 }), 'First answer.'];
  const tools = [spy('look', { run: ({ n }) => `Result ${n}.` }), WEB_SEARCH];
  const made = behindGateway(() => first.shift() ?? 'Later answer.', { tools, ...options });
  await made.chat([image(), said('First task.')]);
  made.events.length = 0;
  return made;
}

/** A chat whose first task had these media, and whose later requests must pass `rule`. */
async function shown(media, rule) {
  const made = behindGateway(() => 'Seen.');
  await made.chat([...media, said('What are these?')]);
  made.gateway.rule = rule;
  return made;
}

describe('a rejection with no known cause', () => {
  test('is sent again unchanged, so that a stray one costs nothing', async () => {
    const { chat, gateway, sent, notices } = await richChat();
    let rejected;
    gateway.rule = (body) => {
      rejected ??= body;
      return gateway.answered === 0 && rejection('The request could not be processed.');
    };
    expect([(await chat()).status, notices()]).toEqual(['completed', []]);
    expect(sent().messages).toEqual(rejected.messages);
  });

  test.each(['diagnostics', 'cache_control'])('is next sent without %s, which nobody asked for', async (field) => {
    const { chat, gateway, sent, notices } = await richChat({ system: 'Be careful. '.repeat(800) });
    gateway.rule = (body) => json(body).includes(field) && rejection('Not for this organization.');
    expect([(await chat()).status, new Set(notices())]).toEqual(['completed', new Set(['unsupported'])]);
    expect(typesIn(sent())).toEqual(expect.arrayContaining(['thinking', 'image']));
  });
});

describe('a rejection that nothing cures', () => {
  test.each([
    'Something is wrong.',
    'messages.1.content.2: Something is wrong.',
    'Could not process image',
    'messages.1.content.0: Invalid `signature` in `thinking` block',
    'prompt is too long: 300000 tokens > 200000 maximum',
  ])('fails with the first error, and leaves the history as it was: %s', async (message) => {
    const { chat, gateway, stored, of, resume, sent } = await richChat();
    const before = (await stored()).messages;
    gateway.rule = (_, kind) => kind === 'turn' && rejection(gateway.answered === 0 ? message : `${message} Again.`);
    const outcome = await chat('Second task.');

    expect(outcome.status).toBe('failed');
    expect(outcome.error.message).toContain(message);
    expect(outcome.error.message).not.toContain('Again.');
    expect(json(outcome.error.cause.error)).not.toContain('Again.');
    expect(gateway.answered).toBeGreaterThan(1);
    expect(gateway.answered).toBeLessThanOrEqual(13);
    const unchanged = [...before, { role: 'user', content: [said('Second task.')] }];
    expect(outcome.messages).toEqual(unchanged);
    expect((await stored()).messages).toEqual(unchanged);
    expect([...of('notice'), ...of('distilled')]).toEqual([]);
    expect((await stored()).events.filter(({ type }) => type === 'notice' || type === 'distilled')).toEqual([]);

    gateway.rule = undefined;
    expect((await resume('chat')).status).toBe('completed');
    expect(unmarked(sent().messages)).toEqual(unchanged);
  });

  test.each([
    'tools.0.custom.input_schema: JSON schema is invalid',
    'temperature: range: 0..1',
    'Your organization has been disabled.',
  ])('is sent once if it is about the tools, the parameters or the account: %s', async (message) => {
    const { chat, gateway } = await richChat();
    gateway.rule = () => rejection(message);
    const outcome = await chat();
    expect([outcome.status, gateway.answered]).toEqual(['failed', 1]);
    expect(typesIn(outcome)).toContain('image');
  });

  test('is sent once if only its code says that it is about the account', async () => {
    const { chat, gateway } = await richChat();
    gateway.rule = () => rejection('No.', { details: { error_code: 'workspace_suspended' } });
    expect([(await chat()).status, gateway.answered]).toEqual(['failed', 1]);
  });

  test('never removes the words of the task itself, but the next task can do without them', async () => {
    const rule = rejecting(
      ({ text }) => text?.includes('Poison'),
      (at) => `${at}: Not allowed.`,
    );
    const { chat } = behindGateway(() => 'Hello.', { rule });
    expect((await chat('Poison.')).status).toBe('failed');
    expect((await chat('Say hello.')).status).toBe('completed');
  });
});

describe('the ladder stops at the least loss', () => {
  test.each([
    ['by its path', (at) => `${at}: Invalid \`encrypted_content\` in \`search_result\` block`],
    ['by details.paths', (at) => rejection('No.', { details: { paths: [at] } })],
    ['by its kind', () => 'Web search tool result content could not be processed.'],
    [
      'inside a gateway’s error',
      (at) => {
        const raw = json({ type: 'error', error: { type: 'invalid_request_error', message: `${at}: No.` } });
        return Response.json({ error: { message: 'Provider error', metadata: { raw } } }, { status: 502 });
      },
    ],
    ['under a 200', (at) => Response.json({ error: { code: 400, message: `${at}: No.` } })],
  ])('a block named %s becomes its words', async (_, answer) => {
    const { chat, gateway, sent, notices } = await richChat();
    gateway.rule = rejecting(isSearchResult, answer);
    expect((await chat()).status).toBe('completed');
    expect((await chat()).status).toBe('completed');
    expect(gateway.answered).toBeLessThanOrEqual(2);
    expect(notices()).toEqual(['history_repaired']);
    for (const kept of ['Tides', 'Result 1.', 'First task.', 'image/png']) expect(json(sent())).toContain(kept);
  });

  test('the thinking goes before any image or round', async () => {
    const { chat, gateway, sent, notices } = await richChat();
    gateway.rule = rejecting(
      ({ type }) => type === 'thinking',
      () => 'Bad request.',
    );
    expect((await chat()).status).toBe('completed');
    expect(notices()).toEqual(['thinking_dropped']);
    expect(typesIn(sent())).toEqual(expect.arrayContaining(['image', 'web_search_tool_result', 'tool_result']));
  });

  test('the oldest rounds go last, and the latest stay', async () => {
    const { chat, gateway, sent, of, stored } = await richChat();
    gateway.rule = rejecting(
      ({ type, input }) => type === 'tool_use' && input.n === 1,
      () => 'Bad request.',
    );
    expect((await chat('Second task.')).status).toBe('completed');
    expect(of('distilled')).toMatchObject([{ by: 'digest' }]);
    expect((await stored()).events.filter(({ type }) => type === 'distilled')).toHaveLength(1);
    expect(sent().messages.slice(-2)).toMatchObject([
      { content: [said('First answer.')] },
      { content: [said('Second task.')] },
    ]);
  });

  test.each([
    ['an old result', 'Result 1.', ['First task.', 'First answer.', '{\\"n\\":1}']],
    ['an old message', 'First task.', ['look']],
    ['a recent answer', 'First answer.', ['First task.']],
    ['a write’s input', /n\\?":2/, ['look']],
  ])('words that are rejected wherever they are quoted go, and others stay: %s', async (_, words, kept) => {
    const { chat, gateway, sent } = await richChat();
    gateway.rule = (body) => json(body.messages).match(words) && rejection('Bad request.');
    expect((await chat('Second task.')).status).toBe('completed');
    for (const text of [...kept, 'Second task.']) expect(json(sent())).toContain(text);
  });

  test.each([
    ['an unknown code', () => rejection('It cannot be used.', { details: { error_code: 'media_withdrawn' } })],
    ['an organisation’s policy', () => 'Blocked by your organization’s content policy.'],
    ['the messages as a parameter', () => 'Invalid parameter: messages'],
  ])('the ladder is climbed for an error that names %s', async (_, answer) => {
    const { chat, gateway, sent } = await richChat();
    gateway.rule = rejecting(({ type }) => type === 'image', answer);
    expect((await chat()).status).toBe('completed');
    expect(typesIn(sent())).toContain('web_search_tool_result');
  });

  test('two faults that are reported one at a time are both repaired', async () => {
    const { chat, gateway, sent, notices } = await richChat();
    gateway.rule = rejecting(
      (block) => block.type === 'image' || isSearchResult(block),
      (at) => `${at}: No.`,
    );
    expect((await chat()).status).toBe('completed');
    expect(notices()).toEqual(['media_dropped', 'history_repaired']);
    expect(typesIn(sent())).toContain('tool_result');
  });
});

describe('media', () => {
  const urls = ['a', 'b', 'c'].map((name) => `https://example.com/${name}.png`);

  test.each(urls)('one dead URL costs no other image, though the error does not say which: %s', async (dead) => {
    const rule = rejecting(
      ({ source }) => source?.url === dead,
      () => "This URL is disallowed by the website's robots.txt file.",
    );
    const { chat, sent, notices } = await shown([...urls.map(linked), image()], rule);
    expect((await chat()).status).toBe('completed');
    expect(sourcesIn(sent())).toEqual(urls.filter((url) => url !== dead));
    expect(json(sent())).toContain('base64');
    expect(notices()).toEqual(['media_dropped']);
  });

  test.each([
    () => rejection('File not found: file_02', { status: 404 }),
    () => rejection('It is gone.', { details: { error_code: 'file_expired' } }),
  ])('an expired file becomes a note, and the others stay (%#)', async (answer) => {
    const { chat, gateway, sent } = behindGateway(() => 'Read.', { context: { count: 'never' } });
    await chat([filed('file_01'), filed('file_02'), filed('file_03'), said('Read these.')]);
    gateway.rule = rejecting(({ source }) => source?.file_id === 'file_02', answer);
    expect((await chat()).status).toBe('completed');
    expect(sourcesIn(sent())).toEqual(['file_01', 'file_03']);
  });

  test('with media URLs turned off, all of them go at once and no other image does', async () => {
    const rule = rejecting(
      ({ source }) => source?.type === 'url',
      () => rejection('Not for this organization.', { details: { error_code: 'organization_media_urls_disabled' } }),
    );
    const { chat, sent, gateway } = await shown([...urls.map(linked), image()], rule);
    expect((await chat()).status).toBe('completed');
    expect([gateway.answered, typesIn(sent()).filter((type) => type === 'image').length]).toEqual([1, 1]);
  });
});

describe('every request that carries the history is repaired', () => {
  const shot = spy('shot', { run: () => content([said('A page.'), linked('https://example.com/dead.png')]) });
  const rule = rejecting(
    ({ source }) => source?.type === 'url',
    () => 'Unable to download the file.',
  );

  test('a last turn', async () => {
    const limits = { turns: 2, wrapUp: true };
    const { chat, gateway } = behindGateway([call('shot'), 'So far.'], { rule, tools: [shot], limits });
    expect(await chat()).toMatchObject({ status: 'limit', text: 'So far.' });
    expect(gateway.answered).toBe(1);
  });

  test('a sub-agent’s turn', async () => {
    const helper = behindGateway([call('shot'), 'Seen.'], { rule, tools: [shot] });
    const tools = [helper.agent.asTool({ name: 'helper', description: 'Looks.' })];
    const { run, of } = setup([call('helper', { task: 'Look.' }), 'Done.'], { tools });
    expect((await run()).status).toBe('completed');
    expect(json(of('tool_result').at(-1))).toContain('Seen.');
    expect(of('notice')).toMatchObject([{ code: 'media_dropped', parentCallId: expect.any(String) }]);
  });

  /** A chat that outgrows its window, and whose requests for a summary pass `rule`. */
  const summarising = (script, rule, tools = []) =>
    behindGateway(script, {
      rule: (body, kind) => kind === 'summary' && rule(body),
      tools: [spy('read', { run: ({ n }) => `Page ${n}. `.repeat(1200) }), ...tools],
      context: { window: 20_000 },
    });

  test.each([
    [
      'an image, with no path',
      rejecting(
        ({ type }) => type === 'image',
        () => 'Could not process image',
      ),
      'model',
    ],
    [
      'everything',
      rejecting(
        () => true,
        (at) => `${at}: Invalid block`,
      ),
      'digest',
    ],
  ])('a request for a summary that is rejected for %s, a few times at most', async (_, rule, by) => {
    const script = [...[0, 1, 2, 3, 4, 5, 6].map((n) => call('read', { n })), 'Done.'];
    const { chat, of, gateway } = summarising(script, rule);
    expect((await chat([image(), said('Read on.')])).status).toBe('completed');
    expect(of('distilled').map((event) => event.by)).toEqual([by]);
    expect(gateway.answered).toBeLessThanOrEqual(4);
  });

  test('a request for a summary', async () => {
    const script = [[...SEARCH, call('read', { n: 0 })], ...[1, 2, 3, 4, 5].map((n) => call('read', { n })), 'Done.'];
    const stale = rejecting(isSearchResult, (at) => `${at}: Invalid \`encrypted_content\``);
    const { chat, of, gateway } = summarising(script, stale, [WEB_SEARCH]);
    expect((await chat()).status).toBe('completed');
    expect(of('notice')).toEqual([]);
    expect([gateway.answered, of('distilled')[0].by]).toEqual([1, 'model']);
  });
});

test('a distillation removes the citations whose sources it removes, so nothing is rejected', async () => {
  const { url, title } = PAGE;
  const citations = [{ type: 'web_search_result_location', url, title, cited_text: 'Noon.', encrypted_index: 'I' }];
  let turn = 0;
  const { chat, of, gateway } = behindGateway(
    ({ body }) => {
      const cites = turn === 0 || typesIn(body).includes('web_search_tool_result');
      const words = cites ? { ...said('High at noon.'), citations } : 'Next.';
      return turn > 6 ? 'Done.' : [...(turn++ === 0 ? SEARCH : []), words, call('read', { turn })];
    },
    {
      rule: (body) =>
        json(body).includes('"citations"') && !typesIn(body).includes('web_search_tool_result') && rejection('No.'),
      tools: [spy('read', { run: ({ turn }) => `Page ${turn}. `.repeat(1200) }), WEB_SEARCH],
      context: { window: 20_000 },
    },
  );
  expect((await chat()).status).toBe('completed');
  expect(of('distilled')).not.toEqual([]);
  expect(gateway.answered).toBe(0);
});

describe('while guesses are tried', () => {
  // The words mislead, so the image is suspected first.
  const onlySearch = rejecting(isSearchResult, () => 'Could not process image');

  test('a steer outlives a wrong guess, and reaches the model once', async () => {
    const { agent, gateway, sent } = await richChat();
    gateway.rule = (body) => {
      if (gateway.answered === 1) void running.steer('Be brief.');
      return onlySearch(body);
    };
    const running = agent.start('Go on.', { id: 'chat' });
    expect((await running.outcome).status).toBe('completed');
    expect(json(sent()).match(/Be brief/g)).toHaveLength(1);
  });

  test('an abort leaves the history whole', async () => {
    const { chat, gateway, stored } = await richChat();
    const controller = new AbortController();
    gateway.rule = (body) => (gateway.answered === 1 ? controller.abort() : onlySearch(body));
    const outcome = await chat('Go on.', { signal: controller.signal });
    expect(outcome.status).toBe('aborted');
    for (const history of [outcome, await stored()]) expect(typesIn(history)).toContain('image');
  });

  test('a crash at any entry loses nothing, and the resumed run makes the same repair', async () => {
    const whole = await richChat({ hooks: { remind: () => 'Mind the gap.' } });
    const from = (await whole.store.read('chat')).entries.length;
    whole.gateway.rule = onlySearch;
    const { messages } = await whole.chat();
    const { entries } = await whole.store.read('chat');

    for (let kept = from + 1; kept < entries.length; kept++) {
      const store = memoryStore();
      const writer = await store.open('chat');
      await writer.append(entries.slice(0, kept));
      await writer.close();
      expect(typesIn(await readRun(store, 'chat'))).toContain('image');
      const tools = [spy('look'), WEB_SEARCH];
      const hooks = { remind: () => 'Mind the gap.' };
      const { resume } = behindGateway(() => 'Later answer.', { rule: onlySearch, tools, store, hooks });
      expect((await resume('chat')).messages).toEqual(messages);
    }
  });

  test('an overload is waited out with the guess in place', async () => {
    const overloaded = httpError(529);
    const script = [[...SEARCH, call('look')], overloaded, 'Done.'];
    const { chat, gateway, notices } = behindGateway(script, { rule: onlySearch, tools: [spy('look'), WEB_SEARCH] });
    expect((await chat()).status).toBe('completed');
    expect([gateway.answered, notices()]).toEqual([4, ['history_repaired']]);
  });

  test('a failover gets the history without them', async () => {
    const backup = mockClaude(['Hello.']);
    const { chat, gateway } = await richChat({ failover: [{ model: MODEL, client: backup.client() }] });
    gateway.rule = () => rejection(gateway.answered === 0 ? 'Could not process image' : 'Insufficient credits.');
    expect((await chat()).status).toBe('completed');
    expect(typesIn(backup.requests.at(-1).body)).toContain('image');
  });
});

test.each([
  ['"format"', 'output_config.format is not supported', { output: { type: 'object', properties: {} } }],
  ['"clear_at"', 'messages.1.clear_at: Extra inputs are not permitted', { hooks: { remind: () => 'To do: all.' } }],
])('a gateway that takes no %s is asked once, and the task goes on without it', async (field, message, options) => {
  const { chat, gateway, notices } = behindGateway([call('a'), '{}'], {
    rule: (body) => json(body).includes(field) && rejection(message),
    tools: [spy('a')],
    ...options,
  });
  expect([(await chat()).status, gateway.answered]).toEqual(['completed', 1]);
  expect(notices()).toContain('unsupported');
});

test('when the API says only that a file is gone, the images stay', async () => {
  const { chat, sent } = await shown(
    [filed('file_01'), image()],
    (body) => sourcesIn(body).includes('file_01') && rejection('The file has expired.'),
  );
  expect((await chat()).status).toBe('completed');
  expect(typesIn(sent()).slice(0, 3)).toEqual(['text', 'image', 'text']);
});

test('a request that is too large loses its older media before any round', async () => {
  const images = (body) => placed(body).filter(({ block }) => block.type === 'image');
  const { chat, sent, of } = await shown(
    [image(8), image(9)],
    (body) => images(body).length > 1 && rejection('Request exceeds the maximum size', { status: 413 }),
  );
  expect((await chat()).status).toBe('completed');
  expect([images(sent()).map(({ block }) => block.source), of('distilled')]).toEqual([[image(9).source], []]);
});
