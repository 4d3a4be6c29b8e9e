// An agent whose tools come from MCP servers. It reads freely, and asks before anything else.
//
//   node examples/mcp-agent.js "What is this project for?"             the filesystem server, on this folder
//   node examples/mcp-agent.js "Triage my open issues" .mcp.json       the servers in a file
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';
import Anthropic from '@anthropic-ai/sdk';
import { createAgent, unwrap } from 'stopwise';
import { connectMcp } from 'stopwise/mcp';

const [task = 'Say in two sentences what this folder holds.', file] = process.argv.slice(2);

function filesystem() {
  const server = createRequire(import.meta.url).resolve('@modelcontextprotocol/server-filesystem/dist/index.js');
  return { mcpServers: { files: { command: process.execPath, args: [server, '.'] } } };
}

const mcp = await connectMcp(file ? JSON.parse(await readFile(file, 'utf8')) : filesystem(), {
  // The filesystem server says truthfully which of its tools only read. Of other servers, nothing is known.
  trust: file ? [] : ['files'],
  approval: ({ effect }) => effect !== 'read',
});
const terminal = createInterface({ input: process.stdin });
const answers = terminal[Symbol.asyncIterator]();

try {
  const agent = createAgent({
    client: new Anthropic(),
    model: 'claude-sonnet-5-6',
    tools: mcp.tools,
    limits: { turns: 20, usd: 1 },
    async approve({ name, input }) {
      process.stderr.write(`Run ${name} ${JSON.stringify(input)}? [y/N] `);
      const { value = '' } = await answers.next();
      return /^y(es)?$/i.test(value.trim());
    },
  });
  console.log(unwrap(await agent.run(task)));
} finally {
  terminal.close();
  await mcp.close();
}
