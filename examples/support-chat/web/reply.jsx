// One reply of the assistant, part by part.
import { dollars } from './shared.jsx';

const dataOf = (parts, type, id) => parts.find((part) => part.type === type && part.id === id)?.data;

export const outcomeOf = (message) => dataOf(message.parts, 'data-outcome', 'outcome');

/** A step that holds `data-retry` was discarded, and sent again. */
function standing(parts) {
  const steps = [[]];
  for (const part of parts) {
    if (part.type === 'step-start') steps.push([]);
    steps.at(-1).push(part);
  }
  return steps.filter((step) => !step.some(({ type }) => type === 'data-retry')).flat();
}

/** Only the last reply is `open`: a new message has declined whatever an earlier one asked of the customer. */
export function Reply({ message, chat, open, busy, isSpent }) {
  const { parts } = message;
  const outcome = outcomeOf(message);

  function show(part) {
    const id = part.toolCallId;
    const props = { part, chat, open, busy, isSpent };
    switch (part.type) {
      case 'text':
        return <p>{part.text}</p>;
      case 'source-document':
        return <cite>{part.title}</cite>;
      case 'tool-list_orders':
        return <Orders orders={dataOf(parts, 'data-result', id)?.data} />;
      case 'tool-refund':
        return part.state !== 'input-streaming' && <Refund {...props} referred={outcome?.referred?.includes(id)} />;
      case 'tool-choose_pickup':
        return <Pickup {...props} slots={dataOf(parts, 'data-deferred', id)?.data.slots} />;
      case 'data-earlier-write':
        return part.data.output && <EarlierRefund {...part.data} />;
      case 'data-ignored':
        return <div className="note">That had been decided already, so your answer changed nothing.</div>;
      default:
        return null;
    }
  }

  return (
    <article className="reply">
      {standing(parts).map((part, i) => (
        <div key={i}>{show(part)}</div>
      ))}
      {outcome && <Ending {...outcome} />}
    </article>
  );
}

function Orders({ orders }) {
  if (!orders) return null;
  return (
    <ul className="card rows" aria-label="Your orders">
      {orders.map(({ id, item, cents, status }) => (
        <li key={id}>
          <span>
            <strong>{item}</strong>
            <small>
              {id} · {status}
            </small>
          </span>
          <span className="price">{dollars(cents / 100)}</span>
        </li>
      ))}
    </ul>
  );
}

/** An edit takes a message away, but not the money that it paid. */
function EarlierRefund({ input, output }) {
  return (
    <section className="card" aria-label="Earlier refund">
      <div className="row">
        {' '}
        <span>
          <strong className="price">{dollars(output.refundedCents / 100)}</strong>
          <small>Refund · {input.orderId} · paid before you changed this</small>
        </span>
        <span className="badge good">Refunded</span>
      </div>{' '}
    </section>
  );
}

function Refund({ part, chat, open, busy, referred }) {
  const { state, input, output, approval } = part;
  const decide = (approved) => chat.addToolApprovalResponse({ id: approval.id, approved });
  const asks = open && state === 'approval-requested';
  const waits = referred && state === 'output-error';
  const [tone, label] = badgeOf();

  function badgeOf() {
    if (state === 'output-available') return ['good', 'Refunded'];
    if (waits) return ['wait', 'Waiting for staff'];
    if (asks) return ['wait', 'Please confirm'];
    return open && !state.startsWith('output-') ? ['', 'Working'] : ['', 'Not paid'];
  }

  return (
    <section className="card" aria-label="Refund">
      <div className="row">
        <span>
          <strong className="price">{dollars((output?.refundedCents ?? input?.cents ?? 0) / 100)}</strong>
          <small>Refund · {input?.orderId}</small>
        </span>
        <span className={`badge ${tone}`}>{label}</span>
      </div>
      {asks && (
        <div className="choices">
          <button type="button" disabled={busy} onClick={() => decide(false)}>
            No, thanks
          </button>
          <button type="button" disabled={busy} className="primary" onClick={() => decide(true)}>
            Confirm
          </button>
        </div>
      )}
      {waits && (
        <button type="button" disabled={busy} onClick={() => chat.withdraw(part.toolCallId)}>
          Cancel this refund
        </button>
      )}
    </section>
  );
}

function Pickup({ part, chat, open, busy, isSpent, slots }) {
  if (!slots) return null;
  const choose = (output) => chat.addToolOutput({ tool: 'choose_pickup', toolCallId: part.toolCallId, output });
  return (
    <fieldset
      className="slots"
      aria-label="Times"
      disabled={busy || isSpent || !open || part.state !== 'input-available'}
    >
      {slots.map((slot) => (
        <button key={slot} type="button" aria-pressed={part.output === slot} onClick={() => choose(slot)}>
          {slot}
        </button>
      ))}
    </fieldset>
  );
}

function Ending({ status, stopped, unknown }) {
  if (stopped) return <div className="note">This answer was stopped.</div>;
  if (unknown) return <div className="note">We are checking whether that went through.</div>;
  return ['limit', 'truncated', 'refused'].includes(status) && <div className="note">I could not finish that.</div>;
}
