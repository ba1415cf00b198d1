// Draws the report's two charts from the curves embedded in the page.
const COLOURS = ["#2563eb", "#ea580c", "#16a34a", "#9333ea", "#db2777", "#0891b2", "#ca8a04", "#64748b"];
const groups = JSON.parse(document.getElementById("curves").textContent);
const theme = (name) => getComputedStyle(document.body).getPropertyValue(name);

function traces(group, index, axis) {
  const { x, mean, low, high } = group[axis];
  const color = COLOURS[index % COLOURS.length];
  const dash = ["solid", "dash", "dot"][Math.floor(index / COLOURS.length) % 3];
  const shared = { x, legendgroup: String(index) };
  const edge = { ...shared, mode: "lines", line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
  return [
    { ...edge, y: low },
    { ...edge, y: high, fill: "tonexty", fillcolor: `${color}26` },
    { ...shared, y: mean, name: group.label, mode: x.length > 1 ? "lines" : "markers", line: { color, dash } },
  ];
}

function draw(axis) {
  // With fixed ranges, a swipe over a chart scrolls the page and does not zoom.
  const grid = { gridcolor: theme("--line"), zeroline: false, automargin: true, fixedrange: true };
  const layout = {
    margin: { t: 8, r: 8, b: 8, l: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: theme("--muted") },
    legend: { orientation: "h" },
    showlegend: true,
    dragmode: false,
    xaxis: { ...grid },
    yaxis: { ...grid },
  };
  const data = groups.flatMap((group, index) => traces(group, index, axis));
  Plotly.react(axis, data, layout, { responsive: true, displayModeBar: false });
}

const drawAll = () => ["steps", "seconds"].forEach(draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
drawAll();
