// Where did the money go?
import { sizeText } from '../view/calls.js';
import { dollars, tokens } from '../view/format.js';
import { type Accounts, accountsOf, amount, type Expense } from '../view/spend.js';
import type { Story } from '../view/turns.js';
import { notesOf, sum, type Turn, threadsOf, total } from '../view/turns.js';
import { contextChart, costChart } from './charts.js';
import { type Html, html, type Part, percent, section, shortList } from './html.js';
import { callLink, turnLink } from './links.js';

const DEAREST_TURNS = 5;

const EXPENSES: Record<Exclude<Expense['on'], 'result' | 'sub-agent'>, string> = {
  prompt: 'The prompt, tools and messages',
  output: 'The model’s output',
  miss: 'Cache misses',
  summary: 'Summaries',
  failure: 'Failed and lost requests',
  refresh: 'Keeping the cache warm',
  lost: 'Requests lost in a crash',
};

export function moneySection(story: Story): Html {
  const accounts = accountsOf(story);
  const title = accounts.unit === 'usd' ? 'Where did the money go?' : 'Where did the tokens go?';
  const charts = html`<div class="pair">${costChart(story, accounts)}${contextChart(story)}</div>`;
  const lists =
    accounts.bill.length > 0 &&
    html`<div class="pair">${bill(accounts)}<div class="stack">${dearestTurns(story, accounts)}${cacheMisses(story)}</div></div>`;
  return section('money', title, [charts, lists]);
}

function bill({ bill, unit }: Accounts): Html {
  const whole = sum(bill.map((line) => line.amount));
  const rows = bill.map((line) => {
    const name =
      'call' in line
        ? html`${line.on === 'result' ? 'Results of' : 'The sub-agent'} <code>${line.call.name}</code>`
        : EXPENSES[line.on];
    const share = line.amount / whole;
    return html`<span class="grow">${name}</span><span class="meter ${line.on}"><i style="width:${percent(share)}"></i></span><b>${amount(line.amount, unit)}</b>`;
  });
  const hint =
    bill.some(({ on }) => on === 'result') &&
    html`<p class="hint">A result is paid for on every turn that it stays in the context. Its share is an estimate, by size.</p>`;
  return html`<div id="bill"><h3>What was paid for</h3>${shortList(rows, 6)}${hint}</div>`;
}

function dearestTurns({ thread }: Story, { unit, mainExpense }: Accounts): Html {
  const costOf = ({ spend }: Turn): number => total(spend[unit]);
  const dearest = thread.turns.filter((turn) => costOf(turn) > 0).sort((a, b) => costOf(b) - costOf(a));
  const rows = dearest.slice(0, DEAREST_TURNS).map((turn) => {
    const expense = mainExpense.get(turn);
    return html`<span class="where">${turnLink(turn)}</span><span class="grow">${expense && reasonFor(expense, turn)}</span><b>${amount(costOf(turn), unit)}</b>`;
  });
  return html`<div id="dearest"><h3>The dearest turns, and what each spent most on</h3>${shortList(rows)}</div>`;
}

function reasonFor(expense: Expense, { reply, number, thread }: Turn): Part {
  // A summary rewrites the start of the context, so none of what follows it is in the cache.
  const anew = notesOf(thread, 'distilled').some(({ turn }) => turn === number) && ', anew after a summary';
  switch (expense.on) {
    case 'result':
      return html`Reading ${sizeText(expense)} tokens from ${callLink(expense.call)}${anew}`;
    case 'prompt':
      return ['Reading the prompt, tools and messages', anew];
    case 'sub-agent':
      return html`The sub-agent ${callLink(expense.call)}`;
    case 'output':
      return `Writing ${tokens(reply?.usage.outputTokens ?? 0)} tokens`;
    case 'miss':
      return 'A cache miss';
    case 'summary':
      return 'A summary of the context';
    default:
      return EXPENSES[expense.on];
  }
}

function cacheMisses(story: Story): Html {
  const missed = threadsOf(story).flatMap(({ turns }) =>
    turns.flatMap((turn) => (turn.miss ? { turn, ...turn.miss } : [])),
  );
  const rows = missed
    .sort((a, b) => b.tokens - a.tokens)
    .map(
      ({ turn, cause, tokens: lost, usd }) =>
        html`<span class="where">${turnLink(turn)}</span><span class="grow">${cause} <span class="soft">· ${tokens(lost)} tokens</span></span>${usd !== undefined && html`<b>+${dollars(usd)}</b>`}`,
    );
  return html`<div id="misses"><h3>Cache misses</h3>${rows.length > 0 ? shortList(rows, 3) : html`<p class="hint">None.</p>`}</div>`;
}
