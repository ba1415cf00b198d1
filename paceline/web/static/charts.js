// Draws the server's curves: a mean line over a band from the lowest value to the highest.
import { score } from "./format.js";

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

// Plotly's own ticks, such as "20k", turn into "16.3835k" where the values hardly differ.
function ticks(values, tickformat = "") {
  const [low, high] = [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];
  const size = Math.max(Math.abs(low), Math.abs(high));
  if (high - low <= 1e-9 * size) {
    const margin = size / 2 || 1;
    return { range: [low - margin, low + margin], tickvals: [low], ...(tickformat ? { tickformat } : { ticktext: [score(low)] }) };
  }
  if (tickformat) return { tickformat };
  if (size < 1e-3 || size >= 1e12) return { exponentformat: "e" };
  return high - low < size / 20 ? { exponentformat: "none", separatethousands: true, nticks: 3 } : {};
}

export function band(curve, fillcolor) {
  const edge = { x: curve.x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  return [{ ...edge, y: curve.low }, { ...edge, y: curve.high, fill: "tonexty", fillcolor }];
}

// A budget is a trace and not a shape, so that the axis always has room for it.
export function budgetLine(budget, curves) {
  const xs = curves.flatMap(({ x }) => x);
  return {
    x: [Math.min(...xs), Math.max(...xs)],
    y: [budget, budget],
    mode: "lines+text",
    text: [`budget ${budget}`, ""],
    textposition: "top right",
    cliponaxis: false,
    line: { color: colour("--muted"), width: 1.2, dash: "dash" },
    hoverinfo: "skip",
  };
}

export function plot(element, traces, tickformat = "") {
  // With fixed ranges, a swipe over a chart scrolls the page and does not zoom.
  const axis = { gridcolor: colour("--line"), zeroline: false, automargin: true, fixedrange: true };
  const xs = [...new Set(traces.flatMap(({ x }) => x))];
  // Between a few steps or episodes, there are no fractions to mark.
  const few = xs.length > 1 && xs.every(Number.isInteger) && Math.max(...xs) - Math.min(...xs) < 5;
  const ys = traces.flatMap(({ y }) => y);
  const layout = {
    margin: { l: 8, r: 8, t: 4, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: colour("--muted"), family: getComputedStyle(element).fontFamily, size: 11 },
    showlegend: false,
    dragmode: false,
    xaxis: { ...axis, showgrid: false, ...(xs.length ? ticks(xs) : { visible: false }), ...(few ? { dtick: 1 } : {}) },
    yaxis: { ...axis, ticksuffix: " ", ...(ys.length ? ticks(ys, tickformat) : { visible: false }) },
  };
  Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
}

// Returns whether an element shows something else than this, and takes it that it is about to show this.
export function needsDrawing(element, content) {
  const drawn = element.drawn;
  element.drawn = JSON.stringify([content, colour("--accent")]);
  return element.drawn !== drawn;
}

export function drawCurve(element, curve, unit, tickformat = "", budget = null) {
  if (!needsDrawing(element, [curve, budget])) return;
  const line = {
    x: curve.x,
    y: curve.mean,
    mode: curve.x.length < 20 ? "lines+markers" : "lines",
    line: { color: colour("--accent"), width: 1.8 },
    hovertemplate: `%{y:,.4~r} at %{x:,} ${unit}<extra></extra>`,
  };
  plot(element, [...band(curve, colour("--band")), line, ...(budget == null ? [] : [budgetLine(budget, [curve])])], tickformat);
}

export function removeCharts(container) {
  container.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  container.replaceChildren();
}
