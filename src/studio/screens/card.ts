// A call that waits, with all that a person needs to decide it.
import { createHash } from 'node:crypto';
import { comparedInputs, copyJson, inputHtml, json, labelled, prose } from '../../report/blocks.js';
import { fieldList } from '../../report/heading.js';
import { badge, type Html, html, type Part } from '../../report/html.js';
import { hrefOf } from '../../report/links.js';
import { textOf } from '../../util/api.js';
import { exact, toJson } from '../../view/escape.js';
import { ageOf, dateOf, type Field } from '../../view/format.js';
import { outerTurn, type Story } from '../../view/turns.js';
import { type Label, ownFieldsOf } from '../../view/wording.js';
import { needsAgent } from '../desk.js';
import type { Site } from '../frame.js';
import { shownOf, type Waiting } from '../waiting.js';

const NEEDS: Record<Waiting['reason'], Label> = {
  approval: { text: 'needs approval', tone: 'yellow' },
  result: { text: 'waits for its result', tone: 'blue' },
  unknown_outcome: { text: 'may or may not have taken effect', tone: 'red' },
};

/** One turn can make thousands of calls. */
const MOST_CARDS = 100;

export const cards = (site: Site, calls: readonly { story: Story; call: Waiting }[]): Part => [
  calls.slice(0, MOST_CARDS).map(({ story, call }) => card(site, story, call)),
  calls.length > MOST_CARDS && html`<p class="hint">More calls will be shown as these are decided.</p>`,
];

function card(site: Site, story: Story, waiting: Waiting): Html {
  const { id, agent, metadata } = story.run;
  const { callId, name, reason, input, parsedInput, data, since, expiresAt, overdue, laterMessages = [] } = waiting;
  const call = story.calls.get(callId);
  const seen = toJson(shownOf(waiting));
  // A call that comes to need something else, to hold another value or to be followed by a message, is another card.
  const key = createHash('sha256')
    .update(toJson([id, callId, reason, seen, laterMessages]))
    .digest('base64url')
    .slice(0, 16);
  const hidden = Object.entries({ run: toJson(id), call: callId, reason, seen, later: laterMessages.length }).map(
    ([field, value]) => html`<input type="hidden" name="${field}" value="${value}">`,
  );
  const form = (kind: string, controls: Part): Html =>
    html`<form class="${kind}" method="post" action="${site.href('/decide')}">${hidden}${controls}</form>`;

  const asked = call && story.tasks[outerTurn(call.turn).task - 1];
  const steers = (asked?.events ?? []).flatMap((event) =>
    event.type === 'input' && event.from === 'steer' ? textOf(event.content) : [],
  );
  const said = textOf(call?.turn.reply?.content ?? []).trim();
  const context = [
    labelled('What was asked', [textOf(asked?.content ?? [], '\n') || 'A message with no text.', ...steers].map(prose)),
    said !== '' && labelled('What the model said', prose(said)),
    laterMessages.length > 0 &&
      html`<div class="later">${labelled('What was said since', laterMessages.map(prose))}</div>`,
  ];
  const value = [
    parsedInput === undefined
      ? labelled(reason === 'approval' ? 'What will run' : 'What was started', inputHtml(input))
      : comparedInputs(['The model’s input', input], ['What will run', parsedInput]),
    data !== undefined && labelled('Deferred with', json(data)),
  ];
  const fields: Field[] = [...(agent === undefined ? [] : [['agent', agent] as Field]), ...ownFieldsOf(metadata)];
  const expiry =
    expiresAt !== undefined &&
    !overdue &&
    `${expiresAt > Date.now() ? 'expires' : 'expired'} ${dateOf(expiresAt).replace(/:\d\d UTC/, ' UTC')} · `;

  return html`<article class="card waiting" id="wait-${key}" data-item aria-labelledby="title-${key}">
<header><h2 id="title-${key}"><code>${exact(name)}</code> ${badge(overdue ? { text: 'overdue for its result', tone: 'yellow' } : NEEDS[reason])}</h2>
<p class="hint"><a href="${site.href('/run', { id })}${call && hrefOf(call)}">${exact(id)}</a> · ${expiry}waiting ${age(since)}</p></header>
<div class="pair"><div class="stack">${context}${fields.length > 0 && fieldList('metadata', fields)}</div><div class="stack value">${value}${copyJson(shownOf(waiting))}</div></div>
<footer>${site.desk.agentOf(story) ? actions(waiting, form) : html`<p class="hint">${needsAgent(story)}</p>`}<div class="answered" role="status" tabindex="-1"></div></footer></article>`;
}

/** Less than a minute is not counted out, or the page would change every second. */
export function age(at: number): Html {
  const ms = Date.now() - at;
  return html`<time class="age" datetime="${new Date(at).toISOString()}">${ms < 59_000 ? '<1m' : ageOf(ms)}</time>`;
}

/** Enter in a field sends the first button of its form, so no field shares a form with a button that it is not for. */
function actions({ reason, input }: Waiting, form: (kind: string, controls: Part) => Html): Part {
  const button = (choice: string, label: string, kind = ''): Html =>
    html`<button class="${kind}" name="choice" value="${choice}">${label}</button>`;
  const field = (label: string, required = true): Html =>
    html`<input name="text" placeholder="${label}" aria-label="${label}" autocomplete="off"${required && html` required`}>`;
  if (reason === 'result')
    return form('wide', [
      field('Its result, or what went wrong'),
      button('result', 'Answer', 'primary'),
      button('error', 'It failed'),
    ]);
  if (reason === 'unknown_outcome')
    return [
      form('wide', [field('Check first. If it took effect, its result'), button('result', 'It took effect')]),
      form('', button('not_run', 'It did not')),
    ];
  const text = toJson(input, 2);
  return [
    form('as-is', button('approve', 'Approve', 'primary')),
    html`<button data-action="edit" aria-expanded="false">Edit</button>`,
    form(
      'editor',
      html`<textarea name="text" aria-label="The input, as JSON" rows="${Math.min(16, text.split('\n').length + 1)}" spellcheck="false">${text}</textarea>${button('edit', 'Approve as edited', 'primary')}`,
    ),
    form('wide', [field('A reason to deny (optional)', false), button('deny', 'Deny')]),
  ];
}
