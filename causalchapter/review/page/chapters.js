// The list of chapters. Its rows are updated and never replaced, so a save cannot take the focus or cancel a click.

import { createElement, scrollIntoPane } from "../../web/dom.js";
import { formatTime, parseTime } from "../../web/time.js";
import { InlineField } from "./fields.js";
import { buildThumbnailUrl } from "./player.js";

/** A thumbnail is taken this far into its chapter, when the first slide is visible. */
const THUMBNAIL_OFFSET_S = 8;
const MAX_TITLE_LENGTH = 500;

class ChapterRow {
  #draft;
  #index;
  #seekTo;
  #thumbnail = createElement("img", { alt: "", loading: "lazy" });
  #detailsElement = createElement("span.muted");
  #errorElement = createElement("span.problem.error", { role: "alert" });
  #notesElement = createElement("div.notes");
  #notesKey;

  constructor(draft, index, seekTo) {
    this.#draft = draft;
    this.#index = index;
    this.#seekTo = seekTo;
    const focusRow = () => this.element.focus({ preventScroll: true });
    const titleElement = createElement("textarea", {
      rows: 1,
      dir: "auto",
      maxLength: MAX_TITLE_LENGTH,
      placeholder: "Untitled",
      "aria-label": `Title of chapter ${index + 1}`,
    });
    const startElement = createElement("input.start", { "aria-label": `Start of chapter ${index + 1}`, tabIndex: -1 });
    startElement.disabled = index === 0;
    startElement.oninput = () => this.#errorElement.replaceChildren();
    this.titleField = new InlineField(titleElement, (text) => draft.renameChapter(index, text), focusRow);
    this.startField = new InlineField(startElement, (text) => this.#commitStart(text), focusRow);
    this.#thumbnail.onerror = () => this.#thumbnail.classList.add("missing");
    this.#thumbnail.onload = () => this.#thumbnail.classList.remove("missing");
    this.element = createElement("li", { tabIndex: -1 },
      createElement("div.still", {},
        draft.lecture.has_picture && this.#thumbnail,
        createElement("span", {}, String(index + 1))),
      createElement("div.stack", {},
        createElement("div.times", {}, startElement, this.#detailsElement),
        this.#errorElement,
        titleElement,
        this.#notesElement));
  }

  render() {
    const { chapters, lecture } = this.#draft;
    const chapter = chapters[this.#index];
    const endS = this.#draft.getEnd(this.#index);
    this.titleField.showValue(chapter.title ?? "");
    this.startField.showValue(formatTime(chapter.start_s));
    const confidence = chapter.confidence < 1 ? ` · start ${Math.round(100 * chapter.confidence)}% sure` : "";
    this.#detailsElement.textContent = `to ${formatTime(endS)}${confidence}`;
    const url = buildThumbnailUrl(lecture, Math.min(chapter.start_s + THUMBNAIL_OFFSET_S, (chapter.start_s + endS) / 2));
    if (lecture.has_picture && this.#thumbnail.getAttribute("src") !== url) this.#thumbnail.src = url;

    const flags = (chapter.review_flags ?? []).map((flag) => lecture.flag_descriptions[flag] ?? flag);
    const links = (chapter.prerequisites ?? []).map((index) => [index, chapters[index].title ?? "Untitled"]);
    const notesKey = JSON.stringify([flags, chapter.summary, links]);
    if (notesKey !== this.#notesKey) this.#renderNotes(flags, chapter.summary, links);
    this.#notesKey = notesKey;
  }

  setCurrent(isCurrent) {
    this.element.setAttribute("aria-current", isCurrent);
    // Tab goes from one title to the next, so whatever is typed after it is a title.
    this.startField.element.tabIndex = isCurrent ? 0 : -1;
    if (!isCurrent) this.#errorElement.replaceChildren();
  }

  #renderNotes(flags, summary, links) {
    const linkElements = links.map(([index, title]) => {
      const onclick = () => this.#seekTo(this.#draft.chapters[index].start_s);
      return createElement("button.link", { onclick, tabIndex: -1 }, `${index + 1}. `, createElement("bdi", {}, title));
    });
    const notes = [
      ...flags.map((text) => createElement("span.problem.warning", {}, text)),
      summary && createElement("span.summary", { dir: "auto" }, summary),
      links.length && createElement("span.links", {}, createElement("span.muted", {}, "Builds on"), linkElements),
    ];
    this.#notesElement.replaceChildren(...notes.filter(Boolean));
  }

  #commitStart(text) {
    const timeS = parseTime(text);
    const [minS, maxS] = this.#draft.getStartRange(this.#index);
    if (timeS === null || timeS < minS || timeS > maxS) {
      this.#errorElement.textContent = `Type a start from ${formatTime(Math.ceil(minS))} to ${formatTime(maxS)}.`;
      this.render();
      return;
    }
    this.#draft.moveStart(this.#index, timeS);
    this.#seekTo(timeS);
  }
}

export class ChapterList {
  element = createElement("ol.chapters");
  #draft;
  #seekTo;
  #rows = [];
  #currentIndex = -1;

  constructor(draft, seekTo) {
    this.#draft = draft;
    this.#seekTo = seekTo;
    // The chapter whose field has the focus is always the current one, on which commands act.
    this.element.addEventListener("focusin", () => {
      if (![-1, this.#currentIndex].includes(this.typingIndex)) this.#seekToChapter(this.typingIndex);
    });
    this.element.onclick = (event) => {
      if (!event.target.closest("input:enabled, textarea, button")) this.#seekToChapter(this.#findIndex(event.target));
    };
  }

  /** The chapter whose title or start has the focus, or -1. */
  get typingIndex() {
    return document.activeElement.matches("input, textarea") ? this.#findIndex(document.activeElement) : -1;
  }

  get hasUncommittedText() {
    return this.#rows.some((row) => row.titleField.isModified || row.startField.isModified);
  }

  render() {
    const { chapters } = this.#draft;
    for (const row of this.#rows.splice(chapters.length)) row.element.remove();
    while (this.#rows.length < chapters.length) {
      this.#rows.push(new ChapterRow(this.#draft, this.#rows.length, this.#seekTo));
      this.element.append(this.#rows.at(-1).element);
    }
    for (const row of this.#rows) row.render();
  }

  highlightChapter(index) {
    if (index === this.#currentIndex) return;
    const hadFocus = document.activeElement === this.#rows[this.#currentIndex]?.element;
    this.#rows[this.#currentIndex]?.setCurrent(false);
    this.#currentIndex = index;
    const row = this.#rows[index];
    row.setCurrent(true);
    if (hadFocus) row.element.focus({ preventScroll: true });
    if (this.typingIndex < 0) scrollIntoPane(this.element, row.element);
  }

  focusCurrentRow() {
    this.#rows[this.#currentIndex].element.focus({ preventScroll: true });
  }

  focusTitle(index) {
    this.#rows[index].titleField.element.focus();
    this.#rows[index].titleField.element.select();
  }

  /** Commits what is being typed. */
  leaveField() {
    const row = this.#rows[this.typingIndex];
    if (!row) return;
    row.titleField.commitValue();
    row.startField.commitValue();
    row.element.focus({ preventScroll: true });
  }

  #findIndex(element) {
    return this.#rows.findIndex((row) => row.element.contains(element));
  }

  #seekToChapter(index) {
    if (index >= 0) this.#seekTo(this.#draft.chapters[index].start_s);
  }
}
