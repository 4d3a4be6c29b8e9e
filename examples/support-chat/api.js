// The routes: one set for customers, and one for staff.
import { Hono } from 'hono';
import { basicAuth } from 'hono/basic-auth';
import { bodyLimit } from 'hono/body-limit';
import { getCookie } from 'hono/cookie';
import { csrf } from 'hono/csrf';
import { listRuns, readRun, sharedBudget, stopRun } from 'stopwise';
import { chatResponse, uiMessages } from 'stopwise/ui';
import { z } from 'zod';
import { customerMayDecide } from './agent.js';
import { customers, orderOf } from './shop.js';

const STAFF_DECISION = z.object({ runId: z.string().min(1), callId: z.string(), approved: z.boolean() });

export function api({ agent, store, budgetUsd, staffPassword }) {
  const app = new Hono().use(csrf(), bodyLimit({ maxSize: 1_000_000 }));
  const budgetOf = (customerId) => sharedBudget(store, `customer/${customerId}`, { usd: budgetUsd });
  const withSpending = async (customer) => ({ ...customer, spentUsd: await budgetOf(customer.id).spent(), budgetUsd });
  const onBehalfOf = (customerId) => ({ deps: { customerId }, budget: budgetOf(customerId) });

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
      metadata: { customerId },
      rewind: true,
      resendLast: true,
      // A reload does not cost a second request: the answer goes on, and the new page joins it.
      onDisconnect: 'continue',
    });
  }

  const chat = '/chats/:chat{[\\w-]{1,64}}';
  app.get('/me', async (c) => c.json({ ...(await withSpending(customerOf(c))), customers }));
  app.get(chat, async (c) => c.json(await uiMessages(store, runIdOf(c), view)));
  app.post(chat, async (c) => answer(c, await c.req.json().catch(() => undefined)));
  app.get(`${chat}/stream`, (c) => answer(c, { trigger: 'resume-stream' }));
  app.post(`${chat}/stop`, async (c) => {
    await stopRun(store, runIdOf(c));
    return c.body(null, 204);
  });

  if (staffPassword) app.use('/staff/*', basicAuth({ username: 'staff', password: staffPassword }));

  app.get('/staff/desk', async (c) => {
    const approvals = [];
    for await (const { id } of listRuns(store, { status: 'waiting' })) {
      const { pending, task, metadata, updatedAt } = await readRun(store, id);
      const customer = customers.find(({ id }) => id === metadata.customerId);
      for (const call of pending.filter((call) => call.reason === 'approval' && !customerMayDecide(call))) {
        const order = orderOf(customer.id, call.input.orderId);
        approvals.push({ ...call, runId: id, customer, order, message: task, since: updatedAt });
      }
    }
    return c.json({ approvals, customers: await Promise.all(customers.map(withSpending)) });
  });

  app.post('/staff/decisions', async (c) => {
    const { data } = STAFF_DECISION.safeParse(await c.req.json().catch(() => undefined));
    if (!data) return c.text('Send a runId, a callId and whether it is approved.', 400);
    const { metadata, pending } = await readRun(store, data.runId);
    const tooLate = () => c.text('That request no longer waits for a decision.', 409);
    // To resume a chat that has moved on would restart an answer that the customer may have stopped.
    if (!pending.some(({ callId }) => callId === data.callId)) return tooLate();
    const decisions = { [data.callId]: { type: data.approved ? 'approve' : 'deny', by: 'staff' } };
    const { ignored } = await agent.resume(data.runId, { ...onBehalfOf(metadata.customerId), decisions });
    return ignored ? tooLate() : c.body(null, 204);
  });

  return app.onError((error, c) => {
    if (error.getResponse) return error.getResponse();
    if (error.code === 'run_not_found') return c.text('There is no such chat.', 404);
    if (error.code === 'run_busy') return c.text('That chat is being answered. Try again in a moment.', 409);
    console.error(error);
    return c.text('Something went wrong.', 500);
  });
}
