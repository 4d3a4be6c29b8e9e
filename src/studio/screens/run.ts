// One run: the report, with buttons where the report has commands.
import { notFound } from '../../journal/codec.js';
import { hasFinished, type LimitName } from '../../outcome.js';
import { heading } from '../../report/heading.js';
import { html, type Part } from '../../report/html.js';
import { pageTitle, panelsOf, SEARCH, sectionLinks } from '../../report/page.js';
import { toJson } from '../../view/escape.js';
import { endingOf, raised } from '../../view/next-steps.js';
import type { Story } from '../../view/turns.js';
import { needsAgent } from '../desk.js';
import type { Screen, Site } from '../frame.js';
import { waitingIn } from '../waiting.js';
import { cards } from './card.js';

const UNITS: Partial<Record<LimitName, string>> = {
  turns: 'turns',
  tokens: 'tokens',
  taskTokens: 'task tokens',
  usd: 'US dollars',
  timeMs: 'seconds',
};

export async function runScreen(site: Site, query: URLSearchParams): Promise<Screen> {
  const id = query.get('id') ?? '';
  const story = await site.readings.story(id);
  if (!story) throw notFound(id);
  const calls = waitingIn(story.run).map((call) => ({ story, call }));
  return {
    title: pageTitle(story),
    tab: '/runs',
    tools: [sectionLinks(story), SEARCH],
    main: html`${heading(story)}<div class="held cards" id="calls-waiting" data-noun="call">${cards(site, calls)}</div>${panelsOf(story, controls(site, story))}`,
  };
}

/** Resume and Stop keep their places whatever the status, so that neither ever appears under a click meant for the other. */
function controls(site: Site, story: Story): Part {
  const { id, status, stopped, limit, pending, deferred, batch } = story.run;
  if (hasFinished(status) || (status === 'waiting' && !batch && pending.length + deferred.length > 0)) return undefined;
  const { reached } = endingOf(story);
  const isServed = site.desk.agentOf(story) !== undefined;
  const unit = limit && reached?.budget === undefined ? UNITS[limit] : undefined;
  const figure = reached && raised(reached) / (limit === 'timeMs' ? 1000 : 1);
  const canResume = isServed && status !== 'running' && limit !== 'repeats';
  const canStop = status === 'running' || status === 'waiting' || (status === 'interrupted' && !stopped);
  const hint =
    limit === 'repeats'
      ? 'A resume would go round again. Send the run a new message from your application, or mend the tool.'
      : !isServed
        ? needsAgent(story)
        : reached?.budget !== undefined && `Raise the shared budget ${reached.budget} in your program first.`;
  const run = html`<input type="hidden" name="run" value="${toJson(id)}">`;
  const raise =
    unit &&
    canResume &&
    html`<label>with a limit of <input type="number" name="figure" value="${figure}" min="0" step="${limit === 'usd' ? 'any' : 1}" required> ${unit}</label><input type="hidden" name="limit" value="${limit}">`;
  return html`<footer class="next" id="controls">
<form id="stop" method="post" action="${site.href('/stop')}">${run}<button${!canStop && html` disabled`}>Stop</button></form>
<form id="resume" method="post" action="${site.href('/resume')}">${run}<button class="primary"${!canResume && html` disabled`}>Resume</button>${raise}</form>
${hint && html`<p class="hint">${hint}</p>`}</footer>`;
}
