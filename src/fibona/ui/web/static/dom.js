// Building elements. A string is only ever appended as text.

const SVG_TAGS = new Set(["svg", "path", "circle", "line", "rect"]);

/** `h("p.note", {hidden: true}, "text", child)`. Null, false and "" children are left out; `on…` are listeners. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...classes);
  return fill(element, children);
}

export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) if (child) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** The server's trees: a string, or [tag, attributes, ...trees]. */
export const grow = (trees) =>
  trees.map((tree) => (typeof tree === "string" ? tree : h(tree[0], tree[1], grow(tree.slice(2)))));

/** Runs `change`, and then gives the focus back to the link that had it, if that was replaced. */
export function keepingFocus(element, change) {
  const href = element.contains(document.activeElement) && document.activeElement.getAttribute("href");
  change();
  if (href) element.querySelector(`[href="${CSS.escape(href)}"]`)?.focus({ preventScroll: true });
}

/** A function that redraws `element` only when its data differ, so that polling disturbs no selection. */
export function redrawn(element, draw) {
  let drawn;
  return (data) => {
    const key = JSON.stringify(data);
    if (key !== drawn) keepingFocus(element, () => fill(element, draw(data)));
    drawn = key;
  };
}
