// A run's self, which no cell can change, beside its body, which cells rewrite.

import { get } from "./api.js";
import { bodyPanel } from "./body.js";
import { fill, grow, h } from "./dom.js";
import { heading } from "./heading.js";
import { empty, folded, pairs } from "./widgets.js";

export function selfView(main, signal, run) {
  const ready = get(`runs/${run}/self`).then(({ head, facts, system, tool, kept, body }) => {
    const panel = body ? bodyPanel(body, `runs/${run}/self`) : null;
    const self = h(
      "section.panel.card",
      {},
      h("h2", {}, "Self", h("small", {}, "fixed, and out of every cell's reach")),
      h("dl", {}, pairs(facts)),
      folded("System prompt", () => h("pre", {}, system), true),
      folded("The one tool", () => h("pre", {}, grow(tool))),
    );
    const other = h(
      "section.panel.card",
      {},
      h("h2", {}, "Body", h("small", {}, "rewritten by the agent")),
      kept.map(([name, text]) => folded(h("code", {}, name), () => h("pre", {}, text))),
      panel?.element ?? empty("No lasting body", "This run keeps nothing for later ones."),
    );
    fill(main, h("div.halves", {}, h("header.run-heading", {}, heading(head, "Self and body")), self, other));
    return panel;
  });
  return async ({ version }) => (await ready)?.show(version);
}
