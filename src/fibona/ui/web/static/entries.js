// How each entry of a notebook looks.

import { grow, h } from "./dom.js";
import { badge, facts, picture, route } from "./widgets.js";

const SPEAKERS = { task: "You", steer: "You, while it worked", question: "Fibona asks", answer: "You" };
const ORIGINS = { boot: "boot", repair: "repair", code: "set by code", user: "yours" };

export const entry = (run, data) => KINDS[data.type]?.(data, run);

const KINDS = {
  start: (start) => start.resumed && h("p.aside", {}, facts(start.facts)),
  notice: ({ kind, text, run }) =>
    h("p.aside", { "data-kind": kind }, run ? h("a", { href: route(`runs/${run}`) }, text) : text),
  message: ({ kind, text, about, pictures }, run) =>
    speech(
      kind,
      text,
      about && h("pre.output", {}, about),
      pictures.map((number) => picture(run, number)),
    ),
  changed: ({ files }) =>
    h(
      "ul.files",
      {},
      files.map(([kind, path]) => h("li", {}, badge(kind), h("code", {}, path))),
    ),
  end: ({ status, result }) =>
    h("div.end", { "data-status": status }, badge(status), result.length > 0 && h("div.prose", {}, grow(result))),
  cell,
};

const speech = (kind, text, ...more) =>
  h("div.speech", { "data-kind": kind }, h("b", {}, SPEAKERS[kind]), h("p", {}, text), more);

function cell({ n, origin, summary, code, parts, took, failure, error }, run) {
  // The wake that ends a cell writes the next one, so it stands between the two.
  const last = !error && parts.at(-1)?.type === "request" ? parts.at(-1) : null;
  const inside = parts.map((part) => {
    if (part.type === "request") return [part.pictures.map((at) => picture(run, at)), part !== last && wake(run, part)];
    if (part.type === "notice") return KINDS.notice(part);
    return part.type === "output" ? part.text && h("pre.output", {}, part.text) : speech(part.type, part.text);
  });
  const header = h(
    "header",
    {},
    h("a.n", { href: route(`runs/${run}`, { cell: n }), "aria-label": `Cell ${n}` }, String(n)),
    h("h3", {}, summary),
    ORIGINS[origin] && ORIGINS[origin] !== summary.toLowerCase() && badge(ORIGINS[origin]),
    failure && h("span.badge", { "data-status": "failed" }, failure),
    h("span.took", {}, took),
  );
  const attributes = { "data-cell": n, "data-origin": origin, "data-ended": Boolean(took), tabindex: -1 };
  const source = h("pre.code", {}, grow(code));
  return [
    h("article.cell.card", attributes, header, source, inside, error && h("pre.output.error", {}, error)),
    last && wake(run, last),
  ];
}

function wake(run, { number, title, facts: figures, said, troubles }) {
  const href = route(`runs/${run}`, { request: number });
  const attributes = { href, "data-request": number, "data-answered": figures.length > 0 };
  return h(
    "div.exchange",
    {},
    h("a.wake", attributes, h("b", {}, title), facts(figures)),
    troubles.map((text) => h("p.aside", { "data-kind": "stop" }, text)),
    said.length > 0 && h("div.prose", {}, grow(said)),
  );
}
