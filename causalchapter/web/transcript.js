// A lecture's sentences and slide headings, under their chapters' titles. Activating a line seeks to it.

import { createElement, scrollIntoPane } from "./dom.js";
import { TIME_TOLERANCE_S, findIndexAtTime, formatTime } from "./time.js";

const TRANSCRIPT_FOCUS_OFFSETS = { ArrowUp: -1, ArrowDown: 1 };

export class Transcript {
  /** Sentences and slides in order of time, each with its `element`. */
  #lines;
  #headings = [];
  #currentLine = null;
  #tabStop = null;

  /**
   * `sentences` have `start_s` and `text`, and `slides` have `start_s` and `heading`. `emptyText` is shown if there
   * are no sentences. `seekTo` takes a time in seconds.
   */
  constructor({ sentences, slides = [], language, emptyText = "This lecture has no speech.", seekTo }) {
    const slideLines = slides
      .filter((slide, index) => slide.heading && slide.heading !== slides[index - 1]?.heading)
      .map(({ start_s, heading }) => ({ start_s, text: heading, isSlide: true }));
    this.#lines = [...slideLines, ...sentences]
      .sort((first, second) => first.start_s - second.start_s)
      .map((line) => ({ start_s: line.start_s, element: this.#createLine(line, language, seekTo) }));
    const options = { tabIndex: this.#lines.length ? -1 : 0, "aria-label": "Transcript" };
    this.element = createElement("section.transcript.card", options,
      createElement("h2.visually-hidden", {}, "Transcript"),
      sentences.length === 0 && createElement("p.empty", {}, emptyText),
      this.#lines.map((line) => line.element));
    this.element.onkeydown = (event) => this.#moveFocus(event);
    this.#setTabStop(this.#lines[0]);
  }

  /** `chapters` have `start_s` and `title`. */
  showChapters(chapters) {
    for (const heading of this.#headings) heading.remove();
    this.#headings = chapters.map((chapter, index) => {
      const heading = createElement("h3", {}, `${index + 1}. `, createElement("bdi", {}, chapter.title ?? "Untitled"));
      const firstLine = this.#lines.find((line) => line.start_s >= chapter.start_s - TIME_TOLERANCE_S);
      this.element.insertBefore(heading, firstLine?.element ?? null);
      return heading;
    });
  }

  /** Highlights the line at `timeS`, and scrolls to it. */
  showTime(timeS) {
    const line = this.#lines[findIndexAtTime(this.#lines, timeS)];
    if (!line?.element.checkVisibility() || line === this.#currentLine) return;
    this.#currentLine?.element.removeAttribute("aria-current");
    this.#currentLine = line;
    line.element.setAttribute("aria-current", "true");
    if (this.element.querySelector(":focus-visible")) return; // Scrolling would hide the focused line.
    this.#setTabStop(line);
    scrollIntoPane(this.element, line.element);
  }

  #createLine({ start_s, text, isSlide }, language, seekTo) {
    const onclick = (event) => {
      if (event.target.matches("button") || getSelection().isCollapsed) seekTo(start_s); // Selecting text does not seek.
    };
    return createElement(isSlide ? "p.slide" : "p", { onclick },
      createElement("button.link.time", { tabIndex: -1 }, formatTime(start_s)),
      isSlide && createElement("span.badge", {}, "Slide"),
      createElement("span.text", { dir: "auto", lang: language ?? "" }, text));
  }

  /** The transcript is one tab stop, and the arrow keys move within it. */
  #setTabStop(line) {
    if (this.#tabStop) this.#tabStop.tabIndex = -1;
    this.#tabStop = line?.element.firstChild;
    if (this.#tabStop) this.#tabStop.tabIndex = 0;
  }

  #moveFocus(event) {
    const index = this.#lines.findIndex((line) => line.element.contains(event.target));
    const line = index >= 0 && this.#lines[index + TRANSCRIPT_FOCUS_OFFSETS[event.key]];
    if (!line) return;
    event.preventDefault();
    this.#setTabStop(line);
    this.#tabStop.focus();
  }
}
