// A setting in an MCP file that restricts something is obeyed, or the server is not started.
import { memoryStore } from 'stopwise';
import { describe, expect, test } from 'vitest';
import { parseMcpConfig } from '../../src/mcp/file.js';
import { listing, open, saved, site } from './site.js';
import { use } from './support.js';

const list = listing('delete_all', 'delete_one', 'search');

async function openWith(inEntry, inFile = {}, options = {}) {
  const { url, seen } = await site({ list });
  const path = saved('mcp.json', JSON.stringify({ mcpServers: { s: { url, ...inEntry } }, ...inFile }));
  return { ...(await open(path, options)), seen };
}

describe('only the tool that is left is offered', () => {
  test.each([
    { disabledTools: ['delete_all', 'delete_one'] },
    { disabled_tools: 'delete_all, delete_one' },
    { excludeTools: ['delete_*'] },
    { blockedTools: ['s__delete_???'] },
    { includeTools: ['search'] },
    { allowedTools: ['search', 'delete_all'], excludeTools: ['delete_all'] },
    { tools: ['search'] },
    { tools: { exclude: ['delete_*'] } },
    { tools: { '*': false, search: true } },
    { tool_configuration: { enabled: true, allowed_tools: ['search'] } },
  ])('with %j in its entry', async (fields) => {
    const { names, told } = await openWith(fields, {}, { filter: () => true });
    expect([names, told]).toEqual([['s__search'], []]);
  });

  test.each([
    { tools: { 's_*': false, s_search: true, bash: false } },
    { permission: { 's_delete*': 'deny', bash: { '*': 'ask' } } },
    { permissions: [{ action: 's_delete_*', resource: '*', effect: 'deny' }] },
    { permissions: { allow: ['mcp__s'], deny: ['mcp__s__delete_all', 'mcp__s__delete_one', 'Bash(rm:*)'] } },
    { tools: { exclude: ['delete_all', 'delete_one'], allowed: ['run_shell_command(git)'], sandbox: 'docker' } },
    { excludeTools: ['delete_*'], 'files.exclude': { '**/.git': true } },
  ])('with %j in its file', async (settings) => {
    const { names, told } = await openWith({}, settings);
    expect([names, told]).toEqual([['s__search'], []]);
  });

  test('when the command line has read the file first', async () => {
    const { url } = await site({ list });
    const read = parseMcpConfig(JSON.stringify({ mcp: { s: { url } }, tools: { 's_delete*': false } }), 'mcp.json');
    expect((await open(read)).names).toEqual(['s__search']);
  });
});

test.each([
  [{ disabled: 'true' }, {}],
  [{ enabled: 'false' }, {}],
  [{ isActive: false }, {}],
  [{}, { disabledMcpjsonServers: ['s'] }],
  [{}, { mcp: { excluded: ['s'] } }],
  [{}, { mcp: { allowed: ['other'] } }],
])('a server that is off by %j or %j is never reached', async (inEntry, inFile) => {
  const { names, told, seen } = await openWith(inEntry, inFile);
  expect([names, told, seen]).toEqual([[], [], []]);
});

test.each([
  [{ sandboxEnabled: true }, {}, 'sandboxEnabled'],
  [{ readOnly: true }, {}, 'readOnly'],
  [{ requireApproval: 'always' }, {}, 'requireApproval'],
  [{ disabeldTools: ['delete_all'] }, {}, 'disabeldTools'],
  [{ disabledTools: { delete_all: true } }, {}, 'disabledTools'],
  [{}, { deniedMcpServers: [{ serverName: 's' }] }, 'deniedMcpServers'],
  [{}, { approval: true }, 'approval'],
])('%j or %j cannot be obeyed, so the server is not started', async (inEntry, inFile, field) => {
  const { names, told, seen } = await openWith(inEntry, inFile);
  expect([names, told, seen]).toEqual([[], [expect.stringContaining(`"${field}" may restrict it`)], []]);
});

test('settings that restrict nothing change nothing', async () => {
  const fields = { description: 'Ours', autoApprove: ['search'], timeout: 60, disabledTools: [], readOnly: false };
  const { names, told } = await openWith({ ...fields, disabled: false, tools: ['*'] }, { theme: 'dark' });
  expect([names.length, told]).toEqual([3, []]);
});

test('a tool that the file says to ask about waits, whatever the options say', async () => {
  const override = () => ({ approval: false });
  const { tools, seen } = await openWith({}, { permission: { 's_delete*': 'ask' } }, { override });
  expect((await use(tools, 's__delete_all', {}, { store: memoryStore() })).outcome.status).toBe('waiting');
  expect(seen.filter(({ method }) => method === 'tools/call')).toEqual([]);
  expect((await use(tools, 's__search', {}, { store: memoryStore() })).outcome.status).toBe('completed');
});

test('a timeout ends a call, and one with no clear unit is reported', async () => {
  const { url } = await site({ gate: (_request, _response, { method }) => method === 'tools/call' });
  const { tools } = await open({ s: { url, timeoutMs: 20 } }, { override: () => ({ effect: 'read' }) });
  expect((await use(tools, 's__act')).content).toMatch(/20 ms/);
  expect((await openWith({ timeout: 300 })).told).toEqual([expect.stringContaining('seconds or milliseconds')]);
});
