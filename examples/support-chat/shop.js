// The shop's own data. A real one has all of it in its database.
import { link, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

export const customers = [
  { id: 'ann', name: 'Ann' },
  { id: 'ben', name: 'Ben' },
];

const orders = [
  { id: 'A-1041', customerId: 'ann', item: 'Stoneware mug', cents: 1800, status: 'Delivered' },
  { id: 'A-1042', customerId: 'ann', item: 'Espresso machine', cents: 24900, status: 'Delivered' },
  { id: 'A-1043', customerId: 'ann', item: 'Copper kettle', cents: 7900, status: 'On its way' },
  { id: 'B-2210', customerId: 'ben', item: 'Linen apron', cents: 3400, status: 'Delivered' },
  { id: 'B-2211', customerId: 'ben', item: 'Cast iron pot', cents: 13500, status: 'Delivered' },
];

export const RETURNS_POLICY = [
  'You can return anything within 30 days of delivery, and we collect it for free.',
  'Refunds up to $50 are paid as soon as you confirm them. A member of staff checks larger ones.',
  'The money goes back to the card that you paid with, and arrives within five working days.',
];

export const PICKUP_SLOTS = ['Tomorrow, 9 to 12', 'Tomorrow, 2 to 5', 'Saturday, 9 to 12'];

/** `refunds` remembers which call refunded each order, and takes only the first, from any server. */
export function shopOn(refunds) {
  const withStatus = async (order) => ((await refunds.paidBy(order.id)) ? { ...order, status: 'Refunded' } : order);
  const ordersOf = (customerId) => Promise.all(orders.filter((each) => each.customerId === customerId).map(withStatus));
  const orderOf = async (customerId, orderId) => (await ordersOf(customerId)).find(({ id }) => id === orderId);

  /** Throws why the refund cannot be paid. A repeat with the same `callId` succeeds, and pays nothing. */
  async function payRefund(customerId, { orderId, cents }, callId) {
    const order = await orderOf(customerId, orderId);
    if (!order) throw new Error('This customer has no such order.');
    if (cents > order.cents) throw new Error('That is more than the order cost.');
    if (await refunds.add(order.id, callId)) console.log(`Refunded ${cents} cents on ${order.id}.`);
    else if ((await refunds.paidBy(order.id)) !== callId) throw new Error('This order has been refunded already.');
  }

  return { ordersOf, orderOf, payRefund };
}

export async function refundsInFiles(dir) {
  await mkdir(dir, { recursive: true });
  const unless = (code) => (error) => (error.code === code ? false : Promise.reject(error));
  return {
    paidBy: (orderId) => readFile(join(dir, orderId), 'utf8').catch(unless('ENOENT')),
    async add(orderId, callId) {
      // A link appears whole or not at all, and fails if the name is taken.
      const draft = join(dir, crypto.randomUUID());
      await writeFile(draft, callId);
      return link(draft, join(dir, orderId))
        .then(() => true, unless('EEXIST'))
        .finally(() => rm(draft));
    },
  };
}

export async function refundsInPostgres(pool) {
  // The lock lets several servers start at once.
  await pool.query(`select pg_advisory_xact_lock(hashtext('shop_refunds'));
    create table if not exists shop_refunds (order_id text primary key, call_id text not null)`);
  const first = async (sql, ...values) => (await pool.query(sql, values)).rows[0]?.call_id;
  return {
    paidBy: (orderId) => first('select call_id from shop_refunds where order_id = $1', orderId),
    add: (orderId, callId) =>
      first('insert into shop_refunds values ($1, $2) on conflict do nothing returning call_id', orderId, callId),
  };
}
