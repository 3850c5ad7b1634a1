// The dialog that offers titles for a chapter. Nothing is saved until one is chosen.

import { createElement } from "../../web/dom.js";
import { requestJson } from "./api.js";
import { showDialog } from "./widgets.js";

/** By the path of the request. */
const SOURCE_LABELS = { headings: "Slide", titles: "Model" };
const FOCUS_OFFSETS = { ArrowUp: -1, ArrowDown: 1 };

export function showTitleDialog(draft, index) {
  const currentTitle = draft.chapters[index].title;
  const shownTitles = currentTitle ? [currentTitle] : [];
  const controller = new AbortController();
  const choicesElement = createElement("div.choices");
  const statusElement = createElement("span.muted.stack", { role: "status" });
  const moreButton = createElement("button", { onclick: () => requestTitles(["titles"]) }, "More suggestions");
  const dialog = showDialog(`A new title for chapter ${index + 1}`,
    createElement("p.muted", {}, "Now: ", createElement("bdi", {}, currentTitle ?? "Untitled")),
    choicesElement,
    createElement("div.heading", {}, statusElement, moreButton));

  function addChoices(titles, source) {
    shownTitles.push(...titles);
    choicesElement.append(...titles.map((title) => {
      const onclick = () => {
        draft.renameChapter(index, title);
        dialog.close();
      };
      return createElement("button", { onclick },
        createElement("bdi.stack", {}, title),
        createElement("span.badge", {}, source));
    }));
  }

  async function requestTitles(paths) {
    if (moreButton.ariaDisabled === "true") return;
    moreButton.ariaDisabled = "true";
    statusElement.textContent = "Writing suggestions…";
    try {
      let titles;
      for (const path of paths) {
        const body = { chapters: draft.markers, index, rejected_titles: shownTitles };
        ({ titles } = await requestJson(path, { id: draft.lecture.id }, { body, signal: controller.signal }));
        addChoices(titles, SOURCE_LABELS[path]);
      }
      statusElement.textContent = titles.length ? "Choose a title, or close this." : "The model has no other title.";
    } catch (error) {
      statusElement.textContent = `No suggestions: ${error.message}.`;
    }
    moreButton.ariaDisabled = "false";
  }

  dialog.onkeydown = (event) => {
    if (!(event.key in FOCUS_OFFSETS)) return;
    event.preventDefault();
    const choices = [...choicesElement.children];
    choices[Math.max(0, choices.indexOf(document.activeElement) + FOCUS_OFFSETS[event.key])]?.focus();
  };
  dialog.addEventListener("close", () => controller.abort());
  requestTitles(["headings", "titles"]);
}
