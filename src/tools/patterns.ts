// JSON Schema's patterns are JavaScript's regular expressions. The validator compiles them with the `u` flag, which
// rejects spellings that are common in real schemas, such as `\:` and `[\w-.]`.

/** An escape, a whole character class, a whole quantifier in braces, or a bracket that is none of those. */
const TOKEN = /\\[pPu]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\{\d+(?:,\d*)?\}|[{}\]]/gs;
const IN_CLASS = /\\[dDsSwW]-|-\\[dDsSwW]|\\./gs;

/** A pattern with the same meaning that compiles with the `u` flag, or `undefined` if there is none. */
export function unicodePattern(pattern: string): string | undefined {
  if (compiles(pattern)) return pattern;
  const respelled = pattern.replace(TOKEN, (token) => {
    if (token.startsWith('[')) return token.replace(IN_CLASS, respellInClass);
    return token.length === 1 ? literal(token) : respellEscape(token);
  });
  return compiles(respelled) ? respelled : undefined;
}

/** A hyphen beside `\w` cannot be a range, so it stands for itself. */
function respellInClass(token: string): string {
  return token.length === 3 ? token.replace('-', literal('-')) : respellEscape(token);
}

/** An escaped letter is left to fail, since it may mean something in another language, as Python's `\A` does. */
function respellEscape(token: string): string {
  return /^\\[^a-zA-Z\d]$/.test(token) ? literal(token.slice(1)) : token;
}

const literal = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;

function compiles(pattern: string): boolean {
  try {
    return Boolean(new RegExp(pattern, 'u'));
  } catch {
    return false;
  }
}
