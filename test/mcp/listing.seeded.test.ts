import { Ajv2020 } from 'ajv/dist/2020.js';
import fc from 'fast-check';
import { memoryStore } from 'stopwise';
import { mcpTools } from 'stopwise/mcp';
import { call } from 'stopwise/testing';
import { describe, expect, test, vi } from 'vitest';
import { setup } from '../support/agents.js';
import { trials } from '../support/sample.js';
import { connect, fake, listed, use } from './support.js';

/** A client with no process behind it, for tests that need hundreds of lists. */
const clientOf = (tools, page = () => ({ tools })) => ({
  getServerCapabilities: () => ({ tools: {} }),
  getServerVersion: () => ({ name: 's' }),
  request: async ({ method, params }) =>
    method === 'tools/list' ? page(params) : { content: [{ type: 'text', text: params.name }] },
});

async function offered(tools) {
  const { run, sent } = setup(['Done.'], { tools, cache: false });
  expect((await run()).status).toBe('completed');
  return sent().tools ?? [];
}

describe('pages', () => {
  test('are all read', async () => {
    const pages = {
      first: { tools: [listed('c')], nextCursor: 'p2' },
      p2: { tools: [], nextCursor: 'p3' },
      p3: { tools: [listed('a'), listed('b')], nextCursor: null },
    };
    expect(await connect({ s: fake([], { pages }).config })).toMatchObject({
      names: ['s__a', 's__b', 's__c'],
      problems: [],
    });
  });

  test('that go round in a circle are read once, and reported', async () => {
    const pages = {
      first: { tools: [listed('a')], nextCursor: 'p2' },
      p2: { tools: [listed('b')], nextCursor: 'p3' },
      p3: { tools: [listed('a')], nextCursor: 'p2' },
    };
    const server = fake([], { pages });
    const { names, problems } = await connect({ s: server.config });
    expect(names).toEqual(['s__a', 's__b']);
    expect(problems[0].message).toContain('repeats a cursor');
    expect(server.got('tools/list')).toHaveLength(3);
  });

  test('that never end are cut off, and reported', async () => {
    const onProblem = vi.fn();
    const endless = clientOf([], ({ cursor = 0 }) => ({ tools: [listed('a')], nextCursor: `${Number(cursor) + 1}` }));
    expect(await mcpTools(endless, { onProblem })).toHaveLength(1);
    expect(onProblem.mock.calls[0][0].message).toContain('past 1000 pages');
  });

  test('are not asked of a server that has no tools', async () => {
    expect(await connect({ s: fake([], { pages: null }).config })).toMatchObject({ names: [], problems: [] });
  });
});

describe('names', () => {
  test('are legal and unique, end in the original, and reach the right tool', async () => {
    const long = `${'very_'.repeat(9)}long`;
    const [one, two] = [
      fake(['search', 'files.read', 'files_read', 'get time', long].map((name) => listed(name))),
      fake([listed('search')]),
    ];
    const { tools, names } = await connect({ 'my company.docs': one.config, my_company_docs: two.config });
    expect(names).toEqual([
      expect.stringMatching(/^my_company_docs_\w{8}_\w{8}__files_read$/),
      expect.stringMatching(/^my_company_docs_\w{8}__files_read$/),
      expect.stringMatching(/^my_company_docs_\w{8}__get_time$/),
      expect.stringMatching(/^my_company_docs_\w{8}__search$/),
      expect.stringMatching(new RegExp(`^my_c_\\w{8}__${long}$`)),
      'my_company_docs__search',
    ]);
    for (const name of names) await use(tools, name);
    const called = (server) => server.got('tools/call').map(({ params }) => params.name);
    expect(called(one)).toEqual(['files.read', 'files_read', 'get time', 'search', long]);
    expect(called(two)).toEqual(['search']);
  });

  test('do not depend on which servers are up', async () => {
    const both = await connect({
      a: fake([listed('b__c')]).config,
      a__b: fake([listed('c')]).config,
      'a.b': fake([listed('c')]).config,
    });
    const one = await connect({ a: { command: '' }, a__b: { command: '' }, 'a.b': fake([listed('c')]).config });
    expect(new Set(both.names).size).toBe(3);
    expect(one.names).toEqual([both.names[2]]);
  });

  test('of any spelling and length make a list that the API takes, whatever their order', async () => {
    const name = fc.string({
      unit: fc.constantFrom('a', '_', '.', ' ', '-', 'é', '😀', 'x'.repeat(30)),
      minLength: 1,
      maxLength: 5,
    });
    const property = fc.asyncProperty(
      name,
      fc.uniqueArray(name, { minLength: 1, maxLength: 12 }),
      async (server, names) => {
        const load = (names) => mcpTools(clientOf(names.map((name) => listed(name))), { name: server });
        const definitions = await offered(await load(names));
        expect(definitions).toHaveLength(names.length);
        expect(await offered(await load(names.toReversed()))).toEqual(definitions);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: trials(60) });
  });
});

