// Draws the curves of several settings on one chart. The legend is the page's own, so that long labels wrap.
import { band, budgetLine, needsDrawing, plot, removeCharts } from "./charts.js";
import { element, fill } from "./dom.js";

const COLOURS = ["#2563eb", "#ea580c", "#16a34a", "#9333ea", "#db2777", "#0891b2", "#ca8a04", "#64748b"];
const STROKES = [
  { dashes: [], symbol: "circle", sign: "●" },
  { dashes: [8, 4], symbol: "square", sign: "■" },
  { dashes: [2, 3], symbol: "diamond", sign: "◆" },
  { dashes: [8, 3, 2, 3], symbol: "triangle-up", sign: "▲" },
];
const SVG = "http://www.w3.org/2000/svg";

const look = (index) => ({
  color: COLOURS[index % COLOURS.length],
  ...STROKES[Math.floor(index / COLOURS.length) % STROKES.length],
});

function swatch(index) {
  const { color, dashes, sign } = look(index);
  const shape = (tag, attributes, ...children) => {
    const node = document.createElementNS(SVG, tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children);
    return node;
  };
  return shape("svg", { width: 40, height: 12, "aria-hidden": true },
    shape("path", { d: "M0 6H40", stroke: color, "stroke-width": 2, "stroke-dasharray": dashes.join(" ") || "none" }),
    shape("text", { x: 20, y: 10, fill: color, "font-size": 11, "text-anchor": "middle" }, sign));
}

function tracesOf(curve, unit, faded) {
  const { color, dashes, symbol } = look(curve.index);
  const line = {
    x: curve.x,
    y: curve.mean,
    // Plotly interprets HTML tags in a name.
    name: curve.label.replaceAll("&", "&amp;").replaceAll("<", "&lt;"),
    mode: "lines+markers",
    opacity: faded ? 0.12 : 1,
    line: { color, width: 1.8, dash: dashes.map((length) => `${length}px`).join() || "solid" },
    marker: { color, symbol, size: 6, maxdisplayed: 12 },
    hoverlabel: { namelength: -1 },
    hovertemplate: `%{y:,.4~r} at %{x:,.6~r} ${unit}`,
  };
  return [...band(curve, `${color}${faded ? "00" : "22"}`), line];
}

function drawCompared(card) {
  const { unit, curves, budgets } = card.content;
  const picked = curves.find(({ label }) => label === card.picked)?.label;
  if (!needsDrawing(card, [curves, budgets, picked])) return;
  fill(card.querySelector(".legend"), curves.map(({ label, index }) => {
    const attributes = { type: "button", "data-key": label, "aria-pressed": label === picked };
    return element("button", attributes, swatch(index), element("span", {}, label));
  }));
  const traces = curves.flatMap((curve) => tracesOf(curve, unit, picked && curve.label !== picked));
  plot(card.querySelector(".chart"), [...traces, ...budgets.map((budget) => budgetLine(budget, curves))]);
}

function newCard({ title, unit }) {
  const heading = element("h2", {}, title, element("small", {}, ` against ${unit}`));
  const legend = element("div", { class: "legend" });
  const card = element("section", { class: "card" }, heading, element("div", { class: "chart tall" }), legend);
  // A click on a label singles out its curve, and a second click brings the others back.
  legend.addEventListener("click", ({ target }) => {
    const label = target.closest("button")?.dataset.key;
    card.picked = label === card.picked ? undefined : label;
    drawCompared(card);
  });
  return card;
}

export function showComparedCurves(container, charts) {
  const titles = JSON.stringify(charts.map(({ title, unit }) => [title, unit]));
  if (container.titles !== titles) {
    container.titles = titles;
    removeCharts(container);
    container.append(...charts.map(newCard));
  }
  charts.forEach((chart, i) => drawCompared(Object.assign(container.children[i], { content: chart })));
}
