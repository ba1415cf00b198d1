// Draws the server's curves: a mean line over a band from the lowest value to the highest.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

export function drawCurve(element, curve, unit, tickformat = "") {
  const drawn = JSON.stringify([curve, colour("--accent")]);
  if (element.drawn === drawn) return;
  element.drawn = drawn;
  const edge = { x: curve.x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const traces = [
    { ...edge, y: curve.low },
    { ...edge, y: curve.high, fill: "tonexty", fillcolor: colour("--band") },
    {
      x: curve.x,
      y: curve.mean,
      mode: curve.x.length < 20 ? "lines+markers" : "lines",
      line: { color: colour("--accent"), width: 1.8 },
      hovertemplate: `%{y:,.4~r} at %{x:,} ${unit}<extra></extra>`,
    },
  ];
  // With fixed ranges, a swipe over a chart scrolls the page and does not zoom.
  const axis = { gridcolor: colour("--line"), zeroline: false, automargin: true, fixedrange: true };
  const layout = {
    margin: { l: 8, r: 8, t: 4, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: colour("--muted"), family: getComputedStyle(element).fontFamily, size: 11 },
    showlegend: false,
    dragmode: false,
    xaxis: { ...axis, showgrid: false },
    yaxis: { ...axis, tickformat, ticksuffix: " " },
  };
  Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
}

export function removeCharts(container) {
  container.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
  container.replaceChildren();
}
