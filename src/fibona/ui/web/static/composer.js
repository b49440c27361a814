// A box for a message. Enter sends it, and what was typed stays if that fails.

import { h } from "./dom.js";

export function composer(send) {
  const box = h("textarea", { rows: 1, onkeydown: sendOnEnter });
  const button = h("button.primary");
  const extras = h("span.extras");
  const error = h("p.error", { role: "alert" });
  const form = h("form.composer", { onsubmit: submit }, h("div.row", {}, box, extras, button), error);

  function sendOnEnter(event) {
    // While an input method is composing, Enter only chooses a word.
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
  }

  function submit(event) {
    event.preventDefault();
    const text = box.value;
    if (!text.trim() || button.disabled) return;
    attempt(async () => {
      await send(text);
      if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
    });
  }

  async function attempt(action) {
    button.disabled = true;
    error.textContent = "";
    try {
      await action();
    } catch (failure) {
      error.textContent = failure.message;
    }
    button.disabled = false;
  }

  function label(verb, hint) {
    button.textContent = verb;
    box.placeholder = box.ariaLabel = hint;
  }

  return { form, extras, attempt, label };
}
