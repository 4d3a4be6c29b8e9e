// What was the model given? Each distinct prompt and tool is written out once, however often the run went back to it.
import { nameOf } from '../tools/toolbox.js';
import type { ToolDefinition } from '../util/api.js';
import { omit } from '../util/json.js';
import { brief } from '../view/escape.js';
import { count } from '../view/format.js';
import type { Story } from '../view/turns.js';
import { notesOf, type Setup, type Thread, threadsOf } from '../view/turns.js';
import { noteText } from '../view/wording.js';
import { changedLines, code, json, labelled, prose } from './blocks.js';
import { badge, fold, type Html, html, type Part, section, shortList } from './html.js';
import { turnLink } from './links.js';

/** A setup, with the thread that had it. */
interface Given {
  setup: Setup;
  thread: Thread;
}

export function givenSection(story: Story): Html {
  const agents = new Map<string | undefined, Thread[]>();
  for (const thread of threadsOf(story)) {
    const threads = agents.get(thread.parent?.name) ?? [];
    agents.set(thread.parent?.name, threads);
    threads.push(thread);
  }
  const parts = [...agents].map(([name, threads]) =>
    name === undefined
      ? agentHtml(threads)
      : html`<details class="aside agent"><summary>The sub-agent <code>${name}</code></summary>${agentHtml(threads)}</details>`,
  );
  return section('given', 'What was the model given?', html`<div class="searched stack">${parts}</div>`);
}

function agentHtml(threads: Thread[]): Html {
  const given = threads.flatMap((thread) => thread.setups.map((setup) => ({ setup, thread })));
  const stored = given.filter(({ setup }) => setup.prompt);
  const missing =
    stored.length < given.length &&
    html`<p class="hint">The release that ran ${stored.length > 0 ? 'the first turns' : 'this'} did not store the system prompt or the tools.</p>`;
  const columns = stored.length > 0 && html`<div class="pair">${prompts(stored)}${tools(stored)}</div>`;
  return html`${missing}${columns}${changes(threads)}`;
}

function from({ setup, thread }: Given): Part {
  const turn = thread.turns[setup.turn - 1];
  return turn ? turnLink(turn) : 'After the last turn';
}

function prompts(given: Given[]): Html {
  const systemOf = (each: Given | undefined): string | undefined => each?.setup.prompt?.system;
  const firsts = new Map<string, Given>();
  const changes = given.filter((each, i) => systemOf(each) !== systemOf(given[i - 1]));
  const texts = changes.map((each, i) => {
    const system = systemOf(each) ?? '';
    const earlier = firsts.get(system);
    if (earlier)
      return labelled(
        html`From ${from(each)}`,
        html`<p>The prompt of ${from(earlier)} is in force again. <span class="soft">${brief(system, 140)}</span></p>`,
      );
    firsts.set(system, each);
    const whole = system ? code(system) : html`<p class="hint">None.</p>`;
    if (i === 0) return whole;
    const changed = changedLines(systemOf(changes[i - 1]) ?? '', system);
    return labelled(html`From ${from(each)}`, changed ? [changed, fold('The whole prompt', whole)] : whole);
  });
  const [first = ''] = firsts.keys();
  const size = first && html` <span>${count(first.length, 'character')}</span>`;
  const later =
    texts.length > 4
      ? [fold(count(texts.length - 2, 'more change'), texts.slice(1, -1)), texts.at(-1)]
      : texts.slice(1);
  return html`<div class="prompts"><h3>System prompt${size}</h3>${texts[0]}${later}</div>`;
}

/** A definition, with the setups that had it. */
interface Offer {
  tool: ToolDefinition;
  setups: Set<Setup>;
}

function tools(given: Given[]): Html {
  // Setups that share a prompt share its definitions, so few of them need to be written out and compared.
  const [byObject, byText] = [new Map<ToolDefinition, Offer>(), new Map<string, Offer>()];
  for (const { setup } of given) {
    for (const tool of setup.prompt?.tools ?? []) {
      let offer = byObject.get(tool);
      if (!offer) {
        const text = JSON.stringify(tool);
        offer = byText.get(text) ?? { tool, setups: new Set() };
        byText.set(text, offer);
        byObject.set(tool, offer);
      }
      offer.setups.add(setup);
    }
  }
  const rows = [...byText.values()].map(({ tool, setups }) => toolHtml(tool, turnsWith(setups, given)));
  const list = rows.length > 0 ? shortList(rows, 9) : html`<p class="hint">None.</p>`;
  return html`<div class="tools"><h3>Tools${rows.length > 0 && html` <span>${rows.length}</span>`}</h3>${list}</div>`;
}

/** When a tool was offered, unless that was always. */
function turnsWith(setups: Set<Setup>, given: Given[]): string {
  if (setups.size === given.length) return '';
  const changes = given.filter(({ setup }, i) => setups.has(setup) !== setups.has(given[i - 1]?.setup as Setup));
  const [added, removed] = changes.map(({ setup }) => setup.turn);
  if (changes.length > 2 || given[0]?.thread !== given.at(-1)?.thread) return 'on some turns';
  const since = changes[0] === given[0] ? '' : `from turn ${added}`;
  return `${since} ${removed === undefined ? '' : `until turn ${removed - 1}`}`.trim();
}

function toolHtml(tool: ToolDefinition, turns: string): Html {
  const description = ('description' in tool && tool.description) || '';
  const gist = brief(description || (tool.type ?? ''), 140);
  const rest = omit(tool as { name?: string; description?: string }, 'name', 'description');
  return html`<details class="tool"><summary><code>${nameOf(tool)}</code><span class="gist">${gist}</span>${turns && badge({ text: turns, tone: 'grey' })}</summary>
<div class="body">${description && prose(description)}${json(rest)}</div></details>`;
}

/** Each change of prompt, tools or model, and each summary. */
function changes(threads: Thread[]): Part {
  const rows = threads.flatMap((thread) => {
    const notes = [...notesOf(thread, 'setup'), ...notesOf(thread, 'distilled')].sort((a, b) => a.turn - b.turn);
    return notes.map((note) => {
      const [turn, first] = [thread.turns[note.turn - 1], note.type === 'distilled' ? note.replaced[0] : undefined];
      const summary = note.type === 'distilled' && fold('The summary', prose(note.text));
      return html`<span class="where">${turn ? turnLink(turn) : 'At the end'}</span><div class="grow">${noteText(note)}${first && html` See ${turnLink(first)}.`}${summary}</div>`;
    });
  });
  return rows.length > 0 && html`<div class="changes"><h3>Changes</h3>${shortList(rows, 6)}</div>`;
}
