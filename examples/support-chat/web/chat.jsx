// The customer's page.
import { useRef, useState } from 'react';
import { Reply } from './reply.jsx';
import { Budget, Header, Problem, useResource } from './shared.jsx';
import { useSupportChat } from './use-support-chat.js';

const SUGGESTIONS = {
  ann: ['Refund my mug', 'Refund my espresso machine'],
  ben: ['Refund my apron', 'Refund my cast iron pot'],
  all: ['What is your returns policy?', 'Collect a return'],
};

export function ChatPage({ id }) {
  const me = useResource('/me');
  const stored = useResource(`/chats/${id}`);
  const problem = stored.error ?? me.error;
  return (
    <>
      <Header title="Support">
        <a className="button" href="/chats">
          Chats
        </a>
        <a className="button" href="/">
          New chat
        </a>
      </Header>
      {me.data && stored.data ? (
        <Chat id={id} stored={stored.data} me={me.data} onSpend={me.refresh} />
      ) : (
        problem && <Problem>{problem.message} Then reload this page.</Problem>
      )}
    </>
  );
}

function Chat({ id, stored, me, onSpend }) {
  const chat = useSupportChat({ id, stored, onSpend });
  const { messages, error, busy, notice } = chat;
  const [draft, setDraft] = useState({ text: '' });
  const field = useRef(null);
  const isSpent = me.isSpent || chat.hitLimit;
  const canSend = !busy && !isSpent;

  async function send(message) {
    setDraft({ text: '' });
    if (!(await chat.send(message)))
      setDraft((typed) => ({ ...message, text: `${message.text} ${typed.text}`.trim() }));
  }

  function submit(event) {
    event.preventDefault();
    if (canSend && draft.text.trim()) send(draft);
  }

  function edit(message) {
    setDraft({ text: textOf(message), messageId: message.id });
    field.current.focus();
  }

  return (
    <>
      <main className="scroller">
        <div className="messages" role="log">
          {messages.length === 0 && <Welcome me={me} disabled={!canSend} onPick={(text) => send({ text })} />}
          {messages.map((message) =>
            message.role === 'user' ? (
              <article key={message.id} className="said">
                <p>{textOf(message)}</p>
                <button type="button" className="quiet" disabled={!canSend} onClick={() => edit(message)}>
                  Edit
                </button>
              </article>
            ) : (
              <Reply key={message.id} {...{ message, chat, busy, isSpent }} open={message === messages.at(-1)} />
            ),
          )}
          {chat.isWorking && <span className="typing" role="status" aria-label="Answering" />}
          {error && <Problem>{error instanceof TypeError ? 'The connection was lost.' : error.message}</Problem>}
          {canSend && messages.length > 0 && (error || !chat.waitsForStaff) && (
            <button
              type="button"
              className="quiet again"
              onClick={() => (error ? chat.sendMessage() : chat.answerAgain())}
            >
              {error ? 'Try again' : 'Answer again'}
            </button>
          )}
        </div>
      </main>
      <footer>
        {notice && <Problem>{notice}</Problem>}
        {isSpent && (
          <div className="note">Too little of your chat allowance is left for another answer. Please write to us.</div>
        )}
        {draft.messageId && (
          <p className="editing">
            Editing an earlier message
            <button type="button" className="quiet" onClick={() => setDraft({ text: '' })}>
              Cancel
            </button>
          </p>
        )}
        <form onSubmit={submit}>
          <input
            ref={field}
            aria-label="Message"
            placeholder="Write a message"
            autoComplete="off"
            disabled={isSpent}
            value={draft.text}
            onChange={({ target }) => setDraft({ ...draft, text: target.value })}
          />
          {/* Stop never takes the place of Send, where the second click of a double click would land. */}
          {chat.isAnswering && (
            <button type="button" onClick={chat.stop}>
              Stop
            </button>
          )}
          <button type="submit" className="primary" disabled={!canSend}>
            Send
          </button>
        </form>
        <div className="small-print">
          <SignIn {...me} />
          <Budget {...me} />
          <a href="/staff" target="staff">
            Staff desk
          </a>
        </div>
      </footer>
    </>
  );
}

function SignIn({ id, customers }) {
  function switchCustomer({ target }) {
    // biome-ignore lint/suspicious/noDocumentCookie: This stands in for a sign-in, and must work in every browser.
    document.cookie = `customer=${target.value}; samesite=strict`;
    location.assign('/');
  }

  return (
    <select aria-label="Signed in as" value={id} onChange={switchCustomer}>
      {customers.map(({ id, name }) => (
        <option key={id} value={id}>
          {name}
        </option>
      ))}
    </select>
  );
}

const textOf = ({ parts }) => parts.map((part) => part.text ?? '').join('');

function Welcome({ me, disabled, onPick }) {
  return (
    <section className="welcome">
      <h2>Hello, {me.name}.</h2>
      <p>How can we help today?</p>
      {[...SUGGESTIONS[me.id], ...SUGGESTIONS.all].map((text) => (
        <button key={text} type="button" disabled={disabled} onClick={() => onPick(text)}>
          {text}
        </button>
      ))}
    </section>
  );
}
