// Shows how a sweep's settings compare, with seeds pooled. A click on a heading sorts the table by it.
import { showComparedCurves } from "./compared_curves.js";
import { byId, element, fill, flags, row, runLink } from "./dom.js";

let order = {}; // Until a heading is clicked, each task's rows run from best to worst.
let latest;

function compare(a, b) {
  if (a == null || b == null) return (b == null) - (a == null);
  const difference = Number(a) - Number(b);
  return Number.isNaN(difference) ? String(a).localeCompare(String(b), "en", { numeric: true }) : difference;
}

function sorted(groups) {
  const value = (group) => (order.heading === "Runs" ? group.label : group.cells[order.heading]?.[1]);
  return [...groups].sort((a, b) => (order.descending ? -1 : 1) * compare(value(a), value(b)));
}

const items = (texts) => texts.map((text) => element("li", {}, text));

export function showSweep(sweep) {
  latest = sweep;
  byId("comparison").hidden = byId("compared").hidden = !sweep;
  if (!sweep) return;
  const headings = ["Runs", ...Object.keys(sweep.rows[0].cells)];
  const direction = order.descending ? "descending" : "ascending";
  fill(byId("group-headings"), headings.map((heading) => {
    const button = element("button", { type: "button", "data-key": heading }, heading);
    return element("th", { "aria-sort": heading === order.heading ? direction : null }, button);
  }));
  fill(byId("groups"), sorted(sweep.rows).map(({ run, label, mark, warned, cells }) => {
    const name = element("span", {}, runLink(run, label), ...flags(mark, warned && "warned"));
    return row(headings, [name, ...Object.values(cells).map(([text]) => text)]);
  }));
  fill(byId("verdicts"), items(sweep.verdicts));
  fill(byId("sweep-notes"), items(sweep.notes));
  showComparedCurves(byId("compared"), sweep.charts);
}

byId("group-headings").addEventListener("click", ({ target }) => {
  const heading = target.closest("th")?.textContent;
  if (!heading) return;
  order = { heading, descending: heading === order.heading && !order.descending };
  showSweep(latest);
});
