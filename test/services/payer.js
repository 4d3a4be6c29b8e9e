// A process that starts runs of the payments agent, or tends them if it is given none.
import '../support/no-credentials.js';
import Anthropic from '@anthropic-ai/sdk';
import pg from 'pg';
import { tend } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { postgresStore } from 'stopwise/postgres';
import { AGENTS } from './payments.js';

const { where, baseURL, ledger, ids } = JSON.parse(process.argv[2]);
const store = where.startsWith('postgres:')
  ? postgresStore(new pg.Pool({ connectionString: where }), { leaseMs: 3000 })
  : fileStore(where);
const agent = AGENTS.payments(new Anthropic({ baseURL, apiKey: 'dummy', authToken: null }), ledger).with({ store });

if (ids) await Promise.all(ids.map((id) => agent.run(`Pay for ${id}.`, { id })));
else await tend({ store, agents: [agent], pollMs: 200, onError: (error) => process.send(String(error)) });
