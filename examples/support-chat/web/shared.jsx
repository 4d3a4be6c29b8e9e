// What both pages use.
import { useCallback, useEffect, useState } from 'react';

export const dollars = (usd, digits = 2) =>
  usd.toLocaleString('en-US', { style: 'currency', currency: 'USD', minimumFractionDigits: digits });

/** A GET, or a POST when there is a body. It throws the server's own words. */
export async function request(path, body) {
  const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  const response = await fetch(`/api${path}`, body && post);
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? undefined : response.json();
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
      {dollars(spentUsd, 3)} of {dollars(budgetUsd)}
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
