// One run: its notebook, and beside it the figures and the wake that is open.

import { chart } from "./chart.js";
import { controls } from "./controls.js";
import { fill, h, redrawn } from "./dom.js";
import { heading } from "./heading.js";
import { notebook } from "./notebook.js";
import { inspector } from "./wake.js";
import { badge, counted, facts, pairs, route } from "./widgets.js";

export function runView(main, signal, id) {
  const [top, figures, children] = [h("header.run-heading"), h("section.figures.card"), h("section.children.card")];
  const drawTop = redrawn(top, (head) => heading(head, "Notebook"));
  const drawFigures = redrawn(figures, ([list, curve]) => [h("dl", {}, pairs(list)), chart(id, curve)]);
  const drawChildren = redrawn(children, (runs) => runs.length > 0 && [h("h2", {}, "Sub-agents"), tree(runs)]);

  const cells = notebook(id, signal, (head) => {
    const { task, status, model, sandbox, workspace, parent } = head;
    drawTop({ id: head.id, task, status, model, sandbox, workspace, parent });
    drawFigures([head.figures, head.curve]);
    drawChildren(head.children);
    bottom.update(head);
  });
  const bottom = controls(id, cells.follow);
  const wake = inspector(id, signal);
  const side = h("aside", { "aria-label": "Figures and wakes" }, figures, children, wake.element);
  fill(main, h("div.run", {}, top, side, h("div.notebook", {}, cells.element, bottom.element)));

  return ({ cell, request }) => {
    cells.show({ cell, request });
    wake.show(request);
  };
}

const tree = (runs) => h("ul", {}, runs.map(branch));

function branch(run) {
  const link = h("a", { href: route(`runs/${run.id}`) }, run.task);
  const about = facts([counted(run.cells, "cell"), run.cost !== "unknown" && run.cost]);
  return h("li", {}, h("div", {}, link, about, badge(run.status)), run.children.length > 0 && tree(run.children));
}
