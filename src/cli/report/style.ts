export const STYLE = `
:root { color-scheme: light dark; --page: #f6f6f4; --card: #fff; --well: #f6f6f4; --line: #e3e3df; --ink: #1c1d1f;
  --soft: #62656b; --blue: #2f66d0; --pale: #a9c4f2; --teal: #0d7f74; --amber: #e09a2b; --purple: #8250c8;
  --green: #17793f; --red: #c5312d; --yellow: #8f5c00; --grey: #d3d5d9; --on: #fff;
  --mono: ui-monospace, SFMono-Regular, Menlo, Consolas, "Liberation Mono", monospace }
@media (prefers-color-scheme: dark) { :root { --page: #121315; --card: #1b1d20; --well: #141517; --line: #2f3237;
  --ink: #e8e9eb; --soft: #a0a4ab; --blue: #6d9cf5; --pale: #38527f; --teal: #45b8aa; --amber: #e8ab4a;
  --purple: #b48df0; --green: #5cc585; --red: #f27a74; --yellow: #e8b85a; --grey: #43474e; --on: #101113 } }
* { box-sizing: border-box }
[hidden] { display: none !important }
body { margin: 0; background: var(--page); color: var(--ink); overflow-wrap: anywhere;
  font: 14px/1.5 -apple-system, BlinkMacSystemFont, "Segoe UI", Roboto, Helvetica, Arial, sans-serif }
main { max-width: 1160px; margin: auto; padding: 28px 24px 48px; display: grid; gap: 14px; grid-template-columns: minmax(0, 1fr) }
h1, h2, h3, h4, p, dl, dd, ul, pre { margin: 0; padding: 0 }
h1 { font-size: 23px; line-height: 1.3; font-weight: 650; letter-spacing: -.01em; margin: 6px 0 2px }
h2 { font-size: 15px; font-weight: 650; margin-right: auto }
h3, h4, dt { font-size: 12px; font-weight: 600; color: var(--soft) }
h4 { margin: 10px 0 4px } h4 span { font: 11.5px var(--mono); margin-left: 6px }
code, pre { font: 12.5px/1.5 var(--mono) }
pre { white-space: pre-wrap; background: var(--well); border-radius: 6px; padding: 8px 10px; max-height: 26em; overflow: auto }
img { display: block; max-width: 100%; max-height: 420px; border-radius: 6px; margin: 6px 0 }
:focus-visible { outline: 2px solid var(--blue); outline-offset: 2px }
::highlight(found) { background: #ffd75e; color: #000 }
button, input { font: inherit; font-size: 12.5px; color: inherit; background: var(--card); border: 1px solid var(--line); border-radius: 6px; padding: 3px 10px }
button { cursor: pointer; white-space: nowrap } button:hover, button[aria-pressed=true] { background: var(--well); border-color: var(--soft) }
input { width: 220px } .buttons { display: flex; gap: 4px }
.origin { display: flex; flex-wrap: wrap; gap: 0 18px; color: var(--soft); font-size: 13px } .origin b { color: var(--ink) }
.card, .stats { background: var(--card); border: 1px solid var(--line); border-radius: 10px }
.card { padding: 14px 18px; min-width: 0 }
.card > header { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 14px; margin-bottom: 12px }
.said { white-space: pre-wrap; unicode-bidi: plaintext }

.green { --tone: var(--green) } .red { --tone: var(--red) } .yellow { --tone: var(--yellow) }
.verdict { display: flex; flex-wrap: wrap; gap: 6px 12px; align-items: baseline; font-size: 15px }
.verdict strong { background: var(--tone); color: var(--on); border-radius: 99px; padding: 2px 12px; font-size: 13px; text-transform: capitalize }
.verdict span { flex: 1 1 260px } .verdict code { color: var(--soft) }
.answer { margin-top: 12px; padding-top: 12px; border-top: 1px solid var(--line); max-height: 12em; overflow: auto }
.stats { display: grid; grid-template-columns: repeat(6, 1fr); gap: 1px; background: var(--line); overflow: hidden }
.stats div { background: var(--card); padding: 12px 18px } .stats dd { color: var(--soft); font-size: 12px }
.stats b { display: block; color: var(--ink); font-size: 22px; line-height: 1.35; font-weight: 650 }

.pair { display: grid; grid-template-columns: 1fr 1fr; gap: 14px }
.chart { display: grid; grid-template-rows: 1fr auto auto } .card.chart > header { display: block }
.legend { display: flex; flex-wrap: wrap; gap: 0 14px; list-style: none; font-size: 12px; color: var(--soft) }
.legend li { display: flex; align-items: center; gap: 6px }
.key { width: 10px; height: 10px; border-radius: 2px; background: var(--fill) }
.key.window, .key.threshold { width: 16px; height: 0; border-top: 2px solid var(--fill); background: none; border-radius: 0 }
.key.threshold { border-top-style: dashed }
.cached { --fill: var(--pale) } .input, .model, .size { --fill: var(--blue) } .output, .notice, .threshold { --fill: var(--amber) }
.tool, .ok { --fill: var(--teal) } .error, .failure, .window { --fill: var(--red) } .wait { --fill: var(--grey) } .distilled { --fill: var(--purple) }
.plot { position: relative; height: 170px; margin: 18px 6px 26px 50px; cursor: pointer; touch-action: pan-y }
.plot svg { position: absolute; inset: 0; width: 100%; height: 100%; overflow: visible }
.plot path { fill: var(--fill) }
.plot .area { fill: var(--blue); opacity: .12 }
.plot polyline, .plot .window, .plot .threshold { fill: none; stroke: var(--fill); stroke-width: 1.5; vector-effect: non-scaling-stroke; stroke-linejoin: round }
.plot .threshold { stroke-dasharray: 5 4 }
.rule { position: absolute; left: 0; right: 0; border-top: 1px solid var(--line) }
.rule span, .x, .tick { position: absolute; font-size: 11px; color: var(--soft); white-space: nowrap }
.rule span { right: calc(100% + 8px); top: -9px } .x { top: calc(100% + 5px); transform: translateX(-50%) }
.dot { position: absolute; width: 7px; height: 7px; margin: -3.5px; border-radius: 50%; background: var(--fill) }
.gap { position: absolute; left: -22px; bottom: 71.5%; width: 14px; height: 6px; border: solid var(--soft); border-width: 1px 0; transform: skewY(-20deg) }
.cursor { position: absolute; top: 0; bottom: 0; min-width: 2px; background: var(--ink); opacity: .14; pointer-events: none }
.reading, #found { font-size: 12.5px; color: var(--soft) }

.lanes { display: flex; gap: 10px; font-size: 12px } .names { flex: none; color: var(--soft); line-height: 20px }
.names, .track { padding-top: 22px } .scroll { flex: 1; min-width: 0; overflow-x: auto }
.track { position: relative; overflow: hidden } .lane { height: calc(var(--rows) * 22px + 8px) }
.row { position: relative; height: 22px; margin-right: 4px }
.row svg { display: block; width: 100%; height: 20px; overflow: visible } .row path { fill: var(--fill); stroke-width: .5 }
.row path:is(.error, .notice, .distilled) { stroke-width: 2 }
.row path, #cost .thin { stroke: var(--fill); vector-effect: non-scaling-stroke }
.tick { top: 0; bottom: 0; padding-left: 5px; border-left: 1px solid var(--line); display: none }
.z1, .track:not([data-zoom="1"]) .z4, [data-zoom="16"] .z16, [data-zoom="64"] .tick { display: block }
.bar { position: absolute; height: 20px; min-width: 2px; background: var(--fill); color: var(--on); border-radius: 3px;
  text-decoration: none; white-space: nowrap; overflow: hidden; font-size: 11px; line-height: 20px }
.bar { container-type: inline-size } .bar b { display: none; font-weight: 500; padding-left: 4px }
@container (min-width: 36px) { .bar b { display: block; overflow: hidden; text-overflow: ellipsis } }
.dense[data-zoom="1"] .bar { min-width: 1px; border-radius: 0; container-type: normal }
.bar.wait { color: var(--ink) } .scroll .track .bar:is(.error, .notice, .distilled) { z-index: 1; min-width: 3px } .bar:hover { filter: brightness(1.15) }
.break { position: absolute; top: 20px; bottom: 0; background: repeating-linear-gradient(135deg, var(--line) 0 1px, transparent 1px 7px) }

summary { cursor: pointer; border-radius: 4px }
.turn > summary, .call > summary { display: flex; align-items: baseline; gap: 2px 10px; list-style: none; padding: 8px 0 }
:is(.turn, .call) > summary::-webkit-details-marker { display: none }
:is(.turn, .call) > summary::before { content: ""; flex: none; width: 6px; height: 6px; margin: 0 2px; border: solid var(--soft);
  border-width: 0 1.5px 1.5px 0; transform: translateY(-1px) rotate(-45deg) }
:is(.turn, .call)[open] > summary::before { transform: translateY(-3px) rotate(45deg) }
summary > b { flex: none; font-weight: 600 }
.gist { flex: 1; min-width: 0; overflow: hidden; white-space: nowrap; text-overflow: ellipsis; color: var(--soft) }
.gist code { color: var(--teal); margin-right: 4px } .turn[open] > summary .gist { visibility: hidden }
.figures { font-size: 12px; color: var(--soft); font-variant-numeric: tabular-nums }
.flag { font-size: 11px; color: var(--yellow); border: 1px solid; border-radius: 99px; padding: 0 7px; white-space: nowrap } .flag.agent { color: var(--blue) }
#items > .item, .thread > .item { border-top: 1px solid var(--line) }
.long > .turn:not([open], :focus-within) { content-visibility: auto; contain-intrinsic-size: auto 37px }
.turn > .body { display: grid; grid-template-columns: minmax(0, 1fr); gap: 6px; padding: 0 0 12px 20px }
.item.input { padding: 10px 0 10px 20px } .item.input .said { max-height: 26em; overflow: auto } .task h3, .steer h3 { color: var(--blue) }
.note { font-size: 13px; color: var(--soft); padding: 7px 0 7px 20px; position: relative; --dot: var(--grey) }
.note:is(.failure, .notice, .distilled) { --dot: var(--fill); color: var(--ink) }
.note::before { content: ""; position: absolute; left: 2px; top: 13px; width: 7px; height: 7px; border-radius: 50%; background: var(--dot) }
.body > .note { padding: 0 0 0 16px } .body > .note::before { top: 6px } .note .said { margin-top: 6px }
.aside { color: var(--soft); font-size: 13px }
.call { border: 1px solid var(--line); border-radius: 7px; padding: 0 10px } .call.open { --fill: var(--yellow) }
.call > summary { padding: 5px 0 } .call > summary code { color: var(--fill); font-weight: 600 } .call > summary .gist { font: 12.5px var(--mono) }
.call > .body { padding-bottom: 10px } .thread { margin-top: 10px; padding-left: 12px; border-left: 2px solid var(--pale) }

@media (max-width: 860px) { .pair { grid-template-columns: 1fr } .stats { grid-template-columns: repeat(3, 1fr) } }
@media (max-width: 560px) {
  main { padding: 16px 10px; gap: 10px } h1 { font-size: 19px } .card, .stats div { padding: 12px } .stats b { font-size: 18px }
  .turn > summary, .call > summary { flex-wrap: wrap } .gist { flex-basis: 30% } .turn > summary .figures { flex-basis: 100%; padding-left: 20px }
  .turn > .body { padding-left: 0 } .thread { padding-left: 6px } #timeline .legend, input { order: 1; width: 100% }
  input { font-size: 16px } button { padding: 6px 10px }
}
`;
