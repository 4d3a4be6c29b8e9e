import { clip } from '../util/text.js';
import { dateOf, duration } from '../view/format.js';
import type { Story } from '../view/turns.js';
import { type Html, html, legend, percent } from './html.js';
import { hrefOf } from './links.js';
import { type Clock, clockOf, LANES, type Span, spansOf } from './spans.js';
import { LONG_TURNS } from './transcript.js';

const ZOOMS = [1, 4, 16, 64];
/** On the screen at once, at any zoom. */
const TICKS = 4;
const READABLE_TURNS = 8;

const KEYS: [Span['kind'], string][] = [
  ['model', 'Model'],
  ['tool', 'Tool'],
  ['error', 'Failed'],
  ['wait', 'Wait'],
  ['distilled', 'Distilled'],
  ['notice', 'Repair or notice'],
  ['cached', 'Cache refresh'],
];

export function timeline(story: Story): Html {
  const { run, thread } = story;
  const spans = spansOf(story);
  const clock = clockOf(spans, run.createdAt, story.until);
  const lanes = LANES.map((name) => ({ name, rows: rowsOf(spans.filter(({ lane }) => lane === name)) })).filter(
    ({ rows }) => rows.length > 0,
  );
  const zooms = ZOOMS.filter((zoom) => zoom <= 4 || zoom / 4 < thread.turns.length / READABLE_TURNS);
  const finest = zooms.at(-1) as number;
  const ticks = Array.from({ length: TICKS * finest }, (_, i) => {
    const [zoom, place] = [zooms.find((each) => (i * each) % finest === 0), i / (TICKS * finest)];
    return html`<span class="tick z${zoom}" style="left:${percent(place)}">${i === 0 ? '0' : clock.label(place)}</span>`;
  });
  const breaks = clock.shortened.map(([from, to]) => html`<i class="break" style="${extent(clock, from, to)}"></i>`);
  const buttons = zooms.map(
    (zoom) =>
      html`<button data-action="zoom" data-zoom="${zoom}" aria-pressed="${String(zoom === 1)}">${zoom}×</button>`,
  );

  const order = new Map(spans.map((span, i) => [span, i]));
  const dense = thread.turns.length > LONG_TURNS;
  const rowHtml = (row: Span[]): Html => {
    const bars = html`${row.map((span) => bar(span, order.get(span) as number, clock))}`;
    return dense ? html`<!-- ${bars} -->${sketch(row, clock)}` : bars;
  };

  return html`<div id="timeline"><header><h3>Timeline</h3>
${legend(...KEYS.filter(([kind]) => spans.some((span) => span.kind === kind)))}
<div class="switch" role="group" aria-label="Zoom">${buttons}</div></header>
<div class="lanes"><div class="names">${lanes.map(({ name, rows }) => html`<div class="lane" style="--rows:${rows.length}">${name}</div>`)}</div>
<div class="scroll" tabindex="0" role="group" aria-label="Timeline. Arrow keys choose a bar, and Enter opens it."><div class="track${dense && ' dense'}" data-zoom="1">${ticks}${breaks}
${lanes.map(({ rows }) => html`<div class="lane" style="--rows:${rows.length}">${rows.map((row) => html`<div class="row">${rowHtml(row)}</div>`)}</div>`)}
</div></div></div><p class="reading" aria-live="polite">Choose a bar to read it.${breaks.length > 0 && ' Hatched waits are not to scale.'}</p></div>`;
}

const extent = ({ place }: Clock, from: number, to: number): string =>
  `left:${percent(place(from))};width:${percent(place(to) - place(from))}`;

/** `order` is for the arrow keys. Bars that start together cannot be told apart by their places. */
function bar({ lane, kind, from, to, label, detail, target }: Span, order: number, clock: Clock): Html {
  const took = to > from ? duration(to - from) : '';
  const reading = [label, took, `at ${dateOf(from).slice(11)}`, detail && clip(detail, 200)]
    .filter(Boolean)
    .join(' · ');
  const text = lane === 'Waits' ? `${label} ${took}` : label;
  return html`<span class="bar ${kind}" style="${extent(clock, from, to)}" data-order="${order}" data-reading="${reading}"${target && html` data-href="${hrefOf(target)}"`}><b>${text}</b></span>`;
}

/** Thousands of bars are slow to lay out, so a long run's row is one picture until it is pointed at or zoomed. */
function sketch(row: readonly Span[], { place }: Clock): Html {
  const x = (at: number): string => (place(at) * 1000).toFixed(2);
  const paths = KEYS.map(([kind]) => {
    const boxes = row
      .filter((span) => span.kind === kind)
      .map(({ from, to }) => `M${x(from)},0H${x(to)}V1H${x(from)}Z`);
    return boxes.length > 0 && html`<path class="${kind}" d="${boxes.join('')}"/>`;
  });
  return html`<svg viewBox="0 0 1000 1" preserveAspectRatio="none" aria-hidden="true">${paths}</svg>`;
}

/** Spans that overlap go on rows of their own. */
function rowsOf(spans: readonly Span[]): Span[][] {
  const rows: Span[][] = [];
  for (const span of spans) {
    const free = rows.find((row) => (row.at(-1) as Span).to <= span.from);
    if (free) free.push(span);
    else rows.push([span]);
  }
  return rows;
}
