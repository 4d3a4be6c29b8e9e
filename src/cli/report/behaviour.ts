/** Runs in the page, from its own source text, so it can use nothing from outside its body. */
export function behaviour(): void {
  const all = <E extends HTMLElement>(selector: string, within: ParentNode = document): E[] => [
    ...within.querySelectorAll<E>(selector),
  ];
  const one = <E extends HTMLElement>(selector: string, within: ParentNode = document): E =>
    within.querySelector(selector) as E;
  const [search, found, items] = [one<HTMLInputElement>('#search'), one('#found'), all('#items > .item')];
  /** Opening every match of a common word would lay out the whole run. */
  const OPENED = 20;

  /** A long run keeps markup in comments until it is wanted. */
  function fill(box: Element | null): void {
    if (box?.firstChild instanceof Comment) box.innerHTML = box.firstChild.data;
  }
  const unpack = (item: Element): void => fill(item.lastElementChild);

  function foldAll(open: boolean): void {
    if (open) items.forEach(unpack);
    for (const details of all<HTMLDetailsElement>('#items details')) details.open = open;
  }

  function openTurn(number: number | string): void {
    const turn = document.getElementById(`turn-${number}`) as HTMLDetailsElement | null;
    if (!turn) return;
    unpack(turn);
    Object.assign(turn, { open: true, hidden: false });
    turn.scrollIntoView();
    one('summary', turn).focus({ preventScroll: true });
  }

  let opened: HTMLDetailsElement[] = [];
  function filter(): void {
    const query = search.value.trim();
    const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'giu');
    for (const details of opened) details.open = false;
    opened = [];
    items.forEach(unpack);
    for (const item of items) item.hidden = query !== '' && (item.textContent ?? '').search(pattern) < 0;
    const matches = query ? items.filter(({ hidden }) => !hidden) : [];
    found.textContent = query ? `${matches.length} of ${items.length} entries match` : '';
    const ranges = matches.slice(0, OPENED).flatMap((item) => reveal(item, pattern));
    if ('highlights' in CSS) CSS.highlights.set('found', new Highlight(...ranges));
  }

  function reveal(item: HTMLElement, pattern: RegExp): Range[] {
    const ranges: Range[] = [];
    const texts = document.createTreeWalker(item, NodeFilter.SHOW_TEXT);
    for (let text = texts.nextNode(); text; text = texts.nextNode()) {
      const before = ranges.length;
      for (const match of (text.nodeValue ?? '').matchAll(pattern)) {
        const range = new Range();
        range.setStart(text, match.index);
        range.setEnd(text, match.index + match[0].length);
        if (ranges.push(range) - before >= 100) break;
      }
      for (let box = ranges.length > before ? text.parentElement : null; box; box = box.parentElement) {
        if (!(box instanceof HTMLDetailsElement) || box.open) continue;
        box.open = true;
        opened.push(box);
      }
    }
    return ranges;
  }

  function watch(plot: HTMLElement): void {
    const readings = (plot.dataset.readings ?? '').split('|');
    const [cursor, reading] = [one('.cursor', plot), plot.nextElementSibling as HTMLElement];
    const gist = reading.textContent;
    let at = 0;
    const point = (index: number): void => {
      at = Math.max(0, Math.min(readings.length - 1, index));
      cursor.hidden = false;
      cursor.style.left = `${(at / readings.length) * 100}%`;
      reading.textContent = readings[at] ?? '';
    };
    const follow = ({ clientX }: MouseEvent): void => {
      const { left, width } = plot.getBoundingClientRect();
      point(Math.floor(((clientX - left) / width) * readings.length));
    };
    const leave = (): void => {
      cursor.hidden = true;
      reading.textContent = gist;
    };
    plot.onpointermove = follow;
    plot.onblur = leave;
    plot.onfocus = () => point(at);
    plot.onpointerleave = (event) => event.pointerType === 'mouse' && leave();
    plot.onclick = (event) => {
      follow(event);
      // A finger cannot hover, so a tap only reads.
      if ((event as PointerEvent).pointerType !== 'touch') openTurn(at + 1);
    };
    plot.onkeydown = (event) => {
      const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: Infinity }[event.key];
      if (to !== undefined) point(to);
      else if (event.key === 'Enter') openTurn(at + 1);
      else return;
      event.preventDefault();
    };
  }

  function zoom(button: HTMLElement): void {
    const [scroll, track] = [one('.scroll'), one('.track')];
    const middle = (scroll.scrollLeft + scroll.clientWidth / 2) / scroll.scrollWidth;
    all('.row').forEach(fill);
    track.dataset.zoom = button.dataset.zoom;
    track.style.width = `${Number(button.dataset.zoom) * 100}%`;
    scroll.scrollLeft = middle * scroll.scrollWidth - scroll.clientWidth / 2;
    for (const other of all('button[data-zoom]')) other.setAttribute('aria-pressed', String(other === button));
  }

  let typing: ReturnType<typeof setTimeout>;
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(filter, 120);
  };
  all('.plot').forEach(watch);
  for (const track of all('.track')) track.onpointerenter = () => all('.row').forEach(fill);
  document.addEventListener('toggle', ({ target }) => unpack(target as Element), true);
  document.onclick = (event) => {
    const target = (event.target as Element).closest<HTMLElement>('a.bar, button');
    if (target instanceof HTMLAnchorElement) {
      event.preventDefault();
      openTurn(target.hash.slice('#turn-'.length));
    } else if (target?.dataset.zoom) zoom(target);
    else if (target) foldAll(target.id === 'expand');
  };
  document.onkeydown = (event) => {
    if (event.key !== '/' || event.target === search) return;
    event.preventDefault();
    search.focus();
  };
  if (location.hash.startsWith('#turn-')) openTurn(location.hash.slice('#turn-'.length));
}
