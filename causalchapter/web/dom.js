// Elements are built from nodes and never from markup, so users' text is never parsed as HTML.
// The static site concatenates this directory's modules, so their top-level names are unique and imports are one line.

/**
 * As in `createElement("a.name", { href }, children)`. In `options`, `role` and names with a hyphen are attributes,
 * and the others are properties. Falsy children are omitted.
 */
export function createElement(selector, options = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(options)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name === "role" || name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Scrolls `pane`, and not the whole page, so that its descendant `element` is visible. */
export function scrollIntoPane(pane, element) {
  const top = element.getBoundingClientRect().top - pane.getBoundingClientRect().top;
  if (top < 0 || top + element.offsetHeight > pane.clientHeight) pane.scrollTop += top - pane.clientHeight / 4;
}

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const formatPercent = (fraction) => `${100 * fraction}%`;
export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
