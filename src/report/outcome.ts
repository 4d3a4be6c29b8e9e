// Why did it stop, and what do I do?
import { hasFinished } from '../outcome.js';
import { reasonOf, toneOf } from '../view/format.js';
import { type Choice, choicesOf, endingOf, type Step, type Template } from '../view/next-steps.js';
import type { ReachedLimit, Story } from '../view/turns.js';
import { limitText, sentence } from '../view/wording.js';
import { comparedInputs, copyJson, inputHtml, json, labelled, prose } from './blocks.js';
import { type Html, html, type Part, percent } from './html.js';
import { callLink, turnLink } from './links.js';

/** What the reader must put in the place of each blank. */
const BLANKS: Record<string, string> = {
  MODULE: 'the module that exports the run’s agent',
  VALUE: 'what the tool returned',
  TEXT: 'the error',
  TASK: 'what to ask',
};

export function outcomeSection(story: Story, next: Part): Html {
  const ending = endingOf(story);
  const { status, stopReason, error, limit, final } = story.run;
  const cause = error?.code ?? limit ?? (!final && hasFinished(status) && stopReason);
  return html`<section class="card outcome ${toneOf(status)}" id="outcome" aria-label="Why it stopped">
<p class="verdict"><strong>${status}</strong><span>${verdictOf(story) ?? reasonOf(ending)}</span>${(cause && html`<code>${cause}</code>`) || ''}</p>
${ending.reached && gauge(ending.reached)}${answerOf(story)}${next}</section>`;
}

/** Where the run's story says more than its status does. */
function verdictOf({ run, calls }: Story): Part {
  const final = calls.get(run.final?.callId ?? '');
  if (final) return html`A call to the final tool ${callLink(final)} completed the task.`;
  const waiting = run.pending.length + run.deferred.length;
  if (run.status === 'waiting' && waiting > 2) return `${waiting} calls wait for a decision or a result.`;
  return run.stopped ? 'Someone stopped the task, through stopRun.' : undefined;
}

function gauge(reached: ReachedLimit): Html {
  const { used, ceiling, name, budget } = reached;
  const share = used !== undefined && ceiling && budget === undefined ? Math.min(1, used / ceiling) : undefined;
  const short = share !== undefined && share < 1 && name !== 'turns' && name !== 'timeMs';
  const why =
    ceiling === undefined
      ? 'The limit’s figure was not stored.'
      : short && 'What is left would not cover the worst case of another request.';
  return html`<p class="gauge"><b>${sentence(limitText(reached))}</b>${share !== undefined && html`<span class="meter"><i style="width:${percent(share)}"></i></span>`}${why && html`<span>${why}</span>`}</p>`;
}

function answerOf({ run: { status, text, final } }: Story): Part {
  const value = final && (final.value ?? final.input);
  const answer = final ? (typeof value === 'string' ? prose(value) : json(value)) : text !== '' && prose(text);
  return answer && (status === 'completed' || status === 'truncated') && html`<div class="answer">${answer}</div>`;
}

/** `flags` are those that a command needs to find the run. */
export function commandsHtml(story: Story, flags: string[]): Part {
  const choices = choicesOf(story.run.id, endingOf(story), { program: 'npx stopwise', flags });
  if (choices.length === 0) return undefined;
  const steps = choices.flatMap((choice) => choice.steps);
  const key = (form: 'command' | 'code'): Html => {
    const blanks = new Set(
      steps.flatMap((step) => step[form] ?? step.code).flatMap((part) => (typeof part === 'string' ? [] : part.blank)),
    );
    const where = form === 'command' && 'Run these in the project that has stopwise installed. ';
    return html`<p class="hint ${form}">${where}${[...blanks].map((blank) => html`<span><var>${blank}</var> is ${BLANKS[blank]}.</span> `)}</p>`;
  };
  return html`<div class="next" data-form="command"><header><h2>What to do</h2><div class="switch" role="group" aria-label="Show each step as"><button data-action="form" value="command" aria-pressed="true">Shell</button><button data-action="form" value="code" aria-pressed="false">Code</button></div></header>
${choices.map((choice) => html`<div class="choice">${waitingCall(choice, story)}${choice.steps.map(stepHtml)}</div>`)}${key('command')}${key('code')}</div>`;
}

function waitingCall({ call: waiting }: Choice, { calls }: Story): Part {
  const call = calls.get(waiting?.callId ?? '');
  if (!waiting || !call) return undefined;
  const { need, input, parsedInput, data, laterMessages = [] } = waiting;
  return [
    html`<h3>${callLink(call)} ${need} <span>${turnLink(call.turn)}</span>${copyJson(parsedInput ?? input)}</h3>`,
    parsedInput === undefined
      ? inputHtml(input)
      : comparedInputs(['The model’s input', input], ['What will run', parsedInput]),
    data !== undefined && labelled('Deferred with', json(data)),
    laterMessages.length > 0 && labelled('What was said since', laterMessages.map(prose)),
  ];
}

function stepHtml({ label, command, code }: Step): Html {
  const text = (form: string, template: Template): Html =>
    html`<code class="${form}">${template.map((part) => (typeof part === 'string' ? part : html`<var>${part.blank}</var>`))}</code>`;
  return html`<div class="step"><span>${label}</span>${text('command', command ?? code)}${text('code', code)}<button data-action="copy" aria-label="Copy: ${label}" aria-live="polite">Copy</button></div>`;
}
