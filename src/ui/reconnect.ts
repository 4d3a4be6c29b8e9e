// A page that has loaded, and asks for the answer that is under way.
import { StopwiseError } from '../errors.js';
import type { StoredEvent } from '../events.js';
import { followRun } from '../journal/follow.js';
import { peekRun, type StoredRun } from '../run/read.js';
import { type Chat, claim } from './claim.js';
import { earlierEndings } from './endings.js';
import { type Page, relayChat } from './relay.js';
import { isRemote } from './remote.js';
import { respond } from './response.js';
import { readChat, startsTask, supersededEnd, type Task, tasksOf } from './tasks.js';
import { refer, unansweredOf } from './waiting.js';

type RunState = Pick<StoredRun, 'status' | 'stopped'>;

/** When several pages would take over one task, the others wait this long and then follow the one that did. */
const TAKEOVER_WAITS_MS = [100];

/** Whether the task was left unfinished, and not because someone pressed Stop. */
const isAbandoned = ({ status, stopped }: RunState): boolean =>
  (status === 'aborted' || status === 'interrupted') && !stopped;

const isUnderWay = (run: RunState): boolean => run.status === 'running' || run.status === 'waiting' || isAbandoned(run);

/** `undefined` when there is nothing to send. */
export async function reconnect(chat: Chat): Promise<Response | undefined> {
  const { id, options } = chat;
  // Every page load comes here, and most find nothing under way, so the whole journal is read only if needed.
  const state = await peekRun(options.store, id);
  if (!state || !(options.resendLast || isUnderWay(state))) return undefined;
  const run = await readChat(options.store, id);
  const task = run && tasksOf(id, run.events).at(-1);
  if (!task) return undefined;
  const opening = { messageId: task.replyId, endings: await earlierEndings(task, options) };
  return respond(options, opening, (page) => join(chat, run, task, page));
}

/** Follows the task while another process runs it, and takes it over if that one leaves it unfinished. */
async function join(chat: Chat, first: StoredRun, task: Task, page: Page): Promise<void> {
  const { agent, id, options } = chat;
  const { translator, gone } = page;
  let sent = first.events.length;
  translator.catchUp(task.events);

  /** Sends those of the run's events that the page has not had. Resolves to false if another task has begun. */
  async function sendNew(events: Iterable<StoredEvent> | AsyncIterable<StoredEvent>): Promise<boolean> {
    let index = 0;
    for await (const event of events) {
      if (index++ < sent) continue;
      if (startsTask(event)) return false;
      translator.pushStored(event);
      sent++;
    }
    return true;
  }

  let run: StoredRun | undefined = first;
  while (run && !gone.aborted) {
    const claimed = isAbandoned(run) ? await claim(chat, TAKEOVER_WAITS_MS) : undefined;
    try {
      // The run may have moved on between reading it and owning it.
      if (claimed) run = await claimed.read();
      if (!run || !(await sendNew(run.events))) break;
      if (claimed && isAbandoned(run)) return await relayChat(chat, claimed.resume(), page, run.events);
    } finally {
      await claimed?.release();
    }
    if (run.status !== 'running' && !isAbandoned(run)) return end(chat, run, page);
    const events = isRemote(agent)
      ? agent.follow(id, { signal: gone })
      : followRun(options.store, id, { signal: gone });
    if (!(await sendNew(events))) break;
    run = await readChat(options.store, id);
  }
  // The chat was deleted or has had another message, so this task ends as it stood.
  const latest = run && !gone.aborted ? await readChat(options.store, id) : undefined;
  const followed = latest && tasksOf(id, latest.events).find(({ replyId }) => replyId === task.replyId);
  translator.end({ ...supersededEnd(followed ?? task), waiting: [] });
}

async function end({ options }: Chat, run: StoredRun, { translator }: Page): Promise<void> {
  const status = run.status === 'running' || run.status === 'interrupted' ? 'aborted' : run.status;
  const waiting = status === 'waiting' ? await refer(unansweredOf(run), options) : [];
  translator.end({ status, limit: run.limit, waiting });
  if (run.error) throw new StopwiseError(run.error.code, run.error.message);
}
