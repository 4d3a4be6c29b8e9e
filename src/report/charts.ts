// Context and cost by turn. Marks are SVG, stretched to the box; labels are HTML, so they keep their size on a phone.
import { count, tokens } from '../view/format.js';
import { type Accounts, amount } from '../view/spend.js';
import type { Story } from '../view/turns.js';
import { notesOf, type Turn, total } from '../view/turns.js';
import { sizeOf } from '../view/wording.js';
import { type Html, html, legend, type Part, percent } from './html.js';

/** A value's height, from 0 to 1. */
type Scale = (value: number) => number;

const most = (values: number[]): number => values.reduce((a, b) => Math.max(a, b), 0);
const yOf = (height: number): number => Number((100 - height * 100).toFixed(2));

/** The smallest round step that covers `range` in `steps`. */
function stepFor(range: number, steps: number): number {
  const power = 10 ** Math.floor(Math.log10(range / steps));
  return power * ([1, 2, 5, 10].find((each) => each * power * steps >= range) ?? 10);
}

function ticksTo(top: number, steps: number): number[] {
  const step = stepFor(top, steps);
  return Array.from({ length: Math.ceil(top / step - 1e-9) + 1 }, (_, i) => Number((i * step).toPrecision(6)));
}

/** `x` and `y` are from 0 to 1. */
const dot = (kind: string, x: number, y: number): Html =>
  html`<i class="dot ${kind}" style="left:${percent(x)};bottom:${percent(y)}"></i>`;

interface Chart {
  name: string;
  title: string;
  keys: Html;
  /** What it says until a turn is pointed at. */
  gist: string;
  /** What it says of each turn. */
  readings: string[];
  grid: [height: number, label: string][];
  marks: Part;
  over?: Part;
}

function chart({ name, title, keys, gist, readings, grid, marks, over }: Chart): Html {
  const n = readings.length;
  const numbers =
    n <= 12 ? readings.map((_, i) => i + 1) : [1, ...ticksTo(n, 6).filter((tick) => tick > 1 && tick <= n)];
  return html`<div class="chart" id="${name}"><header><h3>${title}</h3>${keys}</header>
<div class="plot" tabindex="0" role="group" aria-label="${title}. Arrow keys choose a turn, and Enter opens it." data-readings="${JSON.stringify(readings)}">
${grid.map(([height, label]) => html`<div class="rule" style="bottom:${percent(height)}"><span>${label}</span></div>`)}
<svg viewBox="0 0 ${n} 100" preserveAspectRatio="none" aria-hidden="true">${marks}</svg>${over}
${numbers.map((number) => html`<span class="x" style="left:${percent((number - 0.5) / n)}">${number}</span>`)}
<div class="cursor" style="width:${percent(1 / n)}" hidden></div></div>
<p class="reading" aria-live="polite">${gist}</p></div>`;
}

export function contextChart({ thread }: Story): Html {
  const { turns } = thread;
  const n = turns.length;
  const distilled = notesOf(thread, 'distilled').map((note) => ({ note, after: note.turn - 1 }));
  const sizes = turns.map(sizeOf);
  const peak = most([1, ...sizes, ...distilled.map(({ note }) => note.before)]);
  const { window, threshold } = (turns.at(-1) as Turn).request;
  const ceiling = most([peak, ...turns.map(({ request }) => request.window)]);

  // A small run would lie flat under its window, so the axis breaks between the two.
  const low = ticksTo(peak, 3);
  const top = low.at(-1) as number;
  const broken = turns.every(({ request }) => top < request.threshold / 4);
  const floor = Math.min(...turns.map(({ request }) => request.threshold));
  const scale: Scale = (value) => {
    if (!broken) return value / ceiling;
    return value <= top ? (value / top) * 0.64 : 1 - (0.16 * (ceiling - value)) / (ceiling - floor || 1);
  };
  const ticks = broken ? low : ticksTo(ceiling, 4).filter((tick) => tick <= ceiling);

  const points = sizes.flatMap((size, i) => [
    ...distilled
      .filter(({ after }) => after === i)
      .flatMap(({ note }) => [`${i},${yOf(scale(note.before))}`, `${i},${yOf(scale(note.after))}`]),
    `${i + 0.5},${yOf(scale(size))}`,
  ]);
  const level = (field: 'window' | 'threshold'): Html => {
    const path = turns.map(({ request }, i) => {
      const y = yOf(scale(request[field]));
      return i === 0 ? `M0,${y}` : request[field] === turns[i - 1]?.request[field] ? '' : `H${i}V${y}`;
    });
    return html`<path class="${field}" d="${path.join('')}H${n}"/>`;
  };

  return chart({
    name: 'context',
    title: 'Context by turn',
    keys: legend(
      ['window', `Window ${tokens(window)}`],
      ['threshold', `Threshold ${tokens(threshold)}`],
      ...(distilled.length > 0 ? [['distilled', 'Distilled'] as [string, string]] : []),
    ),
    gist: `At most ${tokens(peak)} tokens, ${Math.ceil((peak / ceiling) * 100)}% of the window${distilled.length > 0 ? `, with ${count(distilled.length, 'distillation')}` : ''}.${broken ? ' The axis has a break.' : ''}`,
    readings: sizes.map((size, i) => {
      const note = distilled.find(({ after }) => after === i)?.note;
      return `Turn ${i + 1}: ${tokens(size)} tokens${note ? `, after distilling ${tokens(note.before)} to ${tokens(note.after)}` : ''}`;
    }),
    grid: [...ticks, ...(broken ? new Set([floor, ceiling]) : [])].map((tick) => [scale(tick), tokens(tick)]),
    marks: html`<path class="area" d="M${points[0]?.split(',')[0]},100L${points.join(' ')}V100Z"/><polyline class="size" points="${points.join(' ')}"/>${level('window')}${level('threshold')}`,
    over: [
      broken && html`<i class="gap"></i>`,
      n <= 30 && sizes.map((size, i) => dot('size', (i + 0.5) / n, scale(size))),
      distilled.map(({ note, after }) => dot('distilled', after / n, scale(note.before))),
    ],
  });
}

