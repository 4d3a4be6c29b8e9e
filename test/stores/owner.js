// A process that uses a store as its parent tells it to, and answers 'ok' or an error's code.
const [target, options] = process.argv.slice(2);
const store = await connect();
let writer;

async function connect() {
  if (!target.startsWith('postgres://')) return (await import('../../dist/node.js')).fileStore(target);
  const [{ postgresStore }, { default: pg }] = await Promise.all([import('../../dist/postgres.js'), import('pg')]);
  return postgresStore(new pg.Pool({ connectionString: target }), JSON.parse(options));
}

const commands = {
  async open(id) {
    writer = await store.open(id);
  },
  append: (entries) => writer.append(entries),
  close: () => writer.close(),

  /** Appends each entry's own index until it is stopped, and reports every one that was acknowledged. */
  async count(padding) {
    for (let index = writer.entries.length; ; index++) {
      await writer.append([`${index} ${'x'.repeat(padding)}`]);
      process.send(index);
    }
  },

  /** Competes for a run until it has had `turns`. In every other one it appends the run's length. */
  async takeTurns({ id, turns }) {
    for (let turn = 0; turn < turns; ) {
      try {
        writer = await store.open(id);
      } catch (error) {
        if (error.code === 'run_busy') continue;
        throw error;
      }
      if (turn++ % 2) await writer.append([`${writer.entries.length}`]);
      await writer.close();
    }
  },
};

process.on('message', ({ command, argument }) =>
  commands[command](argument).then(
    () => process.send('ok'),
    (error) => process.send(error.code ?? error.message),
  ),
);
process.on('disconnect', () => process.exit());
process.send('ready');
