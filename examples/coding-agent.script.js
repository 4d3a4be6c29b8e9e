// Stands in for the model in coding-agent.js. Each reply follows from the history alone, so that a new process can carry
// on from anywhere.
import { setTimeout } from 'node:timers/promises';
import { call, thinking } from 'stopwise/testing';

const file = 'slugify.js';
const STEPS = ['Write slugify.js', 'Get it approved'];
const plan = (done) => call('save_plan', { steps: STEPS.map((step, i) => ({ step, done: i < done })) });

function write(keepsAccents, trimsDashes) {
  const steps = [
    keepsAccents ? '' : ".normalize('NFD').replace(/\\p{M}/gu, '')",
    ".toLowerCase().replace(/[^\\p{L}\\p{N}]+/gu, '-')",
    trimsDashes ? ".replace(/^-|-$/g, '')" : '',
  ];
  const text = `/** Turns a title into a URL slug. */\nexport const slugify = (title) => title${steps.join('')};\n`;
  return call('write_file', { file, text });
}

const coder = (keepsAccents) => [
  [call('load_skill', { name: 'house-style' })],
  [call('ask_user', { question: 'What should "Café" become?', choices: ['cafe', 'café'] })],
  [plan(0)],
  [write(keepsAccents, false), plan(1)],
  [call('review', { file, focus: 'punctuation' })],
  [write(keepsAccents, true)],
  [call('review', { file, focus: 'my fix' })],
  [plan(2), call('submit', { summary: `${file} turns "Café, open!" into "${keepsAccents ? 'café' : 'cafe'}-open".` })],
];

const REVIEWER = [
  [call('read_file', { file })],
  [JSON.stringify({ approved: false, notes: 'A title that ends in punctuation leaves a dash at the end.' })],
  [call('read_file', { file })],
  [JSON.stringify({ approved: true, notes: 'The dash that I pointed out is gone.' })],
];

export async function scriptedModel({ body: { model, messages } }) {
  await setTimeout(150);
  const keepsAccents = messages.flatMap(({ content }) => content).some(({ content }) => content === 'café');
  const script = model.includes('haiku') ? REVIEWER : coder(keepsAccents);
  return [thinking('The next step.'), ...script[messages.filter(({ role }) => role === 'assistant').length]];
}
