// Polls the server and fills in the page. Everything from a run goes in as text, never as markup.
import { drawCurve, removeCharts } from "./charts.js";

const POLL_MS = 1000;
const TITLES = {
  "eval/return": "Evaluation return",
  "replay/fill": "Replay fill",
  "actors/steps_per_second": "Steps a second",
  "learner/value_loss": "Critic loss",
};
const VERDICTS = {
  learner: ["The learner", "Actors are waiting for it. Try a GPU, a lower replay.ratio or fewer actors."],
  actors: ["The actors", "The learner is waiting for data. Try more actors or a higher replay.ratio."],
  neither: ["Balanced", "Both sides wait about as much."],
  unknown: ["Not known yet", "It shows once the learner is updating."],
};

const byId = (id) => document.getElementById(id);
const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
const number = (value, digits = 0) => value?.toLocaleString("en", { maximumFractionDigits: digits }) ?? "–";

function duration(seconds) {
  if (seconds == null) return "–";
  const whole = Math.max(0, Math.round(seconds));
  const parts = [[whole / 86400, "d"], [(whole / 3600) % 24, "h"], [(whole / 60) % 60, "min"], [whole % 60, "s"]];
  const first = parts.findIndex(([amount]) => amount >= 1);
  return parts.slice(first).slice(0, 2).map(([amount, unit]) => `${Math.floor(amount)} ${unit}`).join(" ");
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text; // else a selection would be lost
}

function setStatus(pill, status) {
  pill.textContent = pill.dataset.status = status;
  return pill;
}

const row = (cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

function showRuns({ runs, run }) {
  byId("empty").hidden = runs.length > 0;
  byId("sweep").hidden = runs.length < 2;
  const shown = JSON.stringify([runs, run?.name]);
  if (byId("runs").dataset.shown === shown) return;
  byId("runs").dataset.shown = shown;
  byId("runs").replaceChildren(...runs.map(({ name, status, env_steps, eval_return }) => {
    const link = element("a", { href: `#${new URLSearchParams({ run: name })}` }, name);
    const pill = setStatus(element("span", { className: "pill" }), status);
    const line = row([link, pill, number(env_steps), number(eval_return, 1)]);
    if (name === run.name) line.setAttribute("aria-current", "true");
    return line;
  }));
}

function showHeadline(run) {
  setStatus(byId("status"), run.status);
  setText("best", number(run.best_reward, 1));
  setText("evaluation", number(run.eval_return, 1));
  setText("episodes", number(run.episodes));
  setText("steps", number(run.env_steps));
  setText("fill", percent(run.curves["replay/fill"]?.high.at(-1)));
  setText("uptime", duration(run.seconds ?? run.uptime));
  setText("config", run.config);
}

function showBottleneck(waiting) {
  const [verdict, advice] = VERDICTS[waiting?.bottleneck ?? "unknown"];
  setText("bottleneck", verdict);
  setText("advice", advice);
  for (const side of ["actors", "learner"]) {
    setText(`${side}-wait`, percent(waiting?.[side]));
    byId(`${side}-bar`).value = waiting?.[side] ?? 0;
  }
}

function title(metric) {
  const words = metric.split("/").at(-1).replaceAll("_", " ");
  return TITLES[metric] ?? words[0].toUpperCase() + words.slice(1);
}

function showCharts(run) {
  drawCurve(byId("rewards"), run.rewards, "episodes");
  const charts = byId("charts");
  const metrics = Object.keys(run.curves).sort();
  if (charts.dataset.metrics !== metrics.join()) {
    charts.dataset.metrics = metrics.join();
    removeCharts(charts);
    charts.append(...metrics.map((metric) => {
      const heading = element("h2", {}, title(metric), element("small", {}, " by step"));
      return element("section", { className: "card" }, heading, element("div", { className: "chart" }));
    }));
  }
  charts.querySelectorAll(".chart").forEach((chart, i) => {
    drawCurve(chart, run.curves[metrics[i]], "steps", metrics[i] === "replay/fill" ? ".0%" : "");
  });
}

function showWorkersAndEvents(run, now) {
  byId("workers").replaceChildren(...(run.workers ?? []).map(({ name, node, rate, lag, restarts, seen }) => {
    const lastSeen = seen == null ? "–" : `${duration(now - seen)} ago`;
    return row([name, node ?? "waiting for a node", number(rate), number(lag), number(restarts), lastSeen]);
  }));
  byId("events").replaceChildren(...run.events.reverse().map(({ time, text }) => {
    const clock = new Date(1000 * time).toLocaleTimeString([], { hour12: false });
    return element("li", {}, element("time", {}, clock), String(text));
  }));
}

let timer;
async function refresh() {
  const asked = location.hash;
  let wait = POLL_MS;
  try {
    const address = new URL(`state?${asked.slice(1)}`, location.origin + location.pathname);
    const response = await fetch(address, { signal: AbortSignal.timeout(30_000) });
    if (!response.ok) throw new Error(response.statusText);
    const state = await response.json();
    if (asked !== location.hash) return;
    setText("name", state.run?.name ?? state.title);
    document.title = `${byId("name").textContent} · Paceline`;
    showRuns(state);
    if (state.run) {
      showHeadline(state.run);
      showBottleneck(state.run.waiting);
      showCharts(state.run);
      showWorkersAndEvents(state.run, state.now);
      if (state.run.loading) wait = 0;
    } else {
      setStatus(byId("status"), "waiting");
    }
  } catch (error) {
    console.warn(error);
    setStatus(byId("status"), "offline");
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, wait);
}

addEventListener("hashchange", refresh);
refresh();