const PARTS = [
  ['cached', 'Cached'],
  ['input', 'Uncached'],
  ['output', 'Output'],
] as const;

/** In tokens, where the model's price is unknown. */
export function costChart({ thread: { turns } }: Story, { unit, mainExpense }: Accounts): Html {
  const priced = unit === 'usd';
  const spends = turns.map(({ spend }) => spend[unit]);
  const say = (value: number): string => amount(value, unit);
  const missed = turns.filter(({ miss }) => miss);
  const totals = spends.map(total);
  const peak = most(totals);
  const ticks = ticksTo(peak || (priced ? 0.01 : 1000), 4);
  const top = ticks.at(-1) as number;
  const digits = Math.min(8, Math.max(2, -Math.floor(Math.log10(ticks[1] as number))));
  const width = turns.length > 100 ? 1 : Math.min(0.7, turns.length * 0.12);

  // Each part is drawn from the ground, the tallest first. An outline keeps a bar in sight that is under a pixel wide.
  const bars = PARTS.map(([part], p) => {
    const path = spends.map((spend, i) => {
      const height = PARTS.slice(0, p + 1).reduce((sum, [each]) => sum + spend[each], 0);
      const x = Number((i + (1 - width) / 2).toFixed(3));
      return spend[part] > 0 ? `M${x},100V${yOf(height / top)}h${width}V100Z` : '';
    });
    return html`<path class="${part}${width === 1 && ' thin'}" d="${path.join('')}"/>`;
  }).reverse();
  const sum = (part: (typeof PARTS)[number][0]): number => spends.reduce((all, spend) => all + spend[part], 0);

  return chart({
    name: 'cost',
    title: priced ? 'Cost by turn' : 'Tokens by turn',
    keys: legend(
      ...PARTS.map(([part, label]): [string, string] => [part, `${label} ${say(sum(part))}`]),
      ...(missed.length > 0 ? [['miss', 'Cache miss'] as [string, string]] : []),
    ),
    gist:
      peak > 0
        ? `Turn ${totals.indexOf(peak) + 1} ${priced ? 'cost' : 'took'} the most, ${say(peak)}.`
        : 'Nothing was charged.',
    readings: spends.map((spend, i) => {
      const parts = PARTS.map(([part, label]) => `${say(spend[part])} ${label.toLowerCase()}`);
      const expense = mainExpense.get(turns[i] as Turn);
      const why = turns[i]?.miss
        ? ', with a cache miss'
        : expense && 'call' in expense
          ? `, most on ${expense.call.name}`
          : '';
      return `Turn ${i + 1}: ${say(total(spend))} (${parts.join(', ')})${why}`;
    }),
    grid: ticks.map((tick) => [tick / top, priced ? `$${tick.toFixed(tick ? digits : 0)}` : tokens(tick)]),
    marks: bars,
    over: missed.map(({ number, spend }) => dot('miss', (number - 0.5) / turns.length, total(spend[unit]) / top)),
  });
}
