// The view of one lecture: its player, chapters, transcript and slide text, which all follow one clock.

import { clamp, createElement, formatCount, formatPercent, scrollIntoPane } from "../../../web/dom.js";
import { TIME_TOLERANCE_S, findIndexAtTime, formatTime, parseTime } from "../../../web/time.js";
import { Transcript } from "../../../web/transcript.js";
import { buildLink, buildMomentLink, catalog, getCourseName } from "./data.js";
import { Player } from "./player.js";
import { announceMessage, createBreadcrumbs, createHomeLink, createText, createThumbnail, createTitle, formatDuration } from "./widgets.js";

const COPY_LABEL = "Copy link to this moment";
const COPY_FEEDBACK_MS = 2500;

export class LectureView {
  #lecture;
  #slides;
  #player;
  #transcript;
  #chapterList;
  #slideList;
  #progressBars;
  #platformLink;

  constructor(lecture, course) {
    const { chapters, language, media } = lecture;
    this.key = lecture.key;
    this.title = lecture.name;
    this.#lecture = lecture;
    this.#slides = lecture.slides.map(([start_s, heading, text]) => ({ start_s, heading, text }));
    this.#player = new Player(lecture, (isSettled) => this.#showTime(isSettled));
    const sentences = lecture.sentences.map(([start_s, , text]) => ({ start_s, text }));
    this.#transcript = new Transcript({ sentences, language, seekTo: (timeS) => this.#playFrom(timeS) });
    this.#transcript.showChapters(chapters);
    this.#chapterList = createElement("ol.chapters", {}, chapters.map((_, index) => this.#createChapter(index)));
    this.#slideList = createElement("ol.slides", {}, this.#slides.map((slide) => this.#createSlide(slide)));
    this.#progressBars = chapters.map(() => createElement("span"));
    this.#platformLink = media.platform_url && createElement("a.button", {}, "Watch on the video platform");
    this.element = createElement("div.lecture", {},
      this.#createHeading(course),
      createElement("div.playback", {}, this.#player.element, this.#createTimeline()),
      createElement("div.panels", {},
        createPanel("Chapters", this.#chapterList),
        this.#slides.length > 0 && createPanel("Slide text", this.#slideList)),
      this.#transcript.element);
  }

  /** A URL has whole seconds, so it names the chapter, the slide or the sentence that starts within its second. */
  showRoute(route) {
    const { chapters, sentences, duration_s } = this.#lecture;
    const timeS = clamp(parseTime(route.t ?? "") ?? 0, 0, duration_s);
    const startTimes = [...[...chapters, ...this.#slides].map((item) => item.start_s), ...sentences.map(([startS]) => startS)];
    this.#player.seekTo(startTimes.find((startS) => Math.floor(startS) === timeS) ?? timeS);
  }

  /** On a narrow screen, the slides and the transcript are below the chapters and outside the viewport. */
  scrollToPassage(paneName) {
    const pane = new Map([["transcript", this.#transcript.element], ["slides", this.#slideList]]).get(paneName);
    pane?.querySelector("[aria-current]")?.scrollIntoView({ block: "center" });
  }

  close() {
    this.#player.close();
  }

  #createHeading(course) {
    const { name, chapters, duration_s } = this.#lecture;
    const index = course.lectures.findIndex(([key]) => key === this.key);
    const createNeighbourLink = (offset, text) => course.lectures[index + offset] &&
      createElement("a.button", { href: buildMomentLink(course.lectures[index + offset][0], 0) }, text);
    const courseLink = buildLink({ course: course.name, page: index < catalog.page_size ? null : Math.floor(index / catalog.page_size) + 1 });
    return createElement("div.heading", {},
      createElement("div.stack", {},
        createBreadcrumbs(
          catalog.courses.length > 1 && createHomeLink("Courses"),
          createElement("a.link", { href: courseLink }, createText(getCourseName(course)))),
        createElement("div.title", {},
          createTitle(name),
          createElement("p.muted", {}, `${formatCount(chapters.length, "chapter")} · ${formatDuration(duration_s)}`))),
      this.#platformLink,
      createElement("button", { onclick: (event) => this.#copyLink(event.target) }, COPY_LABEL),
      createNeighbourLink(-1, "Previous lecture"),
      createNeighbourLink(1, "Next lecture"));
  }

  /** It repeats the list of chapters for a pointer, so assistive technology skips it. */
  #createTimeline() {
    const segments = this.#lecture.chapters.map(({ start_s, title }, index) => createElement("div",
      { title, style: { flexGrow: this.#getChapterDuration(index) }, onclick: () => this.#playFrom(start_s) }, this.#progressBars[index]));
    return createElement("div.timeline", { "aria-hidden": "true" }, segments);
  }

  #createChapter(index) {
    const { chapters, language, media } = this.#lecture;
    const { start_s, title, summary, prerequisites } = chapters[index];
    const prerequisiteLinks = prerequisites.filter((earlierIndex) => earlierIndex < index).map((earlierIndex) =>
      this.#createMomentLink("a.link", chapters[earlierIndex].start_s, `${earlierIndex + 1}. `, createText(chapters[earlierIndex].title, language)));
    return createElement("li", {},
      this.#createMomentLink("a.chapter", start_s,
        createThumbnail(media.thumbnails, index, chapters.length),
        createElement("span.stack", {},
          createElement("strong", {}, `${index + 1}. `, createText(title, language)), " ",
          createElement("span.time", {}, formatTime(start_s)))),
      summary && createElement("p.muted", { dir: "auto", lang: language ?? "" }, summary),
      prerequisiteLinks.length > 0 && createElement("p.prerequisites", {}, createElement("span.muted", {}, "Builds on"), prerequisiteLinks));
  }

  #createSlide({ start_s, heading, text }) {
    const body = heading && text.startsWith(heading) ? text.slice(heading.length).trim() : text;
    return createElement("li", {},
      this.#createMomentLink("a.link.time", start_s, formatTime(start_s)),
      createElement("p.stack", { dir: "auto", lang: this.#lecture.language ?? "" }, heading && createElement("strong", {}, heading), body));
  }

  /** Back returns to the moment at which the link was followed. */
  #createMomentLink(selector, timeS, ...children) {
    const href = buildMomentLink(this.key, timeS);
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
      event.preventDefault();
      this.#updateUrl();
      if (href !== location.hash) history.pushState(null, "", href);
      this.#playFrom(timeS);
    };
    return createElement(selector, { href, onclick }, ...children);
  }

  #playFrom(timeS) {
    this.#player.seekTo(timeS);
    this.#player.startPlayback();
  }

  #showTime(isSettled) {
    const { timeS } = this.#player;
    const { chapters, media } = this.#lecture;
    this.#transcript.showTime(timeS);
    markCurrentItem(this.#chapterList, findIndexAtTime(chapters, timeS));
    markCurrentItem(this.#slideList, this.#slides.findLastIndex((slide) => slide.start_s <= timeS + TIME_TOLERANCE_S));
    for (const [index, bar] of this.#progressBars.entries()) {
      bar.style.width = formatPercent(clamp((timeS - chapters[index].start_s) / this.#getChapterDuration(index), 0, 1));
    }
    if (this.#platformLink) this.#platformLink.href = media.platform_url.replaceAll("{seconds}", Math.floor(timeS));
    if (isSettled) this.#updateUrl(); // An update each second would fill the browser's history.
  }

  #updateUrl() {
    if (new URLSearchParams(location.hash.slice(1)).get("lecture") !== this.key) return; // The next view is loading.
    history.replaceState(history.state, "", buildMomentLink(this.key, this.#player.timeS + TIME_TOLERANCE_S));
  }

  async #copyLink(button) {
    this.#updateUrl();
    let message = "Link copied";
    try {
      await navigator.clipboard.writeText(location.href);
    } catch { // Browsers offer no clipboard over plain HTTP.
      message = "The link is in the address bar";
    }
    button.textContent = message;
    announceMessage(message);
    setTimeout(() => button.replaceChildren(COPY_LABEL), COPY_FEEDBACK_MS);
  }

  #getChapterDuration(index) {
    const { chapters, duration_s } = this.#lecture;
    return (chapters[index + 1]?.start_s ?? duration_s) - chapters[index].start_s;
  }
}

const createPanel = (name, list) => createElement("section.card", { "aria-label": name }, createElement("h2", {}, name), list);

function markCurrentItem(list, index) {
  const item = list.children[index];
  if (item?.hasAttribute("aria-current")) return;
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  item?.setAttribute("aria-current", "true");
  if (item && !list.querySelector(":focus-visible")) scrollIntoPane(list, item); // Scrolling would hide the focus.
}
