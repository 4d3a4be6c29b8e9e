// V8 reads a function twice: to find its end as the file loads, and to compile it at its first call. A `function` in
// parentheses is compiled as it is first read. So the build writes in that way the functions that every run calls.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parse } from 'acorn';
import { simple } from 'acorn-walk';
import MagicString from 'magic-string';

/** An arrow takes these from the code around it, and a `function` would have its own. */
const INHERITED = /\b(this|super|arguments|new\.target)\b/;

const pathOf = (name) => fileURLToPath(new URL(name, import.meta.url));

/** The functions that first-run.js calls. For each file of dist, it gives the offsets at which they end. */
export function functionsOfFirstRun() {
  // The run sees none of this machine's credentials.
  const options = { env: { ANTHROPIC_CONFIG_DIR: pathOf('no-profiles') }, maxBuffer: Infinity, timeout: 120_000 };
  const files = JSON.parse(execFileSync(process.execPath, [pathOf('first-run.js')], options));
  const endIfCalled = ({ ranges: [{ count, endOffset }] }) => (count > 0 ? endOffset : []);
  return new Map(files.map(({ url, functions }) => [fileURLToPath(url), new Set(functions.flatMap(endIfCalled))]));
}

/** `source` is a module as esbuild prints it. A method cannot be put in parentheses, and is left as it is. */
export function withEagerFunctions(source, ends) {
  const code = new MagicString(source);
  const program = parse(source, { ecmaVersion: 'latest', sourceType: 'module', preserveParens: true });
  simple(program, {
    ArrowFunctionExpression({ start, end, body, expression }) {
      if (!ends.has(end) || INHERITED.test(source.slice(start, end))) return;
      const arrow = source.lastIndexOf('=>', body.start);
      code.appendRight(source.indexOf('(', start), 'function').prependRight(start, '(');
      code.update(arrow, arrow + 2, expression ? '{ return (' : '').appendLeft(end, expression ? ') })' : ')');
    },
    Function({ body, expression }) {
      if (!expression) declareAt(body.start + 1, body.body);
    },
  });
  declareAt(0, program.body);
  return code.toString();

  /** A declaration may be used above its place, so the variable that stands for it goes to the top. */
  function declareAt(top, statements) {
    for (const { type, id, start, end } of statements) {
      if (type !== 'FunctionDeclaration' || !ends.has(end)) continue;
      // The function takes the variable's name. esbuild would put a number after one of its own.
      code.remove(id.start, id.end).prependRight(start, `var ${id.name} = (`).appendLeft(end, ');\n');
      if (start > top) code.move(start, end, top);
    }
  }
}
