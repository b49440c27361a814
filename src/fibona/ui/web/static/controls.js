// Under a notebook: steer, answer, stop, resume, or give the next task.

import { post } from "./api.js";
import { composer } from "./composer.js";
import { fill, h, redrawn } from "./dom.js";

const LIMITS = {
  max_cost: "Dollars",
  max_tokens: "Tokens",
  max_cells: "Cells",
  max_repairs: "Repairs",
  max_time: "Seconds",
};
const LABELS = {
  asking: ["Answer", "Type your answer"],
  working: ["Steer", "Add a message for the next wake"],
  stopped: ["Send", "A message"],
  finished: ["Send", "Follow up"],
};

export function controls(run, onSent) {
  const limits = h("fieldset.limits");
  const note = h("p.aside");
  const draft = h("p.draft");
  const { form, extras, attempt, label } = composer(say);
  form.hidden = true;
  form.prepend(limits);

  async function say(text) {
    const changed = [...limits.elements].filter((input) => input.value !== input.defaultValue && input.value);
    const raised = Object.fromEntries(changed.map((input) => [input.name, input.valueAsNumber]));
    await post(`runs/${run}/say`, { text, limits: raised });
    onSent();
  }

  const button = (text, action) => h("button", { type: "button", onclick: () => attempt(action) }, text);
  const drawButtons = redrawn(extras, (state) => {
    if (state === "stopped") return button("Resume", () => say());
    return state !== "finished" && button("Stop", () => post(`runs/${run}/stop`));
  });
  const drawLimits = redrawn(limits, (values) => values && limitFields(values));

  function update({ status, flight, has_user: hasUser, limits: values, note: demo }) {
    const ended = status === "done" || status === "failed" ? "finished" : "stopped";
    const state = status === "running" ? (flight?.asking ? "asking" : "working") : ended;
    const elsewhere = status === "running" && !flight && hasUser;
    form.hidden = elsewhere || !hasUser || Boolean(demo && state === "finished");
    form.dataset.state = state;
    label(...LABELS[state]);
    drawButtons(state);
    drawLimits(status === "limit" && values);
    fill(note, demo, elsewhere && "This run belongs to another process. Steer or stop it there.");
    fill(draft, flight?.draft);
  }

  return { element: [draft, note, form], update };
}

const limitFields = (values) => [
  h("legend", {}, "Raise a limit, and resume. 0 lifts one."),
  Object.entries(LIMITS).map(([name, text]) =>
    h("label", {}, text, h("input", { type: "number", name, min: 0, step: "any", value: values[name] })),
  ),
];
