// Cuts tsc's declarations down to those that the public API refers to. Modules also export what only their neighbours
// need, and those exports would bring the types of the whole core into the package, twice.
import { posix } from 'node:path';

// tsc starts each statement, or its comment, in the first column, and puts each import on one line.
const START = /(?:\/\*\*(?:(?!\*\/)[\s\S])*\*\/\n)?(?:import|export|declare|interface|type)\b/.source;
const STATEMENT = new RegExp(`^${START}.*\\n(?:(?!${START}).*\\n)*`, 'gm');
const NAME = /^(?:export )?(?:declare )?(?:abstract )?(?:const|let|function|class|interface|type) (\w+)/m;
const LIST = /^((?:import|export)(?: type)?) \{(.*)\} from ['"](.*)['"];$/m;
const INLINE_IMPORT = /import\(['"](\.[^'"]*)['"]\)\.(\w+)/g;

/** `read(module)` gives a module's declarations, by its path with no extension. So does the map that this returns. */
export function publicDeclarations(entries, read) {
  const modules = new Map();
  const resolve = (from, path) => posix.join(from, '..', path.replace(/\.js$/, ''));

  function partsOf(module) {
    if (modules.has(module)) return modules.get(module);
    const parts = (read(module).match(STATEMENT) ?? []).flatMap(partsIn);
    modules.set(module, parts);
    // A statement with no name, such as `declare module`, cannot be asked for.
    for (const part of parts) if (!part.name) keep(module, part);
    return parts;
  }

  function need(module, name) {
    for (const part of partsOf(module)) if (part.name === name) keep(module, part);
  }

  function keep(module, part) {
    if (part.kept) return;
    part.kept = true;
    if (part.from) return part.from.startsWith('.') && need(resolve(module, part.from), part.original);
    const code = part.text.replace(/\/\*[\s\S]*?\*\//g, '');
    for (const [, path, name] of code.matchAll(INLINE_IMPORT)) need(resolve(module, path), name);
    for (const name of new Set(code.match(/\w+/g))) need(module, name);
  }

  for (const entry of entries) for (const part of partsOf(entry)) if (/^export /m.test(part.text)) keep(entry, part);
  const textOf = (parts) => `${parts.flatMap(({ kept, text }) => (kept ? text : [])).join('')}export {};\n`;
  return new Map([...modules].map(([module, parts]) => [module, textOf(parts)]));
}

/** An import or a re-export becomes one part for each name, so that each is kept or dropped alone. */
function partsIn(text) {
  if (text.trim() === 'export {};') return [];
  const [, keyword, list, from] = LIST.exec(text) ?? [];
  if (!from)
    return [{ text, name: NAME.exec(text)?.[1] ?? /^import (?:type )?(?:\* as )?(\w+) from/m.exec(text)?.[1] }];
  return list.match(/[^,\s][^,]*/g).map((item) => {
    const [original, name = original] = item
      .trim()
      .replace(/^type /, '')
      .split(' as ');
    return { text: `${keyword} { ${item.trim()} } from '${from}';\n`, name, original, from };
  });
}
