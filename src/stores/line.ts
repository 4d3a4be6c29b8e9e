/**
 * Turns any string into one line of valid Unicode with no NUL, which files and databases keep unchanged.
 * A JSON object is such a line already, so the usual entry is stored as it is and never escaped twice.
 */
export function toLine(text: string): string {
  const plain = !text.startsWith('"') && !text.includes('\n') && !text.includes('\0') && text.isWellFormed();
  return plain ? text : JSON.stringify(text);
}

export function fromLine(line: string): string {
  return line.startsWith('"') ? JSON.parse(line) : line;
}
