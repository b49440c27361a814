// The top of a run's two pages.

import { address } from "./api.js";
import { h } from "./dom.js";
import { badge, facts, folder, route } from "./widgets.js";

const FORMATS = {
  md: "Markdown",
  py: "Script",
  ipynb: "Notebook",
  html: "Web page",
  jsonl: "Events",
  atif: "Trajectory",
};

export function heading({ id, task, status, model, sandbox, workspace, parent }, page) {
  document.title = `${task.slice(0, 60)} · Fibona`;
  const tab = (name, path) => h("a", { href: route(path), "aria-current": name === page && "page" }, name);
  const above = parent && h("a", { href: route(`runs/${parent}`) }, `sub-agent of ${parent}`);
  const download = ([format, name]) => h("a", { href: address(`runs/${id}/export/${format}`), download: true }, name);
  const exports = h(
    "details.menu",
    {},
    h("summary", {}, "Export"),
    h("div.card", {}, Object.entries(FORMATS).map(download)),
  );
  return [
    h("h1", { title: task }, task),
    h(
      "div.about",
      {},
      badge(status),
      facts([h("code", {}, id), above, model, `sandbox ${sandbox}`, folder(workspace)]),
    ),
    h(
      "nav.tabs",
      { "aria-label": "This run" },
      tab("Notebook", `runs/${id}`),
      tab("Self and body", `runs/${id}/self`),
      exports,
    ),
  ];
}
