// A coding agent that plans before it may write, asks you one question, has its work reviewed, and submits it.
//
//   node examples/coding-agent.js           on a scripted model, with no key
//   node examples/coding-agent.js --live    on the real API, with ANTHROPIC_API_KEY
//
// Kill it at any point and run it again: it carries on where it was. It keeps its files and its runs in
// .stopwise/coding-agent/ under the current folder. Delete that to start afresh.
import { existsSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline/promises';
import { stripVTControlCharacters } from 'node:util';
import Anthropic from '@anthropic-ai/sdk';
import { content, createAgent, later, tool } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { mockClaude } from 'stopwise/testing';
import { z } from 'zod';
import { scriptedModel } from './coding-agent.script.js';

const FOLDER = '.stopwise/coding-agent';
const SKILLS = { 'house-style': 'Use named exports. Give each function a doc comment of one line.' };

const client = process.argv.includes('--live') ? new Anthropic() : mockClaude(scriptedModel).client();
const fileName = z.string().regex(/^[\w-]+\.js$/);
const planOf = (deps) => join(deps.folder, 'PLAN.md');

const loadSkill = tool({
  name: 'load_skill',
  description: 'Load instructions to follow for the rest of the task.',
  input: z.object({ name: z.enum(Object.keys(SKILLS)) }),
  effect: 'read',
  // A pinned result survives word for word when the rest of the history is summarised.
  run: ({ name }) => content(SKILLS[name], { pin: name }),
});

const askUser = tool({
  name: 'ask_user',
  description: 'Ask the user to choose.',
  input: z.object({ question: z.string(), choices: z.array(z.string()).min(2) }),
  effect: 'read',
  // The task ends as `waiting`, and holds no process until someone answers.
  run: () => later(),
});

const savePlan = tool({
  name: 'save_plan',
  description: 'Save your to-do list. You can write files only once there is one.',
  input: z.object({ steps: z.array(z.object({ step: z.string(), done: z.boolean() })) }),
  effect: 'idempotent',
  async run({ steps }, { deps }) {
    await writeFile(planOf(deps), steps.map(({ step, done }) => `- [${done ? 'x' : ' '}] ${step}\n`).join(''));
    return `Steps left: ${steps.filter(({ done }) => !done).length}.`;
  },
});

const read = tool({
  name: 'read_file',
  description: 'Read a file.',
  input: z.object({ file: fileName }),
  effect: 'read',
  run: ({ file }, { deps }) => readFile(join(deps.folder, file), 'utf8'),
});

const write = tool({
  name: 'write_file',
  description: 'Create or replace a file.',
  input: z.object({ file: fileName, text: z.string() }),
  effect: 'idempotent',
  // Plan mode: the model is not offered this tool until it has saved a plan.
  enabled: ({ deps }) => existsSync(planOf(deps)),
  async run({ file, text }, { deps }) {
    await writeFile(join(deps.folder, file), text);
    return `Wrote ${file}.`;
  },
});

const review = createAgent({
  client,
  model: 'claude-haiku-5-5',
  system: 'You review code. Read the file, and name what must change.',
  tools: [read],
  output: z.object({ approved: z.boolean(), notes: z.string() }),
}).asTool({
  name: 'review',
  description: 'Have a file reviewed.',
  input: z.object({ file: fileName, focus: z.string() }),
  prompt: ({ file, focus }) => `Review ${file}. Look at: ${focus}`,
  // Each file has one reviewer, which remembers what it asked for.
  session: ({ file }) => file,
});

const submit = tool({
  name: 'submit',
  description: 'Hand in the work, once the reviewer has approved it.',
  input: z.object({ summary: z.string() }),
  effect: 'read',
  final: true,
  run: ({ summary }) => summary,
});

const agent = createAgent({
  client,
  model: 'claude-sonnet-5-6',
  system: 'You write small JavaScript modules. Load the house style, ask about anything unclear, and plan first.',
  tools: [loadSkill, askUser, savePlan, read, write, review, submit],
  hooks: {
    remind: async ({ deps }) =>
      existsSync(planOf(deps)) ? `Your to-do list:\n${await readFile(planOf(deps), 'utf8')}` : undefined,
  },
  limits: { usd: 1 },
  store: fileStore(join(FOLDER, 'runs')),
});

/** A model's words could hold escape codes, which a terminal would obey. */
const print = (text) => console.log(stripVTControlCharacters(text));

function onEvent(event) {
  const indent = event.parentCallId ? '    ' : '';
  if (event.type === 'tool_result') print(`${indent}${event.name}: ${event.content.split('\n')[0]}`);
}

/** With no terminal to ask in, the first choice is taken. */
async function choose({ question, choices }) {
  print(`\n${question}\n${choices.map((choice, i) => `  ${i + 1}. ${choice}\n`).join('')}`);
  if (!process.stdin.isTTY) return choices[0];
  const terminal = createInterface({ input: process.stdin, output: process.stdout, terminal: false });
  const typed = await terminal.question('Your choice [1]: ');
  terminal.close();
  return choices[Number(typed) - 1] ?? choices[0];
}

const deps = { folder: join(FOLDER, 'files') };
await mkdir(deps.folder, { recursive: true });

// With the same `id` and `inputId`, this starts the task the first time, and carries it on after that.
const task = 'Write slugify.js, which turns a title into a URL slug.';
let outcome = await agent.run(task, { id: 'slugify', inputId: 'task', deps, onEvent });
while (outcome.status === 'waiting') {
  const [{ callId, input }] = outcome.deferred;
  const decisions = { [callId]: { type: 'result', value: await choose(input) } };
  outcome = await agent.resume('slugify', { decisions, deps, onEvent });
}

print(outcome.final ? `\nSubmitted: ${outcome.final.value}` : `\nStopped as ${outcome.status}. ${outcome.text}`);
print(`That took ${outcome.usage.turns} turns and $${outcome.usage.usd.toFixed(4)}. The files are in ${deps.folder}.`);
process.exitCode = outcome.status === 'completed' ? 0 : 1;
