// The shop's own data. A real one has a database here; these refunds are forgotten when the server stops.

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

export const ordersOf = (customerId) => orders.filter((order) => order.customerId === customerId);

export const orderOf = (customerId, orderId) => ordersOf(customerId).find(({ id }) => id === orderId);

/** Returns why the refund cannot be paid, or nothing once it has been. */
export function payRefund(customerId, orderId, cents) {
  const order = orderOf(customerId, orderId);
  if (!order) return 'This customer has no such order.';
  if (order.status === 'Refunded') return 'This order has been refunded already.';
  if (cents > order.cents) return 'That is more than the order cost.';
  order.status = 'Refunded';
  console.log(`Refunded ${cents} cents on ${order.id}.`);
  return undefined;
}
