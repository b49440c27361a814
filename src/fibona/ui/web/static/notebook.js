// A window on a run's entries, kept up to date. The browser never holds the whole of a long run.

import { get, poll, report } from "./api.js";
import { fill, h, keepingFocus } from "./dom.js";
import { entry } from "./entries.js";
import { pinToEnd } from "./scroll.js";
import { route } from "./widgets.js";

const STEP = 40;
const MOST = 400;

export function notebook(run, signal, onHead) {
  const list = h("ol.entries");
  const earlier = h("button", { onclick: () => widen(-STEP) }, "Earlier");
  const number = h("input", {
    type: "number",
    min: 0,
    required: true,
    placeholder: "Cell",
    "aria-label": "Go to cell",
  });
  const above = h("div.pager", { hidden: true }, earlier, h("form", { onsubmit: jump }, number, h("button", {}, "Go")));
  const below = h("div.pager", { hidden: true });
  fill(below, h("button", { onclick: () => widen(STEP) }, "Later"), h("button", { onclick: follow }, "Latest"));

  const pin = pinToEnd(signal);
  const shown = new Map();
  let view = null; // The server's last word: start, stop (null for "to the end"), total and version.
  let move = {}; // Another window to ask for, if any.
  let openRequest;
  let refresh;

  async function step() {
    const moved = move;
    move = null;
    let answer;
    try {
      answer = await get(`runs/${run}`, moved ?? { start: view.start, stop: view.stop, after: view.version });
    } catch (error) {
      if (!view) move ??= {};
      if (moved?.cell === undefined) throw error;
      return report(error); // No such cell: say so, and go on with the window as it was.
    }
    if (signal.aborted) return false;
    const [opening, running] = [!view, answer.head.status === "running"];
    const anchor = moved?.start < view?.start && list.firstElementChild;
    const anchorTop = anchor && anchor.getBoundingClientRect().top;
    view = answer;
    place(answer.entries);
    list.classList.toggle("live", running);
    onHead(answer.head);

    if (moved?.cell !== undefined) reveal(moved.cell);
    else if (anchor) scrollBy(0, shown.get(Number(anchor.dataset.index)).getBoundingClientRect().top - anchorTop);
    else if (opening) pin(running || view.start > 0);
    else if (moved) pin(moved.start === undefined);
    return running;
  }

  function place(entries) {
    for (const [index, element] of shown) {
      if (index < view.start || index >= (view.stop ?? view.total)) {
        element.remove();
        shown.delete(index);
      }
    }
    keepingFocus(list, () => entries.forEach(put));
    earlier.disabled = view.start === 0;
    above.hidden = view.start === 0 && view.stop === null;
    below.hidden = view.stop === null;
  }

  function put(data) {
    const showAll = async () => {
      pin(false);
      put(await get(`runs/${run}/entries/${data.index}`));
    };
    const element = h("li", { "data-index": data.index }, entry(run, data));
    if (data.clipped) element.append(h("button.show-all", { onclick: showAll }, "Show all of it"));
    if (shown.has(data.index)) shown.get(data.index).replaceWith(element);
    else if (shown.has(data.index - 1)) shown.get(data.index - 1).after(element);
    else list.prepend(element);
    shown.set(data.index, element);
    markOpenWake(element);
    for (const live of element.querySelectorAll(".cell:not([data-ended]) .output")) live.scrollTop = live.scrollHeight;
  }

  function markOpenWake(within) {
    for (const link of within.querySelectorAll("a.wake"))
      link.ariaCurrent = String(link.dataset.request === openRequest);
  }

  function reveal(n) {
    const cell = list.querySelector(`[data-cell="${Number(n)}"]`);
    pin(false);
    cell?.scrollIntoView();
    cell?.focus({ preventScroll: true });
    return cell;
  }

  function moveTo(window) {
    move = window;
    refresh();
  }

  function widen(by) {
    const [start, stop] = [view.start, view.stop ?? view.total];
    const first = Math.max(start + by, 0);
    pin(false);
    if (by > 0) moveTo({ start, stop: stop + by });
    else moveTo({ start: first, stop: stop - first > MOST ? first + MOST : view.stop });
  }

  function follow() {
    moveTo({});
  }

  function jump(event) {
    event.preventDefault();
    const target = route(`runs/${run}`, { cell: number.valueAsNumber });
    if (location.hash === target) show({ cell: number.valueAsNumber });
    else location.hash = target;
  }

  function show({ cell, request }) {
    openRequest = request;
    markOpenWake(list);
    if (cell !== undefined) report(null);
    if (cell !== undefined && !reveal(cell)) move = { cell };
    if (refresh) refresh();
    else refresh = poll(signal, step);
  }

  return { element: h("div", {}, above, list, below), show, follow };
}
