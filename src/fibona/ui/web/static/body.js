// A body: its skills and other files, its versions, and what each changed.

import { get, latestOnly } from "./api.js";
import { fill, grow, h, keepingFocus } from "./dom.js";
import { changes, counted, empty, facts, folded, route, when } from "./widgets.js";

const NOTHING = ["Nothing learned yet", "Skills and lessons appear here when the agent saves them."];

export function bodiesView(main) {
  const ready = get("bodies");
  const list = h("ul.rows.card");
  const chosen = h("section.panel.card");
  let panel;
  return async ({ name, version }) => {
    const bodies = await ready;
    if (!bodies.length) return fill(main, empty(...NOTHING));
    name ??= bodies[0].name;
    if (!panel) fill(main, h("div.halves.narrow-first", {}, h("h1", {}, "Bodies"), list, chosen));
    if (panel?.name !== name) {
      panel = bodyPanel(name, "bodies");
      keepingFocus(list, () =>
        fill(
          list,
          bodies.map((body) => row(body, body.name === name)),
        ),
      );
      fill(chosen, h("h2", {}, name), panel.element);
    }
    return panel.show(version);
  };
}

function row({ name, versions }, current) {
  const attributes = { href: route("bodies", { name }), "aria-current": String(current), title: name };
  return h(
    "li",
    {},
    h("a", attributes, h("strong", {}, name.split("/").at(-1)), facts([counted(versions, "version")])),
  );
}

/** `page` is the view that holds it, which is told of a choice of version. */
export function bodyPanel(name, page) {
  const element = h("div");
  const ask = latestOnly();

  function file({ path, lines }, version) {
    const source = async () => h("pre", {}, grow(await get("body/file", { name, version, path })));
    return folded([h("code", {}, path), facts([counted(lines, "line")])], source);
  }

  function step({ number, time, summary, run, cell }, current) {
    const href = route(page, { name, version: number });
    const maker = run && h("a", { href: route(`runs/${run}`, { cell }) }, cell === null ? run : `${run}, cell ${cell}`);
    const link = h("a", { href }, h("span.n", {}, `v${number}`), summary);
    return h("li", { "aria-current": String(number === current) }, link, facts([maker, when(time)]));
  }

  async function show(wanted) {
    const { version, versions, files, changes: changed } = await ask("body", { name, version: wanted });
    if (!versions.length) return fill(element, empty(...NOTHING));
    keepingFocus(element, () =>
      fill(
        element,
        h("h3", {}, `Skills and other files at v${version}`),
        files.map((each) => file(each, version)),
        h("h3", {}, "Versions"),
        h(
          "ol.versions",
          {},
          versions.map((each) => step(each, version)),
        ),
        h("h3", {}, `What v${version} changed`),
        changes(changed),
      ),
    );
  }

  return { name, element, show };
}
