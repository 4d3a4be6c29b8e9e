// The staff's page: the refunds that wait for them, and what each customer's chats have cost.
import { useState } from 'react';
import { Budget, dollars, Header, Problem, request, useResource, when } from './shared.jsx';

const POLL_MS = 1000;

export function StaffPage() {
  const { data, error, refresh } = useResource('/staff/desk', POLL_MS);
  const waiting = data?.requests ?? [];
  // An approval moves money, so nothing moves under the pointer: a card stays until a reload, and new ones go last.
  const [cards, setCards] = useState([]);
  const latestOf = (card) => waiting.find(({ runId, callId }) => runId === card.runId && callId === card.callId);
  const fresh = waiting.filter((each) => !cards.some((card) => latestOf(card) === each));
  if (fresh.length > 0) setCards([...cards, ...fresh]);

  return (
    <>
      <Header title="Staff desk" />
      <main className="desk">
        <h2>Refunds</h2>
        {data && <p className="empty">{waiting.length === 0 ? 'Nothing is waiting.' : `${waiting.length} waiting.`}</p>}
        {cards.map((card) => (
          <Request key={`${card.runId} ${card.callId}`} first={card} latest={latestOf(card)} onDecided={refresh} />
        ))}
        <h2>Chat budgets</h2>
        <ul className="card rows">
          {data?.customers.map((customer) => (
            <li key={customer.id}>
              <strong>{customer.name}</strong>
              <Budget {...customer} />
            </li>
          ))}
        </ul>
      </main>
      {error && <Problem>{error.message}</Problem>}
    </>
  );
}

/** `latest` is absent once the request no longer waits. */
function Request({ first, latest, onDecided }) {
  const { runId, callId, customer, order, input, said, expiresAt } = latest ?? first;
  const [verdict, setVerdict] = useState({});
  const later = said.filter(({ isLater }) => isLater).length;
  const isOpen = latest && !verdict.isSending && !('paid' in verdict);

  async function decide(approved) {
    setVerdict({ isSending: true, words: 'Sending…' });
    const body = { runId, callId, approved, seen: input, lastRead: said.at(-1).id };
    setVerdict(await request('/staff/decisions', body).catch(({ message }) => ({ words: message })));
    onDecided();
  }

  function warning() {
    if (!latest) return 'This no longer waits. It was withdrawn or decided elsewhere, or it expired.';
    if (!order) return 'This customer has no such order.';
    if (order.status === 'Refunded') return 'This order has been refunded already.';
    return later > 0 && `${customer.name} has written ${later === 1 ? 'once' : `${later} times`} since asking.`;
  }

  return (
    <section className="card request" aria-label={`Refund of ${input.orderId} for ${customer.name}`}>
      <div>
        <strong>
          Refund <span className="price">{dollars(input.cents / 100)}</span> to {customer.name}
        </strong>
        <small>{order && `${order.item}, bought for ${dollars(order.cents / 100)}`}</small>
        <small>
          {input.orderId} · expires {when(expiresAt)}
        </small>
      </div>
      <div className="complaint">
        {said.map(({ id, text, isLater }) => (
          <blockquote key={id}>
            {isLater && <small>After asking</small>}
            {text}
          </blockquote>
        ))}
      </div>
      <div className="choices">
        <button type="button" disabled={!isOpen} onClick={() => decide(false)}>
          Deny
        </button>
        <button type="button" disabled={!isOpen} className="primary" onClick={() => decide(true)}>
          Approve
        </button>
      </div>
      <p className={`verdict ${verdict.paid ? 'good' : 'wait'}`} role="status">
        {verdict.words ?? warning()}
      </p>
    </section>
  );
}
