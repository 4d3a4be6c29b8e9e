// What ran?
import { figure } from '../util/text.js';
import { editOf, type Fate, fateOf, isInterruptedWrite, resultSize, runningTime, sizeText } from '../view/calls.js';
import { brief } from '../view/escape.js';
import { argumentsOf, duration } from '../view/format.js';
import type { Story } from '../view/turns.js';
import { type Call, sum } from '../view/turns.js';
import { decisionLabel, FATES, INTERRUPTED_WRITE } from '../view/wording.js';
import { clock } from './blocks.js';
import { badge, type Html, html, type Part, section, shortList } from './html.js';
import { callLink, link, turnLink } from './links.js';
import { timeline } from './timeline.js';

/** Each fate that any of these calls had, with the first that had it. */
export function fateCounts(calls: readonly Call[]): { fate: Fate; text: string; first: Call }[] {
  return (Object.keys(FATES) as Fate[]).flatMap((fate) => {
    const [first, ...rest] = calls.filter((call) => fateOf(call) === fate);
    return first ? { fate, text: `${figure(rest.length + 1)} ${FATES[fate].text}`, first } : [];
  });
}

export function callsSection(story: Story): Html {
  const calls = [...story.calls.values()];
  const tools = calls.length > 0 ? byTool(calls) : html`<p class="hint">The model called no tool.</p>`;
  return section('calls', 'What ran?', html`<div class="stack">${tools}${decisions(calls)}${timeline(story)}</div>`);
}

const sizeOf = ({ late, result }: Call): number => (late ?? result)?.tokens ?? 0;

function byTool(calls: readonly Call[]): Html {
  const tools = new Map<string, Call[]>();
  for (const call of calls) {
    const key = `${call.server} ${call.name}`;
    if (!tools.get(key)?.push(call)) tools.set(key, [call]);
  }
  const rows = [...tools.values()].map((made) => {
    const first = made[0] as Call;
    const largest = made.reduce((a, b) => (sizeOf(b) > sizeOf(a) ? b : a));
    const fates = fateCounts(made).map(({ fate, text, first }) => link(first, badge({ ...FATES[fate], text })));
    const effect = made.find((call) => call.effect)?.effect;
    const kind = first.server ? 'server tool' : effect === 'agent' ? 'sub-agent' : effect;
    const time = made.some(({ tries }) => tries.length > 0) && duration(sum(made.map(runningTime)));
    const sized = sizeOf(largest) > 0;
    return html`<tr><th scope="row">${callLink(first)} <span class="soft">${kind}</span></th><td data-label="Calls">${figure(made.length)}</td><td class="fates">${fates}</td><td data-label="Time">${time}</td><td data-label="Result tokens">${sized && sizeText(resultSize(made))}</td><td data-label="Largest">${sized && link(largest, sizeText(resultSize([largest])))}</td></tr>`;
  });
  return html`<table id="tools"><thead><tr><th>Tool</th><th>Calls</th><th class="fates">Outcomes</th><th>Time</th><th>Result tokens</th><th>Largest</th></tr></thead><tbody>${rows}</tbody></table>`;
}

/** All that a person decided, and every write that was cut off. */
function decisions(calls: readonly Call[]): Part {
  const row = (call: Call, at: number, what: Part): { at: number; row: Html } => ({
    at,
    row: html`<span class="where">${turnLink(call.turn)}</span><span class="grow">${callLink(call)} ${what} <span class="soft">${brief(argumentsOf(editOf(call)?.input ?? call.input), 80)}</span></span>${clock(at)}`,
  });
  const rows = calls.flatMap((call) => [
    ...(isInterruptedWrite(call) ? [row(call, call.tries[0]?.to ?? 0, badge(INTERRUPTED_WRITE))] : []),
    ...call.decisions.map((decision) =>
      row(call, decision.at, [badge(decisionLabel(decision)), decision.reason && ` “${brief(decision.reason, 200)}”`]),
    ),
  ]);
  const inOrder = rows.sort((a, b) => a.at - b.at).map(({ row }) => row);
  return (
    rows.length > 0 && html`<div id="decisions"><h3>Decisions and interruptions</h3>${shortList(inOrder, 6)}</div>`
  );
}
