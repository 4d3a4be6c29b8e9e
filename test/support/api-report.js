// Every declaration that a user can reach from an entry point, read from the built .d.ts files.
import { readFileSync } from 'node:fs';

const root = new URL('../../', import.meta.url);
const modules = new Map();

function moduleAt(url) {
  if (modules.has(url.href)) return modules.get(url.href);
  const source = readFileSync(url, 'utf8').replace(/^ *\/\*\*[\s\S]*?\*\/\n| ?\/\*\*.*?\*\//gm, '');
  const module = { declarations: new Map(), links: new Map(), exported: [], additions: [] };
  for (const statement of source.split(/\n(?=[a-z])/).map((text) => text.trim())) {
    const list = /^(import|export)(?: type)? \{([^}]*)\} from '(.*)'/.exec(statement);
    const name = /^(?:export )?(?:declare )?(?:async )?(?:interface|type|class|function|const) (\w+)/.exec(
      statement,
    )?.[1];
    for (const item of list?.[2].match(/\w[^,]*/g) ?? []) {
      const [original, local = original] = item
        .trim()
        .replace(/^type /, '')
        .split(' as ');
      if (list[3].startsWith('.')) module.links.set(local, [new URL(list[3].replace(/js$/, 'd.ts'), url), original]);
      if (list[1] === 'export') module.exported.push(local);
    }
    if (name) module.declarations.set(name, [...(module.declarations.get(name) ?? []), statement]);
    if (name && statement.startsWith('export')) module.exported.push(name);
    if (statement.startsWith('declare module')) module.additions.push(statement);
  }
  modules.set(url.href, module);
  return module;
}

export function apiReport() {
  const { exports } = JSON.parse(readFileSync(new URL('package.json', root), 'utf8'));
  const reached = new Map();
  function visit(url, name) {
    const { declarations, links, additions } = moduleAt(url);
    if (links.has(name)) return visit(...links.get(name));
    const text = declarations
      .get(name)
      ?.join('\n')
      .replace(/^(export )?(declare )?/gm, '');
    if (!text || reached.has(text)) return;
    reached.set(text, name);
    for (const addition of additions) reached.set(addition, 'declare');
    for (const [word] of text.matchAll(/\b[A-Z]\w*/g)) visit(url, word);
  }
  const entries = Object.entries(exports).flatMap(([path, { types }]) => {
    if (!types) return [];
    const url = new URL(types, root);
    const names = [...new Set(moduleAt(url).exported)].toSorted();
    for (const name of names) visit(url, name);
    return [`stopwise${path.slice(1)}\n${names.map((name) => `  ${name}\n`).join('')}`];
  });
  const sorted = [...reached].map(([text, name]) => `${name} ${text}`).toSorted();
  return `# Exports\n\n${entries.join('\n')}\n# Declarations\n\n${sorted.map((line) => line.replace(/^\w+ /, '')).join('\n\n')}\n`;
}
