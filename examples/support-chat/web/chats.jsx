// The customer's earlier chats.
import { Header, Problem, useResource, when } from './shared.jsx';

export function ChatsPage() {
  const { data: chats, error } = useResource('/chats');
  return (
    <>
      <Header title="Your chats">
        <a className="button" href="/">
          New chat
        </a>
      </Header>
      <main>
        {error && <Problem>{error.message}</Problem>}
        {chats?.length === 0 && <p className="card empty">You have no chats yet. Start one with New chat.</p>}
        {chats?.length > 0 && (
          <ul className="card rows">
            {chats.map(({ id, title, updatedAt, waiting }) => (
              <li key={id}>
                <a href={`/?chat=${id}`}>
                  <strong className="line">{title}</strong>
                  <small>{when(updatedAt)}</small>
                </a>
                {waiting > 0 && <span className="badge wait">Waiting</span>}
              </li>
            ))}
          </ul>
        )}
      </main>
    </>
  );
}
