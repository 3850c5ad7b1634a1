// The boundary scores above the chapters. A click seeks, and a mouse or a pen can drag a chapter's start.
// Assistive technology skips it, because the list of chapters and the transcript offer the same.

import { clamp, createElement, formatPercent } from "../../web/dom.js";
import { findIndexAtTime, formatTime } from "../../web/time.js";

/** A pointer this close to a sentence's start snaps to it. */
const SNAP_PIXELS = 8;
/** A press that moves less is a click. */
const MIN_DRAG_PIXELS = 5;
const BAR_COUNT = 240;
/** The highest bar represents at least this score, so that negligible scores are not magnified. */
const MIN_SCORE_SCALE = 0.05;

export class Timeline {
  #spansElement = createElement("div.spans");
  #playhead = createElement("div.playhead");
  #preview = createElement("div.preview", { hidden: true });
  #draft;
  #sentences;
  #seekTo;
  #durationS;
  isDragging = false;

  constructor(draft, sentences, seekTo) {
    this.#draft = draft;
    this.#sentences = sentences;
    this.#seekTo = seekTo;
    this.#durationS = draft.lecture.duration_s;
    this.element = createElement("div.timeline", { "aria-hidden": "true" },
      createElement("div.scores", { title: "How likely a chapter is to start here" }, this.#createScoreBars()),
      this.#spansElement,
      this.#playhead,
      this.#preview);
    this.element.onclick = (event) => {
      if (!event.target.matches(".handle")) this.#seekToPointer(event);
    };
  }

  render() {
    if (this.isDragging) return;
    const { chapters } = this.#draft;
    const spans = chapters.map((chapter, index) => {
      const left = this.#toPercent(chapter.start_s);
      const width = this.#toPercent(this.#draft.getEnd(index) - chapter.start_s);
      return createElement("div.span", { style: { left, width }, title: chapter.title ?? "" }, String(index + 1));
    });
    const handles = chapters.slice(1).map((chapter, index) => this.#createHandle(index + 1, chapter.start_s));
    this.#spansElement.replaceChildren(...spans, ...handles);
  }

  showPosition(timeS, chapterIndex) {
    this.#playhead.style.left = this.#toPercent(timeS);
    const spans = this.#spansElement.querySelectorAll(".span");
    spans.forEach((span, index) => span.classList.toggle("current", index === chapterIndex));
  }

  #toPercent(timeS) {
    return formatPercent(timeS / this.#durationS);
  }

  #createScoreBars() {
    const scores = Array(BAR_COUNT).fill(0);
    for (const sentence of this.#sentences) {
      const index = Math.min(BAR_COUNT - 1, Math.floor((BAR_COUNT * sentence.start_s) / this.#durationS));
      scores[index] = Math.min(1, scores[index] + sentence.score);
    }
    const maxScore = Math.max(MIN_SCORE_SCALE, ...scores);
    return scores.map((score) => createElement("span", { style: { height: formatPercent(score / maxScore) } }));
  }

  #toSeconds(pixels) {
    return (pixels / this.element.getBoundingClientRect().width) * this.#durationS;
  }

  /** The nearest sentence's start in the range, if it is close, or else the nearest whole second. */
  #snapTime(timeS, minS, maxS) {
    const maxDistanceS = this.#toSeconds(SNAP_PIXELS);
    const starts = this.#sentences
      .map((sentence) => sentence.start_s)
      .filter((startS) => Math.abs(startS - timeS) < maxDistanceS && startS >= minS && startS <= maxS)
      .sort((first, second) => Math.abs(first - timeS) - Math.abs(second - timeS));
    return starts[0] ?? clamp(Math.round(timeS), minS, maxS);
  }

  /** It stays within the chapter under the pointer. */
  #seekToPointer(event) {
    const timeS = this.#toSeconds(event.clientX - this.element.getBoundingClientRect().left);
    const index = findIndexAtTime(this.#draft.chapters, timeS);
    const { start_s: startS } = this.#draft.chapters[index];
    this.#seekTo(this.#snapTime(timeS, startS, Math.max(startS, this.#draft.getEnd(index) - 1)));
  }

  #createHandle(index, startS) {
    const title = `Drag to move ${formatTime(startS)}`;
    const handle = createElement("div.handle", { title, style: { left: this.#toPercent(startS) } });
    handle.onpointerdown = (event) => {
      // A finger is too imprecise, and must be able to scroll from here.
      if (event.button === 0 && event.pointerType !== "touch") this.#startDrag(handle, index, event);
    };
    return handle;
  }

  #startDrag(handle, index, downEvent) {
    const { start_s: startS } = this.#draft.chapters[index];
    const controller = new AbortController();
    const options = { signal: controller.signal, capture: true };
    let timeS = null;
    this.isDragging = true;
    const endDrag = () => {
      controller.abort();
      this.isDragging = false;
      this.#preview.hidden = true;
      handle.style.left = this.#toPercent(startS);
    };
    handle.setPointerCapture(downEvent.pointerId);
    handle.addEventListener("pointermove", (event) => {
      const offset = event.clientX - downEvent.clientX;
      if (timeS === null && Math.abs(offset) < MIN_DRAG_PIXELS) return;
      timeS = this.#snapTime(startS + this.#toSeconds(offset), ...this.#draft.getStartRange(index));
      handle.style.left = this.#toPercent(timeS);
      this.#showPreview(timeS);
    }, options);
    handle.addEventListener("pointerup", () => {
      endDrag();
      if (timeS !== null) this.#draft.moveStart(index, timeS);
      this.#seekTo(timeS ?? startS);
    }, options);
    handle.addEventListener("lostpointercapture", endDrag, options);
    addEventListener("keydown", (event) => event.key === "Escape" && endDrag(), options);
  }

  #showPreview(timeS) {
    const sentence = this.#sentences[findIndexAtTime(this.#sentences, timeS)];
    this.#preview.replaceChildren(createElement("b", {}, formatTime(timeS)), " ", sentence?.text ?? "");
    this.#preview.style.left = this.#toPercent(timeS);
    this.#preview.style.translate = `-${this.#toPercent(timeS)}`;
    this.#preview.hidden = false;
  }
}
