// Small pieces that several views share.

import { address, queryOf } from "./api.js";
import { fill, grow, h } from "./dom.js";

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const facts = (list) =>
  h(
    "span.facts",
    {},
    list.filter(Boolean).map((fact) => h("span", {}, fact)),
  );
export const badge = (status) => h("span.badge", { "data-status": status }, status.replace("_", " "));
export const folder = (path) => h("span", { title: path }, `in ${path.split("/").at(-1)}/`);
export const empty = (title, text) => h("div.empty", {}, h("h2", {}, title), h("p", {}, text));

/** An address within the page. */
export function route(path, query = {}) {
  const search = String(queryOf(query));
  return `#/${path}${search && "?"}${search}`;
}

export function when(seconds) {
  const date = new Date(seconds * 1000);
  const day = date.toDateString() === new Date().toDateString() ? {} : { dateStyle: "medium" };
  return h("time", { datetime: date.toISOString() }, date.toLocaleString([], { ...day, timeStyle: "short" }));
}

export const picture = (run, number) =>
  h("img.picture", { src: address(`runs/${run}/pictures/${number}`), alt: `Picture ${number + 1} sent to the model` });

/** A disclosure whose content is made, or fetched, when it is first opened. */
export function folded(summary, content, open = false) {
  const inside = h("div.inside");
  const details = h("details", { open }, h("summary", {}, summary), inside);
  details.addEventListener("toggle", async () => fill(inside, await content()), { once: true });
  return details;
}

export const changes = (files) =>
  files.map(({ path, kind, diff }, at) =>
    folded([h("code", {}, path), badge(kind)], () => h("pre.diff", {}, grow(diff)), at < 5),
  );

export const pairs = (list) => list.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
