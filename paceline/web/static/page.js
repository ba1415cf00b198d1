// Polls the server and fills in the page.
import { drawCurve, removeCharts } from "./charts.js";
import { byId, element, fill, flags, headingsOf, pill, reasonLine, row, runLink, setText } from "./dom.js";
import { count, duration, moment, percent, range, score } from "./format.js";
import { showSweep } from "./sweep.js";

const RETRY_MS = 1000;
const TRACEBACK_LINES = 14;
const TITLES = {
  "eval/return": "Evaluation return",
  "replay/fill": "Replay fill",
  "actors/steps_per_second": "Steps a second",
  "learner/value_loss": "Critic loss",
};
const PHASES = { episode: " in training", eval: " in evaluation" };
const VERDICTS = { learner: "The learner", actors: "The actors", neither: "Balanced" };
const ENDED = ["finished", "stopped", "failed"];

function showStatus(status) {
  setText("status", status);
  byId("status").dataset.status = status;
}

function showRuns({ runs, run, missing }) {
  byId("empty").hidden = runs.length > 0;
  byId("missing").hidden = !missing || !runs.length;
  setText("missing", missing ? `There is no run named “${missing}” in this folder. Choose one below.` : "");
  byId("sweep").hidden = runs.length < (missing ? 1 : 2);
  fill(byId("runs"), runs.map((listed) => {
    const { name, status, steps, reason, warnings, over_budget } = listed;
    const more = warnings.length > 1 ? ` (and ${warnings.length - 1} more)` : "";
    const why = reason || (warnings.length ? warnings[0] + more : "");
    const cells = [
      element("div", {}, runLink(name), ...(why ? [reasonLine(why)] : [])),
      element("span", {}, pill(status), ...flags(over_budget && "over budget", warnings.length && "warned")),
      count(steps),
      quote(listed),
    ];
    return row(headingsOf("runs"), cells, { "aria-current": name === run.name && !missing ? "true" : null });
  }));
}

function quote({ score: estimates, held_out }) {
  const parts = estimates.map(({ name, mean, interval }) => {
    return `${estimates.length > 1 ? `${name} ` : ""}${score(mean)}${interval ? ` (${range(interval)})` : ""}`;
  });
  return parts.length ? parts.join(", ") + (held_out ? "" : " in the latest evaluation") : "–";
}

// The style sheet shrinks a long figure until it fits its tile.
function setFigure(id, text) {
  setText(id, text);
  byId(id).style.setProperty("--characters", text.length);
}

function showScore({ score: estimates, held_out, budgets }) {
  const total = estimates.find(({ name }) => name === "return");
  const measure = estimates.find(({ name }) => name !== "return");
  const basis = (estimate) => {
    if (!held_out) return estimate ? "in the latest evaluation" : "";
    return estimate?.interval ? `95% interval ${range(estimate.interval)}` : "on held-out starts";
  };
  setText("evaluation-title", held_out ? "Chosen policy's return" : "Return");
  setFigure("evaluation", score(total?.mean));
  setText("interval", basis(total));
  byId("criterion").hidden = !measure;
  setText("measure-title", measure ? `${held_out ? "Chosen policy's" : "Mean"} ${measure.name}` : "");
  setFigure("measure", score(measure?.mean));
  const budget = measure && Object.hasOwn(budgets, measure.name) ? `, against a budget of ${budgets[measure.name]}` : "";
  setText("measure-interval", basis(measure) + budget);
}

function showHeadline(run) {
  showStatus(run.status);
  showScore(run);
  setFigure("best", score(run.best_reward));
  setFigure("episodes", count(run.episodes));
  setFigure("steps", count(run.env_steps));
  setFigure("fill", percent(run.curves["replay/fill"]?.high.at(-1)));
  setFigure("uptime", duration(run.uptime ?? run.seconds));
  setText("config", run.config);
}

function showTrouble(run) {
  const [reason, ...traceback] = (run.error ?? "").trim().split("\n");
  byId("failure").hidden = !reason;
  setText("reason", reason);
  setText("traceback", traceback.slice(-TRACEBACK_LINES).join("\n").trim());
  byId("trouble").hidden = !run.warnings.length;
  fill(byId("warnings"), run.warnings.map((text) => element("li", {}, text)));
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
  if (group === "multiplier") return `Multiplier of ${words}`;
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
    const [, budget] = Object.entries(run.budgets).find(([total]) => metrics[i].replace(/^\w+\//, "") === total) ?? [];
    drawCurve(chart, run.curves[metrics[i]], "steps", metrics[i] === "replay/fill" ? ".2~%" : "", budget);
  });
  byId("uncharted").hidden = !run.uncharted.length;
  setText("uncharted", `These measures have no chart, and are in metrics.jsonl: ${run.uncharted.join(", ")}.`);
}

function showWorkersAndEvents(run, now) {
  fill(byId("workers"), (run.workers ?? []).map(({ name, node, rate, lag, restarts, seen, absence, reason }) => {
    const title = element("div", {}, name, ...flags(absence), ...(reason ? [" ", reasonLine(reason)] : []));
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

// A hub closes once it has finished, so the page keeps what a run ended with.
function showDisconnected() {
  byId("gone").hidden = false;
  if (!ENDED.includes(byId("status").textContent)) showStatus("offline");
}

let polling;
async function poll() {
  polling?.abort();
  const { signal } = (polling = new AbortController());
  let pause = false;
  while (!signal.aborted) {
    try {
      const address = new URL(`state?${location.hash.slice(1)}`, location.origin + location.pathname);
      address.searchParams.set("pause", pause);
      const response = await fetch(address, { signal: AbortSignal.any([signal, AbortSignal.timeout(30_000)]) });
      if (!response.ok) throw new Error(response.statusText);
      const state = await response.json();
      if (signal.aborted) return;
      byId("gone").hidden = true;
      show(state);
      pause = !state.loading && !state.run?.loading;
    } catch (error) {
      if (signal.aborted) return;
      console.warn(error);
      showDisconnected();
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  }
}

addEventListener("hashchange", poll);
poll();
