// All that one request sent to the model, with what changed since the one before.

import { address, get, latestOnly } from "./api.js";
import { fill, grow, h } from "./dom.js";
import { counted, facts, folded, picture, route } from "./widgets.js";

const HINT = "Each cell builds the model's whole input. Open a wake to read exactly what it was sent.";

export function inspector(run, signal) {
  const element = h("section.inspector.card", { tabindex: -1, "aria-label": "What the model was sent" });
  const ask = latestOnly();
  let open = null;

  async function show(request) {
    const before = open;
    open = request ? Number(request) : null;
    element.classList.toggle("open", Boolean(open));
    if (!open) {
      fill(element, h("p.hint", {}, HINT));
      return document.querySelector(`a.wake[data-request="${before}"]`)?.focus({ preventScroll: true });
    }
    const number = open;
    const wake = await ask(`runs/${run}/requests/${number}`);
    if (open !== number) return;
    fill(element, header(run, number, wake), h("div.sent", {}, sent(run, number, wake)));
    element.focus({ preventScroll: true });
  }

  function onKey(event) {
    if (!open || event.target.matches("input, textarea") || event.altKey || event.ctrlKey || event.metaKey) return;
    element.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`)?.click();
  }

  addEventListener("keydown", onKey, { signal });
  return { element, show };
}

function header(run, number, wake) {
  const key = (sign, name, shortcut, query) =>
    h("a.key", { href: route(`runs/${run}`, query), "aria-label": name, "aria-keyshortcuts": shortcut }, sign);
  return h(
    "header",
    {},
    h("h2", {}, `${wake.title}: what the model was sent`),
    number > 1 && key("‹", "Request before", "[", { request: number - 1 }),
    number < wake.requests && key("›", "Request after", "]", { request: number + 1 }),
    key("×", "Close", "Escape"),
    facts([
      h("a", { href: route(`runs/${run}`, { cell: wake.cell, request: number }) }, `cell ${wake.cell}`),
      ...wake.facts,
      h("a", { href: address(`runs/${run}/requests/${number}/json`), target: "_blank" }, "JSON"),
    ]),
  );
}

function sent(run, number, { system, options, before, changed, kept, dropped, total, diff, reply, troubles }) {
  const since = before?.title.toLowerCase();
  const items = (start, stop) => someItems(run, number, start, stop);
  const mark = (names) => (names.length ? h("span.badge", { "data-status": "modified" }, "changed") : null);
  const rest = counted(total - kept, "item");
  return [
    system && folded(["System prompt", mark(changed.filter((name) => name === "system"))], () => h("pre", {}, system)),
    options &&
      folded(["Tools and options", mark(changed.filter((name) => name !== "system"))], () =>
        h("pre", {}, grow(options)),
      ),
    kept > 0 &&
      folded(`${counted(kept, "item")} unchanged from ${since}${dropped ? "" : " and its reply"}`, () =>
        items(0, kept),
      ),
    diff && folded(`What changed since ${since}`, () => h("pre.diff", {}, grow(diff)), true),
    h(
      "h3",
      {},
      dropped
        ? `${rest} in place of ${dropped} of ${since}`
        : before
          ? `New since ${since}: ${rest}`
          : `Input: ${rest}`,
    ),
    h("div.new", {}, items(kept, total)),
    (reply || troubles.length > 0) && h("h3", {}, "Reply"),
    reply?.map((data) => item(run, data)),
    troubles.map((text) => h("pre.error", {}, text)),
  ];
}

/** Fetched a page at a time, since a transcript may have thousands. */
function someItems(run, number, start, stop) {
  const element = h("div");
  get(`runs/${run}/requests/${number}/items`, { start, stop }).then((page) => {
    const next = start + page.length;
    const more = h(
      "button",
      { onclick: () => more.replaceWith(someItems(run, number, next, stop)) },
      `${stop - next} more`,
    );
    fill(
      element,
      page.map((data) => item(run, data)),
      next < stop && more,
    );
  });
  return element;
}

function item(run, { label, parts }) {
  const content = parts.map((part) => (Array.isArray(part) ? grow([part]) : picture(run, part.picture)));
  return h("div.item", {}, h("b", {}, label), content);
}
