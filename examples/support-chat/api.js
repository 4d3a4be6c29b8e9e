// The routes: one set for customers, and one for staff.
import { Hono } from 'hono';
import { basicAuth } from 'hono/basic-auth';
import { bodyLimit } from 'hono/body-limit';
import { getCookie } from 'hono/cookie';
import { csrf } from 'hono/csrf';
import { followRun, listRuns, readRun, sharedBudget, stopRun } from 'stopwise';
import { chatResponse, uiMessages } from 'stopwise/ui';
import { z } from 'zod';
import { customerMayDecide } from './agent.js';
import { customers } from './shop.js';

const STAFF_DECISION = z.object({
  runId: z.string().min(1),
  callId: z.string(),
  approved: z.boolean(),
  /** What was on the screen: the call's input, and the id of the customer's last message. */
  seen: z.object({ orderId: z.string(), cents: z.number() }),
  lastRead: z.string(),
});

const textOf = ({ parts }) => parts.map((part) => part.text ?? '').join('');
const holds = ({ parts }, callId) => parts.some((part) => part.toolCallId === callId);

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

export function api({ agent, store, shop, budgetUsd, staffPassword }) {
  const app = new Hono().use(csrf(), bodyLimit({ maxSize: 1_000_000 }));
  const budgetOf = (customerId) => sharedBudget(store, `customer/${customerId}`, { usd: budgetUsd });
  const withSpending = async (customer) => ({ ...customer, spentUsd: await budgetOf(customer.id).spent(), budgetUsd });
  const onBehalfOf = (customerId) => ({ deps: { shop, customerId }, budget: budgetOf(customerId) });
  const chatsOf = ({ id }, limit) => collect(listRuns(store, { metadata: { customerId: id }, limit }));

  // This stands in for your sign-in: it believes a cookie.
  const customerOf = (c) => customers.find(({ id }) => id === getCookie(c, 'customer')) ?? customers[0];
  // The browser chooses a chat's id, so the customer's goes in front of it. Nobody can name another's chat.
  const runIdOf = (c) => `${customerOf(c).id}/${c.req.param('chat')}`;
  const view = { canApprove: customerMayDecide };

  function answer(c, body) {
    const customerId = customerOf(c).id;
    return chatResponse(agent, body, {
      ...view,
      ...onBehalfOf(customerId),
      store,
      id: runIdOf(c),
      by: `customer ${customerId}`,
      metadata: { customerId, budgetUsd },
      // A reload does not cost a second request: the answer goes on, and the new page joins it.
      onDisconnect: 'continue',
    });
  }

  app.get('/me', async (c) => {
    // A request is sent only if its worst case fits, so a budget runs out a little before it is all spent.
    const [latest] = await chatsOf(customerOf(c), 1);
    const isAtLimit = latest?.status === 'limit' && latest.metadata.budgetUsd === budgetUsd;
    const isSpent = isAtLimit && (await readRun(store, latest.id)).limit === 'usd';
    return c.json({ ...(await withSpending(customerOf(c))), isSpent, customers });
  });

  app.get('/chats', async (c) => {
    async function summaryOf({ id, updatedAt, waiting }) {
      const [first] = await uiMessages(store, id);
      return first ? { id: id.split('/')[1], title: textOf(first), updatedAt, waiting } : [];
    }
    return c.json((await Promise.all((await chatsOf(customerOf(c), 20)).map(summaryOf))).flat());
  });

  const chat = '/chats/:chat{[\\w-]{1,64}}';
  app.get(chat, async (c) => c.json(await uiMessages(store, runIdOf(c), view)));
  app.post(chat, async (c) => answer(c, await c.req.json().catch(() => undefined)));
  app.get(`${chat}/stream`, (c) => answer(c, { trigger: 'resume-stream' }));

  app.post(`${chat}/stop`, async (c) => {
    const id = runIdOf(c);
    await stopRun(store, id);
    // The answer may have got as far as asking for a refund. Once it has ended, that request is withdrawn too.
    await collect(followRun(store, id));
    const [{ pending, stopped }, [reply]] = [await readRun(store, id), await uiMessages(store, id, { last: 1 })];
    const asked = pending.filter(({ callId, reason }) => reason === 'approval' && holds(reply, callId));
    for (const { callId } of asked) await (await answer(c, { trigger: 'withdraw', callId })).text();
    return c.json({ inTime: stopped === true || asked.length > 0 });
  });

  if (staffPassword) app.use('/staff/*', basicAuth({ username: 'staff', password: staffPassword }));

  /** The refunds of one chat that wait for staff, each with all that the customer has said there. */
  async function requestsIn(runId) {
    const [{ pending, metadata }, messages] = [await readRun(store, runId), await uiMessages(store, runId)];
    const customer = customers.find(({ id }) => id === metadata.customerId);
    const forStaff = pending.filter((call) => call.reason === 'approval' && !customerMayDecide(call));
    return Promise.all(
      forStaff.map(async (call) => {
        const askedAt = messages.findIndex((message) => holds(message, call.callId));
        const said = messages.flatMap((message, i) =>
          message.role === 'user' ? { id: message.id, text: textOf(message), isLater: i > askedAt } : [],
        );
        return { ...call, runId, customer, said, order: await shop.orderOf(customer.id, call.input.orderId) };
      }),
    );
  }

  app.get('/staff/desk', async (c) => {
    const requests = [];
    for await (const { id } of listRuns(store, { waiting: true })) requests.push(...(await requestsIn(id)));
    requests.sort((a, b) => a.since - b.since);
    return c.json({ requests, customers: await Promise.all(customers.map(withSpending)) });
  });

  app.post('/staff/decisions', async (c) => {
    const { data } = STAFF_DECISION.safeParse(await c.req.json().catch(() => undefined));
    if (!data) return c.text('Send runId, callId, approved, seen and lastRead.', 400);
    const { runId, callId, approved, seen, lastRead } = data;
    const tooLate = () =>
      c.json({ paid: false, words: 'Too late: this had been withdrawn or decided, or had expired.' });
    const request = (await requestsIn(runId)).find((each) => each.callId === callId);
    if (!request) return tooLate();
    if (request.said.at(-1).id !== lastRead) return c.text('The customer has written again. Read that first.', 409);

    const decisions = { [callId]: { type: approved ? 'approve' : 'deny', by: 'staff', seen } };
    const { ignored } = await agent.resume(runId, { ...onBehalfOf(request.customer.id), decisions, waitMs: 60_000 });
    if (ignored?.length) return tooLate();
    if (!approved) return c.json({ paid: false, words: 'Denied.' });
    // An approval only lets the refund run. Its result says whether it was paid.
    const { events } = await readRun(store, runId);
    const result = events.findLast((event) => event.callId === callId && 'isError' in event && !event.later);
    if (!result) return c.json({ paid: false, words: 'Approved, but not paid: the chat has been stopped.' });
    return c.json({ paid: !result.isError, words: result.isError ? `Not paid. ${result.content}` : 'Paid.' });
  });

  return app.onError((error, c) => {
    if (error.getResponse) return error.getResponse();
    if (error.code === 'run_not_found') return c.text('There is no such chat.', 404);
    if (error.code === 'run_busy') return c.text('That chat is being answered. Try again in a moment.', 409);
    console.error(error);
    return c.text('Something went wrong.', 500);
  });
}
