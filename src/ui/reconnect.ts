// A page that has loaded, and asks for the answer that is under way.
import { StopwiseError } from '../errors.js';
import type { StoredRun } from '../run/read.js';
import { type Chat, claim } from './claim.js';
import { type Page, relay, respond } from './response.js';
import { readChat, type Task, tasksOf } from './tasks.js';
import { refer, unansweredOf } from './waiting.js';

/** `undefined` when nothing is under way. */
export async function reconnect(chat: Chat): Promise<Response | undefined> {
  const run = await readChat(chat.options.store, chat.id);
  const task = run && tasksOf(chat.id, run.events).at(-1);
  if (!run || !task || !(run.status === 'running' || run.status === 'waiting' || isAbandoned(run))) return undefined;
  return respond(chat.options, { messageId: task.replyId }, (page) => join(chat, run, task, page));
}

/** Whether the task was left unfinished, and not because someone pressed Stop. */
const isAbandoned = (run: StoredRun): boolean =>
  (run.status === 'aborted' || run.status === 'interrupted') && !(run as { stopped?: boolean }).stopped;

/** Follows the task while another response runs it, and takes it over if that one leaves it unfinished. */
async function join(chat: Chat, first: StoredRun, task: Task, page: Page): Promise<void> {
  const { id, options } = chat;
  const { translator, gone } = page;
  let sent = first.events.length;
  translator.catchUp(task.events);

  /** Sends the events that the page has not had. Returns false if another task has begun. */
  function sendNew({ events }: Pick<StoredRun, 'events'>): boolean {
    for (const event of events.slice(sent)) {
      if (event.type === 'input' && event.from === 'task' && !event.parentCallId) return false;
      translator.pushStored(event);
      sent++;
    }
    return true;
  }

  for (let run: StoredRun | undefined = first; !gone.aborted; run = await readChat(options.store, id)) {
    const claimed = run && isAbandoned(run) ? await claim(chat, []) : undefined;
    try {
      // The run may have moved on between reading it and owning it.
      if (claimed) run = await claimed.read();
      if (!run || !sendNew(run)) return translator.end({ status: 'aborted', waiting: [] });
      if (claimed && isAbandoned(run)) return await relay(claimed.resume(), page, options);
    } finally {
      await claimed?.release();
    }
    if (run.status !== 'running' && !isAbandoned(run)) return end(chat, run, page);
    await new Promise((wake) => setTimeout(wake, 100));
  }
}

async function end({ options }: Chat, run: StoredRun, { translator }: Page): Promise<void> {
  const status = run.status === 'running' || run.status === 'interrupted' ? 'aborted' : run.status;
  const waiting = status === 'waiting' ? await refer(unansweredOf(run), options) : [];
  translator.end({ status, limit: run.limit, waiting });
  if (run.error) throw new StopwiseError(run.error.code, run.error.message);
}
