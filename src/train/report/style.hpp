#pragma once

#include <string_view>

namespace tarn::html {

/// The style sheet of the pages. Blue and orange stay apart under the common kinds of colour blindness.
inline constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2430; --soft: #5b6675; --rule: #dfe3e9;
  --blue: #2563be; --orange: #c2470f; --right: 37 99 190; --wrong: 214 84 30 }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161c; --card: #1b212a; --ink: #e6eaf0; --soft: #9aa6b5; --rule: #313a47; --blue: #6ea8f7;
    --orange: #f5955c } }
* { box-sizing: border-box }
body { margin: 0 auto; padding: 28px 16px 48px; max-width: 1120px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0 0 4px; font-size: 28px; line-height: 1.2 }
h2 { margin: 36px 0 12px; font-size: 20px }
h3 { margin: 0 0 10px; font-size: 15px }
p, figure, dl, dd { margin: 0 }
.note, figcaption, summary, dt { color: var(--soft); font-size: 13.5px }
body > .note { padding-left: 1em; text-indent: -1em }
body > h2 + .note { margin: -6px 0 12px; padding: 0; text-indent: 0 }
summary { margin: 12px 0 8px; cursor: pointer }
.card { min-width: 0; padding: 14px; background: var(--card); border: 1px solid var(--rule); border-radius: 8px }
.card > figcaption { margin-top: 8px }
.pair, .gallery { display: grid; gap: 12px }
.pair { grid-template-columns: repeat(auto-fill, minmax(min(100%, 370px), 1fr)) }
.pair > :nth-child(3), .stacked > * { grid-column: 1 / -1 }
.figures { display: flex; flex-wrap: wrap; gap: 12px; margin-top: 18px }
.figures > div { flex: 1 0 120px; min-width: max-content }
.figures dd { font-size: 22px; font-weight: 600 }

svg { display: block; width: 100% }
.chart text { fill: var(--soft); font-size: 11px }
.chart text:not([text-anchor]) { text-anchor: middle }
.train { color: var(--soft) }
.test { color: var(--blue) }
polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round; stroke-linecap: round }
circle { fill: currentColor }
.grid { stroke: var(--rule) }
.kept { stroke: var(--soft); stroke-dasharray: 4 4 }
.best { fill: none; stroke: var(--orange); stroke-width: 2 }
.key { display: inline-block; margin-right: 16px }
.key::before { content: ""; display: inline-block; width: 14px; margin-right: 6px; vertical-align: middle;
  border: 1.5px solid; background: currentColor }
.ring::before { width: 9px; height: 9px; border: 2px solid var(--orange); border-radius: 50%; background: none }

.scroll { overflow: auto; max-height: 480px }
.whole { max-height: none }
.card.scroll { padding-top: 0 }
table { width: 100%; border-spacing: 0; font-size: 13.5px; font-variant-numeric: tabular-nums }
th, td { padding: 6px 8px; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--rule) }
th { position: sticky; top: 0; background: var(--card); color: var(--soft); font-weight: 600 }
.card.scroll th { padding-top: 14px }
tr:last-child td { border-bottom: 0 }
.text, .name { text-align: left }
td.text { white-space: normal; min-width: 6.5em }
.strong { font-weight: 700 }
.options { color: var(--soft) }
td.options { min-width: 16em }
.bar { width: 30%; background: linear-gradient(90deg, rgb(var(--right) / .3) var(--share), transparent 0)
  center / 100% 20px no-repeat }

.matrix { width: auto; margin: 0 auto; border-spacing: 1px; font-size: 12px }
.matrix th, .matrix td { position: static; padding: 0 3px; border: 0 }
.matrix td { height: 32px; min-width: 36px; text-align: center; background: var(--page) }
.matrix tr:first-child td { background: none }
.matrix th { font-weight: 400; color: var(--ink) }
.matrix span { display: inline-block; max-inline-size: 8em; overflow: hidden; text-overflow: ellipsis;
  vertical-align: bottom }
.matrix [scope=col] { text-align: center; vertical-align: bottom; padding-bottom: 4px }
.matrix:not(.few) [scope=col] span { writing-mode: vertical-rl; rotate: 180deg }
.matrix .right { background: rgb(var(--right) / var(--shade)) }
.matrix .wrong { background: rgb(var(--wrong) / var(--shade)) }
.matrix .dark { color: #fff }
.few { font-size: 14px }
.few td { height: 60px; min-width: 60px }
.few tr:first-child td { height: 0 }
.many td { height: 28px; min-width: 30px }
img { display: block; width: 100%; image-rendering: pixelated }
.confusion img { border: 1px solid var(--rule) }

.gallery { grid-template-columns: repeat(auto-fill, minmax(150px, 1fr)) }
.gallery.wide { grid-template-columns: repeat(auto-fill, minmax(min(100%, 290px), 1fr)) }
.wide .sample img { max-height: 320px }
.wide .signal + .sample img { object-fit: fill }
.verdict { margin-top: 14px; border-left: 4px solid var(--blue) }
.stops { border-left-color: var(--orange) }
.stops ul { margin: 0; padding-left: 20px }
.stops li + li { margin-top: 6px }
.gallery .card { padding: 10px }
.gallery b { color: var(--ink) }
.gallery b.wrong { color: var(--orange) }
.place { margin-top: 4px; font-size: 11.5px; line-height: 1.3 }
.sample img { max-height: 200px; min-height: 16px; object-fit: contain }
.fine img { image-rendering: auto }
.tiles { display: grid; grid-template-columns: 1fr 1fr; gap: 2px }
.looked { position: relative }
.looked > img { position: absolute; inset: 0; height: 100%; object-fit: contain; image-rendering: auto }
.looked > svg + img { object-fit: fill }
.looked:hover > img { opacity: 0 }
.case { margin-bottom: 12px }
.case > div { display: grid; grid-auto-flow: column; grid-auto-columns: 1fr; gap: 8px; margin-top: 8px }
.case .sample img { max-height: none; min-height: 32px; object-fit: fill }
.case > .rows { grid-auto-flow: row }
.rows figure { max-width: none !important }
.rows .signal { height: 140px }
.rows .sample img { height: 24px; min-height: 0 }
.case figcaption { text-align: center }
.swatch { display: inline-block; width: 14px; height: 14px; margin-right: 8px; vertical-align: -2px; border-radius: 3px;
  outline: 1px solid var(--rule) }
.signal { background: var(--page) }
.signal polyline { stroke-width: 1.2; vector-effect: non-scaling-stroke }
.channel0 { color: var(--blue) }
.channel1 { color: var(--orange) }
.channel2 { color: #2a9d78 }
.channel3 { color: var(--soft) }
@media (max-width: 480px) {
  .chart text { font-size: 14px }
  th, td { padding-inline: 4px }
  .matrix:not(.few) { font-size: 10px }
  .matrix:not(.few) td { height: 24px; min-width: 22px; padding: 0 1px }
  .few span { max-inline-size: 5em }
  .case > div:not(.rows) { grid-auto-flow: row; grid-template-columns: 1fr 1fr }
  .gallery { grid-template-columns: 1fr 1fr } }
@media print { .scroll { max-height: none } figure { break-inside: avoid } * { print-color-adjust: exact } }
)css";

}  // namespace tarn::html
