// The customer's page.
import { useChat } from '@ai-sdk/react';
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
} from 'ai';
import { useEffect, useRef, useState } from 'react';
import { outcomeOf, Reply } from './reply.jsx';
import { Budget, Header, Problem, request, useResource } from './shared.jsx';

const STAFF_POLL_MS = 1000;

const SUGGESTIONS = {
  ann: ['Refund my mug', 'Refund my espresso machine'],
  ben: ['Refund my apron', 'Refund my cast iron pot'],
  all: ['What is your returns policy?', 'Collect a return'],
};

const transport = new DefaultChatTransport({
  // The server has the conversation, so it needs only the message that is new or has been answered.
  prepareSendMessagesRequest: ({ id, messages, trigger, messageId }) => ({
    api: `/api/chats/${id}`,
    body: { trigger, messageId, message: messages.find((each) => each.id === messageId) ?? messages.at(-1) },
  }),
  prepareReconnectToStreamRequest: ({ id }) => ({ api: `/api/chats/${id}/stream` }),
});

export function ChatPage({ id }) {
  const me = useResource('/me');
  const stored = useResource(`/chats/${id}`);

  function switchCustomer({ target }) {
    // biome-ignore lint/suspicious/noDocumentCookie: This stands in for a sign-in, and must work in every browser.
    document.cookie = `customer=${target.value}; samesite=strict`;
    location.assign('/');
  }

  return (
    <>
      <Header title="Support">
        {me.data && (
          <select aria-label="Signed in as" value={me.data.id} onChange={switchCustomer}>
            {me.data.customers.map(({ id, name }) => (
              <option key={id} value={id}>
                {name}
              </option>
            ))}
          </select>
        )}
        <a className="button" href="/">
          New chat
        </a>
      </Header>
      {me.data && stored.data && <Chat id={id} stored={stored.data} me={me.data} onSpend={me.refresh} />}
      {(stored.error ?? me.error) && <Problem>The chat could not be reached. Please reload the page.</Problem>}
    </>
  );
}

function Chat({ id, stored, me, onSpend }) {
  const chat = useChat({
    id,
    messages: stored,
    transport,
    resume: true,
    sendAutomaticallyWhen: (chat) =>
      lastAssistantMessageIsCompleteWithApprovalResponses(chat) || lastAssistantMessageIsCompleteWithToolCalls(chat),
    onFinish: onSpend,
  });
  const { messages, status, error, sendMessage, regenerate, setMessages } = chat;
  const [draft, setDraft] = useState({ text: '' });
  const field = useRef(null);
  const busy = status === 'submitted' || status === 'streaming';
  const waitsForStaff = !busy && outcomeOf(messages.at(-1))?.referred !== undefined;

  useEffect(() => {
    if (!waitsForStaff) return;
    let current = true;
    const timer = setInterval(async () => {
      const latest = await request(`/chats/${id}`).catch(() => undefined);
      if (current && latest) setMessages(latest);
    }, STAFF_POLL_MS);
    return () => {
      current = false;
      clearInterval(timer);
      onSpend();
    };
  }, [waitsForStaff, id, setMessages, onSpend]);

  function submit(event) {
    event.preventDefault();
    if (busy || !draft.text.trim()) return;
    sendMessage(draft);
    setDraft({ text: '' });
  }

  function edit(message) {
    setDraft({ text: textOf(message), messageId: message.id });
    field.current.focus();
  }

  // The response ends by itself once the run has stopped, so a write that is under way still shows its result.
  const stop = () => request(`/chats/${id}/stop`, {}).catch(chat.stop);

  return (
    <>
      <main className="scroller">
        <div className="messages" role="log">
          {messages.length === 0 && <Welcome me={me} onPick={(text) => sendMessage({ text })} />}
          {messages.map((message) =>
            message.role === 'user' ? (
              <article key={message.id} className="said">
                <p>{textOf(message)}</p>
                <button type="button" className="quiet" disabled={busy} onClick={() => edit(message)}>
                  Edit
                </button>
              </article>
            ) : (
              <Reply key={message.id} message={message} chat={chat} open={message === messages.at(-1)} busy={busy} />
            ),
          )}
          {busy && <span className="typing" role="status" aria-label="Answering" />}
          {error && <Problem>{error.message}</Problem>}
          {!busy && !waitsForStaff && messages.length > 0 && (
            <button type="button" className="quiet again" onClick={() => regenerate()}>
              {error ? 'Try again' : 'Answer again'}
            </button>
          )}
        </div>
      </main>
      <footer>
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
            value={draft.text}
            onChange={({ target }) => setDraft({ ...draft, text: target.value })}
          />
          {busy ? (
            <button key="stop" type="button" onClick={stop}>
              Stop
            </button>
          ) : (
            <button key="send" type="submit" className="primary">
              Send
            </button>
          )}
        </form>
        <div className="small-print">
          <Budget {...me} />
          <a href="/staff" target="staff">
            Staff desk
          </a>
        </div>
      </footer>
    </>
  );
}

const textOf = ({ parts }) => parts.map((part) => part.text ?? '').join('');

function Welcome({ me, onPick }) {
  return (
    <section className="welcome">
      <h2>Hello, {me.name}.</h2>
      <p>How can we help today?</p>
      {[...SUGGESTIONS[me.id], ...SUGGESTIONS.all].map((text) => (
        <button key={text} type="button" onClick={() => onPick(text)}>
          {text}
        </button>
      ))}
    </section>
  );
}
