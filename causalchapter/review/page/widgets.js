// Small elements that several views use.

import { createElement } from "../../web/dom.js";

export const STATE_LABELS = {
  new: "To review",
  edited: "Edited",
  approved: "Approved",
  outdated: "Video changed",
  failed: "Failed",
};

export const createBadge = (state) => createElement(`span.badge.${state}`, {}, STATE_LABELS[state]);
export const formatNames = (names) => new Intl.ListFormat("en").format(names);
export const getLectureName = (id) => id.slice(id.lastIndexOf("/") + 1);

/** A view's heading, which takes the focus when the view opens. */
export const createHeading = (...children) => createElement("h1", { tabIndex: -1, dir: "auto" }, ...children);

/** `actions` maps each button's label to its handler. */
export function createButtons(actions) {
  return Object.entries(actions).map(([label, onclick]) => createElement("button", { onclick }, label));
}

/** `tone` is "error", "warning" or "info". */
export function createNotice(tone, content, actions = {}) {
  const role = tone === "error" ? "alert" : "status";
  return createElement(`div.notice.${tone}`, { role }, createElement("span", {}, content), createButtons(actions));
}

/** `options` are pairs of a value and a label. */
export function createSelect(id, label, options, selectedValue, onChange) {
  const optionElements = options.map(([value, text]) => new Option(text, value, false, value === selectedValue));
  const onchange = (event) => onChange(event.target.value);
  return createElement("select", { id, onchange, "aria-label": label }, optionElements);
}

export function createCourseSelect(courses, selectedCourse = "", onChange) {
  const names = [...new Set([...courses, selectedCourse])].filter(Boolean);
  if (names.length <= 1 && !selectedCourse) return null;
  const options = [["", "All courses"], ...names.map((name) => [name, name])];
  return createSelect("course", "Course", options, selectedCourse, onChange);
}

/** Shows a modal dialog with a Close button, and removes it when it closes. */
export function showDialog(title, ...children) {
  const closeButton = createElement("button", { onclick: () => dialog.close() }, "Close");
  const dialog = createElement("dialog", { "aria-label": title },
    createElement("div.heading", {}, createElement("h2.stack", {}, title), closeButton),
    ...children);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Tells a screen reader. */
export function announceText(text) {
  document.querySelector("#announcement").textContent = text;
}
