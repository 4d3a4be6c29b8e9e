// The staff's page: the refunds that wait for them, and what each customer's chats have cost.
import { useState } from 'react';
import { Budget, dollars, Header, Problem, request, useResource } from './shared.jsx';

const POLL_MS = 1000;

export function StaffPage() {
  const { data, error, refresh } = useResource('/staff/desk', POLL_MS);
  const [problem, setProblem] = useState();

  async function decide({ runId, callId }, approved) {
    setProblem(undefined);
    await request('/staff/decisions', { runId, callId, approved }).catch(setProblem);
    await refresh();
  }

  return (
    <>
      <Header title="Staff desk" />
      <main className="desk">
        {(problem ?? error) && <Problem>{(problem ?? error).message}</Problem>}
        <h2>Waiting for you</h2>
        {data?.approvals.length === 0 && <p className="card empty">Nothing is waiting.</p>}
        {data?.approvals.map((approval) => (
          <Approval key={approval.callId} {...approval} onDecide={(approved) => decide(approval, approved)} />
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
    </>
  );
}

function Approval({ customer, order, input, message, since, onDecide }) {
  const [sending, setSending] = useState(false);
  async function decide(approved) {
    setSending(true);
    await onDecide(approved);
    setSending(false);
  }
  return (
    <section className="card" aria-label={`Refund for ${customer.name}`}>
      <div>
        <strong>
          Refund {dollars(input.cents / 100)} to {customer.name}
        </strong>
        <small>{order ? `${order.item}, bought for ${dollars(order.cents / 100)}` : 'No such order'}</small>
        <small>
          {input.orderId} · asked at {new Date(since).toLocaleTimeString([], { timeStyle: 'short' })}
        </small>
      </div>
      <blockquote>{message}</blockquote>
      <div className="choices">
        <button type="button" disabled={sending} onClick={() => decide(false)}>
          Deny
        </button>
        <button type="button" disabled={sending} className="primary" onClick={() => decide(true)}>
          Approve
        </button>
      </div>
    </section>
  );
}
