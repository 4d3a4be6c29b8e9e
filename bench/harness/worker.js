// The other end of `inFreshProcess`.
const [module, name, input] = process.argv.slice(2);
process.on('disconnect', () => process.exit(1));
const exported = await import(new URL(`../${module}`, import.meta.url));
process.send({ value: await exported[name](JSON.parse(input)) }, () => process.exit());
