// What both pages use.
import { useCallback, useEffect, useState } from 'react';

export const dollars = (usd, digits = 2) =>
  usd.toLocaleString('en-US', { style: 'currency', currency: 'USD', maximumFractionDigits: digits });

export const when = (ms) => new Date(ms).toLocaleString([], { dateStyle: 'medium', timeStyle: 'short' });

/** `fetch`, with errors that a person can read: the server's own words, or that it could not be reached. */
export async function plainFetch(url, init) {
  const response = await fetch(url, init).catch((error) => {
    throw error.name === 'AbortError' ? error : new Error('We could not be reached. Check your connection.');
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

/** A GET, or a POST when there is a body. */
export async function request(path, body) {
  const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  const response = await plainFetch(`/api${path}`, body && post);
  return response.headers.get('content-type').includes('json') ? response.json() : response.text();
}

/** What the server has at `path`, asked for again every `everyMs` if that is given. */
export function useResource(path, everyMs) {
  const [state, setState] = useState({});
  const refresh = useCallback(
    () =>
      request(path).then(
        (data) => setState({ data }),
        (error) => setState(({ data }) => ({ data, error })),
      ),
    [path],
  );
  useEffect(() => {
    refresh();
    const timer = everyMs && setInterval(refresh, everyMs);
    return () => clearInterval(timer);
  }, [refresh, everyMs]);
  return { ...state, refresh };
}

export function Header({ title, children }) {
  return (
    <header>
      <span className="logo" aria-hidden="true">
        C
      </span>
      <h1>
        Copperpot <small>{title}</small>
      </h1>
      {children}
    </header>
  );
}

export function Budget({ spentUsd, budgetUsd }) {
  return (
    <label className="budget">
      <meter value={spentUsd} max={budgetUsd} />
      {dollars(spentUsd, 4)} of {dollars(budgetUsd, 4)}
    </label>
  );
}

export function Problem({ children }) {
  return (
    <div className="note problem" role="alert">
      {children}
    </div>
  );
}
