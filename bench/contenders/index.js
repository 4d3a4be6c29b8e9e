// Each contender's module exports `define(setup)`, which returns a function that opens a conversation:
//
//   setup         { url, tools, turns?, cache?, guarded?, idleMs?, onText }
//   a tool        { name, description, effect, input(t), run(input) }, where `t` has zod's constructors
//   conversation  { send(text, signal) }, which resolves to { finished, reason, text }
//
// `finished` is the loop's own word that the task ended well. `turns` lifts its cap on turns, `cache` turns on its
// prompt caching with that lifetime ('5m' or '1h'), and `guarded` its optional defences. One that `warms` its cache
// also exports `refreshTimes`.

export const MODEL = 'claude-sonnet-4-6';
export const MAX_TOKENS = 32_000;
/** The cap on turns that a guarded peer is given, if it has a setting for one. */
export const GUARDED_TURNS = 20;
export const SYSTEM = 'You are a careful assistant. Use the tools to do the task.';
/** As long as a real key. A short one is taken for a placeholder, and would spare stopwise the work of redacting it. */
export const API_KEY = `not-a-key-${'0123456789'.repeat(10)}`;

export const CONTENDERS = {
  bare: { title: 'bare', module: './bare.js' },
  stopwise: { title: 'stopwise', module: './stopwise.js' },
  toolRunner: { title: '`toolRunner`', module: './tool-runner.js' },
  ai: { title: '`ai`', module: '../peers/ai.js', peer: true },
  langchain: { title: 'LangChain', module: '../peers/langchain.js', peer: true },
  pi: { title: 'pi', module: '../peers/pi.js', peer: true, warms: true },
};

export const load = (name) => import(CONTENDERS[name].module);

export const textOf = (content) =>
  typeof content === 'string' ? content : content.map((block) => (block.type === 'text' ? block.text : '')).join('');