describe('schemas', () => {
  const ajv = new Ajv2020();
  const withSchema = (inputSchema, options = {}) => mcpTools(clientOf([{ name: 't', inputSchema }]), options);

  test('a union at the root is flattened for the model, and still enforced', async () => {
    const variant = (name) => ({ type: 'object', properties: { [name]: { type: 'string' } }, required: [name] });
    const server = fake([{ name: 'find', inputSchema: { oneOf: [variant('id'), variant('email')] } }]);
    const { tools } = await connect({ s: server.config });
    expect((await offered(tools))[0].input_schema).toMatchObject({ type: 'object', properties: { id: {}, email: {} } });
    expect((await use(tools, 's__find', { id: '1', email: 'a@b.c' })).isError).toBe(true);
    expect((await use(tools, 's__find', { id: '1' })).content).toBe('find ran');
    expect(server.got('tools/call')).toHaveLength(1);
  });

  test.each([
    [{ type: 'number', minimum: 0, exclusiveMinimum: true }, { type: 'number', exclusiveMinimum: 0 }, 1, 0],
    [
      { type: 'array', items: [{ type: 'string' }], additionalItems: false },
      { type: 'array', prefixItems: [{ type: 'string' }], items: false },
      ['a'],
      ['a', 'b'],
    ],
    [{ type: 'string', nullable: true }, { type: ['string', 'null'] }, null, 1],
    [{ type: 'int', description: null, enum: null }, { type: 'integer' }, 1, 1.5],
    [{ type: 'STRING', pattern: '(?P<year>\\d+)' }, { type: 'string' }, 'a', 1],
    ['boolean', { type: 'boolean' }, true, 1],
    [{ type: 'any', required: true }, {}, 1, undefined],
    [
      { type: 'object', properties: { id: { type: 'str' }, $ref: { type: 'str' } }, default: { $ref: 'x' } },
      { type: 'object', properties: { id: { type: 'string' }, $ref: { type: 'string' } }, default: { $ref: 'x' } },
      { id: 'a' },
      { id: 1 },
    ],
  ])('%j is translated', async (given, expected, good, bad) => {
    const tools = await withSchema({
      $schema: 'http://json-schema.org/draft-04/schema#',
      properties: { value: given },
    });
    expect((await offered(tools))[0].input_schema.properties.value).toEqual(expected);
    expect((await use(tools, 's__t', { value: good })).isError).toBe(false);
    expect((await use(tools, 's__t', { value: bad })).content).toContain('The input is not valid');
  });

  test('references hold, recursive ones too', async () => {
    const node = {
      type: 'object',
      properties: {
        pair: { items: [{ type: 'int' }, { $ref: '#/definitions/a~1b/properties/pair/items/0' }] },
        next: { $ref: '#/definitions/a~1b' },
      },
    };
    const tools = await withSchema({
      properties: { root: { $ref: '#/definitions/a~1b' } },
      definitions: { 'a/b': node },
    });
    expect((await use(tools, 's__t', { root: { next: { pair: [1, 2] } } })).isError).toBe(false);
    expect((await use(tools, 's__t', { root: { next: { pair: [1, 'two'] } } })).content).toContain('root.next.pair.1');
  });

  test('a tool that cannot be described is set aside by name, and the rest work', async () => {
    const server = fake([
      { name: 'bare' },
      listed('dangling', { inputSchema: { properties: { a: { $ref: '#/$defs/gone' } } } }),
      listed('list', { inputSchema: { type: 'array' } }),
      { description: 'No name.' },
    ]);
    const { tools, names, problems } = await connect({ s: server.config });
    expect(names).toEqual(['s__bare']);
    expect(problems.map(({ message }) => message)).toEqual([
      'The MCP server "s" may have more tools than were found: it lists a tool with no name.',
      'The MCP server "s" has the tool "dangling", which was set aside. Its inputSchema refers to "#/$defs/gone", which it does not hold.',
      expect.stringMatching(/"list", which was set aside. Its inputSchema must describe an object/),
    ]);
    expect((await use(tools, 's__bare')).content).toBe('bare ran');
  });

  test('whatever a server lists, what is sent is valid JSON Schema 2020-12', async () => {
    const keywords = [
      ...'type properties required items additionalItems prefixItems additionalProperties patternProperties anyOf oneOf allOf not if'.split(
        ' ',
      ),
      ...'enum const minimum exclusiveMinimum multipleOf minLength pattern format description examples nullable uniqueItems'.split(
        ' ',
      ),
      ...'$ref $id $anchor $defs definitions dependencies dependentRequired a'.split(' '),
    ];
    const { schema } = fc.letrec((tie) => ({
      schema: fc.dictionary(fc.constantFrom(...keywords), tie('value'), { maxKeys: 5, noNullPrototype: true }),
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(null, true, false, -1, 0, 1.5, '', 'a', 'object', 'int', '#', '(', '#/a'),
        tie('schema'),
        fc.array(tie('value'), { maxLength: 3 }),
      ),
    }));
    const schemas = fc.sample(schema, { seed: 2, numRuns: trials(1500) });
    const list = schemas.flatMap((each, i) => [
      listed(`root${i}`, { inputSchema: each }),
      listed(`inner${i}`, { inputSchema: { properties: { a: each } } }),
    ]);
    const onProblem = vi.fn();
    const definitions = await offered(await mcpTools(clientOf(list), { onProblem }));
    expect(definitions.length + onProblem.mock.calls.length).toBe(list.length);
    expect(definitions.length).toBeGreaterThan(list.length * 0.8);
    expect(definitions.filter(({ input_schema }) => !ajv.validateSchema(input_schema))).toEqual([]);
  });
});

