// Shows the table that compares a sweep's settings, with seeds pooled. A click on a heading sorts by it.
import { byId, element, fill, row, runLink } from "./dom.js";
import { count, score } from "./format.js";

let order = { heading: "Final return", descending: true };
let latest;

function columns(sweep) {
  const name = (group) => element("span", {}, runLink(group.run, group.label), ...(group.best ? [" ", bestMark()] : []));
  const interval = (group) => group.interval?.map(score).join(" to ") ?? "one seed";
  return [
    { heading: "Runs", value: (group) => group.label, cell: name },
    ...sweep.columns.map((heading, i) => ({ heading, value: (group) => group.settings[i] })),
    { heading: "Status", value: (group) => group.status },
    { heading: "Seeds", value: (group) => group.seeds },
    { heading: "Final return", value: (group) => group.score, cell: (group) => score(group.score) },
    { heading: "95% interval", value: (group) => group.interval?.[0] ?? group.score, cell: interval },
    { heading: "Median steps", value: (group) => group.steps, cell: (group) => count(group.steps) },
  ];
}

const bestMark = () => element("span", { class: "pill best" }, "best");

function compare(a, b) {
  const difference = Number(a) - Number(b);
  return Number.isNaN(difference) ? String(a).localeCompare(String(b), "en", { numeric: true }) : difference;
}

export function showSweep(sweep) {
  latest = sweep;
  byId("comparison").hidden = !sweep;
  if (!sweep) return;
  const shown = columns(sweep);
  const headings = shown.map(({ heading }) => heading);
  const { value } = shown.find(({ heading }) => heading === order.heading) ?? shown[0];
  const groups = [...sweep.rows].sort((a, b) => (order.descending ? -1 : 1) * compare(value(a), value(b)));
  const direction = order.descending ? "descending" : "ascending";
  fill(byId("group-headings"), headings.map((heading) => {
    const button = element("button", { type: "button", "data-key": heading }, heading);
    return element("th", { "aria-sort": heading === order.heading ? direction : null }, button);
  }));
  fill(byId("groups"), groups.map((group) => row(headings, shown.map(({ value, cell }) => (cell ?? value)(group)))));
  fill(byId("sweep-notes"), sweep.notes.map((note) => element("li", {}, note)));
}

byId("group-headings").addEventListener("click", ({ target }) => {
  const heading = target.closest("th")?.textContent;
  if (!heading) return;
  order = { heading, descending: heading === order.heading && !order.descending };
  showSweep(latest);
});
