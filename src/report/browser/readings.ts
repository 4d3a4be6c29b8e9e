// The charts and the timeline. A mouse, a finger and the arrow keys all choose a mark, and the line below reads it out.
import { all, one, press, unpack } from './dom.js';
import { follow } from './links.js';

interface Figure {
  /** What takes the pointer and the keys. */
  area: HTMLElement;
  line: HTMLElement;
  count(): number;
  /** The mark that is nearest to the pointer. */
  indexAt(event: MouseEvent): number;
  /** Moves the cursor to a mark, and returns what there is to say of it. */
  choose(index: number): { reading: string; href: string | undefined };
  clear(): void;
}

function watch({ area, line, count, indexAt, choose, clear }: Figure): void {
  const gist = line.textContent;
  let [current, href, byTouch] = [0, undefined as string | undefined, false];
  const read = (index: number): void => {
    if (count() === 0) return;
    current = Math.max(0, Math.min(count() - 1, index));
    const chosen = choose(current);
    href = chosen.href;
    line.textContent = chosen.reading;
    // A finger cannot hover, so its tap only reads, and this link does what a click would.
    if (href && byTouch) line.append(' ', Object.assign(document.createElement('a'), { href, textContent: 'Open' }));
  };
  const leave = (): void => {
    if (byTouch) return;
    clear();
    line.textContent = gist;
  };

  area.onpointerdown = area.onpointermove = (event) => {
    byTouch = event.pointerType !== 'mouse';
    read(indexAt(event));
  };
  area.onpointerleave = area.onblur = leave;
  area.onfocus = () => area.matches(':focus-visible') && read(current);
  area.onclick = () => href && !byTouch && follow(href);
  area.onkeydown = (event) => {
    const to = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity }[event.key];
    if (to !== undefined) read(to);
    else if (event.key === 'Enter' && href) follow(href);
    else return;
    event.preventDefault();
  };
}

export function watchChart(plot: HTMLElement): void {
  const readings: string[] = JSON.parse(plot.dataset.readings ?? '[]');
  const cursor = one('.cursor', plot);
  watch({
    area: plot,
    line: plot.nextElementSibling as HTMLElement,
    count: () => readings.length,
    indexAt({ clientX }) {
      const { left, width } = plot.getBoundingClientRect();
      return Math.floor(((clientX - left) / width) * readings.length);
    },
    choose(index) {
      cursor.hidden = false;
      cursor.style.left = `${(index / readings.length) * 100}%`;
      return { reading: readings[index] ?? '', href: `#turn-${index + 1}` };
    },
    clear() {
      cursor.hidden = true;
    },
  });
}

/** Where a bar starts and ends, as percentages of its row. */
function extentOf({ style }: HTMLElement): [from: number, to: number] {
  const from = Number.parseFloat(style.left);
  return [from, from + Number.parseFloat(style.width)];
}

/** How far a point is from a stretch, which is 0 inside it. */
const distance = (point: number, [from, to]: [number, number]): number => Math.max(from - point, point - to, 0);

const nearest = <T>(items: readonly T[], distanceOf: (item: T) => number): T =>
  items.reduce((best, item) => (distanceOf(item) < distanceOf(best) ? item : best));

export function watchTimeline(timeline: HTMLElement): void {
  const [area, rows] = [one('.scroll', timeline), all('.row', timeline)];
  let sorted: HTMLElement[] | undefined;
  /** In the order of time. */
  const bars = (): HTMLElement[] => {
    if (!sorted) rows.forEach(unpack);
    sorted ??= all('.bar', area).sort((a, b) => Number(a.dataset.order) - Number(b.dataset.order));
    return sorted;
  };
  const clear = (): void => area.querySelector('.chosen')?.classList.remove('chosen');
  watch({
    area,
    line: one('.reading', timeline),
    count: () => bars().length,
    // A bar can be a pixel wide, so the pointer need only be near it.
    indexAt({ clientX, clientY }) {
      if (bars().length === 0) return 0;
      const row = nearest(rows, (each) => {
        const { top, bottom } = each.getBoundingClientRect();
        return distance(clientY, [top, bottom]);
      });
      const { left, width } = row.getBoundingClientRect();
      return bars().indexOf(
        nearest(all('.bar', row), (bar) => distance(((clientX - left) / width) * 100, extentOf(bar))),
      );
    },
    choose(index) {
      const bar = bars()[index] as HTMLElement;
      clear();
      bar.classList.add('chosen');
      if (area.matches(':focus-visible')) bar.scrollIntoView({ block: 'nearest', inline: 'nearest' });
      return { reading: bar.dataset.reading ?? '', href: bar.dataset.href };
    },
    clear,
  });
}

export function zoom(button: HTMLElement): void {
  const [area, track] = [one('#timeline .scroll'), one('#timeline .track')];
  const middle = (area.scrollLeft + area.clientWidth / 2) / area.scrollWidth;
  all('.row', track).forEach(unpack);
  track.dataset.zoom = button.dataset.zoom;
  track.style.width = `${Number(button.dataset.zoom) * 100}%`;
  area.scrollLeft = middle * area.scrollWidth - area.clientWidth / 2;
  press(button);
}
