// Draws the report's charts from the curves embedded in the page.
import { showComparedCurves } from "./compared_curves.js";
import { byId } from "./dom.js";

const drawAll = () => showComparedCurves(byId("compared"), JSON.parse(byId("curves").textContent));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
drawAll();
