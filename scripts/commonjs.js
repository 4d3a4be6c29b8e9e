// Builds dist/cjs, which is what `require` loads. Not every Node 20 can require an ES module, and nor can Jest.
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { build } from 'esbuild';

/** These dependencies have no CommonJS build, so the bundles carry them, and their licences. */
const ESM_ONLY = ['devalue', 'image-meta'];

/** Two entry points await their peer at the top level, which CommonJS cannot do. */
const requiredPeers = {
  name: 'required-peers',
  setup: ({ onLoad }) =>
    onLoad({ filter: /src[\\/](postgres|temporal[\\/]index)\.ts$/ }, ({ path }) => ({
      loader: 'ts',
      contents: readFileSync(path, 'utf8')
        .replace('import { loadPeer }', 'import { requirePeer }')
        .replace('await loadPeer(() => import(', 'requirePeer(() => require('),
    })),
};

/** Makes one bundle for each entry point. The declarations must be in dist already. */
export async function buildCommonJs(root, plugins) {
  const { exports, dependencies, peerDependencies } = JSON.parse(readFileSync(`${root}package.json`, 'utf8'));
  const out = `${root}dist/cjs`;
  await build({
    absWorkingDir: root,
    entryPoints: Object.values(exports).flatMap((entry) => entry.default?.replace(/dist(.*)js$/, 'src$1ts') ?? []),
    outdir: out,
    bundle: true,
    format: 'cjs',
    platform: 'node',
    target: 'es2023',
    external: Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !ESM_ONLY.includes(name)),
    // Jest allows `import()` only behind an experimental flag, so each becomes a `require`.
    supported: { 'dynamic-import': false },
    define: { 'import.meta.url': 'moduleUrl' },
    inject: ['scripts/module-url.js'],
    plugins: [...plugins, requiredPeers],
  });
  for (const name of ESM_ONLY) cpSync(`${root}node_modules/${name}/LICENSE`, `${out}/LICENSE-${name}`);

  // Under this manifest the same declarations name the SDK's CommonJS types, which are the ones that the user has.
  writeFileSync(`${out}/package.json`, '{ "type": "commonjs" }\n');
  for (const path of readdirSync(`${root}dist`, { recursive: true })) {
    if (!path.endsWith('.d.ts') || /^(cjs|cli)[\\/]/.test(path)) continue;
    mkdirSync(dirname(`${out}/${path}`), { recursive: true });
    cpSync(`${root}dist/${path}`, `${out}/${path}`);
  }
}
