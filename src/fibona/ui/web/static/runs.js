// The list of runs, under a box that starts one.

import { get, poll, post } from "./api.js";
import { composer } from "./composer.js";
import { fill, h, redrawn } from "./dom.js";
import { badge, counted, empty, facts, route, when } from "./widgets.js";

let demoPlayed = false;

export function runsView(main, signal) {
  const top = h("section.start");
  const list = h("div");
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search runs" });
  fill(main, h("div.column", {}, top, h("div.heading", {}, h("h2", {}, "Runs"), search), list));

  let start = 0;
  const turnTo = (place) => {
    start = place;
    refresh();
  };
  const draw = redrawn(list, (page) => rows(page, turnTo, search.value));
  const refresh = poll(signal, async () => draw(await get("runs", { start, search: search.value })));
  search.addEventListener("input", () => turnTo(0));

  get("setup").then(async (setup) => {
    fill(top, setup.model ? starter(setup) : demoOffer(setup));
    // Someone with earlier runs has come to read those.
    if (!setup.model && !demoPlayed && !(await get("runs")).runs.length && !signal.aborted) await playDemo();
  });
}

async function begin(path, body) {
  location.hash = route(`runs/${(await post(path, body)).run}`);
}

function playDemo() {
  demoPlayed = true;
  return begin("demo");
}

function starter({ model, workspace }) {
  const { form, label } = composer((text) => begin("runs", { text }));
  label("Start", "Describe a task");
  return [h("h1", {}, "What should Fibona do?"), form, facts([model, workspace])];
}

const demoOffer = ({ advice }) => [
  h("h1", {}, "Watch an agent write its own loop"),
  h("p.advice", {}, advice, "\nThen start fibona serve again."),
  h("button.primary", { onclick: playDemo }, "Play the demo"),
];

function rows({ runs, newer, older }, turnTo, search) {
  if (!runs.length) return search ? empty("No run matches", "Try fewer words.") : empty("No runs yet", "");
  const turn = (text, place) => place !== null && h("button", { onclick: () => turnTo(place) }, text);
  return [h("ul.rows.card", {}, runs.map(row)), h("div.pager", {}, turn("Newer", newer), turn("Older", older))];
}

function row(run) {
  const about = facts([h("code", {}, run.id), run.model, counted(run.cells, "cell"), when(run.updated)]);
  const cost = h("span.cost", {}, run.cost === "unknown" ? "" : run.cost);
  const link = h("a", { href: route(`runs/${run.id}`) }, h("strong", {}, run.task), badge(run.status), about, cost);
  return h("li", {}, link);
}
