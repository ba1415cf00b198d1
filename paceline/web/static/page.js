// Polls the server and fills in the page.
import { drawCurve, removeCharts } from "./charts.js";
import { byId, element, fill, headingsOf, pill, row, runLink, setText } from "./dom.js";
import { count, duration, moment, percent, score } from "./format.js";
import { showSweep } from "./sweep.js";

const POLL_MS = 1000;
const TRACEBACK_LINES = 14;
const TITLES = {
  "eval/return": "Evaluation return",
  "replay/fill": "Replay fill",
  "actors/steps_per_second": "Steps a second",
  "learner/value_loss": "Critic loss",
};
const PHASES = { episode: " in training", eval: " in evaluation" };
const VERDICTS = { learner: "The learner", actors: "The actors", neither: "Balanced" };
const UNEXPLAINED = {
  dead: "The run's process ended without a summary, so it was probably killed. Add run.resume=true to go on.",
  silent: "The run has written nothing for two minutes. It may have been killed or suspended.",
};

function showStatus(status) {
  setText("status", status);
  byId("status").dataset.status = status;
}

function showRuns({ runs, run, missing }) {
  byId("empty").hidden = runs.length > 0;
  byId("missing").hidden = !missing || !runs.length;
  setText("missing", missing ? `There is no run named “${missing}” in this folder. Choose one below.` : "");
  byId("sweep").hidden = runs.length < (missing ? 1 : 2);
  fill(byId("runs"), runs.map(({ name, status, env_steps, eval_return }) => {
    const cells = [runLink(name), pill(status), count(env_steps), score(eval_return)];
    return row(headingsOf("runs"), cells, { "aria-current": name === run.name && !missing ? "true" : null });
  }));
}

function showHeadline(run) {
  showStatus(run.status);
  setText("best", score(run.best_reward));
  setText("evaluation", score(run.eval_return));
  setText("episodes", count(run.episodes));
  setText("steps", count(run.env_steps));
  setText("fill", percent(run.curves["replay/fill"]?.high.at(-1)));
  setText("uptime", duration(run.uptime ?? run.seconds));
  setText("config", run.config);
}

function showTrouble(run) {
  const [reason, ...traceback] = (run.error ?? UNEXPLAINED[run.status] ?? "").trim().split("\n");
  byId("failure").hidden = !reason;
  setText("reason", reason);
  setText("traceback", traceback.slice(-TRACEBACK_LINES).join("\n").trim());
  byId("trouble").hidden = !run.warnings?.length;
  fill(byId("warnings"), (run.warnings ?? []).map((text) => element("li", {}, text)));
}

function showBottleneck({ waiting, setup }) {
  byId("balance").hidden = setup === "hub" || setup === "dataset";
  setText("bottleneck", VERDICTS[waiting?.bottleneck] ?? "Not known yet");
  setText("advice", waiting?.advice ?? "The bottleneck shows once the learner is updating.");
  for (const side of ["actors", "learner"]) {
    setText(`${side}-wait`, percent(waiting?.[side]));
    byId(`${side}-bar`).value = waiting?.[side] ?? 0;
  }
}

function title(metric) {
  const [group, ...name] = metric.split("/");
  const words = name.join("/").replaceAll("_", " ");
  return TITLES[metric] ?? words[0].toUpperCase() + words.slice(1) + (PHASES[group] ?? "");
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
      return element("section", { class: "card" }, heading, element("div", { class: "chart" }));
    }));
  }
  charts.querySelectorAll(".chart").forEach((chart, i) => {
    drawCurve(chart, run.curves[metrics[i]], "steps", metrics[i] === "replay/fill" ? ".0%" : "");
  });
}

function showWorkersAndEvents(run, now) {
  fill(byId("workers"), (run.workers ?? []).map(({ name, node, rate, lag, restarts, seen, absence }) => {
    const title = absence ? element("span", {}, `${name} `, pill(absence)) : name;
    const pace = count(run.status === "running" && !absence ? rate : null);
    const lastSeen = seen == null ? "–" : `${duration(now - seen)} ago`;
    const cells = [title, node ?? "waiting for a node", pace, count(lag), count(restarts), lastSeen];
    return row(headingsOf("workers"), cells);
  }));
  fill(byId("events"), run.events.reverse().map(({ time, text }) => {
    return element("li", {}, element("time", {}, moment(time)), String(text));
  }));
}

function show(state) {
  const run = state.missing ? null : state.run;
  setText("name", run?.name ?? state.title);
  document.title = `${byId("name").textContent} · Paceline`;
  showRuns(state);
  showSweep(state.sweep);
  byId("run").hidden = !run;
  if (!run) return showStatus("waiting");
  // The URL remembers the run that was shown first, so that the page stays on it when another starts.
  if (!location.hash) history.replaceState(null, "", `#${new URLSearchParams({ run: run.name })}`);
  showHeadline(run);
  showTrouble(run);
  showBottleneck(run);
  showCharts(run);
  showWorkersAndEvents(run, state.now);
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
    show(state);
    if (state.run?.loading) wait = 0;
  } catch (error) {
    console.warn(error);
    showStatus("offline");
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, wait);
}

addEventListener("hashchange", refresh);
refresh();
