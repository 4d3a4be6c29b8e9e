// `npm start` is the binary, installed and built first if need be. With no arguments it runs the demo.
await import('./ready.js');

// npm runs scripts in the package's folder, but paths are meant from where the command was typed.
process.chdir(process.env.INIT_CWD ?? '.');
if (process.argv.length === 2) process.argv.push('demo');
await import('../dist/cli/main.js');