describe('policy', () => {
  const annotated = () => [
    listed('look', { annotations: { readOnlyHint: true } }),
    listed('put', { annotations: { idempotentHint: true } }),
    listed('send', { annotations: { readOnlyHint: 'true' } }),
  ];

  async function effects(tools) {
    const seen = {};
    const aroundTool = ({ name, effect }, next) => Object.assign(seen, { [name]: effect }) && next();
    await setup([tools.map(({ name }) => call(name)), 'Done.'], { tools, hooks: { aroundTool } }).run();
    return seen;
  }

  test('annotations count only for a trusted server', async () => {
    const { tools } = await connect({ a: fake(annotated()).config, b: fake(annotated()).config }, { trust: ['a'] });
    expect(await effects(tools)).toEqual({
      a__look: 'read',
      a__put: 'idempotent',
      a__send: 'write',
      b__look: 'write',
      b__put: 'write',
      b__send: 'write',
    });
  });

  test('an override wins, a filter removes, and approval sees the final effect and the input', async () => {
    const approval = vi.fn(({ effect }, { to }) => effect === 'write' && to !== 'me');
    const tools = await mcpTools(clientOf(annotated()), {
      trust: true,
      filter: ({ name }) => name !== 'put',
      override: ({ name }) => (name === 'look' ? { effect: 'write' } : undefined),
      approval,
    });
    expect(tools.map(({ name }) => name)).toEqual(['s__look', 's__send']);
    const store = memoryStore();
    expect((await use(tools, 's__look', { to: 'you' }, { store })).outcome.status).toBe('waiting');
    expect((await use(tools, 's__look', { to: 'me' }, { store })).outcome.status).toBe('completed');
    expect(approval.mock.calls[0][0]).toMatchObject({ server: 's', name: 'look', annotations: { readOnlyHint: true } });
  });

  test('an override can lift approval from one tool', async () => {
    const override = ({ name }) => (name === 'look' ? { approval: false } : { approval: undefined });
    const tools = await mcpTools(clientOf(annotated()), { approval: true, override });
    expect((await use(tools, 's__look', {}, { store: memoryStore() })).outcome.status).toBe('completed');
    expect((await use(tools, 's__send', {}, { store: memoryStore() })).outcome.status).toBe('waiting');
  });
});
