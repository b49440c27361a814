// Evolutions, and the family tree of one.

import { get, poll } from "./api.js";
import { fill, h, redrawn } from "./dom.js";
import { badge, changes, empty, facts, route, when } from "./widgets.js";

export function evolutionsView(main, signal) {
  const draw = redrawn(main, (evolutions) =>
    evolutions.length
      ? h("div.column", {}, h("h1", {}, "Evolutions"), h("ul.rows.card", {}, evolutions.map(row)))
      : empty("No evolutions yet", "fibona evolve SUITE.jsonl lets the agent change its body, and keeps what helps."),
  );
  poll(signal, async () => draw(await get("evolutions")));
}

function row({ id, suite, started, facts: about }) {
  const link = h("a", { href: route(`evolutions/${id}`) }, h("strong", {}, suite), facts([...about, when(started)]));
  return h("li", {}, link);
}

export function familyView(main, signal, id) {
  const draw = redrawn(main, family);
  let chosen;
  let refresh;
  return ({ candidate }) => {
    chosen = candidate;
    if (refresh) refresh();
    else refresh = poll(signal, async () => draw(await get(`evolutions/${id}`, { candidate: chosen })));
  };
}

function family({ id, suite, facts: about, final, candidates, best, chosen, changes: changed }) {
  const childrenOf = Map.groupBy(candidates, (candidate) => candidate.parent);
  const generation = (parent) => childrenOf.has(parent) && h("ul", {}, childrenOf.get(parent).map(branch));

  function branch({ id: n, summary, verdict, score, price }) {
    const link = h(
      "a",
      { href: route(`evolutions/${id}`, { candidate: n }), "aria-current": String(n === chosen) },
      h("span.n", {}, String(n)),
      h("strong", {}, summary),
      badge(n === best ? "best" : verdict),
      score !== null &&
        h(
          "span.score",
          {},
          h("progress", { value: score }),
          facts([`${Math.round(score * 100)}% pass`, price && `${price} a task`]),
        ),
    );
    return h("li", { "data-verdict": verdict }, link, generation(n));
  }

  const { summary, reason, run, parent } = candidates.find((candidate) => candidate.id === chosen);
  return h(
    "div.halves",
    {},
    h(
      "header",
      {},
      h("h1", {}, `Evolution on ${suite}`),
      facts([h("code", {}, id), ...about]),
      final && h("p", {}, final),
    ),
    h(
      "section.family.panel.card",
      {},
      h("h2", {}, "Family tree", h("small", {}, "scores on the validation tasks")),
      generation(null),
    ),
    h(
      "section.panel.card",
      {},
      h(
        "h2",
        {},
        `Candidate ${chosen}`,
        run && h("small", {}, h("a", { href: route(`runs/${run}`) }, "the run that proposed it")),
      ),
      h("p", {}, summary),
      h("p.aside", {}, reason),
      h("h3", {}, parent === null ? "Its files" : `What it changed in candidate ${parent}`),
      changes(changed),
    ),
  );
}
