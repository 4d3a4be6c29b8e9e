// What waits for me?

import { type ListedRun, listRuns } from '../../journal/list.js';
import { html } from '../../report/html.js';
import { isUnreadable } from '../../stores/failures.js';
import { brief } from '../../view/escape.js';
import { count } from '../../view/format.js';
import { sum } from '../../view/turns.js';
import { empty, type Screen, type Site, top } from '../frame.js';
import { problemOf } from '../problem.js';
import { waitingIn } from '../waiting.js';
import { cards } from './card.js';

const PAGE = 25;

export async function inboxScreen(site: Site, query: URLSearchParams): Promise<Screen> {
  const listed: ListedRun[] = [];
  for await (const run of listRuns(site.store, { waiting: true })) listed.push(run);
  const total = sum(listed.map(({ waiting }) => waiting));
  // A page starts at a time, and not at a number, since each decision would shift the numbers.
  const from = Number(query.get('from')) || 0;
  const sinceOf = ({ waitingSince, updatedAt }: ListedRun): number => waitingSince ?? updatedAt;
  const later = listed.filter((run) => sinceOf(run) >= from).sort((a, b) => sinceOf(a) - sinceOf(b));
  const oldest = later.splice(0, PAGE);

  const unreadable: string[] = [];
  const stories = await Promise.all(
    oldest.map(({ id }) =>
      site.readings.story(id).catch((error) => {
        if (!isUnreadable(error)) throw error;
        unreadable.push(`${brief(id, 80)}: ${problemOf(error).message}`);
      }),
    ),
  );
  const calls = stories.flatMap((story) => (story ? waitingIn(story.run).map((call) => ({ story, call })) : []));
  calls.sort((a, b) => a.call.since - b.call.since);
  const nothing =
    from > 0
      ? empty('Nothing more waits', html`<a href="${site.href('/')}">Go back to the oldest calls.</a>`)
      : empty(
          'Nothing waits for you',
          html`Approvals, deferred calls and writes in doubt come here as they arise. Meanwhile, <a href="${site.href('/runs')}">see the runs</a>.`,
        );

  return {
    title: total > 0 ? `(${total}) Inbox` : 'Inbox',
    tab: '/',
    main: html`${top('Inbox', total > 0 ? `${count(total, 'call')} ${total === 1 ? 'waits' : 'wait'} for you, oldest first.` : 'No call waits.')}
<div class="held cards" id="calls-waiting" data-noun="call">${cards(site, calls)}${calls.length + unreadable.length === 0 && html`<section class="card">${nothing}</section>`}</div>
<footer id="rest" class="hint">${unreadable.sort().map((line) => html`<p>${line}</p>`)}${later[0] && html`<a href="${site.href('/', { from: String(sinceOf(later[0])) })}">See the newer calls, in ${count(later.length, 'more run')}</a>`}</footer>`,
  };
}
