// Choosing the view for the address. A view fills `main`, and may return a function to be told of the query.

import { report } from "./api.js";
import { bodiesView } from "./body.js";
import { fill } from "./dom.js";
import { evolutionsView, familyView } from "./evolution.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { selfView } from "./self.js";
import { empty } from "./widgets.js";

const VIEWS = [
  [/^runs$/, runsView],
  [/^runs\/(\w+)$/, runView],
  [/^runs\/(\w+)\/self$/, selfView],
  [/^bodies$/, bodiesView],
  [/^evolutions$/, evolutionsView],
  [/^evolutions\/(\w+)$/, familyView],
  [/^/, (main) => void fill(main, empty("No such page", "Choose a section above."))],
];
let current = null;

function navigate() {
  const [given, search] = location.hash.slice(2).split("?");
  const path = given || "runs";
  if (path !== current?.path) {
    // A new element, so that a late answer to the view before has nowhere to go.
    const main = document.querySelector("main").cloneNode();
    document.querySelector("main").replaceWith(main);
    if (current) main.focus({ preventScroll: true });
    current?.leaving.abort();
    report(null);
    scrollTo(0, 0);
    document.title = "Fibona";
    for (const link of document.querySelectorAll(".bar nav a")) {
      link.ariaCurrent = path.startsWith(link.hash.slice(2)) ? "page" : null;
    }
    const [pattern, view] = VIEWS.find(([pattern]) => pattern.test(path));
    const leaving = new AbortController();
    current = { path, leaving, update: view(main, leaving.signal, path.match(pattern)[1]) };
  }
  current.update?.(Object.fromEntries(new URLSearchParams(search)));
}

function setUpTheme() {
  const root = document.documentElement;
  root.dataset.theme = localStorage.theme ?? "";
  document.getElementById("theme").addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const chosen = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    localStorage.theme = root.dataset.theme = chosen === system ? "" : chosen;
  });
}

addEventListener("hashchange", navigate);
addEventListener("unhandledrejection", (event) => report(event.reason));
addEventListener("keydown", (event) => {
  const box = document.querySelector("textarea");
  if (event.key === "/" && box && !event.target.matches("input, textarea")) {
    event.preventDefault();
    box.focus();
  }
});
setUpTheme();
navigate();
