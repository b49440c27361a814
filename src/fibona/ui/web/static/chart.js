// Cost over time. Pointing at it tells the figure, and a click goes to that cell.

import { h } from "./dom.js";
import { route } from "./widgets.js";

const [WIDTH, HEIGHT] = [400, 60];

export function chart(run, { priced, seconds, points }) {
  const last = points.at(-1);
  if (!last?.value) return null;
  const x = (point) => (point.seconds / (seconds || 1)) * WIDTH;
  const y = (point) => HEIGHT - (point.value / last.value) * (HEIGHT - 4);
  const steps = `M0 ${HEIGHT}${points.map((point) => `H${x(point)}V${y(point)}`).join("")}H${WIDTH}`;
  const title = `${priced ? "Cost" : "Tokens"} over time`;
  const reading = h("span", {}, last.label);

  function pointedAt(event) {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    return points.findLast((point) => x(point) <= ((event.clientX - left) / width) * WIDTH) ?? points[0];
  }

  const drawing = h(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT + 1}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${title}: ${last.label}`,
      onpointermove: (event) => (reading.textContent = pointedAt(event).label),
      onpointerleave: () => (reading.textContent = last.label),
      onclick: (event) => (location.hash = route(`runs/${run}`, { cell: pointedAt(event).cell })),
    },
    h("path.area", { d: `${steps}V${HEIGHT}Z` }),
    h("path.curve", { d: steps }),
  );
  return h("figure.chart", {}, drawing, h("figcaption", {}, h("span", {}, title), reading));
}
